"""The fix for a session's root cause."""

from collections.abc import Sequence

from ctxdoctor.model.diagnosis import Prescription
from ctxdoctor.model.figures import Value, value_of
from ctxdoctor.model.findings import Finding
from ctxdoctor.model.knobs import Knob
from ctxdoctor.model.policy import Policy
from ctxdoctor.model.whatif import WhatIf
from ctxdoctor.model.wording import sentences
from ctxdoctor.prescribe.advice import advice_without_a_setting, why_no_setting_helps
from ctxdoctor.prescribe.cautions import switched_off_outside
from ctxdoctor.prescribe.reasons import by_setting, by_upgrade
from ctxdoctor.prescribe.search import Candidate
from ctxdoctor.prescribe.trial import Trial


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
        return by_setting(trial, root, *found, upgrade), found[0].policy
    if upgrade:
        return by_upgrade(trial, *upgrade, obstacle), upgrade[0]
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
