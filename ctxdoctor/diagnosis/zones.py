"""A budget as stretches of prompt size, by what becomes of a prompt in each."""

from itertools import pairwise
from typing import Literal

from msgspec import Struct

from ctxdoctor.model.figures import value_of
from ctxdoctor.model.policy import Clamp
from ctxdoctor.model.timeline import Budget, Timeline

ZoneKind = Literal["sent", "dead", "clamped", "refused", "compacted", "past-window", "unknown"]


class Zone(Struct, frozen=True):
    kind: ZoneKind
    low: int
    high: int

    @property
    def width(self) -> int:
        return self.high - self.low


def zones_of(budget: Budget, clamp: Clamp, accepted: int = 0, refused: int | None = None) -> list[Zone]:
    """From 0 to the largest figure. `accepted` and `refused` are the nearest that prompts came to the limit."""
    window, real, ceiling, trigger = map(
        value_of, (budget.window, budget.provider_window, budget.ceiling, budget.trigger)
    )
    limit = real or (max(refused, accepted) if refused else None)

    def kind_above(size: int) -> ZoneKind:
        def past(line: int | None) -> bool:
            return line is not None and size >= line

        if past(window) and size < accepted:
            return "past-window"
        if past(trigger) and budget.auto_compaction is not False:
            return "compacted"
        if past(real):
            return "refused"
        if past(ceiling) and budget.dead_zone and not past(trigger):
            return "dead"
        if past(limit):
            return "refused"
        if past(ceiling):
            return "refused" if clamp == "none" else "clamped"
        return "unknown" if refused and not real and past(accepted) else "sent"

    zones: list[Zone] = []
    for low, high in pairwise(sorted({0, *filter(None, (window, real, ceiling, trigger, accepted, refused))})):
        kind = kind_above(low)
        zones.append(Zone(kind, zones.pop().low if zones and zones[-1].kind == kind else low, high))
    return zones


def session_zones(timeline: Timeline) -> list[Zone]:
    """On the route of the first failure, else of the last request."""
    focus = timeline.focus
    return zones_of(focus.budget, focus.policy.limits.clamp, focus.provider.accepted, focus.provider.refused)
