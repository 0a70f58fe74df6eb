"""What the charts with one point per request share: the axes, the prompt's line, limits and events."""

import math
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import TypeVar

from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, StrMethodFormatter
from msgspec import Struct

from ctxdoctor.model.timeline import Row
from ctxdoctor.reporters.charts.labels import Label
from ctxdoctor.reporters.charts.style import GREEN, GREY, INK, RED, short_number

T = TypeVar("T")

COLUMNS = 600  # a chart has no room to tell more requests apart
FEW = 60  # points that can each have a dot
HEADROOM = 1.06
LIMIT_LINES = {
    "window": (GREY, "solid"),
    "provider window": (INK, "solid"),
    "ceiling": (RED, "solid"),
    "trigger": (GREEN, "dashed"),
}


class Mark(Struct, frozen=True):
    shape: str
    colour: str


REFUSED, RELABELLED = Mark("X", RED), Mark("D", "#a8437f")


def request_axis(axes: Axes, last: int) -> None:
    margin = max(0.7, last / 70)
    axes.set_xlim(1 - margin, last + margin)
    ticks = MaxNLocator(7, integer=True, steps=[1, 2, 5, 10]).tick_values(0, max(last, 2))
    axes.set_xticks(sorted({max(1, tick) for tick in ticks if tick <= last}))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set_xlabel("request")


def token_axis(axes: Axes, highest: float) -> None:
    top = max(highest, 10) * HEADROOM
    axes.set_ylim(0, top)
    axes.set_yticks([tick for tick in MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]).tick_values(0, top) if tick <= top])
    axes.yaxis.set_major_formatter(FuncFormatter(short_number))
    axes.set_ylabel("tokens")
    axes.grid(axis="y")


def thinned(points: Sequence[T], height: Callable[[T], float], *, troughs: bool = True) -> list[T]:
    """The ends, and the highest and lowest of each column, so that a long session keeps its outline."""
    if len(points) <= 2 * COLUMNS:
        return list(points)
    step, kept = math.ceil(len(points) / COLUMNS), {0, len(points) - 1}
    for start in range(0, len(points), step):
        column = sorted(range(start, min(start + step, len(points))), key=lambda place: height(points[place]))
        kept.update((column[0], column[-1]) if troughs else column[-1:])
    return [points[place] for place in sorted(kept)]


def apart(points: Sequence[T], request: Callable[[T], int], last: int) -> list[T]:
    """Where there are many, one for each mark's width, or their outlines would hide them all."""
    return list(points if len(points) <= FEW else {request(point) * FEW // last: point for point in points}.values())


def draw_prompts(axes: Axes, rows: Sequence[Row], colour: str, width: float = 1.8) -> None:
    """Counts are a solid line with full dots; estimates a dotted one with hollow dots."""
    shown = thinned(rows, lambda row: row.prompt or 0)
    width = width if len(shown) == len(rows) else width / 2
    places, prompts = [row.n for row in shown], [row.prompt or 0 for row in shown]
    counts = [prompt if row.counted else math.nan for row, prompt in zip(shown, prompts, strict=True)]
    guesses = [row for row in shown if not row.counted]
    if guesses:
        axes.plot(places, prompts, color=colour, linewidth=1.3, linestyle="dotted", zorder=4)
    axes.plot(places, counts, color=colour, linewidth=width, marker="o" * (len(shown) <= FEW), markersize=3, zorder=4)
    if len(guesses) <= FEW:
        draw_marks(axes, [row for row in guesses if row.outcome != "rejected"], Mark("o", colour), 16)


def draw_failures(axes: Axes, rows: Sequence[Row]) -> None:
    for outcome, mark, size in (("rejected", REFUSED, 70), ("relabelled", RELABELLED, 30)):
        failed = [row for row in rows if row.outcome == outcome]
        draw_marks(axes, apart(failed, lambda row: row.n, rows[-1].n), mark, size)


def draw_marks(axes: Axes, rows: Sequence[Row], mark: Mark, size: float) -> None:
    if rows:
        axes.scatter(
            [row.n for row in rows],
            [row.prompt or 0 for row in rows],
            size,
            marker=mark.shape,
            facecolors=[mark.colour if row.counted else "white" for row in rows],
            edgecolors=["white" if row.counted else mark.colour for row in rows],
            linewidths=[0.5 if row.counted else 1 for row in rows],
            zorder=5,
            clip_on=False,
        )


def stretches(values: Sequence[T]) -> list[tuple[float, float, T]]:
    """From where to where on the axis each value holds, given one for every request."""
    found, start = [], 0.5
    for value, run in groupby(values):
        end = start + sum(1 for _ in run)
        found.append((start, end, value))
        start = end
    return found


def draw_limit(
    axes: Axes, name: str, values: Sequence[int | None], prefix: str = "", *, off: bool = False
) -> list[Label]:
    """A line that steps where the limit changed, and its label; nothing for a limit that is never known."""
    steps = stretches(values)
    known = [(end, value) for _, end, value in steps if value is not None]
    if not known:
        return []
    colour, dashes = LIMIT_LINES[name]
    axes.plot(
        [x for start, end, _ in steps for x in (start, end)],
        [math.nan if value is None else value for _, _, value in steps for _ in range(2)],
        color=colour,
        linestyle=dashes,
        linewidth=1.1,
        zorder=3,
    )
    end, last = known[-1]
    earlier = {value for _, value in known} - {last}
    was = f" (was {earlier.pop():,})" if len(earlier) == 1 else ""
    remark = " (off)" if off and name == "trigger" else was
    return [Label(end, last, f"{prefix}{name} {last:,}{remark}", colour)]
