"""The prompt of each request against the limits, with what happened in lanes below."""

from collections import defaultdict
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ctxdoctor.diagnosis.episodes import happenings_of
from ctxdoctor.diagnosis.series import sized_rows
from ctxdoctor.model.figures import value_of
from ctxdoctor.model.timeline import Blocked, Budget, Moment, Row, Timeline
from ctxdoctor.model.wording import amount, counted, sentences
from ctxdoctor.reporters.charts.labels import Label, label_right
from ctxdoctor.reporters.charts.requests import (
    COLUMNS,
    REFUSED,
    RELABELLED,
    Mark,
    draw_failures,
    draw_limit,
    draw_prompts,
    request_axis,
    stretches,
    token_axis,
)
from ctxdoctor.reporters.charts.style import BLUE, BROWN, GREEN, GREY, INK, ORANGE, new_figure

LANE = 0.21  # inches
THINNEST_BAND = 0.028  # of the axis: less would be hidden by the lines on its edges
MOST_SWITCH_LINES = 12
LANES = {
    "switch": (Mark("s", GREY), "model switch", "model switches"),
    "compacted": (Mark("v", GREEN), "compaction", None),
    "compaction": (Mark("^", BROWN), "failed compaction", None),
    "answer-lost": (RELABELLED, "answer thrown away", "answers thrown away"),
    "relabelled": (RELABELLED, "answer called an overflow", "answers called overflows"),
    "cut-off": (Mark("<", INK), "reply cut off", "replies cut off"),
    "blocked": (Mark("P", INK), "request not sent", "requests not sent"),
    "refused": (REFUSED, "refusal", None),
}


def prompts_chart(timeline: Timeline, title: str) -> Figure:
    rows, budgets = sized_rows(timeline), [row.regime.budget for row in timeline.rows]
    events: dict[str, list[Moment]] = defaultdict(list)
    for kind, moment in happenings_of(timeline):
        events[kind].append(moment)
    lanes = {name: events[name] for name in LANES if name in events}
    limits = _limits(budgets)
    highest = max(filter(None, [*(row.prompt for row in rows), *(v for line in limits.values() for v in line)]))
    bounds = _unstated_limit(timeline)
    widths = {budget.dead_zone for budget in budgets} | {bounds[1] - bounds[0] if bounds else 0}
    thin = any(0 < width < THINNEST_BAND * highest for width in widths)
    note = sentences(
        "Dotted or hollow: estimated, not counted by the provider." * any(not row.counted for row in rows),
        "The band is drawn thicker than it is." * thin,
        "The window is not known." * (not any(budget.window for budget in budgets)),
        "Counts that jumped for one request are left out." * any(row.spike for row in timeline.rows),
    )
    figure, axes = new_figure(title, note, below=0.6 + LANE * len(lanes))
    request_axis(axes, len(budgets))
    token_axis(axes, highest)
    draw_prompts(axes, rows, BLUE)
    draw_failures(axes, rows)
    labels = [Label(rows[-1].n, rows[-1].prompt or 0, f"last prompt {amount(rows[-1].prompt, rows[-1].counted)}", BLUE)]
    for name, values in limits.items():
        labels += draw_limit(axes, name, values, off=budgets[-1].auto_compaction is False)
    labels += _dead_zone(axes, budgets) + _provider_range(axes, timeline)
    for moment in events["switch"] if len(events["switch"]) <= MOST_SWITCH_LINES else ():
        axes.axvline(moment.n - 0.5, color=GREY, linewidth=0.7, linestyle="dotted")
    label_right(figure, [(axes, labels), *([_lanes(figure, axes, lanes, len(budgets))] if lanes else [])])
    return figure


def _limits(budgets: Sequence[Budget]) -> dict[str, list[int | None]]:
    """A line that would lie on another all the way is left out."""
    window, real = [value_of(b.window) for b in budgets], [value_of(b.provider_window) for b in budgets]
    ceiling = [value_of(b.ceiling) for b in budgets]
    return {
        "window": window,
        "provider window": [] if real == window else real,
        "ceiling": [] if ceiling in (real, window) else ceiling,
        "trigger": [value_of(b.trigger) for b in budgets],
    }


def _band(axes: Axes, start: float, end: float, low: int, high: int, colour: str) -> float:
    """Shades it, and returns its middle."""
    middle, half = (low + high) / 2, max(high - low, THINNEST_BAND * axes.get_ylim()[1]) / 2
    alpha = 0.5 if half * 2 > high - low and colour == ORANGE else 0.25
    axes.fill_between((start, end), middle - half, middle + half, color=colour, alpha=alpha, linewidth=0, zorder=2)
    return middle


def _dead_zone(axes: Axes, budgets: Sequence[Budget]) -> list[Label]:
    labels = []
    for start, end, budget in stretches(budgets):
        if budget.dead_zone and budget.ceiling and budget.trigger:
            middle = _band(axes, start, end, budget.ceiling.value, budget.trigger.value, ORANGE)
            labels = [Label(end, middle, f"dead zone, {budget.dead_zone:,} wide", BROWN)]
    return labels


def _unstated_limit(timeline: Timeline) -> tuple[int, int] | None:
    """Between which prompts it must lie."""
    seen = timeline.focus.provider
    return (
        (seen.accepted, seen.refused) if seen.refused and not seen.stated and 0 < seen.accepted < seen.refused else None
    )


def _provider_range(axes: Axes, timeline: Timeline) -> list[Label]:
    bounds, route, labels = _unstated_limit(timeline), timeline.focus.route, []
    for start, end, here in stretches([row.regime.route == route for row in timeline.rows]):
        if here and bounds:
            labels = [Label(end, _band(axes, start, end, *bounds, GREY), "provider's limit (not stated)", INK)]
    return labels


def _lanes(figure: Figure, above: Axes, lanes: dict[str, list[Moment]], last: int) -> tuple[Axes, list[Label]]:
    box, height = above.get_position(), LANE * len(lanes) / figure.get_figheight()
    axes = figure.add_axes((box.x0, box.y0 - height, box.width, height), yticks=[], ylim=(len(lanes) - 0.5, -0.5))
    request_axis(axes, last)
    axes.spines["left"].set_visible(False)
    above.set(xticks=[], xlabel="")
    labels = []
    for lane, (name, moments) in enumerate(lanes.items()):
        mark, one, many = LANES[name]
        places = {m.n * COLUMNS // last: m.n - 0.5 * (name == "switch" or not isinstance(m, Row)) for m in moments}
        axes.axhline(lane, color="#eaeef2", linewidth=0.8, zorder=1)
        axes.scatter(
            list(places.values()), [lane] * len(places), 36, mark.colour, marker=mark.shape,
            edgecolors="white", linewidths=0.3 * (len(places) < COLUMNS / 4), clip_on=False,
        )  # fmt: skip
        text = counted(len(moments), one, many)
        if name == "switch" and len(moments) == 1 and not isinstance(moments[0], Blocked):
            text = f"switch to {moments[0].regime.route}"
        labels.append(Label(axes.get_xlim()[1], lane, text, mark.colour))
    return axes, labels
