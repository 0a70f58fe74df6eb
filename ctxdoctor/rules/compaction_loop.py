from itertools import pairwise

from ctxdoctor.model.timeline import Attempt, Timeline
from ctxdoctor.model.wording import spans
from ctxdoctor.rules.rule import Hit, Rule

SHORTEST_LOOP = 3
LITTLE_WORK = 2  # accepted requests between two attempts


def longest_loop(timeline: Timeline) -> list[Attempt]:
    runs = [list(timeline.attempts[:1])]
    for earlier, later in pairwise(timeline.attempts):
        work = sum(row.request.accepted for row in timeline.rows[earlier.n - 1 : later.n - 1])
        if work > LITTLE_WORK:
            runs.append([])
        runs[-1].append(later)
    longest = max(runs, key=len)
    return longest if len(longest) >= SHORTEST_LOOP else []


def check(timeline: Timeline) -> Hit | None:
    loop = longest_loop(timeline)
    if not loop:
        return None
    name = loop[0].regime.policy.title
    verb = "tried to compact" if all(attempt.failed for attempt in loop) else "compacted"
    return Hit(
        "error",
        loop,
        f"{name} {verb} {len(loop)} times in a row",
        f"{name} {verb} {len(loop)} times in a row, with next to no work in between.",
        f"{len(loop)} in {spans('turn', (attempt.compaction.turn for attempt in loop))}, never more than "
        f"{LITTLE_WORK} answers apart.",
        inferred=sum(not attempt.compaction.inferred for attempt in loop) < SHORTEST_LOOP,
    )


RULE = Rule(
    "compaction-loop",
    check,
    meaning="The harness compacted, or tried to, again and again with next to no work in between.",
    detection="Three or more attempts, good or failed, with at most two accepted requests between neighbours.",
    remedy="Widen the gap between what a compaction keeps and the trigger, or mend what makes it fail.",
    caveat="A few very large steps in a row can each need a compaction.",
    follows=("failed-compaction", "pinned-block", "oversized-turn", "fixed-overhead", "wrong-window"),
    knobs=(("Lower", "keep"), ("Lower", "tool-output")),
)
