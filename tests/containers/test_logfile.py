import gzip
import json
from pathlib import Path

import msgspec
import pytest

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.containers.streams import zstd
from ctxdoctor.model.errors import UnreadableError
from ctxdoctor.model.session import Damage


class Usage(msgspec.Struct):
    tokens: int = 0


class Row(msgspec.Struct):
    text: str = ""
    usage: Usage | None = None


ROW = msgspec.json.Decoder(Row)
LINES = '{"text":"上下文"}\n\n{"usage":{"tokens":7}}\n'
SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\4\0\0\0size"


def read(content):
    log = LogFile(Path("log"), content)
    return list(log.records(ROW)), log.tally.damage()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstd.compress, lambda b: SKIPPABLE_FRAME + zstd.compress(b)])
def test_records_keep_their_line_numbers(encoding, pack):
    assert read(pack(LINES.encode(encoding))) == ([(1, Row("上下文")), (3, Row(usage=Usage(7)))], Damage(2))


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (rb'{"text":"cut \ud83d"}', "cut \ufffd"),
        (rb'{"text":"\ud83d\ude00 \\ud83d \ude00"}', "😀 \\ud83d \ufffd"),
        (b'{"text":"caf\xe9"}', "caf\ufffd"),
        (b'\xef\xbb\xbf{"text":"appended"}', "appended"),
        (b'{"text":"padded"}\0\0\0', "padded"),
    ],
)
def test_what_javascript_and_crashes_leave_is_no_loss(line, text):
    assert read(b"{}\n{}\n" + line) == ([(1, Row()), (2, Row()), (3, Row(text))], Damage(3))


def test_a_mistyped_field_is_left_out_and_a_broken_line_is_skipped():
    records, damage = read(b'{"text":"kept","usage":{"tokens":"7"}}\n[]\n{"text":')
    assert (records, damage) == ([(1, Row("kept", Usage()))], Damage(3, skipped=2, first_skipped=2, bad_fields=1))


def test_the_fields_of_an_unknown_record_are_no_damage():
    log = LogFile(Path("log"), b'{"text":1}\n{"text":2,"usage":3}\n')
    assert len(list(log.records(ROW))) == 2
    log.tally.count_unknown(2)
    assert log.tally.damage() == Damage(2, bad_fields=1, unknown=1)


def test_a_line_just_under_the_limit_is_read(monkeypatch):
    monkeypatch.setattr("ctxdoctor.containers.lines.MAX_LINE", 1 << 20)
    under, over = (b'{}\n{"text":"%s"}\n' % (b"x" * ((1 << 20) - spare)) for spare in (13, 11))
    assert len(read(under)[0]) == 2
    with pytest.raises(UnreadableError, match="line 2 is over the limit of 1 MiB"):
        read(over)


def test_the_head_grows_only_when_asked():
    log = LogFile(Path("log"), b"a warning from the shell\n" * 50 + b"{}\n")
    assert (log.head, log.lengthen_head(), log.head, log.lengthen_head()) == ([], True, [{}], False)


@pytest.mark.parametrize("indent", [None, 2])
def test_a_document_cut_at_each_byte_gives_exactly_its_whole_records(indent):
    rows = [{"text": 'a "quote" ]} \\'}, {"parts": [[1], {"b": []}]}, {}]
    whole = json.dumps({"id": "s", "info": {"tags": [{}]}, "rows": rows}, indent=indent).encode()
    found = [LogFile(Path("log"), whole[:cut]).document(msgspec.json.Decoder()) for cut in range(len(whole))]
    distinct = [document for at, document in enumerate(found) if at == 0 or document != found[at - 1]]
    assert distinct == [None, *({"id": "s", "info": {"tags": [{}]}, "rows": rows[:n]} for n in (1, 2, 3))]


def test_a_file_beside_it_is_watched_even_if_it_is_missing(tmp_path):
    log, there, missing = LogFile(tmp_path / "log"), tmp_path / "there", tmp_path / "missing"
    there.write_bytes(b"{")
    assert (log.beside(missing), log.beside(tmp_path), list(log.beside(there).records(ROW))) == (None, None, [])
    assert (log.consulted, log.tally.skipped) == ([missing, tmp_path, there], 1)
