"""The fix for a session's root cause."""

from collections.abc import Sequence

from ctxdoctor.model.diagnosis import Fault, Prescription
from ctxdoctor.model.figures import WINDOW, Value, value_of
from ctxdoctor.model.findings import Finding
from ctxdoctor.model.knobs import Knob
from ctxdoctor.model.policy import Policy
from ctxdoctor.model.whatif import WhatIf
from ctxdoctor.model.wording import counted, sentences
from ctxdoctor.prescribe.advice import advice_without_a_setting, why_no_setting_helps
from ctxdoctor.prescribe.cautions import rows_replace, still_cramped, switched_off_outside
from ctxdoctor.prescribe.patches import changes_of, patches_of
from ctxdoctor.prescribe.search import Candidate
from ctxdoctor.prescribe.trial import Trial
from ctxdoctor.replay.limit import refused_for_bytes
from ctxdoctor.rules import rule

CONFIG_FAULTS = ("wrong-window", "compaction-off", "output-cap-rejected", "fixed-overhead")
PROVIDER_FAULTS = ("payload-too-large", "silent-truncation")


def prescribe(trial: Trial, findings: Sequence[Finding]) -> tuple[Prescription, Policy | None]:
    """The prescription, and the policy that would be in force once it is followed."""
    root = findings[0]
    if trial.timeline.rows and (proof := trial.mended()):
        advice = "The fix is already in place: under today's config this session gets through."
        advice = sentences(advice, switched_off_outside(trial))
        return Prescription("config", in_place=True, advice=advice, proof=proof), trial.search.policy
    if plain := advice_without_a_setting(trial, root):
        return plain, None
    if root.code == "silent-truncation":
        trial.cap_prompt(trial.timeline.facts.peak_prompt or 0)
    trigger = value_of(trial.regime.budget.trigger) or 0
    needed = _needed(trial, findings)
    found = trial.best(needed, above=trigger if root.code == "premature-compaction" else 0)
    if found is None and trial.regime.provider.refused and any(knob.role == "window" for knob in needed):
        # On a small window, what the harness holds back of the true figure can leave less than a low trigger would.
        found = trial.best({knob: value for knob, value in needed.items() if knob.role != "window"})
    if found is None and root.code == "wrong-window":
        found = _just_declare_the_window(trial)
    obstacle = why_no_setting_helps(trial, root)
    upgrade = trial.upgrade()
    if found:
        return _by_setting(trial, root, *found, upgrade), found[0].policy
    if upgrade:
        policy, proof, roomy = upgrade
        why = obstacle.advice if obstacle.fault == "harness" else "No setting of this version helps."
        advice = sentences(f"Upgrade {policy.title} to {policy.version} or later.", why, _effect(policy, proof))
        cost = sentences(_cost(trial, policy, proof), "" if roomy else "It leaves little headroom.")
        blame = f"{policy.title} is at fault; {policy.version} mends it."
        return Prescription(
            "harness", upgrade=policy.version, advice=advice, cost=cost, blame=blame, proof=proof
        ), policy
    return obstacle, None


def _just_declare_the_window(trial: Trial) -> tuple[Candidate, WhatIf] | None:
    """Where the provider refused nothing, its limit is unknown, and no projection beyond the log can be judged."""
    knob, proven = trial.search.knob("window"), trial.search.limit.ceiling(0)
    if knob is None or proven is None or trial.regime.provider.refused or trial.regime.provider.stated:
        return None
    policy = trial.search.changed({knob: proven})
    proof = trial.proof_on_record(policy, f"{knob.key}={proven}")
    return (Candidate({knob: proven}, policy, value_of(policy.limits.trigger) or 0, 0, ()), proof) if proof else None


def _needed(trial: Trial, findings: Sequence[Finding]) -> dict[Knob, Value]:
    """The changes that a finding calls for by itself, whatever else has to move."""
    search, codes = trial.search, {finding.code for finding in findings if finding.severity != "note"}
    limits, needed = search.policy.limits, dict[Knob, Value]()
    if limits.auto_compaction is False and (knob := search.knob("auto")):
        needed[knob] = True
    if codes & {"wrong-window", "silent-truncation"} and (knob := search.knob("window")):
        real = _real_window(trial)
        if real and knob.low <= real <= knob.high:
            needed[knob] = real
    if limits.summary_limit and trial.script.summary > limits.summary_limit:
        for knob in filter(None, (search.knob("summary"), search.knob("reserve"), search.knob("trigger"))):
            sizes = (size for size in (trial.script.summary * times for times in (1, 2, 3)) if size <= knob.high)
            enough = (
                size
                for size in sizes
                if (search.changed({knob: size}).limits.summary_limit or 0) >= trial.script.summary
            )
            if size := next(enough, None):
                needed[knob] = size
                break
    elif findings[0].code == "truncated-reply" and limits.reserve and (knob := search.knob("reserve")):
        needed[knob] = int(min(knob.high, 2 * limits.reserve.value))
    return needed


