"""What one prompt was made of, and which of it was pinned."""

from collections import defaultdict
from heapq import nlargest

from msgspec.structs import replace

from ctxdoctor.model.events import FIXED_KINDS
from ctxdoctor.model.policy import Entry
from ctxdoctor.model.timeline import Contents, Part, PinnedTurn, Pins, Row, Sized
from ctxdoctor.replay.history import History
from ctxdoctor.replay.rates import START_RATE

LARGEST_ITEMS = 10


def contents_of(history: History, row: Row, sized: dict[int, Sized]) -> Contents | None:
    if not row.prompt or not history.entries:
        return None
    parts: dict[tuple[str, str | None], Part] = {}

    def add(part: Part) -> None:
        old = parts.get((part.kind, part.tool))
        parts[part.kind, part.tool] = (
            Part(old.kind, old.tool, old.tokens + part.tokens, old.items + part.items) if old else part
        )

    add(Part("unlogged", None, min(history.unlogged, row.prompt), 0))
    for entry in history.entries.values():
        item, tokens = entry.item, entry.tokens
        if item.size.images:
            text = min(tokens, round(item.size.bytes * START_RATE))
            add(Part("images", None, tokens - text, item.size.images))
            tokens = text
        add(Part(item.kind, item.tool if item.kind in ("tool-call", "tool-result") else None, tokens, 1))
    known = list(parts.values())
    total = sum(part.tokens for part in known)
    if total > row.prompt:  # the harness cleared something without saying what
        known = [replace(part, tokens=part.tokens * row.prompt // total) for part in known]
    known.append(Part("unexplained", None, row.prompt - sum(part.tokens for part in known), 0))
    ordered = sorted((part for part in known if part.tokens), key=lambda part: -part.tokens)
    largest = nlargest(LARGEST_ITEMS, history.entries.values(), key=lambda entry: entry.tokens)
    return Contents(
        row.n,
        row.prompt,
        row.counted,
        tuple(ordered),
        tuple(replace(sized[entry.item.id], tokens=entry.tokens) for entry in largest),
    )


def pins_of(history: History, row: Row) -> Pins:
    by_turn: dict[int, list[Entry]] = defaultdict(list)
    for entry in history.entries.values():
        if entry.item.kind not in FIXED_KINDS and entry.item.kind != "summary":
            by_turn[entry.item.turn].append(entry)
    turns = []
    for turn, entries in by_turn.items():
        if pins := [entry for entry in entries if entry.item.pinned]:
            turns.append(
                PinnedTurn(
                    turn,
                    _messages(pins),
                    tuple(dict.fromkeys(pin.item.kind for pin in pins)),
                    sum(pin.tokens for pin in pins),
                    _messages(entries),
                    sum(entry.tokens for entry in entries),
                    pins[0].item.where,
                )
            )
    return Pins(row.n, tuple(turns), sum(turn < row.turn for turn in by_turn))


def _messages(entries: list[Entry]) -> int:
    return len({entry.item.id if entry.item.message is None else entry.item.message for entry in entries})
