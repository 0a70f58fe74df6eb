from ctxdoctor.model.timeline import Sized, Timeline
from ctxdoctor.model.wording import about, sentences
from ctxdoctor.rules.common import limit_of, the_sum
from ctxdoctor.rules.rule import Hit, Rule

OVERSIZED = 12_500


def _tipped_over(timeline: Timeline, result: Sized) -> bool:
    """It came in the step that was refused, and the request would have fitted without it."""
    row, before = timeline.row(result.n), timeline.row(result.n - 1)
    if row is None or not row.overflowed or (before and before.overflowed):
        return False
    budget = row.regime.budget
    limit = budget.ceiling.value if budget.ceiling else limit_of(row.regime)
    return limit is None or (row.prompt or 0) - result.tokens <= limit


def check(timeline: Timeline) -> Hit | None:
    results = [result for result in timeline.results if result.tokens > OVERSIZED]
    results = list(
        {result.item.call or -result.item.id: result for result in reversed(results)}.values()
    )  # not its copies
    if not results:
        return None
    fatal = [result for result in results if _tipped_over(timeline, result)]
    results.sort(key=lambda result: (result not in fatal, -result.tokens))
    worst, row = results[0], timeline.row(results[0].n)
    what = f"`{worst.item.tool}` result" if worst.item.tool else "tool result"
    return Hit(
        "error" if fatal else "note",
        [result.item for result in results],
        f"One {what} added {about(worst.tokens)} tokens",
        f"One {what} added {about(worst.tokens)} tokens at once"
        + (", which took the prompt past the limit." if fatal else "."),
        sentences(
            f"One {what} of {worst.item.size.chars:,} characters added {about(worst.tokens)} tokens before "
            f"request {worst.n}.",
            f"That request was {the_sum(row)}." if fatal and row else None,
            f"{len(results) - 1} more passed {OVERSIZED:,}." if len(results) > 1 else None,
        ),
        inferred=not worst.counted,
    )


RULE = Rule(
    "oversized-tool-output",
    check,
    meaning="One tool result of over 12,500 tokens entered the history.",
    detection="By its share of the counted prompt's growth, else by cl100k scaled to this session. It is a "
    "note, unless "
    "it came in the step that was refused and the request would have fitted without it.",
    remedy="Cap tool output, or leave room under the ceiling for the largest step.",
    caveat=(
        "Results that came in the same step share its growth by size, so dense text beside sparse text is misjudged."
    ),
    knobs=(("Lower", "tool-output"),),
)
