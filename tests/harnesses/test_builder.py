from pathlib import Path

import pytest

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.builder import SessionBuilder
from ctxdoctor.harnesses.values import epoch, measure, usage_of
from ctxdoctor.model.events import HistoryEdit, Request, Setup, Size, Usage, Where
from ctxdoctor.model.session import Header

HERE = Where(1)


@pytest.fixture
def builder():
    return SessionBuilder(LogFile(Path("log"), b""))


def test_a_size_is_in_bytes_and_characters():
    assert [measure(text) for text in ("abc", "上下文", "\ud83d")] == [Size(3, 3), Size(9, 3), Size(1, 1)]


@pytest.mark.parametrize("prompt", [None, 0, -5, 10**30])
def test_a_prompt_that_cannot_be_a_count_is_unknown(prompt):
    assert usage_of(prompt, 10) is None


def test_a_wild_output_does_not_cost_the_prompt():
    assert [usage_of(9, -1), usage_of(9, 10**30), usage_of(9, 4, 5)] == [Usage(9), Usage(9), Usage(9, 4)]


@pytest.mark.parametrize(
    "stamp", ["2026-01-01T00:00:00Z", "2026-01-01T08:00:00+08:00", "2026-01-01", 1_767_225_600, 1_767_225_600_000]
)
def test_every_spelling_of_a_time(stamp):
    assert epoch(stamp) == 1_767_225_600


@pytest.mark.parametrize("stamp", [None, "", "soon", "0001-01-01T00:00:00+23:00", 0, -1, 1e308, float("nan")])
def test_what_is_no_time_is_unknown(stamp):
    assert epoch(stamp) is None


def test_a_result_takes_its_tool_from_its_call(builder):
    first = builder.item("assistant", "looking", HERE)
    call = builder.get(builder.item("tool-call", "{}", HERE, tool="read", call="c1", joins=True))
    result = builder.get(builder.item("tool-result", "found", HERE, call="c1"))
    assert (call.message, result.message, result.tool, result.call) == (first, result.id, "read", call.call)


def test_what_changes_nothing_is_no_event(builder):
    builder.setup(Setup("pi", where=Where(1)))
    builder.setup(Setup("pi", where=Where(2)))
    item = builder.item("user", "go", HERE)
    builder.edit("prune", HERE, dropped=[99])
    builder.edit("prune", HERE, dropped=[item, item, 99])
    assert builder.events == [Setup("pi", where=Where(1)), builder.get(item), HistoryEdit("prune", HERE, None, (item,))]


def test_only_a_large_text_that_no_count_has_sized_is_tokenized(builder):
    builder.add(Request(usage=Usage(100)))
    counted = builder.item("tool-result", "word " * 5_000, HERE)
    builder.add(Request(usage=Usage(5_100), time=20))
    assert builder.get(counted).size.tokens is None
    uncounted = builder.item("tool-result", " word" * 6_000, HERE)
    header = builder.finish(Header("pi", "s", started=30)).header
    assert (builder.get(uncounted).size.tokens, header.started, header.ended) == (6_000, 20, 30)
