"""When the least that compaction could reach stopped being enough."""

from collections.abc import Callable

from ctxdoctor.model.figures import Figure
from ctxdoctor.model.timeline import Budget, Row, Timeline
from ctxdoctor.model.wording import about


def _above_for_good(timeline: Timeline, line: Callable[[Budget], Figure | None]) -> Row | None:
    """The first request of the closing run whose floor is above the line."""
    first = None
    for row in reversed(timeline.rows):
        figure = line(row.regime.budget)
        if row.split is None or figure is None or row.split.floor <= figure.value:
            break
        first = row
    return first


def point_of_no_return(timeline: Timeline) -> str | None:
    lost = _above_for_good(timeline, lambda budget: budget.ceiling)
    if lost and lost.split:
        return (
            f"From request {lost.n} the floor, {about(lost.split.floor)}, was above the ceiling, and no compaction "
            "by this version's rules could save the session."
        )
    stuck = _above_for_good(timeline, lambda budget: budget.trigger)
    trigger = stuck.regime.budget.trigger if stuck else None
    if stuck and trigger:
        return (
            f"From request {stuck.n} the floor was above the trigger of {trigger.value:,}, so no compaction can "
            "get under it."
        )
    return None
