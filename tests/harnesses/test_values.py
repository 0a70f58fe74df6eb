import pytest

from ctxdoctor.harnesses.values import count_of, epoch, measure, usage_of
from ctxdoctor.model.events import Size, Usage


def test_a_size_is_in_bytes_and_characters():
    assert [measure(text) for text in ("abc", "上下文", "\ud83d")] == [Size(3, 3), Size(9, 3), Size(1, 1)]


@pytest.mark.parametrize("prompt", [None, 0, -5, 10**30])
def test_a_prompt_that_cannot_be_a_count_is_unknown(prompt):
    assert usage_of(prompt, 10) is None
    assert count_of(prompt) is None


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
