"""A what-if beside what happened."""

from collections.abc import Sequence
from itertools import groupby

from msgspec.structs import asdict

from ctxdoctor.diagnosis.document import Document, outcome_document
from ctxdoctor.model.timeline import Timeline
from ctxdoctor.model.whatif import WhatIf
from ctxdoctor.model.wording import sentences
from ctxdoctor.reporters.text import plain, table, wrap

MOST_EVENTS = 30


def whatif_records(run: WhatIf) -> list[Document]:
    return [{**asdict(row), "predicted": None} for row in run.rows]


def whatif_document(run: WhatIf) -> Document:
    return {**outcome_document(run), "requests": whatif_records(run)}


def comparison(timeline: Timeline, runs: Sequence[WhatIf]) -> tuple[list[str], list[list[object]]]:
    """The header and rows of a table with what happened first, and then each run."""
    facts = timeline.facts
    relabelled = sum(row.outcome == "relabelled" for row in timeline.rows)
    rows: list[list[object]] = [
        [
            "as it happened",
            facts.peak_prompt,
            timeline.focus.budget.usable,
            facts.rejected_requests,
            relabelled,
            _tally(facts.compactions_ok, facts.compactions_failed),
            None,
        ]
    ]
    for run in runs:
        good = len(run.compactions) - run.failed_compactions
        rows.append(
            [
                run.label,
                run.peak,
                run.usable,
                run.count("rejected"),
                run.count("relabelled"),
                _tally(good, run.failed_compactions),
                run.cut_replies,
            ]
        )
    return ["", "peak", "usable", "refused", "relabelled", "compactions", "cut"], rows


def _tally(good: int, failed: int) -> str:
    return f"{good:,} + {failed:,} failed" if failed else f"{good:,}"


def whatif_screen(timeline: Timeline, runs: Sequence[WhatIf]) -> list[str]:
    header, rows = comparison(timeline, runs)
    long_labels = max(len(run.label) for run in runs) > 16
    lines = [f"{place}: {plain(run.label)}" for place, run in enumerate(runs, 1) if long_labels]
    for place, row in enumerate(rows[1:], 1):
        row[0] = f"what-if {place}" if long_labels else row[0]
    lines += table(header, rows)
    if len(runs) == 1:
        lines += ["", *_events(timeline, runs[0])]
    pinned = [run.label for run in runs if run.blocked_by_pins]
    blocked = [
        f"Under {run.label} the harness would send nothing for {run.count('error')} requests."
        for run in runs
        if run.count("error")
    ]
    lines += [
        "",
        *wrap(
            sentences(
                *(f"Under {label} the pins defeat compaction: what they keep cannot be cut." for label in pinned),
                *blocked,
            )
        ),
    ]
    key = (
        "usable: the largest prompt that is neither compacted nor refused. cut: replies in this log that "
        "max_tokens would have cut."
    )
    return [*lines, *wrap(sentences(key, *dict.fromkeys(a for run in runs for a in run.assumptions)))]


def _events(timeline: Timeline, run: WhatIf) -> list[str]:
    """The requests at which either history did anything but answer, with repeats folded."""
    happened = {attempt.n: "compaction failed" if attempt.failed else "compacted" for attempt in timeline.attempts}
    would = {c.n: f"compaction: {c.failure}" if c.failure else "compacted" for c in run.compactions}
    pairs = [
        (
            actual,
            other,
            happened.get(actual.n, "ok") if actual.outcome == "ok" else actual.outcome,
            would.get(actual.n, "ok") if other.outcome == "ok" else other.outcome,
        )
        for actual, other in zip(timeline.rows, run.rows, strict=True)
    ]
    rows: list[list[object]] = []
    for (left, right), group in groupby(pairs, lambda pair: pair[2:]):
        same = list(group)
        actual, other, _, _ = same[-1] if left == right == "ok" else same[0]
        if not left == right == "ok" or actual is timeline.rows[-1]:
            span = f"{actual.n}-{same[-1][0].n}" if same[-1][0] is not actual else str(actual.n)
            rows.append([span, actual.turn, actual.prompt, left, other.prompt, right])
    more = [f"and {len(rows) - MOST_EVENTS:,} more; --format csv gives every request"] * (len(rows) > MOST_EVENTS)
    return [*table(["n", "turn", "prompt", "as it happened", "prompt", "what-if"], rows[:MOST_EVENTS]), *more]
