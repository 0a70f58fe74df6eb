"""What a failed turn was doing. Codex logs a failed summary request exactly as it logs a failed main one."""

from collections.abc import Collection
from itertools import pairwise

from msgspec import Raw, Struct

from ctxdoctor.containers.records import Tally
from ctxdoctor.harnesses.codex.policy import BYTES_PER_TOKEN, COMPACT_LIMIT, Codex100
from ctxdoctor.harnesses.codex.records import ERROR_INFO, TURN_ERROR, TurnError
from ctxdoctor.harnesses.registry import find_policy
from ctxdoctor.model.events import (
    REPLY_KINDS,
    Compaction,
    CompactionFailure,
    CompactionReason,
    Event,
    Item,
    Refusal,
    Request,
    Setup,
)
from ctxdoctor.model.figures import Settings
from ctxdoctor.refusals import decode

RECOGNISED = Refusal("overflow", phrase="ran out of room in the model's context window")
THROTTLED = ("rate_limit_exceeded", "usage_limit_exceeded")


class Failure(Struct, frozen=True):
    """Why a turn ended early. Old versions do not say, and then every field is empty."""

    error: Refusal | None = None
    called_overflow: bool | None = None
    cut_off: bool = False
    inferred: str | None = None


UNEXPLAINED = Failure()
MARKED = Failure(RECOGNISED, True, inferred="Codex marked its context as full, which it does after such a refusal")


def failure_of(raw: Raw, tally: Tally, number: int) -> Failure | None:
    error = tally.parse(raw, TURN_ERROR, number)
    if error is None:
        return None
    error = TurnError(error) if isinstance(error, str) else error
    message, label = error.message or "", tally.parse(error.codex_error_info, ERROR_INFO, number)
    if message.startswith("Incomplete response") and message.endswith("max_output_tokens"):
        return Failure(cut_off=True)
    if label == "context_window_exceeded":
        return Failure(RECOGNISED, True)
    if label in THROTTLED:
        return Failure(Refusal("rate-limit", phrase="rate limit"), False)
    statuses = [detail.http_status_code for detail in label.values() if detail] if isinstance(label, dict) else []
    refusal = decode(message, statuses[0] if statuses else None)
    return Failure(RECOGNISED, True) if refusal.kind == "harness-overflow" else Failure(refusal, False)


def as_compaction(request: Request, reason: CompactionReason, because: str | None) -> Compaction:
    """The failed compaction that a failed request turns out to have been."""
    failure: CompactionFailure = "cut-off" if request.finish == "length" else "unknown"
    if request.error:
        failure = "too-long" if request.error.kind == "overflow" else "errored"
    where, time = request.where, request.time
    return Compaction(request.turn, where, time, reason, failure, request.error, request.usage, inferred=because)


def infer_failed_compactions(events: list[Event], doubtful: Collection[int]) -> None:
    """Turns each doubtful request, one that failed in mid-turn, into a compaction if one was due.

    A trigger is believed only while no main request has been sent past it. A configured one may also have been
    written after the failure, so it overrules a logged refusal only if the log itself points the same way.
    """
    attempts = [place for place, event in enumerate(events) if isinstance(event, Request | Compaction)]
    following = {place: events[after] for place, after in pairwise(attempts)}
    gauge = passed = 0
    usual = configured = None
    counts_additions = obeyed = excused = False
    for place, event in enumerate(events):
        if isinstance(event, Item):
            if counts_additions and event.kind not in REPLY_KINDS and event.kind != "user":
                gauge += event.size.bytes // BYTES_PER_TOKEN
        elif isinstance(event, Setup):
            logged = Settings().changed(event.logged, "log")
            policy = find_policy(event.policy, logged, event.route)
            usual, configured = policy.limits.trigger, Settings(event.config).figure(COMPACT_LIMIT)
            counts_additions, passed = isinstance(policy, Codex100), 0
        elif isinstance(event, Compaction):
            if not event.failure:
                obeyed |= event.reason == "auto" and configured is not None and passed < configured.value <= gauge
                gauge = 0
        elif isinstance(event, Request):
            trigger = usual if usual and passed < usual.value <= gauge else None
            if not trigger and configured and passed < configured.value <= gauge:
                after = following.get(place)
                repeated = isinstance(after, Compaction) and after.reason == "auto" and after.failure is not None
                went_on = counts_additions and isinstance(after, Request)
                trigger = configured if repeated or ((obeyed or not event.refused) and not went_on) else None
            if place in doubtful and trigger:
                because = f"Codex's measure of the context, about {gauge:,}, had reached its trigger"
                events[place] = as_compaction(event, "auto", because)
                excused = True  # old versions send the main request all the same
            elif event.usage:
                passed = passed if excused else max(passed, gauge)
                gauge, excused = event.usage.prompt + event.usage.output, False
            elif event.called_overflow:
                gauge = 0  # Codex forgets its count at a refusal that it recognises
