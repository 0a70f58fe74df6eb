import pytest

from ctxdoctor.harnesses.registry import find_policy
from ctxdoctor.model.events import Item, Route, Size
from ctxdoctor.model.figures import Settings
from ctxdoctor.model.policy import Entry, Meter


def policy(version, model="deepseek-v4-pro", **values):
    return find_policy(f"codewhale@{version}", Settings().changed(values, "config"), Route("deepseek", model))


def steps(count, tokens):
    kinds = ["user", *["tool-call", "tool-result"] * count]
    sizes = [tokens if kind == "tool-result" else 10 for kind in kinds]
    return [Entry(Item(n, kind, Size(), call=(n + 1) // 2), sizes[n], sizes[n]) for n, kind in enumerate(kinds)]


@pytest.mark.parametrize(
    ("version", "reserve", "trigger"),
    [
        ("0.9.0", 65_536, 589_466),
        ("0.9.6", 65_536, 736_832),
        ("0.9.9", 384_000, 736_832),
        ("0.9.10", 65_536, 800_000),
        ("0.10.2", 65_536, 800_000),
    ],
)
def test_the_budget_on_deepseek_v4(version, reserve, trigger):
    limits = policy(version).limits
    assert (limits.window.value, limits.reserve.value, limits.trigger.value) == (1_000_000, reserve, trigger)


def test_another_models_limits_are_not_guessed():
    assert policy("0.9.10", "atlas").limits.window is None
    assert policy("0.9.10", "atlas-256k").limits.window.value == 256_000
    small = policy("0.9.10", "atlas", window=64_000).limits
    assert (small.reserve, small.trigger) == (None, None)


def test_a_small_window_is_eaten_by_the_reserve_until_0_10():
    assert policy("0.9.10", window=67_584).limits.trigger.value == 1_024
    limits = policy("0.10.2", "atlas", window=64_000).limits
    assert (limits.reserve.value, limits.trigger.value, limits.block) == (16_000, 46_976, 46_977)


def test_max_effort_asks_for_more_than_the_budget_sets_aside():
    limits = policy("0.10.2", max_effort=True, auto_compact_threshold_percent=400).limits
    assert (limits.reserve.value, limits.trigger.value) == (131_072, 933_440)


def test_max_tokens_is_clamped_where_the_model_could_fill_half_the_window():
    assert policy("0.10.2", window=200_000).max_tokens(Meter.at(145_000)) == 53_976
    assert policy("0.10.2").max_tokens(Meter.at(990_000)) == 65_536


def test_the_preflight_check_comes_before_the_trigger_until_0_10():
    assert [policy("0.9.10").compacts(Meter.at(size)) for size in (622_000, 623_000)] == [False, True]
    assert not policy("0.10.2").compacts(Meter.at(799_000))
    assert policy("0.9.10").gauge(Meter.at(500_000)) == 0.75


def test_the_classifier_by_version():
    assert policy("0.9.10").calls_overflow("bad token", 400) and not policy("0.10.2").calls_overflow("bad token", 400)
    words = "exceeds the available context size"
    assert policy("0.10.2").calls_overflow(words, None) and not policy("0.9.10").calls_overflow(words, None)


def test_pruning_is_enough_unless_a_request_was_refused():
    history, meter = steps(9, 100_000), Meter.at(900_000)
    pruned = policy("0.10.2").plan(history, meter, emergency=False)
    assert (pruned.summarises, sum(entry.tokens for entry in pruned.kept)) == (False, 200_380)
    assert [e.tokens for e in policy("0.10.2").plan(history, meter, emergency=True).kept] == [10, 10, 2048, 10, 2048]
    assert [e.item.kind for e in policy("0.9.10").plan(history, meter, emergency=True).kept] == ["user"]
