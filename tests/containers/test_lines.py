from pathlib import Path
from unittest.mock import patch

import msgspec
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxdoctor.containers import lines
from ctxdoctor.containers.logfile import LogFile


class Row(msgspec.Struct):
    text: str = ""


ROW = msgspec.json.Decoder(Row)
DAMAGED = (b'{"text":', b"{}{}", b"]")
BLANK = (b"", b" \r")
texts = st.text("ab", max_size=40)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(
    st.lists(texts | st.sampled_from(DAMAGED + BLANK), max_size=30),
    st.sampled_from([b"", b"\n"]),
    st.integers(1, 120),
)
def test_where_blocks_end_changes_nothing(entries, ending, block):
    written = [msgspec.json.encode(Row(entry)) if isinstance(entry, str) else entry for entry in entries]
    log = LogFile(Path("log"), b"\n".join(written) + ending)
    with patch.multiple(lines, BLOCK=block):
        read = [(number, row.text, log.tally.skipped) for number, row in log.records(ROW)]
        numbers = [number for number, _ in log.lines()]

    damaged = [number for number, entry in enumerate(entries, 1) if entry in DAMAGED]
    assert read == [
        (number, entry, sum(earlier < number for earlier in damaged))
        for number, entry in enumerate(entries, 1)
        if isinstance(entry, str)
    ]
    assert numbers == [number for number, entry in enumerate(entries, 1) if entry not in BLANK]
    assert (log.tally.records, log.tally.first_skipped) == (len(numbers), min(damaged, default=None))


def test_short_lines_do_not_pile_up():
    log = LogFile(Path("log"), b"{}\n" * 150_000)
    next(log.records(ROW))
    assert log.tally.records < 50_000
