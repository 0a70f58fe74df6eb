"""Files into sessions."""

import sqlite3
from collections.abc import Iterator

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.harness import Harness
from ctxdoctor.harnesses.registry import harness, harnesses
from ctxdoctor.model.errors import UnknownFormatError, UnreadableError
from ctxdoctor.model.session import Session


def recognise(log: LogFile, only: str | None = None) -> Harness:
    if only:
        harness(only)  # a mistyped name is bad usage, and no unknown format
    if not log.start.strip(b"\0 \t\r\n"):
        raise UnreadableError(log.tally.problems[0] if log.tally.problems else "the file is empty")
    for candidate in (each for each in harnesses() if only in (None, each.name) or each.name == "scrubbed"):
        if candidate.claims(log):
            return candidate
    raise UnknownFormatError(
        f"it is no {only} log" if only else "unknown format: no harness that ctxdoctor reads wrote it"
    )


def read_log(log: LogFile, only: str | None = None) -> Iterator[Session]:
    """The sessions in one file. Whatever keeps it from being read is an UnreadableError that names the cause."""
    try:
        yield from (s for s in recognise(log, only).read(log) if only in (None, "scrubbed", s.header.harness))
    except OSError as error:
        raise UnreadableError((error.strerror or type(error).__name__).lower()) from error
    except sqlite3.Error as error:
        raise UnreadableError(f"the SQLite store cannot be opened: {error}") from error
