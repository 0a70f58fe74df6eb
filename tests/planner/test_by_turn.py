from ctxdoctor.planner.by_turn import plan_by_turn
from ctxdoctor.planner.cuts import Targets
from tests.planner.histories import history, shorten, spelled


def planned(text, unlisted=0):
    plan = plan_by_turn(history(text), Targets(1_000, 400, summary=20, unlisted=unlisted, relief=0.9), shorten)
    return spelled(plan.kept), plan.summarises


def test_nothing_changes_at_the_trigger_and_tool_schemas_count_toward_it():
    text = "s10 u1 c1 t987 u1"
    assert planned(text) == (text, False)
    assert planned(text, unlisted=1) == ("s10 u1 c1 t100 u1", False)


def test_results_are_shortened_newest_turn_first_and_no_further_than_needed():
    assert planned("s10 u1 c1 t500 u1 c1 t500 u1 c1 t200") == ("s10 u1 c1 t500 u1 c1 t100 u1 c1 t200", False)


def test_one_small_pin_in_each_turn_defeats_it():
    text = "s10 u1 c1 t900 n1* u1 c1 t900 n1* u1 c1 t900"
    assert planned(text) == (text, False)


def test_a_summary_keeps_locked_turns_and_the_newest_others_whole():
    assert planned("s10 m5 u1 a50 n1* u2 a900 u3 c1 t200 u4") == ("s10 u1 a50 n1* u3 c1 t200 u4", True)
