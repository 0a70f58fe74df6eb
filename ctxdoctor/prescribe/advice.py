"""What to tell the user where the cure is no setting."""

from collections.abc import Callable

from ctxdoctor.model.diagnosis import Prescription
from ctxdoctor.model.figures import Figure
from ctxdoctor.model.findings import Finding
from ctxdoctor.model.wording import about, sentences
from ctxdoctor.prescribe.patches import changes_of, patches_of
from ctxdoctor.prescribe.search import SMALLEST_SUMMARY_LIMIT
from ctxdoctor.prescribe.trial import Trial
from ctxdoctor.replay.limit import refused_for_bytes
from ctxdoctor.replay.steps import UNMENDED
from ctxdoctor.rules.common import SETTINGS_AT_FAULT, ineffective, paste_in

ONE_JUMP = 1.5  # times the largest prompt that was accepted
SMALLER_PARTS = "Ask for the work in smaller parts."
LARGER_MODEL = "or use a model with a larger window."
NARROWER_TASK = "Give this subagent a narrower task, or split the task between several."


def advice_without_a_setting(trial: Trial, root: Finding) -> Prescription | None:
    """For causes that no limit has a bearing on."""
    if trial.timeline.header.role == "subagent" and root.code not in SETTINGS_AT_FAULT:
        return Prescription("task", advice=NARROWER_TASK)
    advise = ADVISERS.get(root.code)
    if advise and (prescription := advise(trial)):
        return prescription
    return None if trial.timeline.rows and trial.search.limit.ceiling(0) is not None else _unknown_limits(trial)


def _harness_at_fault(trial: Trial, advice: str) -> Prescription:
    return Prescription("harness", advice=advice, blame=f"{trial.regime.policy.title} is at fault.")


def _mistaken_error(trial: Trial) -> Prescription | None:
    if any(row.outcome == "relabelled" for row in trial.timeline.rows):
        return None
    return _harness_at_fault(
        trial, f"No setting helps. Report the error's wording to {trial.regime.policy.title}'s authors."
    )


def _broken_pair(trial: Trial) -> Prescription:
    name = trial.regime.policy.title
    return _harness_at_fault(
        trial, f"No setting helps. Rewind to before the compaction or compact again, and tell {name}'s authors."
    )


def _output_cap(trial: Trial) -> Prescription:
    errors = [
        *(row.request.error for row in trial.timeline.rows),
        *(a.compaction.error for a in trial.timeline.attempts),
    ]
    cap = min((error.output_cap for error in errors if error and error.output_cap), default=None)
    only_summaries = not any(
        row.request.error and row.request.error.kind == "output-limit" for row in trial.timeline.rows
    )
    knob = (only_summaries and trial.search.knob("summary")) or trial.search.knob("reserve")
    if not (knob and cap):
        setting = f"{knob.label} in {knob.file}" if knob else "the client's max_tokens"
        return Prescription(
            "config", advice=f"Lower {setting} to {f'{cap:,}' if cap else 'the output limit of the model'}."
        )
    if Figure(cap, "config") == trial.search.policy.settings.figure(knob.key):
        return Prescription("config", in_place=True, advice="The fix is already in place.")
    changes = changes_of({knob: cap}, trial.regime.setup)
    return Prescription(
        "config", changes, patches_of(changes), advice="That is the limit that the provider's error names."
    )


def _cut_reply(trial: Trial) -> Prescription | None:
    last = [row for row in trial.timeline.rows if row.request.finish == "length"][-1]
    usage = last.request.usage
    if usage and last.max_tokens and 0 < 2 * usage.output < last.max_tokens:
        advice = (
            f"No setting helps: the provider stopped far short of the {last.max_tokens:,} tokens allowed. "
            f"{SMALLER_PARTS}"
        )
        return Prescription("provider", advice=advice)
    if trial.search.knob("reserve") and trial.search.policy.limits.reserve:
        return None
    return Prescription("task", advice=f"{trial.regime.policy.title} has no setting for this. {SMALLER_PARTS}")


def _no_usage(trial: Trial) -> Prescription | None:
    timeline = trial.timeline
    if 2 * sum(row.request.usage is not None for row in timeline.rows) >= timeline.facts.accepted_requests:
        return None
    advice = "Get the provider to send token counts: the client, or a gateway, must set stream_options.include_usage."
    return Prescription("provider", advice=advice)


def _large_paste(trial: Trial) -> Prescription | None:
    """A history that grew to the byte limit step by step can be compacted earlier. One paste, or images, cannot."""
    timeline = trial.timeline
    jumped = (refused_for_bytes(timeline, trial.regime) or 0) > ONE_JUMP * trial.regime.provider.accepted
    if not jumped and not any(sized.item.size.images for sized in timeline.sized.values()):
        return None
    advice = "No setting helps. Send fewer or smaller images, put large pastes in files, or raise a proxy's body limit."
    return Prescription("provider", advice=advice, blame="The limit is the provider's or a proxy's.")


