from collections import Counter

from ctxdoctor.model.timeline import Attempt, Timeline
from ctxdoctor.model.wording import about, counted, listed, sentences
from ctxdoctor.rules.common import ineffective, quoted, route_switch
from ctxdoctor.rules.rule import Hit, Rule

CAUSES = {
    "too-long": "the summary request was itself refused as too long",
    "errored": "the summary request failed",
    "relabelled": "the summary was taken for an overflow",
    "cut-off": "the summary ran into its output limit",
    "empty": "the summary came back empty",
    "tool-call": "the model called a tool and wrote no summary",
    "no-gain": "it made the history no smaller",
    "over-trigger": "what it kept was still over the trigger",
    "unfinished": "it began and never ended",
    "unknown": "the log does not say why",
}


def _cause(attempt: Attempt) -> str:
    compaction, limit = attempt.compaction, attempt.regime.policy.limits.summary_limit
    cause = CAUSES[compaction.failure or "over-trigger"]
    if compaction.failure == "errored" and compaction.error:
        return f"{cause} with {quoted(compaction.error)}"
    return f"{cause} of {limit:,} tokens" if compaction.failure == "cut-off" and limit else cause


def _detail(timeline: Timeline, attempt: Attempt) -> str | None:
    compaction, trigger, name = attempt.compaction, attempt.regime.budget.trigger, attempt.regime.policy.title
    if attempt.still_over and trigger:
        summary = f", {about(attempt.summary)} of them the summary" if attempt.summary else ""
        return f"The next prompt was {attempt.after:,} tokens{summary}, against a trigger of {trigger.value:,}."
    if compaction.failure != "no-gain":
        return None
    before, after = compaction.messages_before, compaction.messages_after
    idle = trigger and attempt.measured and attempt.measured <= trigger.value and compaction.reason != "auto"
    row, keep = timeline.row(attempt.n) or timeline.row(attempt.n - 1), attempt.regime.policy.limits.keep
    pinned = row and row.split and keep and row.split.pinned + row.split.locked > keep
    return sentences(
        f"It went from {before:,} messages to {after:,}." if before and after else None,
        f"{name} cuts nothing while its own estimate, {about(attempt.measured or 0)}, is under its trigger."
        if idle and attempt.regime.policy.idles_below_trigger
        else None,
        ("The pins would have blocked it anyway." if idle else "The pins blocked it.") if pinned else None,
    )


def check(timeline: Timeline) -> Hit | None:
    attempts = ineffective(timeline)
    if not attempts:
        return None
    causes = Counter(map(_cause, attempts))
    commonest = causes.most_common(1)[0][0]
    typical = next(attempt for attempt in attempts if _cause(attempt) == commonest)
    name, total = typical.regime.policy.title, len(timeline.attempts)
    manual = sum(attempt.compaction.reason == "manual" for attempt in attempts)
    which = f"{len(attempts):,} of {total:,} compactions" if len(attempts) < total else counted(total, "compaction")
    why = commonest if len(causes) == 1 else listed([f"{cause} ({count})" for cause, count in causes.most_common(4)])
    inferred = typical.compaction.inferred
    switch = route_switch(timeline, typical.regime) if typical.compaction.failure == "too-long" else None
    return Hit(
        "error" if any(attempt.failed for attempt in attempts) or len(attempts) > 1 else "warning",
        attempts,
        f"{name} could not compact: {commonest}",
        sentences(
            switch,
            f"{name} tried {'once' if len(attempts) == 1 else f'{len(attempts):,} times'} to shrink the history, and "
            f"{'failed; ' if typical.compaction.failure == 'unknown' else 'mostly ' * (len(causes) > 1)}{commonest}.",
        ),
        sentences(
            f"{which} failed{f', {manual} of them by hand' if manual and len(attempts) > 1 else ''}: {why}.",
            _detail(timeline, typical),
            f"Inferred, because {inferred}." if inferred else None,
        ),
        inferred=all(attempt.compaction.inferred for attempt in attempts),
    )


RULE = Rule(
    "failed-compaction",
    check,
    meaning="A compaction did not bring the prompt down. The finding gives the cause: the summary request was refused "
    "as too long, errored, was relabelled, cut off or empty, or called a tool; or nothing was gained; or what was kept "
    "is still over the trigger.",
    detection="The log marks the attempt as failed, or it changed nothing, or the next prompt was still at the "
    "trigger, or one was due by that version's rules and left no result.",
    remedy="By cause: raise the summary's output limit if it was cut off; compact earlier if it was too long; keep "
    "less, or raise the trigger, if it stayed over; ask whoever runs the provider if it errored.",
    caveat="Some harnesses log only successes. Their failures are inferred from the trigger, and so from the config.",
    follows=(
        "pinned-block",
        "oversized-turn",
        "fixed-overhead",
        "wrong-window",
        "payload-too-large",
        "dead-zone",
        "oversized-tool-output",
    ),
    knobs=(("Raise", "summary"), ("Lower", "keep")),
)
