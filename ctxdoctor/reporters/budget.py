"""What `budget` prints."""

from collections.abc import Sequence

from msgspec.structs import asdict

from ctxdoctor.diagnosis.document import Document, budget_document
from ctxdoctor.model.figures import value_of
from ctxdoctor.prescribe.preflight import Preflight
from ctxdoctor.reporters.phrases import limit_lines, origin
from ctxdoctor.reporters.screen import bars, edits
from ctxdoctor.reporters.text import plain, table, wrap

ASSUMED = (
    "Assumed: the provider has this same window and checks prompt + max_tokens. Give its real one with "
    "--provider-window."
)


def preflight_document(check: Preflight) -> Document:
    return {
        "policy": check.policy.id,
        "provider": check.policy.route.provider or None,
        "model": check.policy.route.model or None,
        **budget_document(check.budget),
        "max_tokens": check.max_tokens,
        "assumed": check.assumed,
        "findings": [asdict(weakness) for weakness in check.weaknesses],
        "patches": [asdict(patch) for patch in check.patches],
    }


def preflight_screen(check: Preflight) -> list[str]:
    budget = check.budget
    if budget.window is None:
        return wrap(f"{check.label}: the window is not known. Give it with --window.")
    others: list[tuple[str, int | None, str]] = []
    if budget.reserve:
        others.append(("reserve", budget.reserve.value, origin(budget.reserve)))
    if check.max_tokens is not None:
        others.append(("max_tokens", check.max_tokens, f"at a prompt of {check.prompt:,}"))
    lines = [plain(check.label), "", *bars(sorted(limit_lines(budget), key=lambda line: line.value), others), ""]
    lines += _weaknesses(check) or ["No dead zone, and compaction has room."]
    return [*lines, *edits(check.changes, check.patches), *(wrap(ASSUMED) if check.assumed else [])]


def _weaknesses(check: Preflight) -> list[str]:
    return [line for w in check.weaknesses for line in wrap(f"{w.severity}: {w.code}. {w.summary}", "", "  ")]


def preflight_table(checks: Sequence[Preflight]) -> list[str]:
    rows = [
        [
            place,
            check.policy.id,
            *map(value_of, (b.window, b.reserve, b.ceiling, b.trigger)),
            b.dead_zone if b.window else None,
        ]
        for place, check in enumerate(checks, 1)
        for b in [check.budget]
    ]
    lines = table(["", "policy", "window", "reserve", "ceiling", "trigger", "dead zone"], rows)
    for place, check in enumerate(checks, 1):
        if check.weaknesses or str(check.policy.route):
            verdict = (
                "" if check.weaknesses else ": no weak spot" if check.budget.window else ": the window is not known"
            )
            lines += [
                "",
                *wrap(f"{place}: {check.label}{verdict}"),
                *_weaknesses(check),
                *edits(check.changes, check.patches),
            ]
    return [*lines, "", *wrap(ASSUMED)] if any(check.assumed for check in checks) else lines
