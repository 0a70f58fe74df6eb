"""What to tell the user where the cure is no setting."""

from ctxdoctor.model.diagnosis import Prescription
from ctxdoctor.model.findings import Finding
from ctxdoctor.model.wording import about
from ctxdoctor.prescribe.trial import Trial
from ctxdoctor.replay.limit import refused_for_bytes

NARROWER_TASK = "Give this subagent a narrower task, or split the task between several."


def advice_without_a_setting(trial: Trial, root: Finding) -> Prescription | None:
    """For causes that no limit has a bearing on."""
    timeline, name = trial.timeline, trial.regime.policy.title
    its_fault = f"{name}'s fault."
    if root.code == "false-overflow" and not any(row.outcome == "relabelled" for row in timeline.rows):
        advice = f"No setting helps. Report the error's wording to {name}'s authors; it was not about length."
        return Prescription("harness", advice=advice, blame=its_fault)
    if root.code == "orphaned-tool-pair":
        advice = (
            f"No setting helps. Rewind to before the compaction or compact again, and report it to {name}'s authors."
        )
        return Prescription("harness", advice=advice, blame=its_fault)
    if root.code == "output-cap-rejected":
        knob = trial.search.knob("reserve")
        setting = f"{knob.name} in {knob.file}" if knob else "the client's max_tokens"
        return Prescription("config", advice=f"Lower {setting} to the model's own output limit, which its error names.")
    if root.code == "truncated-reply" and not (trial.search.knob("reserve") and trial.search.policy.limits.reserve):
        return Prescription("task", advice=f"{name} has no setting for this. Ask for the work in smaller parts.")
    if root.code == "estimate-drift" and not timeline.facts.peak_prompt:
        advice = "Have the client ask for usage in streams: send stream_options.include_usage as true."
        return Prescription("config", advice=advice, blame="The client's fault.")
    if (
        root.code == "payload-too-large"
        and (refused_for_bytes(timeline, trial.regime) or 0) > 1.5 * trial.regime.provider.accepted
    ):
        advice = f"No setting of {name}'s helps. Put large pastes in files, or raise the body limit of the proxy."
        return Prescription("provider", advice=advice, blame="The limit is the provider's or a proxy's.")
    if root.code == "failed-compaction" and trial.script.summaries_fail:
        advice = (
            "No limit is at fault: the summaries themselves fail. Ask whoever runs the provider, or summarise "
            "with another model."
        )
        return Prescription("provider", advice=advice, blame="The provider's fault.")
    if root.code == "failed-compaction" and all(
        a.compaction.failure in (None, "unfinished") and not a.still_over for a in timeline.attempts
    ):
        return Prescription("harness", advice=f"No setting helps. Report it to {name}'s authors.", blame=its_fault)
    if not timeline.rows or trial.search.limit.ceiling(0) is None:
        return _unknown_limits(trial)
    return None


def _unknown_limits(trial: Trial) -> Prescription:
    advice = (
        "The log does not show the limits, so no fix could be tested. Give them with --window or --provider-window."
    )
    return Prescription("task", advice=NARROWER_TASK if trial.timeline.header.role == "subagent" else advice)


def why_no_setting_helps(trial: Trial, root: Finding) -> Prescription:
    """From how the last candidate failed."""
    timeline, failed, name = trial.timeline, trial.last_failure, trial.regime.policy.title
    failure = next((c.failure for c in reversed(failed.compactions) if c.failure), None) if failed else None
    if timeline.header.role == "subagent":
        return Prescription("task", advice=NARROWER_TASK)
    if (failed and failed.blocked_by_pins) or root.code == "pinned-block":
        advice = "No setting helps: whatever the trigger, the pins keep compaction from getting under it."
        return Prescription("harness", advice=advice, blame=f"{name}'s fault.")
    first = next((row for row in timeline.rows if row.regime.route == trial.regime.route), None)
    if first and first.n > 1 and not trial.search.limit.fits(first.prompt or 0, 0):
        advice = "No setting helps: the history was already too large for this model. Compact before you switch to it."
        return Prescription("task", advice=advice)
    if root.code == "fixed-overhead" or (failure == "over-trigger" and root.code != "oversized-turn"):
        advice = (
            f"No setting helps within this window: system prompt, tools and a summary of {about(trial.script.summary)} "
            "tokens leave too little room. Switch off tools that you do not need, or use a model with a larger window."
        )
        return Prescription("task", advice=advice)
    if root.code == "truncated-reply":
        return Prescription(
            "task", advice="The window has no room for a larger output limit. Ask for the work in smaller parts."
        )
    advice = (
        f"No setting of {name}'s gets this session through. Its largest step was {about(trial.search.headroom.step)} "
        "tokens: work in smaller steps, or use a model with a larger window."
    )
    return Prescription("task", advice=advice)