def _real_window(trial: Trial) -> int | None:
    """As stated or declared; else what the log proves, rounded down."""
    limit, stated, elsewhere = trial.search.limit, trial.regime.provider.stated, trial.regime.setup.elsewhere
    widest = limit.ceiling(0)
    if (
        widest is None
        or not (stated or trial.regime.provider.refused)
        or (stated and stated.value == widest)
        or (elsewhere and elsewhere.window.value == widest)
    ):
        return widest
    return widest // 1_000 * 1_000


def _by_setting(
    trial: Trial, root: Finding, candidate: Candidate, proof: WhatIf, upgrade: tuple[Policy, WhatIf, bool] | None
) -> Prescription:
    changes = changes_of(candidate.values, trial.regime.setup)
    fault = _fault(trial, root)
    name = candidate.policy.title
    blame = {"config": "The config is at fault.", "provider": "The limit is the provider's.", "task": ""}.get(
        fault, f"{name} is at fault."
    )
    if fault == "config" and root.code == "wrong-window" and WINDOW not in trial.regime.setup.config:
        blame = "The config is at fault: it declares no window for this model."
    if upgrade and blame and root.code != "wrong-window":
        later, _, roomy = upgrade
        mends = "mends it" if roomy else "gets through this log, but leaves no headroom"
        blame = f"{blame[:-1]}; {later.version} {mends}."
    also = candidate.policy.controls.unpin if root.code == "pinned-block" else None
    also = also or (rule(root.code).remedy if root.code == "fixed-overhead" else None)
    cautions = rows_replace(changes), switched_off_outside(trial)
    advice = sentences(
        *cautions, _origin(trial, candidate), _effect(candidate.policy, proof), still_cramped(proof), also
    )
    cost = _cost(trial, candidate.policy, proof)
    return Prescription(fault, changes, patches_of(changes), advice=advice, cost=cost, blame=blame, proof=proof)


def _fault(trial: Trial, root: Finding) -> Fault:
    if root.code in PROVIDER_FAULTS:
        return "provider"
    policy, window = trial.regime.policy, trial.regime.budget.window
    if root.code == "wrong-window" and window and window.source != "config" and not trial.search.knob("window"):
        return "harness"
    chosen = any(knob.role == "trigger" and knob.key in policy.settings for knob in policy.knobs(trial.regime.setup))
    cut_off = any(attempt.compaction.failure == "cut-off" for attempt in trial.timeline.attempts)
    if root.code == "truncated-reply":
        return "task"
    return "config" if root.code in CONFIG_FAULTS or chosen or cut_off else "harness"


def _origin(trial: Trial, candidate: Candidate) -> str | None:
    """Where a window's value comes from."""
    seen, elsewhere, widest = trial.regime.provider, trial.regime.setup.elsewhere, trial.search.limit.ceiling(0)
    window = next((value for knob, value in candidate.values.items() if knob.role == "window"), None)
    if refused_for_bytes(trial.timeline, trial.regime):
        return "That keeps requests under the size that was refused. Raising a proxy's body limit works too."
    declared = None
    if elsewhere and not seen.stated and isinstance(elsewhere.window.value, int):
        line = f" (line {elsewhere.window.line})" if elsewhere.window.line else ""
        declared = (
            f"{elsewhere.window.value:,} is your own figure for this model on route {elsewhere.route.provider}{line}"
        )
    if window is None and not (seen.refused and not seen.stated):
        return None
    if seen.stated:
        same = window == seen.stated.value
        return None if same else f"That is under the provider's {seen.stated.value:,}, to leave room for one step."
    if declared and elsewhere and window == elsewhere.window.value:
        return f"{declared}; the log proves {seen.accepted:,}."
    proven = f"The provider never stated its window, so this stays within the {widest or 0:,} that the log proves."
    if not seen.refused and widest == seen.accepted:
        return f"{proven} If you know the real window, use that."
    return sentences(proven, f"{declared}." if declared else None) if seen.refused else None


def _effect(policy: Policy, proof: WhatIf) -> str:
    trigger = policy.limits.trigger
    projected = sum(compaction.projected for compaction in proof.compactions)
    beyond = f", or through {counted(projected, 'more compaction')} (projected)" if projected else ""
    compacting = f", compacting at {trigger.value:,}," if trigger else ""
    return f"Replayed with the fix{compacting} no request fails in this session{beyond}."


def _cost(trial: Trial, policy: Policy, proof: WhatIf) -> str:
    old, new, longest = trial.regime.budget, policy.limits, trial.search.longest_reply
    costs = []
    if new.reserve and old.reserve and new.reserve.value < old.reserve.value:
        cut = (
            f"{counted(proof.cut_replies, 'reply', 'replies')} here would be cut"
            if proof.cut_replies
            else f"the longest here was {longest:,}"
        )
        costs.append(f"replies stop at {new.reserve.value:,} tokens ({cut})")
    reached = trial.regime.provider.accepted
    if proof.usable and old.trigger and proof.usable < 0.98 * min(old.trigger.value, reached):
        costs.append(f"it compacts sooner than the {reached:,} that this session reached")
    more = sum(not compaction.projected for compaction in proof.compactions) - len(trial.timeline.attempts)
    if more > 1:
        costs.append(f"{counted(more, 'more compaction')} in this session")
    return f"Cost: {'; '.join(costs)}." if costs else ""
