"""The lines of a stream, many at a time, so that no Python code runs for each one."""

import io
from collections.abc import Iterator
from typing import TypeVar

from msgspec.json import Decoder

from ctxdoctor.model.errors import UnreadableError

T = TypeVar("T")

MAX_LINE = 256 << 20
BLOCK = 100_000  # bytes; from 128 KiB, malloc asks the system for fresh pages each time
RUN_BYTES = 1 << 19  # decoding and reading are both faster when they take long turns
RECORD_BYTES = 500  # of memory for a decoded record, however short its line


def blocks(stream: io.BufferedIOBase) -> Iterator[tuple[int, bytes | memoryview]]:
    """Whole lines, with their count. A line that would end a block in its middle comes as a block of its own."""
    number = 0
    while block := stream.read(BLOCK):
        end = block.rfind(b"\n") + 1
        if end:
            count = len(block) - len(block.replace(b"\n", b""))  # three times as fast as count()
            yield count, memoryview(block)[:end]
            number += count
        if end < len(block):
            number += 1
            if len(line := block[end:] + stream.readline(MAX_LINE)) >= MAX_LINE:
                raise UnreadableError(f"line {number} is over the limit of {MAX_LINE >> 20} MiB")
            yield 1, line


def decoded_runs(stream: io.BufferedIOBase, decoder: "Decoder[T]") -> Iterator[tuple[int, list[T], bytes]]:
    """The number of a run's first line, its records, and the line after them if the decoder rejected it."""
    run: list[T] = []
    first, room = 1, RUN_BYTES
    for count, block in blocks(stream):
        try:
            records = decoder.decode_lines(block)
        except (ValueError, RecursionError):
            records = []
        if len(records) == count:
            run += records
        else:
            for line in io.BytesIO(block):
                try:
                    run.append(decoder.decode(line))
                    continue
                except (ValueError, RecursionError):
                    pass
                yield first, run, line
                first, run = first + len(run) + 1, []
        room -= len(block) + RECORD_BYTES * count
        if room <= 0:
            yield first, run, b""
            first, run, room = first + len(run), [], RUN_BYTES
    yield first, run, b""
