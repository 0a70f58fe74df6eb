import json
from collections import Counter
from functools import partial

import pytest

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.dsh import HARNESS
from ctxdoctor.harnesses.registry import find_policy
from ctxdoctor.model.errors import UnreadableError
from ctxdoctor.model.events import Compaction, Item, Request, Route, Setup
from ctxdoctor.model.figures import Settings
from fixtures.text import json_lines, save
from fixtures.writers.dsh import TOO_LONG, DshLog, dead_zone, guessed_window, lost_summaries
from fixtures.writers.pi import PiLog
from tests.reading import fields, last_history, of, read_one, result_lengths

every_format = pytest.mark.parametrize("log_format", [0, 3, 4])

read = partial(read_one, HARNESS)


def started(log_format=4, **header):
    log = DshLog(log_format=log_format, **header).route("gateway", "atlas", 200_000, 8_192)
    log.user()
    log.work(1_000)
    return log


def test_guessed_window_fixture(home):
    session = read(guessed_window(home))
    lost = [request for request in of(session, Request) if request.reply_lost]
    assert [(r.accepted, r.called_overflow, r.finish, r.error.kind) for r in lost] == [
        (True, True, "stop", "other")
    ] * 7
    assert lost[-1].usage.prompt == max(request.usage.prompt for request in of(session, Request)) == 724_675
    assert [setup.logged["window"] for setup in of(session, Setup)] == [1_000_000, 262_144]
    assert {compaction.failure for compaction in of(session, Compaction)} == {"relabelled"}


def test_lost_summaries_fixture(home):
    session = read(lost_summaries(home))
    estimate = find_policy("dsh@0.1.1", Settings(), Route()).estimate
    assert sum(estimate(item) for item in last_history(session)) == 430_111
    assert of(session, Request)[-1].usage.prompt == 544_630
    assert sum(request.reply_lost for request in of(session, Request)) == 10
    attempts = Counter((compaction.reason, compaction.failure) for compaction in of(session, Compaction))
    assert attempts == {("auto", "relabelled"): 39, ("recovery", "relabelled"): 10}


def test_dead_zone_fixture(home):
    session = read(dead_zone(home))
    (refused,) = [request for request in of(session, Request) if request.refused]
    assert 792_576 < refused.error.prompt < 800_000
    assert (refused.error.status, refused.error.reserve, refused.called_overflow) == (400, 256_000, True)
    assert [(c.reason, c.failure) for c in of(session, Compaction)] == [("recovery", None)]
    assert result_lengths(session) == [7_000, 5_000]


@pytest.mark.parametrize(("log_format", "version"), [(0, "0.1.1"), (1, "0.1.1"), (3, "0.1.5"), (4, "0.2.1")])
def test_each_format_gives_each_request_once(home, log_format, version):
    log = started(log_format)
    log.answer()
    session = read(log.save(home))
    assert [request.finish for request in of(session, Request)] == ["tool-call", "stop"]
    assert of(session, Setup) == [session.events[0]]
    assert (session.events[0].policy, session.events[0].logged["max_output"]) == (f"dsh@{version}", 8_192)
    kinds = sorted(item.kind for item in last_history(session))
    assert kinds == ["assistant", "system", "tool-call", "tool-result", "tools", "user"]
    assert [item.tool for item in of(session, Item) if item.kind == "tool-result"] == ["read"]
    assert not session.header.damage.lost and not session.header.damage.unknown


@every_format
def test_a_pruned_result_keeps_its_place_though_its_seq_is_later(home, log_format):
    log = started(log_format)
    log.work(20_000)
    long = list(log.surface)[-1]
    log.work(3_000)
    log.result("call", 5_159, (long, long))
    session = read(log.save(home))
    assert (result_lengths(session), of(session, Compaction)) == ([1_000, 5_159, 3_000], [])
    log.compact(keep=2)
    assert result_lengths(read(log.save(home))) == [3_000]
    log.work(4_000)
    log.compact(keep=2)  # the span now starts at a later seq than it ends
    session = read(log.save(home))
    assert result_lengths(session) == [4_000]
    assert Counter(item.kind for item in last_history(session)).items() >= {"summary": 1, "system": 1}.items()


