"""A configuration's ceilings and weak spots, before any session has met them."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from ctxdoctor.model.diagnosis import Change, Patch
from ctxdoctor.model.events import Setup
from ctxdoctor.model.figures import PROVIDER_WINDOW, Figure, Value
from ctxdoctor.model.findings import Severity
from ctxdoctor.model.knobs import Knob
from ctxdoctor.model.policy import Meter, Policy
from ctxdoctor.model.timeline import Budget, Evidence
from ctxdoctor.prescribe.headroom import Headroom
from ctxdoctor.prescribe.patches import changes_of, patches_of
from ctxdoctor.prescribe.search import Search, Values
from ctxdoctor.replay.limit import Limit
from ctxdoctor.replay.provider import SAME_WINDOW, budget_of

USUAL_STEP = 22_000  # growth between two requests at p99, by one harness author's account
SMALL_WINDOW_STEP = 0.1  # of the window, where that is less
LONG_SUMMARY = 32_000  # no summary is taken to be longer, whatever its limit
SUMMARY_FRAMING = 1_000


class Weakness(Struct, frozen=True):
    code: str
    severity: Severity
    summary: str


class Preflight(Struct, frozen=True):
    policy: Policy
    budget: Budget
    assumed: bool  # the provider is taken to have the harness's window, and to check the sum
    prompt: int | None
    max_tokens: int | None
    weaknesses: tuple[Weakness, ...]
    changes: tuple[Change, ...]
    patches: tuple[Patch, ...]

    @property
    def label(self) -> str:
        return f"{self.policy.id} {self.policy.route}".strip()


def preflight(policy: Policy, setup: Setup, prompt: int | None = None) -> Preflight:
    limits = policy.limits
    given = policy.settings.figure(PROVIDER_WINDOW)
    window = given or (
        Figure(limits.window.value, "estimate", "assumed to equal the window") if limits.window else None
    )
    budget = budget_of(policy, Evidence(window, "sum"), limits.reserve or Figure(0, "default"))
    budget = replace(budget, reserve=limits.reserve)
    weaknesses = tuple(_weaknesses(policy, budget))
    changes: tuple[Change, ...] = ()
    if window and any(weakness.severity != "note" for weakness in weaknesses):
        changes = changes_of(cure(policy, setup, Limit(None, window.value)) or {}, setup)
    max_tokens = policy.max_tokens(Meter.at(prompt)) if prompt else None
    return Preflight(policy, budget, given is None, prompt, max_tokens, weaknesses, changes, patches_of(changes))


def cure(policy: Policy, setup: Setup, limit: Limit, server_reserve: int | None = None) -> Values | None:
    """The best change that leaves room for a usual step. With no log there is no what-if to put it through."""
    widest = limit.ceiling(0) or 0
    step = min(USUAL_STEP, round(SMALL_WINDOW_STEP * widest))
    search = Search(policy, setup, limit, Headroom(step, 2 * step), server_reserve=server_reserve)
    needed: dict[Knob, Value] = {}
    window, switch = search.knob("window"), search.knob("auto")
    if window and window.low <= widest and _disagree(policy.limits.window, widest):
        needed[window] = widest
    if switch and policy.limits.auto_compaction is False:
        needed[switch] = True
    return next((found.values for found in search.candidates(needed) if not _loops(found.policy)), None)


def _disagree(window: Figure | None, real: int) -> bool:
    return window is None or abs(window.value - real) > SAME_WINDOW * real


def _loops(policy: Policy) -> int | None:
    """What a compaction can leave, if that reaches the trigger."""
    limits = policy.limits
    if limits.trigger is None or not (limits.keep or limits.summary_limit):
        return None
    left = (limits.keep or 0) + min(limits.summary_limit or 0, LONG_SUMMARY) + SUMMARY_FRAMING
    return left if left >= limits.trigger.value else None


def _weaknesses(policy: Policy, budget: Budget) -> Iterator[Weakness]:
    limits, trigger, real = policy.limits, budget.trigger, budget.provider_window
    if real and limits.window and _disagree(limits.window, real.value):
        summary = f"{policy.title} assumes {limits.window.value:,} tokens, and the provider allows {real.value:,}."
        yield Weakness("wrong-window", "error" if limits.window.value > real.value else "warning", summary)
    if budget.dead_zone and budget.ceiling and trigger:
        summary = (
            f"A prompt between {budget.ceiling.value:,} and {trigger.value:,} is too big to send with the "
            "full reserve, "
            f"and too small to compact: a dead zone of {budget.dead_zone:,} tokens."
        )
        yield Weakness("dead-zone-risk", "warning", summary)
    if limits.auto_compaction is False:
        yield Weakness("compaction-off", "warning", "Automatic compaction is off, so a long session ends in a refusal.")
    elif limits.window and trigger is None:
        yield Weakness(
            "compaction-off",
            "warning",
            f"With these limits {policy.title} has no trigger, and compacts only after a refusal.",
        )
    if trigger and (left := _loops(policy)):
        summary = (
            f"The kept tail and a full-length summary come to {left:,} tokens, which reaches the trigger of "
            f"{trigger.value:,}: it can compact on every turn."
        )
        yield Weakness("compaction-loop", "warning", summary)
    request = policy.summary_request(trigger.value, max(0, trigger.value - (limits.keep or 0))) if trigger else None
    if request and real and sum(request) > real.value:
        summary = (
            f"At the trigger the summary request is {request[0]:,} + {request[1]:,} = {sum(request):,} tokens, "
            "over the window."
        )
        retried = f" {policy.title} then retries with less." * policy.trims_summary_request
        yield Weakness("failed-compaction", "note" if retried else "warning", summary + retried)
