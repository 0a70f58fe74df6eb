import json

import msgspec
import pytest

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.orca import HARNESS, messages
from ctxdoctor.model.events import Block, Compaction, Item, Request, Setup
from fixtures.text import json_lines, save, words
from fixtures.writers.orca import GAVE_UP, OrcaLog, micro_compacted, too_long
from tests.harnesses.orca.reading import miscounts, read
from tests.reading import last_history, of


def started(**options):
    log = OrcaLog(**options)
    log.user()
    log.run()
    return log


def prompts(session):
    return [request.usage and request.usage.prompt for request in of(session, Request)]


def test_usage_is_cumulative_and_starts_again_on_a_resume(home):
    log, expected = OrcaLog(), []
    for _ in range(2):
        log.user()
        for _ in range(2):
            expected.append(log.prompt)
            log.run()
        log.resume()
    assert prompts(read(log.save(home))) == expected


def test_a_subagents_spend_and_image_analysis_are_no_requests(home):
    log = started()
    log.usage(90_000, 500)
    prompt = log.prompt
    log.answer()
    assert prompts(read(log.save(home)))[1:] == [prompt]


@pytest.mark.parametrize("attempts", [(2, 1, 1, 1), (1, 2, 1, 1), (1, 3, 2, 1), (1, 1, 1, 2)])
def test_the_summed_usage_of_retries_is_no_prompt(home, attempts):
    log = OrcaLog()
    log.user()
    for count in attempts:
        log.reply("Yes.", attempts=count)
    requests = of(read(log.save(home)), Request)
    assert [request.usage is None for request in requests] == [count > 1 for count in attempts]
    assert all(request.accepted for request in requests)


def test_a_prompt_that_really_doubles_is_kept(home):
    log = started()
    log.run(length=30_000)
    prompt = log.prompt
    log.answer()
    assert prompts(read(log.save(home)))[-1] == prompt


def test_only_the_reasoning_of_a_tool_call_is_sent_back(home):
    log = OrcaLog()
    log.user()
    log.reply(calls=[("grep", {}, "found")], reasoning=words(30))
    log.reply("Done.", reasoning=words(50))
    items = of(read(log.save(home)), Item)
    assert [item.kind for item in items] == ["system", "user", "reasoning", "tool-call", "tool-result", "assistant"]
    assert (items[2].size.tokens, items[3].message, items[4].tool) == (30, items[2].id, "grep")


def test_a_recovered_refusal_is_inferred_and_has_no_numbers(home):
    log = started()
    log.user()
    log.send()
    log.compact("prompt_too_long_recovery", "counts", map(micro_compacted, log.history))
    log.answer()
    session = read(log.save(home))
    refusal = of(session, Request)[1]
    assert (refusal.refused, refusal.called_overflow, refusal.error.prompt) == (True, True, None)
    assert refusal.inferred
    assert [(c.reason, c.failure, c.summarised) for c in of(session, Compaction)] == [("recovery", None, False)]
    assert last_history(session)[3].size.tokens == pytest.approx(140, abs=10)


@pytest.mark.parametrize(("form", "ending", "refusals"), [("counts", "", 2), ("snapshot", "", 2), ("none", GAVE_UP, 1)])
def test_a_recovery_that_gains_nothing_is_retried_only_before_0_5_5(home, form, ending, refusals):
    log = started()
    log.send()
    log.compact("prompt_too_long_recovery", form)
    if not ending:
        log.send()
    log.fail(too_long(700_000, 384_000) + ending)
    session = read(log.save(home))
    refused = [request for request in of(session, Request) if request.refused]
    assert [(r.error.prompt, r.error.status) for r in refused] == [(700_000, 400)] * refusals
    assert refused[-1].inferred is None
    assert [compaction.failure for compaction in of(session, Compaction)] == ["no-gain"]


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("request error (400 Bad Request): prompt is too long: 9000 tokens > 8192 maximum", True),
        ("max retries exceeded (last status: 503 Service Unavailable)", False),
    ],
)
def test_errors_that_orca_does_not_call_overflow(home, text, refused):
    log = started()
    log.send()
    log.fail(f"DeepSeek provider error: {text}")
    (request,) = of(read(log.save(home)), Request)[1:]
    assert (request.refused, request.accepted, request.called_overflow) == (refused, False, False)


def test_a_cut_off_reply_is_counted_and_dropped(home):
    log = started()
    log.send()
    log.usage(log.prompt, 5_000)
    log.fail("DeepSeek provider error: Response truncated: model hit max_tokens limit (finish_reason=length)")
    request = of(read(log.save(home)), Request)[-1]
    assert (request.finish, request.usage.output, request.reply_lost, request.error) == ("length", 5_000, True, None)


def test_a_local_refusal_is_a_block(home):
    log = started()
    log.fail("The conversation no longer fits the model's context window (about 9 tokens) and compaction cannot")
    session = read(log.save(home))
    assert (len(of(session, Block)), len(of(session, Request))) == (1, 1)


def test_a_compaction_that_never_ended(home):
    log = started()
    log.event("context.compaction.started", reason="manual", before_messages=4)
    log.user()
    log.answer()
    assert [(c.reason, c.failure) for c in of(read(log.save(home)), Compaction)] == [("manual", "unfinished")]


