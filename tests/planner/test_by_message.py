from ctxdoctor.planner.by_message import Tidying, plan_by_message, tidy
from ctxdoctor.planner.cuts import Targets
from tests.planner.histories import history, shorten, spelled

TIDYING = Tidying(shorten, clears=lambda tool: tool == "bash", spared=2, placeholder=5)
TARGETS = Targets(trigger=1_000, keep=300, summary=20)


def planned(text, hard_line=5_000, **options):
    plan = plan_by_message(history(text), TARGETS, TIDYING, hard_line, **options)
    return spelled(plan.kept), plan.summarises


def test_tidying_clears_old_results_shortens_the_newest_and_spares_pins_and_the_current_turn():
    tidied = tidy(history("u1 c1 t500 c1 t500* c1 t500 u1 c1 t500"), TIDYING)
    assert spelled(tidied) == "u1 c1 t5 c1 t500* c1 t100 u1 c1 t500"


def test_under_the_trigger_it_only_tidies():
    assert planned("s10 u1 c1 t2000 a800 u1") == ("s10 u1 c1 t100 a800 u1", False)


def test_a_pin_keeps_only_itself_and_the_cut_can_drop_the_users_request():
    assert planned("s10 u1 a400 n50* u7 a600 c1 t90 c1 t90") == ("s10 n50* c1 t90 c1 t90", True)


def test_a_result_is_not_kept_without_its_call():
    assert planned("s10 u900 c200 t90 c1 t90") == ("s10 c1 t90", True)


def test_nothing_changes_in_mid_turn_when_pins_or_the_newest_result_fill_the_target():
    for text in ("s10 u1 a800 n290* u1 c1 t9", "s10 u1 a800 u1 c1 t400"):
        assert planned(text) == (text, False)


def test_without_a_summary_it_cuts_only_past_the_hard_line_and_then_old_pins_too():
    text = "s10 u100* a900 u100* a900 c1 t180"
    assert planned(text, can_summarise=False) == (text, False)
    assert planned(text, hard_line=2_000, can_summarise=False) == ("s10 u100* c1 t180", False)