def _failing_summaries(trial: Trial) -> Prescription | None:
    policy, attempts = trial.search.policy, trial.timeline.attempts
    by_hand = f"run {policy.controls.compact}" if policy.controls.compact else "compact by hand"
    if trial.script.summaries_fail == "unknown":
        knob, limit = trial.search.knob("summary") or trial.search.knob("reserve"), policy.limits.summary_limit
        tight = knob and limit and limit < SMALLEST_SUMMARY_LIMIT
        guess = (
            f" A likely one: a summary may have only {limit:,} tokens, so raise {knob.label} in {knob.file}."
            if knob and tight
            else ""
        )
        return Prescription("harness", advice=f"The log does not hold the reason; {by_hand} to see it.{guess}")
    if trial.script.summaries_fail == "cut-off":
        advice = (
            f"{policy.title} sets no limit on a summary, so the limit is the server's. Ask whoever runs it to raise it."
        )
        return Prescription("provider", advice=advice)
    if trial.script.summaries_fail:
        advice = "No limit is at fault: the summary requests themselves fail. Ask whoever runs the provider."
        return Prescription("provider", advice=advice, blame="The provider is at fault.")
    if not ineffective(trial.timeline):
        return Prescription("provider", advice="No setting helps. Tell the agent again what it needs to know.")
    by_chance = all(
        a.compaction.failure in (None, "unfinished", "no-gain", *UNMENDED) and not a.still_over for a in attempts
    )
    if by_chance and trial.proof_on_record(policy, "unchanged"):
        next_step = (
            f"another try may work: restart and {by_hand}" if attempts[-1].failed else "there is nothing left to do"
        )
        return Prescription("task", advice=f"No setting is at fault, and {next_step}.")
    return None


ADVISERS: dict[str, Callable[[Trial], Prescription | None]] = {
    "false-overflow": _mistaken_error,
    "orphaned-tool-pair": _broken_pair,
    "output-cap-rejected": _output_cap,
    "truncated-reply": _cut_reply,
    "estimate-drift": _no_usage,
    "payload-too-large": _large_paste,
    "failed-compaction": _failing_summaries,
}


def _unknown_limits(trial: Trial) -> Prescription:
    advice = (
        "The log does not show the limits, so no fix could be tested. Give them with --window or --provider-window."
    )
    return Prescription("task", advice=NARROWER_TASK if trial.timeline.header.role == "subagent" else advice)


def why_no_setting_helps(trial: Trial, root: Finding) -> Prescription:
    """From how the session, or the last candidate, failed."""
    timeline = trial.timeline
    if timeline.header.role == "subagent":
        return Prescription("task", advice=NARROWER_TASK)
    if trial.blocked_by_pins or root.code == "pinned-block":
        unpin = trial.regime.policy.controls.unpin
        return _harness_at_fault(trial, sentences("No setting helps: the pins defeat any trigger.", unpin))
    first = next((row for row in timeline.rows if row.regime.route == trial.regime.route), None)
    if first and first.n > 1 and not trial.search.limit.fits(first.prompt or 0, 0):
        advice = "No setting helps: the history was already too large for this model. Compact before you switch to it."
    elif root.code == "payload-too-large":
        return Prescription(
            "provider", advice="No setting helps. Raise the body limit of the proxy, or compact by hand sooner."
        )
    elif paste := next(filter(None, (paste_in(timeline, row) for row in timeline.rejected)), None):
        advice = (
            f"No setting helps: your message in turn {paste.item.turn} is {about(paste.tokens)} tokens by itself. "
            "Put it in a file, and let the agent read the parts that it needs."
        )
    elif root.code == "fixed-overhead":
        advice = (
            "No setting helps within this window. Switch off tools and instructions that you do not need, "
            f"{LARGER_MODEL}"
        )
    elif root.code == "truncated-reply":
        advice = f"The window has no room for a larger output limit. {SMALLER_PARTS}"
    elif root.code != "oversized-turn" and (left := [a.after for a in timeline.attempts if a.after and a.still_over]):
        advice = (
            f"No setting helps within this window: a compaction still leaves {min(left):,} tokens. Start afresh with "
            f"smaller pastes and fewer tools, {LARGER_MODEL}"
        )
    else:
        advice = (
            f"No setting gets this session through. Its largest step was {about(trial.search.headroom.step)} tokens: "
            f"work in smaller steps, {LARGER_MODEL}"
        )
    return Prescription("task", advice=advice)
