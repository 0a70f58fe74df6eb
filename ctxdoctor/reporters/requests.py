"""The replay as records and as a table: by request, or folded by turn."""

from collections.abc import Sequence
from itertools import groupby

from ctxdoctor.diagnosis.document import Document
from ctxdoctor.model.figures import Figure, value_of
from ctxdoctor.model.timeline import Row, Timeline
from ctxdoctor.reporters.text import table, wrap

SPLIT = ("fixed", "pinned", "locked", "current_turn", "compactable", "floor")
WORST_FIRST = ("rejected", "relabelled", "error", "ok")


def _source(figure: Figure | None) -> str | None:
    return figure.source if figure else None


def request_record(row: Row) -> Document:
    budget = row.regime.budget
    return {
        "n": row.n,
        "turn": row.turn,
        "prompt": row.prompt,
        "predicted": row.predicted,
        "max_tokens": row.max_tokens,
        "ceiling": value_of(budget.ceiling),
        "trigger": value_of(budget.trigger),
        "outcome": row.outcome,
        "compacted": row.compacted,
        "window": value_of(budget.window),
        "reserve": value_of(budget.reserve),
        "true_room": row.true_room,
        "harness_estimate": row.measured,
        "gauge": None if row.gauge is None else round(row.gauge, 4),
        **{part: getattr(row.split, part, None) for part in SPLIT},
        "provider": row.regime.route.provider or None,
        "model": row.regime.route.model or None,
        "prompt_source": row.prompt_source,
        "max_tokens_source": row.max_tokens_source,
        "window_source": _source(budget.window),
        "reserve_source": _source(budget.reserve),
        "ceiling_source": _source(budget.ceiling),
        "trigger_source": _source(budget.trigger),
        "inferred": row.request.inferred is not None,
    }


def turn_records(requests: Sequence[Document]) -> list[Document]:
    """Each turn as its last request, with the turn's peak, worst outcome and counts."""
    turns = []
    for _, group in groupby(requests, lambda request: request["turn"]):
        own = list(group)
        turns.append(
            {
                **own[-1],
                "requests": len(own),
                "peak_prompt": max((request["prompt"] for request in own if request["prompt"]), default=None),
                "outcome": min((request["outcome"] for request in own), key=WORST_FIRST.index),
                "compacted": any(request["compacted"] for request in own),
            }
        )
    return turns


def _outcome(record: Document) -> str:
    return f"{record['outcome']}{'*' * record['compacted']}"


def _prompt(record: Document) -> str | int | None:
    prompt: int | None = record["prompt"]
    return f"~{prompt:,}" if prompt and record.get("prompt_source") == "estimate" else prompt


def requests_table(timeline: Timeline, records: Sequence[Document], *, parts: bool) -> list[str]:
    """The budget, or with `parts` the prompt's split: both do not fit 80 columns."""
    by_turn = bool(records) and "requests" in records[0]
    keys = ("turn", "requests") if by_turn else ("n", "turn")
    rows: list[list[object]]
    if parts:
        shown = [part for part in SPLIT if any(record[part] for record in records) or part not in ("pinned", "locked")]
        header = [
            *keys,
            "prompt",
            *(part.replace("current_turn", "current").replace("compactable", "cuttable") for part in shown),
        ]
        rows = [[*(r[key] for key in keys), _prompt(r), *(r[part] for part in shown)] for r in records]
    else:
        header = [*keys, "prompt", "predicted", "max_tokens", "room", "gauge", "floor"]
        rows = [
            [
                *(r[key] for key in keys),
                _prompt(r),
                r["predicted"],
                r["max_tokens"],
                r["true_room"],
                _share(r["gauge"]),
                r["floor"],
            ]
            for r in records
        ]
    header = [name.replace("requests", "reqs") for name in header]
    head, *body = table(
        [*header, "outcome"], [[*row, _outcome(record)] for row, record in zip(rows, records, strict=True)]
    )
    lines, shown_budget = [], None
    for line, record in zip(body, records, strict=True):
        if (budget := _budget_line(timeline.rows[record["n"] - 1])) != shown_budget:
            lines += [*wrap(budget, "# ", "# "), head]
            shown_budget = budget
        lines.append(line)
    legend = "* a compaction came just before. ~ estimated. " + (
        "floor: the least that compaction could reach."
        if parts
        else "room: ceiling - prompt. gauge: shown as used. --parts splits the prompt."
    )
    return [*lines, *wrap(legend, "# ", "# ")] if lines else ["The log holds no request."]


def _share(share: float | None) -> str | None:
    return None if share is None else f"{share:.0%}"


def _budget_line(row: Row) -> str:
    budget = row.regime.budget
    figures = {"window": budget.window, "reserve": budget.reserve, "ceiling": budget.ceiling, "trigger": budget.trigger}
    known = ", ".join(f"{name} {figure.value:,} ({figure.source})" for name, figure in figures.items() if figure)
    return f"{row.regime.policy.id} {row.regime.route}".strip() + f": {known or 'no limit is known'}"
