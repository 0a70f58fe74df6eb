"""What the strategies share: their targets, and a history taken apart by message and by turn."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

from msgspec import Struct

from ctxdoctor.model.events import FIXED_KINDS
from ctxdoctor.model.policy import Entry, Plan

# A tool result as the harness would shorten it; the same entry if it would not.
Shorten = Callable[[Entry], Entry]


class Targets(Struct, frozen=True):
    """What a compaction aims for, by the harness's estimator."""

    trigger: int  # at or under it, nothing is cut
    keep: int  # all that may remain after a summary, including what cannot be cut
    summary: int = 0  # set aside for the new summary
    unlisted: int = 0  # sent with every request, but no entry of the history
    relief: float = 1.0  # shortening results is enough if it reaches this share of the trigger


def total(entries: Iterable[Entry]) -> int:
    return sum(entry.estimate for entry in entries)


def ids(entries: Iterable[Entry]) -> set[int]:
    return {entry.item.id for entry in entries}


def conversation(history: Sequence[Entry]) -> list[Entry]:
    """The history without its system prompt, tools and summaries."""
    return [entry for entry in history if entry.item.kind not in FIXED_KINDS and entry.item.kind != "summary"]


def messages(entries: Sequence[Entry]) -> list[list[Entry]]:
    parts = groupby(entries, lambda entry: entry.item.id if entry.item.message is None else entry.item.message)
    return [list(message) for _, message in parts]


def turns(entries: Sequence[Entry]) -> list[list[Entry]]:
    return [list(turn) for _, turn in groupby(entries, lambda entry: entry.item.turn)]


def holds_pin(entries: Iterable[Entry]) -> bool:
    return any(entry.item.pinned for entry in entries)


def newest_within(pieces: Sequence[list[Entry]], room: int) -> list[list[Entry]]:
    """The pieces from the newest back, until one does not fit."""
    start = len(pieces)
    while start and (room := room - total(pieces[start - 1])) >= 0:
        start -= 1
    return list(pieces[start:])


def shorten_results(
    history: Sequence[Entry], pieces: Sequence[list[Entry]], excess: float, shorten: Shorten
) -> tuple[Entry, ...]:
    """The history with the unpinned results of `pieces` shortened, newest piece first, until `excess` is saved."""
    shorter: dict[int, Entry] = {}
    for piece in reversed(pieces):
        if excess <= 0:
            break
        for entry in piece:
            if entry.item.kind == "tool-result" and not entry.item.pinned:
                shorter[entry.item.id] = short = shorten(entry)
                excess -= entry.estimate - short.estimate
    return tuple(shorter.get(entry.item.id, entry) for entry in history)


def summarise_all_but(history: Sequence[Entry], kept: set[int]) -> Plan:
    """One new summary stands for the old ones and for the rest of the conversation, if there is a rest."""
    if ids(conversation(history)) <= kept:
        return Plan(tuple(history), summarises=False)
    return Plan(tuple(e for e in history if e.item.id in kept or e.item.kind in FIXED_KINDS), summarises=True)
