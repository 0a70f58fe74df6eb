"""The recorded steps of a session, run again under other rules."""

from msgspec import Struct

from ctxdoctor.model.events import CompactionFailure, CompactionReason
from ctxdoctor.model.timeline import Outcome


class WhatIfRow(Struct, frozen=True, gc=False):
    """`n` is that of the recorded request. A projected one repeats an earlier step beyond the end of the log."""

    n: int
    turn: int
    prompt: int
    max_tokens: int | None
    ceiling: int | None
    trigger: int | None
    outcome: Outcome
    compacted: bool
    projected: bool


class WhatIfCompaction(Struct, frozen=True):
    n: int  # the request that it comes before
    reason: CompactionReason
    before: int
    after: int
    failure: CompactionFailure | None
    projected: bool


class WhatIf(Struct, frozen=True):
    label: str
    rows: tuple[WhatIfRow, ...]
    compactions: tuple[WhatIfCompaction, ...]
    usable: int | None  # the largest prompt that is neither compacted nor refused, at the end
    cut_replies: int  # replies in the log that are longer than this run's max_tokens
    blocked_by_pins: bool
    assumptions: tuple[str, ...]

    @property
    def peak(self) -> int:
        return max((row.prompt for row in self.rows if row.outcome != "rejected"), default=0)

    def count(self, outcome: Outcome) -> int:
        return sum(row.outcome == outcome for row in self.rows)

    @property
    def failed_compactions(self) -> int:
        return sum(compaction.failure is not None for compaction in self.compactions)
