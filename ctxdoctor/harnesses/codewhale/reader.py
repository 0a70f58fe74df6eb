"""Hands a log to the reader of its kind."""

from collections.abc import Iterable

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.codewhale import exec_stream, runtime, session_file
from ctxdoctor.model.session import Session


def claims(log: LogFile) -> bool:
    return exec_stream.claims(log) or runtime.claims(log) or session_file.claims(log)


def read(log: LogFile) -> Iterable[Session]:
    if exec_stream.claims(log):
        return [exec_stream.read(log)]
    return [runtime.read(log) if runtime.claims(log) else session_file.read(log)]