@pytest.mark.parametrize(
    ("error", "failure"),
    [
        ("400: " + json.dumps({"message": TOO_LONG.format(8_000, 9_000, 8_500, 500)}), "too-long"),
        ("summarization truncated at the token cap (incomplete checkpoint)", "cut-off"),
        ("summarization produced no text summary content", "empty"),
        ("summary is not smaller than the shadowed content (9 >= 8)", "no-gain"),
        ("503: upstream is down", "errored"),
    ],
)
def test_why_a_compaction_failed(home, error, failure):
    log = started()
    log.lose_summary(error, manual=True)
    assert [(c.reason, c.failure) for c in of(read(log.save(home)), Compaction)] == [("manual", failure)]


def test_a_compaction_that_never_ends_failed(home):
    log = started()
    log.event("compaction/start", {"compactionId": "c", "turn": 1})
    assert [c.failure for c in of(read(log.save(home)), Compaction)] == ["unfinished"]


@every_format
def test_a_rate_limit_that_dsh_calls_an_overflow_is_no_refusal(home, log_format):
    log = started(log_format)
    failure = {"message": "429: too many tokens per minute", "code": "CONTEXT_WINDOW_EXCEEDED"}
    log.request([], "error", 0, failure)
    log.event("llm/retry", {"failure": failure})
    log.end_turn(kind="error", error=failure)
    _, request = of(read(log.save(home)), Request)
    assert (request.error.kind, request.refused, request.called_overflow) == ("rate-limit", False, True)


@every_format
def test_a_fork_keeps_the_copied_messages_and_not_their_requests(home, log_format):
    log = started(log_format, parentSession="session-1")
    log.lose_summary()
    log.answer()
    if log_format:
        log.lines[0] |= {"isSeeded": True, "createdAt": log.time + 1}
        log.event("session/end-seed", {"inherited": True})
    else:
        log.lines[0]["seedLength"] = len(log.lines) - 1
    log.user()
    log.work(2_000)
    session = read(log.save(home))
    assert (len(of(session, Request)), of(session, Compaction), result_lengths(session)) == (1, [], [1_000, 2_000])
    assert (session.header.inherited, session.header.role, session.header.parent) == (True, "main", "session-1")


def test_a_subagent_names_its_parent(home):
    header = read(started(origin="subagent", parentSession="session-1", delegationDepth=1).save(home)).header
    assert (header.role, header.parent, header.inherited) == ("subagent", "session-1", False)


def test_offloaded_images_leave_the_history(home):
    log = started()
    seq = log.event("user/message", {"content": [{"type": "image", "attachment": {"bytes": 500}}] * 3}, 0)
    log.event("image/offload", {"targets": [{"seq": seq, "imageIndexes": [0, 1]}]})
    size = last_history(read(log.save(home)))[-1].size
    assert (size.images, size.image_bytes) == (1, 500)


def test_only_the_highest_format_in_a_folder_counts(home):
    old, new = started(0).save(home), started(4).save(home)
    assert (HARNESS.is_side_file(old), HARNESS.is_side_file(new)) == (True, False)
    with pytest.raises(UnreadableError, match=r"session\.v4\.jsonl\.zstd"):
        read(old)


def test_a_torn_frame_keeps_what_came_before(home):
    path = guessed_window(home)
    whole = len(of(read(path), Request))
    session = read(save(path, path.read_bytes()[:-200]))
    assert 0 < len(of(session, Request)) < whole
    assert session.header.damage.problems


def test_a_damaged_header_and_unknown_events_are_counted(home):
    log = started()
    log.event("future/thing", {})
    path = save(home / "copy.txt", json_lines(log.lines)[20:])
    session = read(path)
    assert HARNESS.claims(LogFile(path))
    assert (session.header.damage.skipped, session.header.damage.unknown, len(of(session, Request))) == (1, 1, 1)


def test_it_does_not_claim_a_pi_log(home):
    assert not HARNESS.claims(LogFile(PiLog().save(home)))


@pytest.mark.parametrize(("log_format", "wrong"), [(0, None), (0, "x"), (4, None), (4, -1), (4, [[]])])
def test_one_wrong_field_anywhere_costs_at_most_one_request(home, log_format, wrong):
    log = started(log_format)
    log.refuse(8_000, 4_000)
    log.compact(keep=2)
    log.lose_answer()
    for node, key in list(fields(log.lines)):
        right, node[key] = node[key], wrong
        path = save(home / "log.jsonl", json_lines(log.lines))
        node[key] = right
        assert len(of(read(path), Request)) in (2, 3)
