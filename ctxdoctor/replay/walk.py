"""Goes through a session's events and notes what the harness knew at each request and compaction."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from msgspec import Struct

from ctxdoctor.model.events import Block, Compaction, Event, HistoryEdit, Item, Request, Setup
from ctxdoctor.model.policy import Entry, Meter, Policy
from ctxdoctor.model.timeline import Sized, Split
from ctxdoctor.replay.history import History
from ctxdoctor.replay.sizing import Count, Sizing


class Sent(Struct, gc=False):
    request: Request
    count: Count
    meter: Meter
    split: Split | None
    kinds: tuple[int, ...]
    entries: list[Entry] | None  # the history itself, for the one request whose contents are reported


class Tried(Struct):
    compaction: Compaction
    prompt: int | None
    meter: Meter
    summary: int | None = None
    dropped_request: bool = False


class Stretch(Struct):
    """All that happened under one Setup. `policy` has yet to be checked against it."""

    setup: Setup
    policy: Policy
    steps: list[Sent | Tried | Block] = []

    def sent(self) -> Iterator[Sent]:
        return (step for step in self.steps if isinstance(step, Sent))

    def tried(self) -> Iterator[Tried]:
        return (step for step in self.steps if isinstance(step, Tried))


def walk(events: Iterable[Event], sizing: Sizing, policies: list[tuple[Setup, Policy]]) -> list[Stretch]:
    """`policies` has one entry for each Setup among the events."""
    stretches = [Stretch(setup, policy) for setup, policy in policies]
    upcoming, counts, prompts = iter(stretches), iter(sizing.counts), iter(sizing.before_compactions)
    stretch = stretches[0]
    history = History(stretch.policy, sizing.unlogged or 0)
    sized, telling = sizing.sized, _most_telling(sizing.counts)
    unfinished: Tried | None = None  # a compaction whose result is still coming in
    for event in events:
        if isinstance(event, Item):
            history.add(sized[event.id])
            if unfinished and event.kind == "summary":
                unfinished.summary = (unfinished.summary or 0) + sized[event.id].tokens
        elif isinstance(event, Request):
            count = next(counts)
            if unfinished:
                has_opener = history.opener is not None and history.opener.item.id in history.entries
                unfinished.dropped_request &= not has_opener and event.turn == unfinished.compaction.turn
            split = history.split(count.prompt, event.turn) if count.prompt and sized else None
            entries = list(history.entries.values()) if count is telling else None
            kinds = tuple(history.kinds.values())
            stretch.steps.append(Sent(event, count, history.meter(event.turn), split, kinds, entries))
            usage = None if count.spike else event.usage
            history.sent(event.turn, usage.prompt if usage else 0, usage.output if usage else 0)
            unfinished = None
        elif isinstance(event, HistoryEdit):
            history.edit(event, sized)
        elif isinstance(event, Compaction):
            tried = Tried(event, next(prompts), history.meter(event.turn))
            stretch.steps.append(tried)
            if event.failure is None:
                history.compacted, unfinished = True, tried
                tried.dropped_request = history.opener is not None and history.opener.item.turn == event.turn
        elif isinstance(event, Block):
            stretch.steps.append(event)
        else:
            stretch = next(upcoming)
            history.follow(stretch.policy)
    if unfinished:
        unfinished.dropped_request = False
    return stretches


def _most_telling(counts: list[Count]) -> Count | None:
    """The first refused prompt, else the largest; in both cases a counted one before an estimate."""
    sized = [count for count in counts if count.prompt and not count.spike]
    if refused := [count for count in sized if count.refused]:
        return next((count for count in refused if count.source != "estimate"), refused[0])
    return max([c for c in sized if c.source != "estimate"] or sized, key=attrgetter("prompt"), default=None)


def history_at(
    events: Iterable[Event], sized: dict[int, Sized], unlogged: int, policy: Policy, n: int | None
) -> History:
    """The history that request `n` was sent with; with None, the one that the log ends with."""
    history = History(policy, unlogged)
    sent = 0
    for event in events:
        if isinstance(event, Item):
            history.add(sized[event.id])
        elif isinstance(event, HistoryEdit):
            history.edit(event, sized)
        elif isinstance(event, Request):
            if (sent := sent + 1) == n:
                break
            usage = event.usage
            history.sent(event.turn, usage.prompt if usage else 0, usage.output if usage else 0)
    return history
