import pytest

from ctxdoctor.model.events import Setup
from fixtures.text import filler
from fixtures.writers.claude_code import Transcript, call, image, result, text

THINKING = {"type": "thinking", "thinking": "", "signature": "A" * 4_000}


def test_a_reply_interleaved_with_its_results_is_one_request_and_one_message(read):
    log = Transcript(version="2.1.37")
    log.user("go")
    first = log.block("msg_1", call("a", "Read"), 20_000, 1, None)
    log.user([result("a", "x" * 500)])
    log.block("msg_1", call("b", "Grep"), 20_000, 150, "tool_use", parentUuid=first)
    log.user([result("b", "y")])
    log.block("msg_2", text("done"), 20_400, 5, "end_turn", parentUuid=first)
    session = read(log)
    assert isinstance(session.events[0], Setup)
    assert [(r.usage.prompt, r.usage.output) for r in session.requests] == [(20_000, 150), (20_400, 5)]
    assert session.kinds() == ["user", "tool-call", "tool-call", "tool-result", "tool-result"]
    assert [(item.tool, item.message) for item in session.sent[1][1:]] == [
        ("Read", 1), ("Grep", 1), ("Read", 3), ("Grep", 4),
    ]  # fmt: skip
    assert not session.edits


@pytest.mark.parametrize(("logged", "chars", "output"), [(25, 10, 0), (90, 5_000, 0), (1_400, 5_000, 1_400)])
def test_output_tokens_written_in_mid_stream_count_only_if_they_can_be_final(read, logged, chars, output):
    log = Transcript(version="2.1.5")
    log.user("go")
    log.block("msg_1", call("a", "Write", content=filler(chars)), 20_000, logged, None)
    assert read(log).requests[0].usage.output == output


def test_a_reply_without_usage_was_accepted_only_if_it_ended(read):
    log = Transcript(version="2.0.77")
    log.user("go")
    log.block("msg_1", text("done"), 0, 0, "end_turn")
    log.user("more")
    log.block("msg_2", text("I was sayi"), 0, 0, None)
    assert [(r.accepted, r.finish) for r in read(log).requests] == [(True, "stop"), (False, "aborted")]


def test_a_rewind_drops_the_abandoned_turn_and_going_back_restores_it(read):
    log = Transcript()
    log.user("one")
    [fork] = log.reply(text("1"))
    log.user("two, at length")
    [abandoned] = log.reply(text("2"))
    log.user("two", parentUuid=fork)
    log.reply(text("2"))
    log.user("three", parentUuid=abandoned)
    log.reply(text("3"))
    log.user("anew", parentUuid=None)
    log.reply(text("4"))
    sent = [[item.id for item in history] for history in read(log).sent]
    assert sent == [[0], [0, 1, 2], [0, 1, 4], [0, 1, 2, 3, 6], [8]]


@pytest.mark.parametrize("field", ["preservedMessages", "preservedSegment"])
def test_a_compaction_keeps_the_preserved_exchange_and_the_system_prompt(read, field):
    log = Transcript()
    log.user("go")
    log.rows.append({"type": "api-request-shape", "shapeHash": "1", "shape": {"system": ["s"], "tools": ["t"]}})
    log.step(1_000)
    kept = log.step(2_000)
    log.summary_call()
    log.compact(kept=kept)
    if field == "preservedSegment":
        log.rows[-2]["compactMetadata"] = {"trigger": "auto", field: {"headUuid": kept[0]}}
    log.reply(text("done"))
    session = read(log)
    assert session.kinds() == ["system", "tools", "tool-call", "tool-result", "summary"]
    assert session.sent[-1][3].size.bytes == 2_000
    assert (session.compactions[0].reason, session.compactions[0].usage.output) == ("auto", 400)


@pytest.mark.parametrize(
    ("model", "kept"), [("claude-sonnet-4-5-20250929", False), ("claude-opus-4-5-20251101", True), ("glm-4.6", True)]
)
def test_older_models_are_not_sent_the_thinking_of_earlier_turns(read, model, kept):
    log = Transcript(model, "2.0.77")
    log.user("go")
    log.reply(THINKING, call("a"))
    log.user([result("a", "ok")])
    log.reply(text("done"))
    log.user("more")
    log.reply(text("done"))
    session = read(log)
    assert session.sent[1][1].size.bytes == pytest.approx(4_000 * 3 / 4 - 175, abs=2)
    assert ("reasoning" in session.kinds()) is kept


def test_images_are_counted_in_prompts_and_in_results(read):
    log = Transcript()
    log.user([text("see"), image(4_000), image(8_000)])
    log.reply(call("a", "Read"))
    log.user([result("a", [image(2_000)])])
    sizes = [(item.size.bytes, item.size.images, item.size.image_bytes // 100) for item in read(log).items]
    assert (sizes[0], sizes[2]) == ((3, 2, 120), (0, 1, 20))


@pytest.mark.parametrize(("version", "sizes"), [("2.1.358", [77]), ("2.1.178", [1_202])])
def test_an_attachment_weighs_what_was_rendered_or_else_its_text(read, version, sizes):
    log = Transcript(version=version)
    log.user("go")
    rendered = {"rendered": [{"content": "r" * 77}]} if version == "2.1.358" else {}
    log.row("attachment", attachment={"type": "edited_text_file", "snippet": "s" * 1_000}, **rendered)
    log.row("attachment", attachment={"type": "hook_system_message", "content": "for the user alone"})
    log.reply(text("done"))
    assert [item.size.bytes for item in read(log).items if item.kind == "notice"] == sizes


def test_commands_and_reminders_begin_no_turn(read):
    log = Transcript()
    log.user("go")
    log.reply(text("so"), stop="max_tokens")
    log.user("Output token limit hit.", isMeta=True)
    log.reply(text("done"))
    log.user("<command-name>/model</command-name>")
    log.user("more")
    log.reply(text("done"))
    assert [(r.turn, r.finish) for r in read(log).requests] == [(1, "length"), (1, "stop"), (2, "stop")]


def test_a_fall_with_no_boundary_is_old_results_being_cleared(read):
    log = Transcript(version="2.0.77")
    log.user("go")
    for _ in range(10):
        log.step(12_000)
    log.tokens -= 5 * 3_750
    log.reply(text("done"))
    [edit] = read(log).edits
    assert (edit.reason, [item for item, _ in edit.resized]) == ("prune", [2, 4, 6, 8, 10])


def test_the_fall_after_a_spike_clears_nothing(read):
    log = Transcript(version="2.1.178")
    log.user("go")
    for spike in (0, 0, 0, 0, 0, 90_000, 0):
        log.tokens += spike
        log.step(6_000)
        log.tokens -= spike
    assert not read(log).edits


@pytest.mark.parametrize(("outcome", "restored"), [("refused", True), ("larger", True), ("same", False)])
def test_cleared_results_come_back_with_a_resume(read, outcome, restored):
    log = Transcript(version="2.0.77")
    log.user("go")
    for _ in range(10):
        log.step(12_000)
    log.tokens -= 5 * 3_750
    log.reply(text("done"))
    log.user("continue")
    if outcome == "refused":
        log.error("Prompt is too long")
    else:
        log.tokens += 5 * 3_750 * (outcome == "larger")
        log.reply(text("done"))
    back = [(item, size.chars) for edit in read(log).edits[1:] for item, size in edit.resized]
    assert back == [(item, 12_000) for item in (2, 4, 6, 8, 10)] * restored
