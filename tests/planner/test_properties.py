import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxdoctor.planner.by_message import Tidying, plan_by_message
from ctxdoctor.planner.by_turn import plan_by_turn
from ctxdoctor.planner.by_unit import plan_by_unit
from ctxdoctor.planner.cuts import Targets, conversation, ids, total
from ctxdoctor.planner.tail import keep_tail
from tests.planner.histories import histories, shorten

TIDYING = Tidying(shorten, clears=lambda tool: True, spared=2, placeholder=5)
STRATEGIES = {
    "message": lambda entries, targets: plan_by_message(entries, targets, TIDYING, hard_line=10**9),
    "turn": lambda entries, targets: plan_by_turn(entries, targets, shorten),
    "unit": lambda entries, targets: plan_by_unit(entries, targets, shorten, total(entries) * 3 // 2),
    "tail": lambda entries, targets: keep_tail(entries, targets.keep),
}
TARGETS = st.integers(0, 8_000).map(lambda trigger: Targets(trigger, trigger * 6 // 10, 50, 100, relief=0.9))


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(histories(), TARGETS)
def test_no_strategy_touches_a_pin_or_the_system_prompt(strategy, entries, targets):
    kept = STRATEGIES[strategy](entries, targets).kept
    assert {entry for entry in entries if entry.item.pinned or entry.item.kind == "system"} <= set(kept)


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(histories(), TARGETS)
def test_no_strategy_grows_or_reorders_the_history_or_drops_without_a_summary(strategy, entries, targets):
    plan = STRATEGIES[strategy](entries, targets)
    assert [entry.item.id for entry in plan.kept] == sorted(ids(plan.kept))
    assert all(e.estimate <= entries[e.item.id].estimate and e.tokens <= entries[e.item.id].tokens for e in plan.kept)
    assert plan.summarises == (len(plan.kept) < len(entries))
    assert not (plan.summarises and any(entry.item.kind == "summary" for entry in plan.kept))


@given(histories(), TARGETS)
def test_by_turn_leaves_locked_turns_whole(entries, targets):
    talk = conversation(entries)
    locked = {entry.item.turn for entry in talk if entry.item.pinned or entry is talk[-1]}
    assert {entry for entry in talk if entry.item.turn in locked} <= set(STRATEGIES["turn"](entries, targets).kept)


@given(histories(), TARGETS)
def test_by_unit_never_parts_a_call_from_its_result(entries, targets):
    items = [entry.item for entry in STRATEGIES["unit"](entries, targets).kept]
    assert [i.call for i in items if i.kind == "tool-call"] == [i.call for i in items if i.kind == "tool-result"]


@given(histories(), TARGETS)
def test_by_unit_keeps_the_request_and_summarises_only_for_a_gain(entries, targets):
    plan = STRATEGIES["unit"](entries, targets)
    assert set([entry for entry in entries if entry.item.kind == "user"][-1:]) <= set(plan.kept)
    assert total(plan.kept) + targets.summary < total(entries) or not plan.summarises
