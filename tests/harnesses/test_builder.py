from pathlib import Path

import pytest

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.builder import SessionBuilder
from ctxdoctor.model.events import HistoryEdit, Request, Setup, Usage, Where
from ctxdoctor.model.session import Header

HERE = Where(1)


@pytest.fixture
def builder():
    return SessionBuilder(LogFile(Path("log"), b""))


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
