from ctxdoctor.planner.by_unit import plan_by_unit
from ctxdoctor.planner.cuts import Targets, total
from tests.planner.histories import history, shorten, spelled


def planned(text, ratio=1.0, trigger=1_000):
    entries = history(text)
    plan = plan_by_unit(entries, Targets(trigger, 300, summary=20, relief=0.9), shorten, int(total(entries) * ratio))
    return spelled(plan.kept), plan.summarises


def test_the_providers_count_decides_whether_anything_is_cut():
    text = "s10 u1 c1 t800 a1 u1"
    assert planned(text) == (text, False)
    assert planned(text, ratio=1.5) == ("s10 u1 c1 t100 a1 u1", False)


def test_the_ratio_is_applied_once():
    # 9,015 counted must fall to 5,400: three results of 900 x 1.5 are enough.
    kept, summarises = planned("u1" + " c1 t1000" * 6 + " a1 u2", ratio=1.5, trigger=6_000)
    assert (kept, summarises) == ("u1" + " c1 t1000" * 3 + " c1 t100" * 3 + " a1 u2", False)


def test_the_current_turns_newest_units_are_spared_within_the_target():
    assert planned("u1 c1 t500 c1 t400 c1 t250") == ("u1 c1 t500 c1 t100 c1 t250", False)


def test_a_summary_keeps_the_opener_the_newest_unit_and_of_a_pin_only_what_it_must():
    text = "s10 m5 u1* a900 c2 t3* c4 t5 n6* u7 a900 c8 t9"
    assert planned(text) == ("s10 u1* c2 t3* n6* u7 c8 t9", True)


def test_a_summary_that_would_gain_nothing_is_not_adopted():
    text = "s10 u900* a9 u900"
    assert planned(text) == (text, False)
