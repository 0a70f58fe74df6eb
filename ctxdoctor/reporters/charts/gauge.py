"""The room that the status bar showed, against the room that there was."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ctxdoctor.diagnosis.series import percent, rooms_of
from ctxdoctor.model.timeline import Timeline
from ctxdoctor.reporters.charts.labels import Label, label_right
from ctxdoctor.reporters.charts.requests import REFUSED, apart, request_axis, thinned
from ctxdoctor.reporters.charts.style import BLUE, BROWN, ORANGE, new_figure


def gauge_chart(timeline: Timeline, title: str) -> Figure:
    every = rooms_of(timeline)
    rooms, refused = thinned(every, lambda room: room.true), [room for room in every if room.row.overflowed]
    note = (
        "The gauge is worked out from the harness's rules. The true room is what was left under the provider's limit."
    )
    figure, axes = new_figure(title, note, height=2.4)
    request_axis(axes, len(timeline.rows))
    axes.set(ylim=(-0.04, 1.04), yticks=(0, 0.25, 0.5, 0.75, 1), ylabel="room left")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    places, shown, true = [r.row.n for r in rooms], [r.shown for r in rooms], [r.true for r in rooms]
    axes.fill_between(places, true, list(map(max, true, shown)), color=ORANGE, alpha=0.25, linewidth=0)
    axes.plot(places, shown, color=BROWN, linestyle="dashed", linewidth=1.5)
    axes.plot(places, true, color=BLUE, linewidth=1.8)
    labels = [
        Label(places[-1], shown[-1], f"gauge {percent(shown[-1])}", BROWN),
        Label(places[-1], true[-1], f"true room {percent(true[-1])}", BLUE),
    ]
    if marked := apart(refused, lambda room: room.row.n, len(timeline.rows)):
        at = [room.row.n for room in marked], [room.true for room in marked]
        axes.scatter(*at, 70, REFUSED.colour, marker=REFUSED.shape, edgecolors="white", linewidths=0.5, zorder=5)
        labels.append(Label(at[0][-1], at[1][-1], "refused", REFUSED.colour))
    label_right(figure, [(axes, labels)])
    return figure