def test_a_summary_that_was_due_and_not_made_and_then_a_cut_without_one(home):
    log = started(limit=100_000)
    for _ in range(60):
        log.run(length=1_400)
    log.compact("approaching_context_limit", "counts")
    log.run()
    notice = {"role": "system", "content": "Truncated."}
    log.compact("exceeded_context_limit", "counts", [log.history[0], notice, *log.history[-6:]])
    log.answer()
    session = read(log.save(home))
    assert [(c.failure, bool(c.inferred)) for c in of(session, Compaction)] == [("errored", True), (None, False)]
    assert [item.kind for item in last_history(session)][:3] == ["system", "notice", "tool-call"]
    assert not miscounts(session)


def test_summaries_add_up_and_a_resume_trades_old_notices_for_older_messages(home):
    log = started()
    log.answer("First.")
    log.notice()
    pinned = [log.history[0], log.history[-1]]
    for summary in ("Baseline.", "Update."):
        log.user()
        log.compact("approaching_context_limit", "counts", [*pinned, log.history[-1]], summary)
        log.answer()
    before = read(log.save(home))
    assert sorted(item.kind for item in last_history(before)) == [
        "assistant", "notice", "summary", "summary", "system", "user",
    ]  # fmt: skip
    assert not miscounts(before)
    log.resume()
    kinds = [item.kind for item in last_history(read(log.save(home))) if item.kind != "summary"]
    assert kinds == ["system", "assistant", "user", "assistant"]


def test_a_snapshot_keeps_the_items_that_it_repeats_and_tokenizes_nothing_twice(home, monkeypatch):
    log = started()
    log.answer()
    log.user()
    log.run()
    log.compact("approaching_context_limit", "snapshot", [log.history[0], *log.history[-3:]], "So far.")
    log.answer()
    tokenized = []
    monkeypatch.setattr(messages, "count_tokens", lambda text: tokenized.append(text) or 1)
    session = read(log.save(home))
    assert [item.id for item in last_history(session)] == [0, 5, 6, 7, 8, 9]
    assert len(tokenized) == len(set(tokenized))


def test_a_rewind_cuts_the_history(home):
    log = started()
    log.write("session.rewind", kept_messages=2, dropped_messages=2)
    assert [item.kind for item in last_history(read(log.save(home)))] == ["system", "user"]


def test_a_fork_has_its_parents_history_and_none_of_its_requests(home):
    log = OrcaLog(2, forked=True, parent_id="parent")
    for message in started().history[1:]:
        log.message(**message)
    log.user()
    log.answer()
    session = read(log.save(home))
    assert (session.header.role, session.header.parent, session.header.inherited) == ("main", "parent", True)
    assert [request.messages for request in of(session, Request)] == [5]
    assert not miscounts(session)


def test_a_subagents_thread(home):
    assert read(started(parent_id="parent").save(home)).header.role == "subagent"


def test_a_log_from_before_events_and_checkpoints(home):
    log = OrcaLog(limit=None)
    log.user()
    log.usage(7_000, 10)
    log.message(role="assistant", content="Done.")
    log.user()
    log.write("session.completed", status="failed", error=too_long(950_000, 128_000))
    session = read(log.save(home))
    assert [(r.accepted, r.refused) for r in of(session, Request)] == [(True, False), (False, True)]
    assert of(session, Setup)[0].policy == "orca@0.3.0"


def test_plain_packed_and_archived_logs_read_alike(home):
    log = started()
    assert read(log.save(home, "")).events == read(log.save(home, tree="archive", packed=False)).events


def test_damage_is_counted_and_no_text_gets_through(home):
    log = started()
    log.user("a secret")
    log.write("something.new")
    log.write("session.usage", input_tokens="many")
    session = read(save(home / "copy.txt", json_lines(log.records)[9:] + b'{"type":"conv'))
    damage = session.header.damage
    assert (damage.skipped, damage.unknown, damage.bad_fields, session.header.id) == (2, 1, 1, log.id)
    assert b"secret" not in msgspec.json.encode(session)


def spoiled(value, wrong):
    """Each copy of a record with one field replaced."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        for replacement in (wrong, *spoiled(inner, wrong)):
            copy = value.copy()
            copy[key] = replacement
            yield copy


@pytest.mark.parametrize("wrong", [None, -1, "x"])
def test_any_one_spoiled_field_leaves_the_other_requests(home, wrong):
    log = OrcaLog()
    log.history[0]["content"] = "Short."
    log.user()
    log.run(length=5)
    log.compact("manual", "counts", log.history[:1], "So far.")
    log.resume()
    log.compact("manual", "snapshot")
    log.answer()
    lines = [json.dumps(record) for record in log.records]
    for at, record in enumerate(log.records):
        for copy in spoiled(record, wrong):
            content = "\n".join([*lines[:at], json.dumps(copy), *lines[at + 1 :]]).encode()
            (session,) = HARNESS.read(LogFile(home / "log", content))
            assert any(request.accepted for request in of(session, Request))


def test_other_files_are_not_claimed(home):
    others = [{"type": "session_meta", "payload": {}}, {"type": "turn.started", "run_id": "x"}, {"type": []}]
    assert not HARNESS.claims(LogFile(save(home / "other.jsonl", json_lines(others))))
