"""What a rule reports."""

from typing import Literal

from msgspec import Struct

from ctxdoctor.model.events import Where

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
Certainty = Literal["logged", "inferred"]
Status = Literal["failed", "recovered", "at-risk", "fine"]


class Finding(Struct, frozen=True):
    code: str
    severity: Severity
    certainty: Certainty
    count: int
    title: str  # a headline with no full stop
    verdict: str  # who did what, in plain words, for when this is the root cause
    summary: str  # with the sum
    evidence: tuple[Where, ...]
    caused_by: str | None = None
    fix: str | None = None

    def __post_init__(self) -> None:
        assert self.evidence, f"{self.code} points nowhere"
