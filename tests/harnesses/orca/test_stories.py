import pytest

from benchmarks import orca_planner
from ctxdoctor.harnesses.registry import find_policy
from ctxdoctor.model.events import Block, Compaction, Request, Route, Setup
from ctxdoctor.model.figures import Settings
from ctxdoctor.model.policy import Entry, Meter
from fixtures.writers.orca import OrcaLog
from tests.harnesses.orca.reading import fixture
from tests.reading import last_history, of


@pytest.fixture(scope="module")
def pinned_turns():
    return fixture("orca-pinned-turns")


def test_the_pinned_turns_story_has_its_figures(pinned_turns):
    history = last_history(pinned_turns)
    refusals = [request.error for request in of(pinned_turns, Request) if request.refused]
    (compaction,) = of(pinned_turns, Compaction)
    pins = [item.turn for item in history if item.pinned]
    assert [setup.policy for setup in of(pinned_turns, Setup)] == ["orca@0.5.4"]
    assert [(error.prompt, error.reserve) for error in refusals] == [(664_935, 384_000)] * 2
    assert (compaction.messages_before, compaction.messages_after, compaction.failure) == (902, 902, "no-gain")
    assert (len(pins), set(pins), history[-1].turn) == (38, set(range(1, 8)), 8)
    assert len({item.message for item in history if item.turn == 1}) == 468
    assert max((item.size.chars, item.tool) for item in history if item.tool) == (189_075, "task_list")


@pytest.mark.parametrize(("version", "shrinks"), [("0.4.0", True), ("0.5.4", False), ("0.5.5", True)])
def test_its_pins_defeat_a_lower_trigger_only_by_turn(pinned_turns, version, shrinks):
    policy = find_policy(f"orca@{version}", Settings().changed({"trigger": 450_000}), Route())
    entries = [Entry(item, policy.estimate(item), 0) for item in last_history(pinned_turns)]
    meter = Meter(total=sum(entry.estimate for entry in entries))
    assert policy.compacts(meter)
    assert (list(policy.plan(entries, meter, emergency=True).kept) != entries) == shrinks


@pytest.mark.parametrize(
    ("name", "version", "failures", "blocks"),
    [("survives", "0.5.5", [None], 0), ("cannot-shrink", "0.5.5", ["no-gain"] * 2, 2), ("healthy", "0.4.0", [None], 0)],
)
def test_the_other_stories(name, version, failures, blocks):
    session = fixture(f"orca-{name}")
    assert [setup.policy for setup in of(session, Setup)] == [f"orca@{version}"]
    assert [compaction.failure for compaction in of(session, Compaction)] == failures
    assert all(request.usage for request in of(session, Request))
    assert len(of(session, Block)) == blocks
    assert all(ours == logged for _, _, ours, logged in orca_planner.comparisons(session))


@pytest.mark.parametrize(("kept", "status"), [(4, 0), (2, 1)])
def test_the_benchmark_fails_when_orca_cut_otherwise_or_there_is_nothing_to_check(home, kept, status):
    assert orca_planner.main([str(home)]) == 1
    log = OrcaLog()
    log.user()
    log.run()
    log.compact("manual", "counts", log.history[:kept])
    log.save(home)
    assert orca_planner.main([str(home)]) == status
