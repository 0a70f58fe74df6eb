"""Tells Claude Code's two formats from each other, and from other harnesses' logs."""

from collections.abc import Iterator
from typing import Any

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.claude_code.stream import read_stream
from ctxdoctor.harnesses.claude_code.transcript import read_transcript
from ctxdoctor.model.session import Session

# Rows that can fill the start of a transcript, each with a field that it always has.
_OPENERS = {
    "api-request-route": "provider",
    "file-history-snapshot": "snapshot",
    "last-prompt": "sessionId",
    "queue-operation": "operation",
    "summary": "leafUuid",
}


def claims(log: LogFile) -> bool:
    return _is_transcript(log) or _is_stream(log)


def read(log: LogFile) -> Iterator[Session]:
    return read_stream(log) if _is_stream(log) and not _is_transcript(log) else read_transcript(log)


def _is_transcript(log: LogFile) -> bool:
    """Qwen Code's rows have the same ids and chain, but their messages are made of parts."""
    if any("systemPayload" in row or "parts" in _message(row) for row in log.head):
        return False
    return any(
        ("isSidechain" in row and "parentUuid" in row) or _OPENERS.get(str(row.get("type"))) in row for row in log.head
    )


def _is_stream(log: LogFile) -> bool:
    """Other harnesses print streams of the same shape, so it takes a field that only Claude Code's has."""
    return any(
        "session_id" in row
        and (
            "claude_code_version" in row
            or "total_cost_usd" in row
            or ("parent_tool_use_id" in row and "context_management" in _message(row))
        )
        for row in log.head
    )


def _message(row: dict[str, Any]) -> dict[str, Any]:
    message = row.get("message")
    return message if isinstance(message, dict) else {}
