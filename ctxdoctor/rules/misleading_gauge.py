from ctxdoctor.model.timeline import Timeline
from ctxdoctor.rules.common import clearest
from ctxdoctor.rules.dead_zone import fell_in
from ctxdoctor.rules.rule import Hit, Rule

LOOKS_FREE = 0.10


def check(timeline: Timeline) -> Hit | None:
    rows = [row for row in fell_in(timeline) if row.gauge is not None and 1 - row.gauge > LOOKS_FREE]
    if not rows:
        return None
    row = clearest(rows)
    name, left = row.regime.policy.title, int(100 * (1 - (row.gauge or 0)) + 1e-9)
    return Hit(
        "warning",
        rows,
        f"{name} showed {left}% of the context left when there was none",
        f"{name} showed {left}% of the context left when the reply's reserve had already taken it.",
        f"The status bar showed {left}% left at request {row.n}. It ignores the reserve; the true room was none.",
        inferred=True,
    )


RULE = Rule(
    "misleading-gauge",
    check,
    meaning="The status bar showed room that the reserve had already taken.",
    detection="At a refusal in the dead zone, that version's gauge showed over 10% free.",
    remedy="Close the dead zone. Until then, read the gauge against the ceiling and not the window.",
    caveat="The gauge is worked out from the harness's rules, and a custom status line may show something else.",
    follows=("dead-zone",),
    knobs=(("Lower", "reserve"), ("Lower", "trigger")),
)
