"""Figures per request that a Timeline implies but does not hold."""

from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from ctxdoctor.model.events import ItemKind
from ctxdoctor.model.timeline import Row, Timeline
from ctxdoctor.model.whatif import WhatIf

LAYERS: dict[str, tuple[ItemKind, ...]] = {
    "fixed": ("system", "tools"),
    "summaries": ("summary",),
    "messages": ("user", "notice"),
    "replies": ("assistant", "reasoning"),
    "calls": ("tool-call",),
    "results": ("tool-result",),
}
_PLACES = {name: [get_args(ItemKind).index(kind) for kind in kinds] for name, kinds in LAYERS.items()}
MISLEADS = 0.10  # a gauge that shows this much more room than there is


class Room(Struct, frozen=True):
    """The share of the context that was left at a request."""

    row: Row
    shown: float
    true: float  # of the ceiling, or of the provider window where no ceiling is known


def percent(share: float) -> str:
    """Rounded down, as status bars do."""
    return f"{int(100 * share + 1e-9)}%"


def sized_rows(timeline: Timeline) -> list[Row]:
    return [row for row in timeline.rows if row.prompt and not row.spike]


def layers_by_kind(row: Row, unlogged: int) -> dict[str, int]:
    """They add up to the prompt."""
    prompt = row.prompt or 0
    layers = {name: sum(row.kinds[place] for place in places) for name, places in _PLACES.items()}
    layers["fixed"] += unlogged
    if (known := sum(layers.values())) > prompt:  # the harness cleared something without saying what
        layers = {name: tokens * prompt // known for name, tokens in layers.items()}
    return {**layers, "unexplained": prompt - sum(layers.values())}


def rooms_of(timeline: Timeline) -> list[Room]:
    rooms = []
    for row in sized_rows(timeline):
        limit = row.regime.budget.ceiling or row.regime.budget.provider_window
        if limit and limit.value and row.gauge is not None:
            rooms.append(Room(row, max(0, 1 - row.gauge), max(0, 1 - (row.prompt or 0) / limit.value)))
    return rooms


def most_misleading(rooms: list[Room]) -> Room | None:
    """At a refusal if there was one, else where the gauge was furthest out; None if it was about right."""
    wrong = [room for room in rooms if room.shown - room.true > MISLEADS]
    refused = [room for room in wrong if room.row.overflowed]
    if refused:
        return next((room for room in refused if room.row.counted), refused[0])
    return max(wrong, key=lambda room: room.shown - room.true, default=None)


def within_log(run: WhatIf) -> WhatIf:
    """Without the steps that were projected past the end, so that it compares with what happened."""
    return replace(
        run,
        rows=tuple(row for row in run.rows if not row.projected),
        compactions=tuple(compaction for compaction in run.compactions if not compaction.projected),
    )
