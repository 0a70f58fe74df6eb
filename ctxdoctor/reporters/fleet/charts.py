"""The audit's charts. One with nothing to show is left out."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta

from ctxdoctor.reporters.charts import style  # isort: skip - it sets matplotlib up, so it must come first

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ctxdoctor.fleet.digest import Digest
from ctxdoctor.fleet.summary import Summary
from ctxdoctor.model.findings import Status
from ctxdoctor.model.wording import counted
from ctxdoctor.reporters.fleet import phrases

COLOURS: dict[Status, str] = {"failed": style.RED, "recovered": style.SKY, "at-risk": style.ORANGE}
MOST_BARS = 10
MOST_PERIODS = 60
MOST_TICKS = 8
BAR = 0.4  # inches
LABEL = 44  # characters


def fleet_charts(summary: Summary, digests: Sequence[Digest]) -> dict[str, tuple[str, bytes]]:
    """By name, each chart's title and its PNG."""
    with style.house_style():
        drawn = [*_causes(summary), *_over_time(digests), *_tools(summary)]
        return {name: (title, style.image(figure, "png")) for name, title, figure in drawn}


def _bars(title: str, note: str, labels: Sequence[str]) -> tuple[Figure, Axes]:
    figure, axes = style.new_figure(title, note, height=BAR * max(2, len(labels)), left=3.3, right=0.6, below=0.65)
    axes.set_yticks(range(len(labels)), labels, color=style.INK)
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.grid(axis="x")
    return figure, axes


def _legend(figure: Figure, axes: Axes) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="lower right", ncols=len(COLOURS) + 1)


def _causes(summary: Summary) -> Iterator[tuple[str, str, Figure]]:
    groups, died = summary.causes[:MOST_BARS], summary.standings["failed"]
    if len(groups) < 2:
        return
    title = f"One cause on one route, {groups[0].code}, is behind {groups[0].failed:,} of "
    title = title + counted(died, "death") if died else "No session died, and these causes came close"
    labels = [f"{group.code}\n{style.safe_text(phrases.route_name(group), LABEL)}" for group in groups]
    note = f"Sessions by root cause and route: the first {len(groups)} of {len(summary.causes):,}."
    figure, axes = _bars(title, note, labels)
    ends = [0] * len(groups)
    for standing, colour in COLOURS.items():
        counts = [getattr(group, standing.replace("-", "_")) for group in groups]
        if any(counts):
            bars = axes.barh(range(len(groups)), counts, 0.6, ends, color=colour, label=phrases.STANDINGS[standing])
            ends = [end + count for end, count in zip(ends, counts, strict=True)]
    axes.bar_label(bars, [f"{end:,}" for end in ends], padding=4)
    axes.set_xlim(0, max(ends) * 1.02)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _legend(figure, axes)
    yield "causes", title, figure


def _over_time(digests: Sequence[Digest]) -> Iterator[tuple[str, str, Figure]]:
    ends = [(datetime.fromtimestamp(d.ended, UTC).date(), d.status) for d in digests if d.ended]
    troubled = [(day, status) for day, status in ends if status != "fine"]
    if not troubled or len({day for day, _ in ends}) < 2:
        return
    first, last = min(ends)[0], max(ends)[0]
    length = next(days for days in (1, 7, 30, 365, 3650) if (last - first).days // days < MOST_PERIODS)
    periods = range((last - first).days // length + 1)
    counts = Counter[tuple[int, Status]](((day - first).days // length, status) for day, status in troubled)
    death = max((day for day, status in troubled if status == "failed"), default=None)
    title = f"The last session to die of context ended on {_day(death)}" if death else "No session died of context"
    note = f"Sessions with context trouble, by when they ended. Each bar is {counted(length, 'day')}."
    figure, axes = style.new_figure(title, note, height=2.4, right=0.6, below=0.7)
    tops = [0] * len(periods)
    for standing, colour in COLOURS.items():
        heights = [counts[period, standing] for period in periods]
        if any(heights):
            axes.bar(periods, heights, 0.8, tops, color=colour, label=phrases.STANDINGS[standing])
            tops = [top + height for top, height in zip(tops, heights, strict=True)]
    ticks = periods[:: len(periods) // MOST_TICKS + 1]
    axes.set_xticks(ticks, [_day(first + timedelta(period * length)) for period in ticks])
    axes.set_ylim(0, max(tops) * 1.05)
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="y")
    _legend(figure, axes)
    yield "over-time", title, figure


def _day(day: date) -> str:
    return phrases.day(day.isoformat())


def _tools(summary: Summary) -> Iterator[tuple[str, str, Figure]]:
    tools = summary.tools[:MOST_BARS]
    if len(tools) < 2:
        return
    labels = [style.safe_text(f"{tool.harness}: {tool.tool or 'unnamed'}", LABEL) for tool in tools]
    first = (tools[0].tool or "unnamed tool")[:LABEL]
    title = f"{tools[0].harness}'s {first} returns {tools[0].share:.0%} of all tool output"
    figure, axes = _bars(title, "Tokens that each tool's results added to a history.", labels)
    bars = axes.barh(range(len(tools)), [tool.tokens for tool in tools], 0.6, color=style.BLUE)
    axes.bar_label(bars, [f"{tool.share:.0%}" for tool in tools], padding=4)
    axes.xaxis.set_major_formatter(FuncFormatter(style.short_number))
    yield "tools", title, figure
