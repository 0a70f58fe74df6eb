"""What the failures cost, and when they came."""

from ctxdoctor.diagnosis.episodes import LARGE_RESULT, Episode, episodes_of
from ctxdoctor.diagnosis.impact import LossKind, event_of, impact_of
from ctxdoctor.model.timeline import Attempt, Blocked, Row, Timeline
from ctxdoctor.model.wording import amount, capital, sentences, spans
from ctxdoctor.reporters.report.blocks import Block, Cell, paragraph, table
from ctxdoctor.reporters.report.wording import clocks, duration
from ctxdoctor.rules.common import quoted
from ctxdoctor.rules.failed_compaction import CAUSES

LOSSES: dict[LossKind, str] = {
    "answer-lost": "Answers thrown away",
    "relabelled": "Answers called overflows",
    "refused": "Requests refused",
    "blocked": "Requests not sent",
    "compaction": "Compactions failed",
    "cut-off": "Replies cut off",
}
REASONS = {"auto": " at the trigger", "manual": " by hand", "recovery": " to recover", "unknown": ""}
MAY_BE_INFERRED = ("refused", "blocked", "compaction")
MOST_ROWS = 30


def impact(timeline: Timeline) -> list[Block]:
    cost = impact_of(timeline)
    rows: list[list[Cell]] = [
        [
            LOSSES[loss.kind],
            loss.count,
            spans("turn", loss.turns),
            loss.sent and amount(loss.sent, loss.exact),
            loss.written,
            None if loss.seconds is None else duration(loss.seconds),
        ]
        for loss in cost.losses
    ]
    numeric = ("Count", "Tokens sent", "Tokens written", "Time")
    words = sentences(
        f"{capital(spans('turn', cost.unanswered))} ended without an answer." if cost.unanswered else None,
        f"The failures were spread over {duration(cost.seconds)}." if cost.seconds and cost.seconds >= 1 else None,
    )
    return [*paragraph(words), *table(["Loss", "Count", "In", *numeric[1:]], rows, numeric)]


def timeline_table(timeline: Timeline) -> list[Block]:
    episodes = episodes_of(timeline)
    times = clocks([event_of(episode.moments[0]).time for episode in episodes[:MOST_ROWS]])
    rows: list[list[Cell]] = [[time, *_row(episode)] for time, episode in zip(times, episodes, strict=False)]
    more = f"{len(episodes) - MOST_ROWS:,} more kinds of event followed." * (len(episodes) > MOST_ROWS)
    names = ["Time (UTC)", "Request", "Turn", "Prompt", "Event"]
    return [*table(names, rows, tuple(names[:4])), *paragraph(more)]


def _row(episode: Episode) -> list[Cell]:
    moments = episode.moments
    first, last = moments[0], moments[-1]
    sizes = [
        f"{m.prompt:,}" if isinstance(m, Row) and m.counted else amount(m.prompt, False).replace("about ", "~")
        for m in (first, last)
        if not isinstance(m, Blocked) and m.prompt
    ]
    inferred = sum(bool(event_of(m).inferred) for m in moments if episode.kind in MAY_BE_INFERRED)
    unsure = "" if not inferred else "; inferred" if inferred == len(moments) else f"; {inferred:,} inferred"
    return [
        _between(f"{first.n:,}", f"{last.n:,}"),
        _between(f"{event_of(first).turn:,}", f"{event_of(last).turn:,}"),
        _between(sizes[0], sizes[-1]) if sizes else None,
        f"{_what(episode)}{f', {len(moments):,} times' * (len(moments) > 1)}{unsure}",
    ]


def _between(first: str, last: str) -> str:
    return first if first == last else f"{first} to {last}"


def _what(episode: Episode) -> str:
    moment = episode.moments[0]
    if isinstance(moment, Blocked):
        return "The harness would not send the request"
    budget, name = moment.regime.budget, moment.regime.policy.title
    if episode.kind == "switch":
        window = f", with a window of {budget.window.value:,}" if budget.window else ""
        return f"Switch to {moment.regime.route}{window}"
    if isinstance(moment, Attempt):
        return _compaction(moment, len(episode.moments) == 1)
    errors = (m.request.error for m in episode.moments if isinstance(m, Row) and not m.request.inferred)
    error = quoted(next(errors, moment.request.error))
    ceiling = f"{budget.ceiling.value:,}" if budget.ceiling else ""
    return {
        "start": f"First request{f', on {moment.regime.route}' * bool(str(moment.regime.route))}",
        "large-result": f"A tool result of over {LARGE_RESULT:,} tokens enters the history",
        "over-ceiling": f"The prompt passes the ceiling of {ceiling}",
        "refused": "Refused" if error == quoted(None) else f"Refused with {error}",
        "error": f"Failed with {error}{f', which {name} took for an overflow' * bool(moment.request.called_overflow)}",
        "answer-lost": f"Answered, but {name} called it an overflow and threw the answer away",
        "relabelled": f"Answered, but {name} called it an overflow",
        "cut-off": "The reply ends on its output limit",
        "end": "Last request" + ", answered" * moment.request.accepted,
    }[episode.kind]


def _compaction(attempt: Attempt, alone: bool) -> str:
    compaction = attempt.compaction
    if compaction.failure:
        return f"Compaction failed: {CAUSES[compaction.failure]}"
    after = f", down to {attempt.after:,}" if alone and attempt.after else ""
    return f"Compacted{REASONS[compaction.reason]}{after}"
