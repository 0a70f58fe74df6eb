"""The lines of a stream, many at a time, so that no Python code runs for each one."""

import io
from collections.abc import Callable, Iterator
from typing import TypeVar

from ctxdoctor.model.errors import UnreadableError

T = TypeVar("T")

MAX_LINE = 256 << 20
BLOCK = 100_000  # bytes; from 128 KiB, malloc asks the system for fresh pages each time
RUN_BYTES = 1 << 19  # decoding and reading are both faster when they take long turns
RECORD_BYTES = 500  # of memory for a decoded record, however short its line


def blocks(stream: io.BufferedIOBase) -> Iterator[list[bytes]]:
    number = 0
    while lines := io.BytesIO(stream.read(BLOCK)).readlines():
        number += len(lines)
        if not lines[-1].endswith(b"\n"):
            lines[-1] += stream.readline(MAX_LINE)
        if len(lines[-1]) >= MAX_LINE:
            raise UnreadableError(f"line {number} is over the limit of {MAX_LINE >> 20} MiB")
        yield lines


def decoded_runs(stream: io.BufferedIOBase, decode: Callable[[bytes], T]) -> Iterator[tuple[int, list[T], bytes]]:
    """The number of a run's first line, its records, and the line after them if `decode` rejected it."""
    run: list[T] = []
    first, room, before = 1, RUN_BYTES, 0  # `before` counts the lines of earlier blocks
    for lines in blocks(stream):
        records = map(decode, lines)
        while True:
            try:
                run += records  # it keeps those before a failure, and the next try goes on after it
                break
            except (ValueError, RecursionError):
                number = first + len(run)
            yield first, run, lines[number - before - 1]
            first, run, room = number + 1, [], RUN_BYTES
        before += len(lines)
        room -= BLOCK + len(lines[-1]) + RECORD_BYTES * len(lines)
        if room <= 0:
            yield first, run, b""
            first, run, room = before + 1, [], RUN_BYTES
    yield first, run, b""
