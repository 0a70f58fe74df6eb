"""Files into sessions."""

from collections.abc import Iterator

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.harness import Harness
from ctxdoctor.harnesses.registry import harness, harnesses
from ctxdoctor.model.errors import UnknownFormatError, UnreadableError
from ctxdoctor.model.session import Session
from ctxdoctor.model.wording import counted


def recognise(log: LogFile, only: str | None = None) -> Harness:
    if only:
        harness(only)  # a mistyped name is bad usage, and no unknown format
    if not log.start:
        raise UnreadableError(log.tally.problems[0] if log.tally.problems else "the file is empty")
    if found := _claimant(log, only) or (log.lengthen_head() and _claimant(log, only)):
        return found
    raise UnknownFormatError(f"it is no {only} log" if only else f"unknown format: {_what_it_is(log)}")


def _claimant(log: LogFile, only: str | None) -> Harness | None:
    candidates = (each for each in harnesses() if only in (None, each.name) or each.name == "scrubbed")
    return next((each for each in candidates if each.claims(log)), None)


def _what_it_is(log: LogFile) -> str:
    if log.tally.problems:
        return log.tally.problems[0]
    if log.is_sqlite:
        return "it is an SQLite store of no harness that ctxdoctor reads"
    if b"\0" in log.start.rstrip(b"\0"):
        return "it is binary data"
    if log.start.startswith(b"{") and not log.head and log.outline is None:
        indented = "; if it is JSON Lines that were indented, `jq -c .` undoes that" * log.is_indented
        return f"its JSON is cut short, damaged or nested too deeply{indented}"
    if log.start.startswith(b"[") and log.start[1:].lstrip().startswith(b"{"):
        return "it is a JSON array; if that was once JSON Lines, `jq -c '.[]'` undoes it"
    return "no harness that ctxdoctor reads wrote it"


def read_log(log: LogFile, only: str | None = None) -> Iterator[Session]:
    """The sessions in one file. Whatever keeps it from being read is an UnreadableError that names the cause."""
    try:
        session = None
        for session in recognise(log, only).read(log):
            if only in (None, "scrubbed", session.header.harness):
                yield session
        if session is None and (log.tally.problems or log.tally.skipped):
            cause = next(iter(log.tally.problems), f"{counted(log.tally.skipped, 'record')} could not be parsed")
            raise UnreadableError(f"no session was found in what could be read; {cause}")
    except OSError as error:
        raise UnreadableError((error.strerror or type(error).__name__).lower()) from error
