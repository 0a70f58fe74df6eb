"""A session's work as steps that any policy can be made to take, with its own compactions left out."""

from collections.abc import Iterator
from itertools import count
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from ctxdoctor.model.events import (
    FIXED_KINDS,
    Compaction,
    CompactionFailure,
    HistoryEdit,
    Item,
    ItemKind,
    Request,
    Size,
)
from ctxdoctor.model.session import Session
from ctxdoctor.model.timeline import Row, Sized, Timeline

DEFAULT_SUMMARY = 2_000
UNMENDED: tuple[CompactionFailure, ...] = ("errored", "empty", "tool-call")  # no limit has a bearing on these
FIRST_SPARE_ID = 10**9  # for items that are not in the log


class Step(Struct, frozen=True):
    """What entered or left the history before one request."""

    row: Row
    turn: int
    changes: tuple[Sized | HistoryEdit, ...]
    unexplained: int  # growth of the counted prompt that no item accounts for
    by_hand: bool = False  # the user compacted before it
    projected: bool = False


class Script(Struct, frozen=True):
    steps: tuple[Step, ...]
    unlogged: int
    left_unexplained: int  # what a compaction leaves of the unexplained part
    summary: int  # tokens
    summary_origin: str
    summaries_fail: CompactionFailure | None

    def projection(self) -> Iterator[Step]:
        """The session's own steps again and again, as new turns."""
        steps = [step for step in self.steps[1:] if step.changes]
        if not steps:
            return
        ids = count(2 * FIRST_SPARE_ID)
        span = max(1, steps[-1].turn - steps[0].turn + 1)
        for lap in count(1):
            renamed: dict[int, int] = {}
            for step in steps:
                changes = (_again(change, renamed, ids, lap * span) for change in step.changes)
                yield Step(
                    step.row, step.turn + lap * span, tuple(filter(None, changes)), step.unexplained, projected=True
                )


def _again(
    change: Sized | HistoryEdit, renamed: dict[int, int], ids: Iterator[int], turns: int
) -> Sized | HistoryEdit | None:
    if isinstance(change, HistoryEdit):
        return HistoryEdit(change.reason, dropped=tuple(renamed[i] for i in change.dropped if i in renamed))
    item = change.item
    if item.kind in FIXED_KINDS:
        return None
    renamed[item.id] = next(ids)
    message = None if item.message is None else renamed.get(item.message)
    return replace(change, item=replace(item, id=renamed[item.id], message=message, turn=item.turn + turns))


def script_of(session: Session, timeline: Timeline) -> Script:
    steps = _logged_steps(session, timeline) if timeline.sized else _counted_steps(timeline)
    unlogged = timeline.unlogged or 0
    after = next((row for row in timeline.rows if row.compacted and row.counted and timeline.sized), None)
    failures = [attempt.compaction.failure for attempt in timeline.attempts]
    unmended = next((failure for failure in failures if failure in UNMENDED), None) if None not in failures else None
    left = max(0, _unexplained(after, unlogged)) if after else 0
    return Script(tuple(steps), unlogged, left, *_summary(timeline), unmended)


def _summary(timeline: Timeline) -> tuple[int, str]:
    cut = [a.regime.policy.limits.summary_limit for a in timeline.attempts if a.compaction.failure == "cut-off"]
    if limit := max(filter(None, cut), default=None):
        return 2 * limit, "twice the limit that cut this log's off"
    if sizes := [attempt.summary for attempt in timeline.attempts if attempt.summary]:
        return round(median(sizes)), "as in this log"
    return DEFAULT_SUMMARY, "a default, since this log has none"


def _prompt(row: Row) -> int:
    return (row.predicted if row.spike else row.prompt) or 0


def _unexplained(row: Row, unlogged: int) -> int:
    return _prompt(row) - sum(row.kinds) - unlogged if row.prompt else 0


def _logged_steps(session: Session, timeline: Timeline) -> Iterator[Step]:
    rows, unlogged = iter(timeline.rows), timeline.unlogged or 0
    changes: list[Sized | HistoryEdit] = []
    live: set[int] = set()
    by_hand = False
    newest_turn = unexplained = 0
    copies_up_to: int | None = None  # after a compaction, items of old turns are what it kept or wrote
    for event in session.events:
        if isinstance(event, Item):
            live.add(event.id)
            if copies_up_to is None or (event.turn > copies_up_to and event.kind not in (*FIXED_KINDS, "summary")):
                changes.append(timeline.sized[event.id])
                newest_turn = event.turn
        elif isinstance(event, Compaction):
            by_hand |= event.reason == "manual" and event.failure is None
            changes = [c for c in changes if isinstance(c, Sized) or not (c.reason == "prune" and c.resized)]
        elif isinstance(event, HistoryEdit):
            now = set(live if event.live is None else event.live).difference(event.dropped)
            if event.reason == "compaction":
                copies_up_to = newest_turn
            else:
                changes.append(HistoryEdit(event.reason, dropped=tuple(live - now), resized=event.resized))
                changes.extend(timeline.sized[i] for i in sorted(now - live) if i in timeline.sized)
            live = now
        elif isinstance(event, Request):
            row = next(rows)
            was, unexplained = unexplained, _unexplained(row, unlogged)
            yield Step(row, row.turn, tuple(changes), unexplained - was if copies_up_to is None else 0, by_hand)
            changes, by_hand, copies_up_to = [], False, None


def _counted_steps(timeline: Timeline) -> Iterator[Step]:
    """A log with no text: each step is one item, as large as the prompt's growth."""
    before_cut = {attempt.n: attempt.prompt for attempt in timeline.attempts if not attempt.failed}
    last, turn = timeline.unlogged or 0, None
    for row in timeline.rows:
        growth = max(0, (before_cut.get(row.n) or _prompt(row)) - last)
        kind: ItemKind = "user" if row.turn != turn else "assistant"
        item = Item(FIRST_SPARE_ID // 2 + row.n, kind, Size(4 * growth, 4 * growth, growth), turn=row.turn)
        yield Step(row, row.turn, (Sized(item, growth, row.n, row.counted),), 0)
        last, turn = _prompt(row) or last, row.turn
