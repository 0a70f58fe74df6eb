"""The prompts as they were, and as they would have been with the fix."""

from matplotlib.figure import Figure

from ctxdoctor.diagnosis.series import sized_rows
from ctxdoctor.model.timeline import Timeline
from ctxdoctor.model.whatif import WhatIf
from ctxdoctor.model.wording import counted, sentences
from ctxdoctor.reporters.charts.labels import Label, label_right
from ctxdoctor.reporters.charts.requests import (
    FEW,
    REFUSED,
    RELABELLED,
    draw_failures,
    draw_limit,
    draw_prompts,
    request_axis,
    thinned,
    token_axis,
)
from ctxdoctor.reporters.charts.style import BLUE, GREY, new_figure

ACTUAL = "#a9b1ba"
LEAST_PROJECTED = 20  # requests; a longer log has as many drawn again as it holds


def whatif_chart(timeline: Timeline, run: WhatIf, title: str) -> Figure:
    actual, logged = sized_rows(timeline), len(timeline.rows)
    rows = run.rows[: logged + max(logged, LEAST_PROJECTED)]
    note = sentences(
        "The same steps, replayed with the fix.", "In the shaded part they are repeated." * (len(rows) > logged)
    )
    figure, axes = new_figure(title, note)
    limits = {"ceiling": [row.ceiling for row in rows], "trigger": [row.trigger for row in rows]}
    sizes = [*(row.prompt for row in actual), *(row.prompt for row in rows), *limits["ceiling"], *limits["trigger"]]
    request_axis(axes, len(rows))
    token_axis(axes, max(filter(None, sizes)))
    if len(rows) > logged:
        axes.axvspan(logged + 0.5, axes.get_xlim()[1], color="#f3f5f7", linewidth=0, zorder=0)
    draw_prompts(axes, actual, ACTUAL, width=4.5)
    points = thinned([(n, row.prompt) for n, row in enumerate(rows, 1)], lambda point: point[1])
    dots = "o" * (len(points) <= FEW)
    axes.plot(*zip(*points, strict=True), color=BLUE, linewidth=1.3, marker=dots, markersize=2.5, zorder=4.5)
    draw_failures(axes, actual)
    refused, relabelled = (
        sum(row.outcome == outcome for row in timeline.rows) for outcome in ("rejected", "relabelled")
    )
    failures = f": {refused:,} refused" if refused else f": {counted(relabelled, 'false overflow')}" * bool(relabelled)
    colour = REFUSED.colour if refused else RELABELLED.colour if relabelled else GREY
    labels = [
        Label(actual[-1].n, actual[-1].prompt or 0, f"as it happened{failures}", colour),
        Label(*points[-1], "with the fix", BLUE),
    ]
    for name, values in limits.items():
        labels += draw_limit(axes, name, values, prefix="what-if ")
    label_right(figure, [(axes, labels)])
    return figure
