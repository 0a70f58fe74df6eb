"""Tells OpenCode's kinds of file apart."""

import re
from collections.abc import Iterator

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.opencode.documents import is_export, is_session_file, read_export, read_session_file
from ctxdoctor.harnesses.opencode.store import is_store, read_store
from ctxdoctor.model.errors import UnreadableError
from ctxdoctor.model.session import Session

_DIAGNOSTIC_LINE = re.compile(rb"^timestamp=\S+ level=[A-Z]+ run=\w+ ", re.MULTILINE)


def claims(log: LogFile) -> bool:
    if log.is_sqlite:
        return is_store(log)
    return _is_run_stream(log) or is_export(log) or is_session_file(log) or _is_diagnostic_log(log)


def read(log: LogFile) -> Iterator[Session]:
    if log.is_sqlite:
        yield from read_store(log)
    elif is_export(log):
        yield read_export(log)
    elif is_session_file(log):
        yield read_session_file(log)
    elif _is_run_stream(log):
        raise UnreadableError(
            "it is the output of `opencode run`, which omits the model, prompts and compactions; "
            "use opencode.db, or the export from `opencode session export ID` (1.x: `opencode export ID`)"
        )
    else:
        raise UnreadableError("it is OpenCode's diagnostic log, which holds no history; use opencode.db one folder up")


def _is_run_stream(log: LogFile) -> bool:
    events = (event for event in log.head if "timestamp" in event and ("part" in event or "error" in event))
    return any(str(event.get("sessionID")).startswith("ses_") for event in events)


def _is_diagnostic_log(log: LogFile) -> bool:
    return _DIAGNOSTIC_LINE.search(log.start) is not None
