from ctxdoctor.model.figures import AUTO_COMPACTION
from ctxdoctor.model.timeline import Timeline
from ctxdoctor.model.wording import counted
from ctxdoctor.rules.common import size
from ctxdoctor.rules.rule import Hit, Rule


def check(timeline: Timeline) -> Hit | None:
    off = [row for row in timeline.rows if row.regime.budget.auto_compaction is False]
    refused = [row for row in off if row.overflowed]
    past = [row for row in off if (t := row.regime.budget.trigger) and (row.prompt or 0) >= t.value]
    rows = refused or past
    if not rows:
        return None
    first = rows[0]
    name, trigger = first.regime.policy.title, first.regime.budget.trigger
    if refused:
        verdict = f"the history grew until the provider refused it at {size(first)} tokens"
        summary = f"Nothing shrank the history, before or after request {first.n} was refused."
    else:
        verdict = f"the history has grown to {size(rows[-1])} tokens and will go on until it is refused"
        summary = (
            f"{counted(len(past), 'prompt')} passed the trigger of {trigger.value if trigger else 0:,} with "
            "no compaction."
        )
    return Hit(
        "error" if refused else "warning",
        rows,
        f"Automatic compaction is off in {name}",
        f"Automatic compaction is switched off in {name}, so {verdict}.",
        summary,
        inferred=first.regime.policy.settings.source(AUTO_COMPACTION) == "estimate",
    )


RULE = Rule(
    "compaction-off",
    check,
    meaning="Automatic compaction was switched off, and the prompt passed the trigger or was refused.",
    detection="The config or the log says that it is off. It is inferred where a harness that always compacts after a "
    "refusal recognised refusals and tried nothing.",
    remedy="Switch automatic compaction on, or compact by hand in good time.",
    caveat="The config is read as it is today. An environment variable can switch compaction off without a trace.",
    knobs=(("Switch on", "auto"),),
)
