"""Looks through a policy's knobs for the change that leaves the most usable window."""

import math
from collections.abc import Iterator, Mapping

from msgspec import Struct

from ctxdoctor.model.events import Setup
from ctxdoctor.model.figures import Value
from ctxdoctor.model.knobs import Knob, KnobRole
from ctxdoctor.model.policy import Policy
from ctxdoctor.prescribe.headroom import Headroom, leaves_room
from ctxdoctor.replay.limit import Limit

RESERVES = (128_000, 64_000, 32_000, 24_000, 16_000, 8_000)
SHORTER_REPLIES = 0.97  # what each step down that list weighs against usable window
ONE_MORE_CHANGE = 0.85  # and each further change
GRID = 100  # values tried for a knob
SMALLEST_KEEP = 4_000
REPLY_MARGIN = 1.25

Values = Mapping[Knob, Value]


class Candidate(Struct, frozen=True):
    values: Values
    policy: Policy
    trigger: int
    score: float
    family: tuple[object, ...]  # candidates that differ only in how early they compact


class Search(Struct, frozen=True):
    policy: Policy
    setup: Setup
    limit: Limit
    headroom: Headroom
    longest_reply: int = 0
    server_reserve: int | None = None

    def knob(self, role: KnobRole) -> Knob | None:
        return next((knob for knob in self.policy.knobs(self.setup) if knob.role == role), None)

    def changed(self, values: Values) -> Policy:
        return self.policy.under(self.policy.settings.changed({k.key: v for k, v in values.items()}, "config"))

    def candidates(self, needed: Values) -> list[Candidate]:
        """Every change that includes `needed` and leaves headroom, the best first."""
        movers = [knob for knob in self.policy.knobs(self.setup) if knob.role in ("trigger", "window")]
        found = []
        for extra, weight in self._extras(needed):
            base = {**needed, **extra}
            trials = [(None, base), *((knob, {**base, knob: v}) for knob in movers for v in self._grid(knob))]
            for knob, values in trials:
                policy = self.changed(values)
                if values and leaves_room(policy, self.limit, self.headroom, self.server_reserve):
                    trigger = policy.limits.trigger.value if policy.limits.trigger else 1
                    # A window below the real one also moves the trigger, but misleads whoever reads the config.
                    honesty = 0.98 if knob and knob.role == "window" else 1
                    preference = 1 - movers.index(knob) / 1_000 if knob else 1.02
                    score = trigger * weight * honesty * preference * ONE_MORE_CHANGE ** len(values)
                    found.append(Candidate(values, policy, trigger, score, (knob, *extra.items())))
        return sorted(found, key=lambda candidate: -candidate.score)

    def _extras(self, needed: Values) -> Iterator[tuple[Values, float]]:
        yield {}, 1
        reserve, keep, limits = self.knob("reserve"), self.knob("keep"), self.policy.limits
        if reserve and reserve not in needed:
            now = limits.reserve.value if limits.reserve else self.server_reserve or 0
            least = max(reserve.low, REPLY_MARGIN * self.longest_reply)
            for place, value in enumerate(value for value in RESERVES if least <= value < min(now, reserve.high)):
                yield {reserve: value}, SHORTER_REPLIES**place
        if keep and limits.keep and (least_kept := int(max(keep.low, SMALLEST_KEEP))) < limits.keep:
            yield {keep: least_kept}, SHORTER_REPLIES

    def _grid(self, knob: Knob) -> list[Value]:
        """Round values across the knob's range, no larger than the provider's limit."""
        widest = self.limit.ceiling(0) or (self.policy.limits.window.value if self.policy.limits.window else 0)
        high = min(knob.high, widest) if knob.high > 1_000 else knob.high
        if high < knob.low:
            return []
        rough = (high - knob.low) / GRID if knob.high > 1_000 else knob.step
        scale = 10 ** math.floor(math.log10(max(rough, knob.step)))
        step = max(knob.step, next(scale * m for m in (1, 2, 5, 10) if scale * m >= rough))
        values = (round(n * step, 6) for n in range(math.ceil(knob.low / step), math.floor(high / step + 1e-9) + 1))
        return [int(value) if step >= 1 else value for value in values]
