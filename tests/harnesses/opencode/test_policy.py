import pytest

from ctxdoctor.harnesses.registry import find_policy
from ctxdoctor.model.events import Item, Route, Setup, Size
from ctxdoctor.model.figures import Settings
from ctxdoctor.model.policy import Entry, Meter

MILLION = {"window": 1_048_576, "max_output": 393_216}


def policy(version, **values):
    name = version if version.startswith("opencode") else f"opencode@{version}"
    return find_policy(name, Settings().changed(values), Route())


@pytest.mark.parametrize(
    ("version", "values", "reserve", "trigger"),
    [
        ("1.1.65", {"window": 64_000, "max_output": 8_000}, 8_000, 56_000),
        ("1.19.5", MILLION | {"buffer": 1}, 32_000, 1_016_576),
        ("1.19.5", MILLION | {"input_limit": 500_000}, 32_000, 480_000),
        ("1.19.5", MILLION | {"input_limit": 500_000, "buffer": 0}, 32_000, 500_000),
        ("2.0.12", MILLION, 32_000, 1_016_576),
        ("2.0.12", MILLION | {"buffer": 48_576}, 32_000, 1_000_000),
        ("2.1.4", MILLION, 256_000, 891_290),
        ("2.1.4", {"window": 32_000}, 32_000, 16_000),
        ("2.1.4", {"window": 31_999}, 32_000, 27_200),
        ("2.1.4", {"window": 100_000, "input_limit": 200_000, "buffer": "20%"}, 32_000, 170_000),
        ("2.2.5", {"window": 100_000, "input_limit": 200_000, "buffer": "20%"}, 32_000, 80_000),
        ("2.2.5", {"window": 200_000, "buffer": 200_000}, 32_000, 170_000),
        ("opencode-derived", MILLION, 256_000, 1_008_576),
        ("opencode-derived", MILLION | {"summary_budget": 16_000}, 256_000, 1_024_576),
        ("opencode-derived", MILLION | {"buffer": 1}, 256_000, 1_039_552),
        ("opencode-derived", MILLION | {"buffer": 900_000}, 256_000, 524_288),
    ],
)
def test_reserve_and_trigger(version, values, reserve, trigger):
    limits = policy(version, **values).limits
    assert (limits.reserve.value, limits.trigger.value) == (reserve, trigger)


@pytest.mark.parametrize(
    ("version", "max_tokens"),
    [("1.19.5", 32_000), ("2.1.4", 246_176), ("2.2.5", 235_690), ("opencode-derived", 238_176)],
)
def test_max_tokens_inflates_only_what_was_added(version, max_tokens):
    assert policy(version, **MILLION).max_tokens(Meter(counted=800_000, output=100, added=2_000)) == max_tokens


def test_a_small_buffer_shrinks_the_derived_summary():
    assert policy("opencode-derived", **MILLION, buffer=20_000).limits.summary_limit == 12_000


def test_only_2x_counts_new_results_toward_its_trigger():
    meter = Meter(counted=50_000, added=40_000)
    assert [policy(v, window=100_000, max_output=16_000).compacts(meter) for v in ("1.19.5", "2.1.2")] == [False, True]
    assert not policy("2.1.2", window=100_000).compacts(Meter(total=99_000, compacted=True))


@pytest.mark.parametrize(
    ("text", "status", "expected"),
    [
        ("prompt is too long: 9 tokens > 8 maximum", 400, [True, True, True, True]),
        ("Too many tokens", 400, [False, True, True, True]),
        ("Too many tokens, please wait", 429, [False, True, True, False]),
        ("Rate limit: token limit exceeded", 429, [False, False, False, False]),
        ("Payload rejected", 413, [False, True, False, False]),
        ("Context window exceeded", 400, [False, False, False, True]),
    ],
)
def test_what_each_version_calls_an_overflow(text, status, expected):
    assert [policy(v).calls_overflow(text, status) for v in ("1.1.65", "1.19.5", "2.1.2", "2.2.5")] == expected


def kept(version, emergency=False, **values):
    """What is left of two turns of two calls, each with a result of 4,000 tokens."""
    kinds = ["user", "tool-call", "tool-result", "tool-call", "tool-result"] * 2
    sizes = [4_000 if kind == "tool-result" else 10 for kind in kinds]
    history = [
        Entry(Item(n, kind, Size()), size, size) for n, (kind, size) in enumerate(zip(kinds, sizes, strict=True))
    ]
    plan = policy(version, window=100_000, **values).plan(history, Meter(), emergency)
    return [entry.item.id for entry in plan.kept], sum(entry.tokens for entry in plan.kept)


def test_what_a_compaction_keeps():
    assert kept("1.1.65") == ([], 0)
    assert kept("1.19.5", keep=5_000) == ([8, 9], 4_010)
    assert kept("1.19.5", emergency=True, keep=5_000) == ([3, 4, 5, 6, 7, 8, 9], 12_040)
    assert kept("2.1.2", keep=400) == ([5, 6, 7, 8, 9], 654)


@pytest.mark.parametrize("version", ["1.1.65", "1.19.5", "2.0.12", "2.1.2", "2.2.5", "opencode-derived"])
def test_every_knob_changes_the_budget(version):
    rules = policy(version, window=200_000, max_output=16_000)
    knobs = rules.knobs(Setup(rules.id))
    assert {"window", "reserve", "auto"} <= {knob.role for knob in knobs}
    for knob in knobs:
        changed = rules.settings.changed({knob.key: False if knob.role == "auto" else 50_000})
        assert rules.under(changed).limits != rules.limits, knob.key
