from ctxdoctor.planner.tail import keep_tail, keep_user_messages, shortened, units
from tests.planner.histories import history, spelled


def test_results_and_notices_belong_to_the_unit_before_them():
    assert [spelled(unit) for unit in units(history("u1 r2+c3 t4 n5 a6"))] == ["u1", "r2 c3 t4 n5", "a6"]


def test_parallel_calls_written_as_separate_messages_are_one_unit():
    assert [spelled(unit) for unit in units(history("c1 c2 t3 t4 c5 t6"))] == ["c1 c2 t3 t4", "c5 t6"]


def test_the_tail_is_kept_with_what_is_fixed_or_pinned_and_the_old_summary_goes():
    plan = keep_tail(history("s9 m7 u1* a50 u2 c10 t30 a10"), 50)
    assert (spelled(plan.kept), plan.summarises) == ("s9 u1* c10 t30 a10", True)


def test_the_newest_unit_is_kept_whatever_its_size_unless_the_harness_lets_it_go():
    entries = history("s9 u1 c1 t500")
    assert spelled(keep_tail(entries, 50).kept) == "s9 c1 t500"
    assert spelled(keep_tail(entries, 50, at_least_one=False).kept) == "s9"


def test_a_history_that_fits_is_not_summarised():
    entries = history("s900 m7 u1 a9")
    plan = keep_tail(entries, 10)
    assert (list(plan.kept), plan.summarises) == (entries, False)


def test_the_user_message_that_crosses_the_target_is_shortened():
    assert spelled(keep_user_messages(history("s9 u5 a1 u40 a1 u20"), 50).kept) == "s9 u30 u20"


def test_shortening_scales_the_providers_tokens_and_never_grows():
    (entry,) = history("u100")
    assert shortened(entry, 25).tokens == 50
    assert shortened(entry, 400) == entry
