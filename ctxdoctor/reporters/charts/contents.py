"""What the window held at each request, and the floor that no compaction could get under."""

from matplotlib.figure import Figure
from msgspec.structs import asdict

from ctxdoctor.diagnosis.series import layers_by_kind, sized_rows
from ctxdoctor.model.figures import value_of
from ctxdoctor.model.timeline import Timeline
from ctxdoctor.model.wording import amount
from ctxdoctor.reporters.charts.labels import Label, label_right
from ctxdoctor.reporters.charts.requests import draw_limit, request_axis, thinned, token_axis
from ctxdoctor.reporters.charts.style import BLUE, GREEN, INK, ORANGE, PALE, PURPLE, SKY, new_figure

WORTH_A_LABEL = 0.008  # of the axis
NEAR = 1.6  # a limit further above the largest prompt would flatten the layers
SLATE = "#8c959f"
BY_KIND = {
    "fixed": ("system prompt and tools", SLATE),
    "summaries": ("summaries", GREEN),
    "messages": ("your messages and notices", PURPLE),
    "replies": ("replies and reasoning", BLUE),
    "calls": ("tool calls", ORANGE),
    "results": ("tool results", SKY),
    "unexplained": ("not explained by the log", PALE),
}
BY_PROTECTION = {
    "fixed": ("system prompt and tools", SLATE),
    "pinned": ("pinned messages", PURPLE),
    "locked": ("locked by a pin", ORANGE),
    "current_turn": ("the current turn", BLUE),
    "compactable": ("free to compact", SKY),
}


def contents_chart(timeline: Timeline, title: str, *, by_protection: bool) -> Figure:
    rows = thinned([row for row in sized_rows(timeline) if row.split], lambda row: row.prompt or 0, troughs=False)
    splits = [row.split for row in rows if row.split]
    names = BY_PROTECTION if by_protection else BY_KIND
    layers = list(map(asdict, splits)) if by_protection else [layers_by_kind(r, timeline.unlogged or 0) for r in rows]
    figure, axes = new_figure(
        title, "The layers are estimates. The floor is the least that this version's compaction could leave."
    )
    peak = max(row.prompt or 0 for row in rows)
    budgets = [row.regime.budget for row in timeline.rows]
    limits = {"ceiling": [value_of(b.ceiling) for b in budgets], "trigger": [value_of(b.trigger) for b in budgets]}
    near = {name: [v if v and v <= NEAR * peak else None for v in values] for name, values in limits.items()}
    highest = max([peak, *(value for values in near.values() for value in values if value)])
    request_axis(axes, len(budgets))
    token_axis(axes, highest)
    places = [row.n for row in rows]
    axes.stackplot(
        places,
        [[layer[name] for layer in layers] for name in names],
        colors=[colour for _, colour in names.values()],
        alpha=0.75,
        linewidth=0,
    )
    axes.plot(places, [split.floor for split in splits], color=INK, linewidth=1.3, zorder=4)
    labels = [Label(places[-1], splits[-1].floor, f"floor {amount(splits[-1].floor, not splits[-1].floor)}")]
    below = [0] * len(rows)
    for name, (words, colour) in names.items():
        thickness = [layer[name] for layer in layers]
        if visible := [at for at, tokens in enumerate(thickness) if tokens >= WORTH_A_LABEL * highest]:
            at = len(rows) - 1 if thickness[-1] else visible[-1]
            labels.append(Label(places[at], below[at] + thickness[at] / 2, words, swatch=colour))
        below = [under + tokens for under, tokens in zip(below, thickness, strict=True)]
    for name, values in near.items():
        labels += draw_limit(axes, name, values, off=budgets[-1].auto_compaction is False)
    label_right(figure, [(axes, labels)])
    return figure
