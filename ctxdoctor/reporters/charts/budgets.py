"""A budget as one bar: a session's, or one for each configuration."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ctxdoctor.diagnosis.zones import Zone, ZoneKind, session_zones, zones_of
from ctxdoctor.model.timeline import Budget, Timeline
from ctxdoctor.model.wording import amount, counted, sentences
from ctxdoctor.prescribe.preflight import Preflight
from ctxdoctor.reporters.charts.labels import Label, label_along
from ctxdoctor.reporters.charts.requests import LIMIT_LINES
from ctxdoctor.reporters.charts.style import BLUE, GREY, INK, ORANGE, new_figure, safe_text, short_number
from ctxdoctor.reporters.phrases import BudgetLine, budget_lines, limit_lines

# The y axis is in inches, downwards from the top of each bar's row.
BAR_TOP, BAR_BOTTOM, BRACKET, ROW = 0.62, 1.02, 1.65, 1.95
HEADING = 0.3
THINNEST_ZONE = 0.01  # of the axis
MOST_BARS = 24
ZONES: dict[ZoneKind, tuple[str, str]] = {
    "sent": ("sent", "#cfe6f5"),
    "dead": ("dead zone", ORANGE),
    "clamped": ("max_tokens cut", "#f7ecb5"),
    "refused": ("refused", "#f3c9ad"),
    "compacted": ("compacted first", "#e1e5ea"),
    "past-window": ("accepted, though over the window", "#ebc9dc"),
    "unknown": ("the limit lies here", "#8c959f"),
}
KEY = "What becomes of a prompt of each size."


def budget_chart(timeline: Timeline, title: str) -> Figure:
    zones, lines = session_zones(timeline), budget_lines(timeline)
    longest = max(zones[-1].high, *(line.value for line in lines))
    figure, axes = _frame(title, KEY, ROW if _reserved(timeline.focus.budget) else BRACKET, longest)
    _bar(axes, 0, timeline.focus.budget, zones, lines)
    return figure


def ceilings_chart(checks: Sequence[Preflight]) -> Figure:
    """Each of them must have a window."""
    shown = checks[:MOST_BARS]
    zones = [zones_of(check.budget, check.policy.limits.clamp) for check in shown]
    note = sentences(
        KEY,
        "The provider is assumed to have the harness's window, and to check prompt + max_tokens."
        * any(check.assumed for check in shown),
        f"Only the first {MOST_BARS} are drawn." * (len(checks) > MOST_BARS),
    )
    figure, axes = _frame(_verdict(checks), note, (HEADING + ROW) * len(shown), max(z[-1].high for z in zones))
    for place, (check, own) in enumerate(zip(shown, zones, strict=True)):
        top = place * (HEADING + ROW)
        axes.text(0, top + 0.1, safe_text(check.label, 70), weight="bold", size=10, va="top")
        _bar(axes, top + HEADING, check.budget, own, limit_lines(check.budget))
    return figure


def _verdict(checks: Sequence[Preflight]) -> str:
    dead = sum(bool(check.budget.dead_zone) for check in checks)
    if len(checks) > 1:
        return (
            f"{dead or 'None'} of {counted(len(checks), 'configuration')} {'have' if dead > 1 else 'has'} a dead zone"
        )
    width = checks[0].budget.dead_zone
    return f"{checks[0].policy.title} has {f'a dead zone of {width:,} tokens' if dead else 'no dead zone'} here"


def _frame(title: str, note: str, height: float, longest: int) -> tuple[Figure, Axes]:
    figure, axes = new_figure(title, note, height=height, left=0.3, right=0.45)
    axes.set(xlim=(0, longest), ylim=(height, 0), yticks=[], xlabel="tokens in the prompt")
    ticks = MaxNLocator(8, integer=True, steps=[1, 2, 2.5, 5, 10]).tick_values(0, longest)
    axes.set_xticks([tick for tick in ticks if 0 <= tick <= longest])
    axes.xaxis.set_major_formatter(FuncFormatter(short_number))
    axes.spines["left"].set_visible(False)
    return figure, axes


def _bar(axes: Axes, top: float, budget: Budget, zones: Sequence[Zone], lines: Sequence[BudgetLine]) -> None:
    upper, lower = top + BAR_TOP, top + BAR_BOTTOM
    too_narrow = [label for zone in zones if (label := _zone(axes, zone, upper, lower, [line.value for line in lines]))]
    label_along(axes, too_narrow, above=False)
    marks = []
    for line in lines:
        colour = LIMIT_LINES[line.label][0] if line.label in LIMIT_LINES else BLUE
        axes.vlines(
            line.value, upper - 0.05, lower, colour, "-" if line.exact else ":", linewidth=1.1, zorder=4, clip_on=False
        )
        off = " (off)" * (line.label == "trigger" and budget.auto_compaction is False)
        marks.append(Label(line.value, upper - 0.05, f"{line.label}{off}\n{amount(line.value, line.exact)}", colour))
    label_along(axes, marks, above=True)
    if budget.reserve and (ends := _reserved(budget)):
        y = top + BRACKET
        axes.plot(ends, (y, y), color=GREY, linewidth=1, marker="|", markersize=7, clip_on=False)
        text = axes.text(sum(ends) / 2, y + 0.06, f"reserve {budget.reserve.value:,}", color=GREY, va="top")
        box = text.get_window_extent()
        text.set_horizontalalignment(
            "right" if box.x0 + box.width / 2 > axes.bbox.x1 else "left" if box.x0 < box.width / 2 else "center"
        )


def _reserved(budget: Budget) -> tuple[int, int] | None:
    """The part of the provider window that the reserve takes."""
    real = budget.provider_window
    if budget.reserve and budget.ceiling and real and budget.provider_checks == "sum":
        return budget.ceiling.value, real.value
    return None


def _zone(axes: Axes, zone: Zone, upper: float, lower: float, marks: Sequence[int]) -> Label | None:
    """Draws it with its name inside, or returns a label if that does not fit between the marks."""
    name, colour = ZONES[zone.kind]
    words = f"{name}, {zone.width:,} wide" if zone.kind == "dead" else name
    middle, width = (zone.low + zone.high) / 2, max(zone.width, THINNEST_ZONE * axes.get_xlim()[1])
    thin = width > zone.width and zone.kind in ("dead", "unknown")
    width = width if thin else zone.width
    edges = (middle - width / 2, middle + width / 2)
    axes.fill_between(
        edges, upper, lower + 0.04 * thin, color=colour, linewidth=0, zorder=4.5 if thin else 2, clip_on=False
    )
    text = axes.text(middle, (upper + lower) / 2, words, ha="center", va="center", zorder=5)
    box = text.get_window_extent().transformed(axes.transData.inverted())
    crossed = any(box.x0 < x < box.x1 for x in marks)
    if box.width < 0.9 * zone.width and not crossed:
        return None
    text.remove()
    return Label(middle, lower, words + "\n(not to scale)" * thin, INK)
