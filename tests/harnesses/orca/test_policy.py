import pytest

from ctxdoctor.harnesses.registry import find_policy
from ctxdoctor.model.events import Item, Route, Setup, Size
from ctxdoctor.model.figures import Settings
from ctxdoctor.model.policy import Entry, Meter


def policy(version, **settings):
    return find_policy(f"orca@{version}", Settings().changed(settings), Route())


@pytest.mark.parametrize(
    ("version", "settings", "reserve", "trigger"),
    [
        ("0.2.20", {}, 128_000, 96_000),
        ("0.3.3", {"window": 100_000}, 384_000, 75_904),
        ("0.4.0", {}, 384_000, 800_000),
        ("0.4.0", {"soft_compact_token_limit": 950_000}, 384_000, 895_904),
        ("0.4.0", {"auto_compact_token_limit": 600_000}, 384_000, 600_000),
        ("0.5.4", {"max_output": 32_000, "context_window": 200_000}, 384_000, 160_000),
        ("0.5.5", {}, 131_072, 768_928),
        ("0.5.5", {"effort": "high"}, 65_536, 800_000),
        ("0.5.5", {"window": 200_000}, 30_000, 150_000),
        ("0.5.5", {"max_output": 500_000}, 384_000, 516_000),
        ("0.5.5", {"max_output_tokens": 1}, 16_384, 800_000),
    ],
)
def test_budgets(version, settings, reserve, trigger):
    limits = policy(version, **settings).limits
    assert (limits.reserve.value, limits.trigger.value) == (reserve, trigger)


def test_a_refusal_corrects_the_fixed_reserve():
    stated = Settings().changed({"max_output": 400_000}, "provider")
    assert find_policy("orca@0.4.0", stated, Route()).limits.reserve.value == 400_000


def test_the_keep_target_follows_a_tried_trigger():
    assert (policy("0.5.4").limits.keep, policy("0.5.4", trigger=50_000).limits.keep) == (48_000, 30_000)


def test_only_0_5_5_clamps_max_tokens():
    assert [policy("0.5.5").max_tokens(Meter.at(prompt)) for prompt in (664_935, 900_000)] == [131_072, 91_808]
    assert policy("0.5.4").max_tokens(Meter.at(900_000)) == 384_000


def test_only_0_5_5_trusts_the_providers_count_and_only_near_its_own():
    near, far = (Meter(counted, total=101_000, anchor_total=100_000) for counted in (150_000, 170_000))
    assert [policy("0.5.5").measure(meter) for meter in (near, far)] == [151_000, 105_245]
    assert policy("0.5.4").measure(near) == 105_245


def test_the_gauge_rounds_the_room_left_down():
    assert [policy(version).gauge(Meter.at(664_100)) for version in ("0.5.4", "0.5.5")] == [0.67, 0.87]


def test_reasoning_counts_from_0_4_27_and_bytes_stand_in_for_tokens():
    reasoning, call = Item(0, "reasoning", Size(900, 900, 200), 0), Item(1, "tool-call", Size(400, 400), 0)
    assert [policy(version).estimate(reasoning) for version in ("0.4.26", "0.4.27")] == [4, 204]
    assert policy("0.4.0").estimate(call) == 108


@pytest.mark.parametrize(("version", "left"), [("0.4.0", 3), ("0.5.4", 3), ("0.5.5", 1)])
def test_only_0_5_5_cuts_under_its_trigger_after_a_refusal(version, left):
    sizes = (("user", 1, 10), ("assistant", 1, 600_000), ("user", 2, 10))
    entries = [Entry(Item(n, kind, Size(size * 4), n, turn), size, size) for n, (kind, turn, size) in enumerate(sizes)]
    meter = Meter(total=600_020)
    assert list(policy(version).plan(entries, meter, emergency=False).kept) == entries
    assert len(policy(version).plan(entries, meter, emergency=True).kept) == left


@pytest.mark.parametrize("version", ["0.3.0", "0.4.0", "0.5.4", "0.5.5"])
def test_every_knob_moves_the_budget(version):
    knobs = policy(version).knobs(Setup("orca"))
    assert ("reserve" in {knob.role for knob in knobs}) == (version == "0.5.5")
    assert all(policy(version, **{knob.key: 50_000}).limits != policy(version).limits for knob in knobs)


def test_the_classifier():
    texts = ("This model's Maximum Context Length is 9", "prompt is too long")
    assert [policy("0.4.0").calls_overflow(text, 400) for text in texts] == [True, False]
