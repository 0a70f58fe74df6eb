"""Wording that the audit's screen and its index share."""

import re
from collections import Counter
from collections.abc import Sequence
from datetime import date

from ctxdoctor.fleet.routes import RouteSummary
from ctxdoctor.fleet.summary import CauseGroup, Summary
from ctxdoctor.fleet.survey import Skipped
from ctxdoctor.model.events import Route
from ctxdoctor.model.wording import counted, listed, sentences

STANDINGS = {
    "failed": "died",
    "recovered": "recovered",
    "at-risk": "at risk",
    "fine": "no trouble",
    "partly-read": "partly read",
    "empty": "empty",
}
MEASURES = {
    "step_growth": "step growth",
    "estimate_drift": "estimate drift",
    "reply_length": "reply length",
    "summary_length": "summary length",
}
WINDOWS = {"stated": "stated window", "accepted": "largest prompt accepted", "assumed": "assumed window"}
MOST_REASONS = 3
_FIRST_CLAUSE_END = re.compile(r"[:;] |, which ")


def day(stamp: str | None, summary: Summary | None = None) -> str:
    """Without the year, if that is the year in which the audited sessions end."""
    if stamp is None:
        return "unknown"
    moment = date.fromisoformat(stamp[:10])
    same_year = summary and summary.last and summary.last[:4] == stamp[:4]
    return f"{moment.day} {moment:%b}" + ("" if same_year else f" {moment.year}")


def scope(summary: Summary) -> str:
    among = f" (including {counted(summary.subagents, 'subagent')})" if summary.subagents else ""
    if summary.first is None or summary.last is None:
        return f"{counted(summary.sessions, 'session')}{among}."
    start = "" if summary.first[:10] == summary.last[:10] else f"{day(summary.first, summary)} to "
    return f"{counted(summary.sessions, 'session')}{among}, {start}{day(summary.last)}."


def headline(summary: Summary, unread: int) -> tuple[str, str]:
    """The state, and what follows it in the same sentence."""
    died = summary.standings["failed"]
    if not died:
        doubt = " in what could be read" if unread or summary.standings["partly-read"] else ""
        troubled = summary.standings["recovered"] or summary.standings["at-risk"]
        return ("None died of context" if troubled else "No context trouble") + doubt, ""
    curable = sum(group.curable for group in summary.causes)
    covers = f"; a change of settings prevents {curable:,}" if curable else ""
    return f"{died:,} died of context", covers


def route_name(of: CauseGroup | RouteSummary) -> str:
    return f"{of.harness} on {str(Route(of.provider, of.model)) or 'an unknown model'}"


def cause(group: CauseGroup) -> str:
    return f"{route_name(group)}: {group.title} ({group.code}{', inferred' * group.inferred})."


def fix(group: CauseGroup) -> str:
    sessions = group.failed + group.recovered + group.at_risk
    some = group.by_setting and group.same_fix < sessions
    return sentences(group.fix, f"That is the fix for {group.same_fix:,} of these {sessions:,} sessions." * some)


def since(group: CauseGroup) -> str:
    if not group.sessions_since:
        return ""
    return f"None in the {counted(group.sessions_since, 'session')} on this route since."


def compactions(ok: int, failed: int) -> str:
    return (
        f"{ok:,} of {counted(ok + failed, 'compaction')} worked ({ok * 100 // (ok + failed)}%)" if ok + failed else ""
    )


def hint(route: RouteSummary) -> str:
    if not route.stated_windows:
        return ""
    differs = route.window and route.window not in route.stated_windows
    assumed = f"; the newest session assumes {route.window:,}" if differs else ""
    return f"The provider has stated a window of {listed([f'{size:,}' for size in route.stated_windows])}{assumed}."


def advice(route: RouteSummary) -> str:
    given = route.advice
    reserve = f"Reserve {given.reserve:,} or more, which holds every reply and summary." if given.reserve else None
    if given.trigger is None or given.window_basis is None:
        lacking = f"No {'trigger' if reserve else 'reserve or trigger'} to advise: {given.lacking}."
        return sentences(reserve, lacking)
    kept = None if reserve else f"No reserve to advise: {given.lacking}."
    trigger = (
        f"Trigger at {given.trigger:,} or less: {given.window:,} ({WINDOWS[given.window_basis]}) - "
        f"{given.room_for_output:,} ({'that' if reserve else 'the present'} reserve) - "
        f"{given.room_for_step:,} (p99 of growth and drift)."
    )
    return sentences(reserve, trigger, kept)


def not_read(summary: Summary, skipped: Sequence[Skipped]) -> str:
    """Each reason's first clause, since what follows is advice, and may name the one file."""
    reasons = Counter(_FIRST_CLAUSE_END.split(file.reason)[0] for file in skipped)
    commonest = sorted(reasons.items(), key=lambda pair: (-pair[1], pair[0]))[:MOST_REASONS]
    parts = [f"{counted(count, 'file')} ({reason})" for reason, count in commonest]
    if others := len(skipped) - sum(count for _, count in commonest):
        parts.append(counted(others, "other file"))
    if partly := summary.standings["partly-read"]:
        parts.append(f"part of {counted(partly, 'session')}")
    return f"Not read, so not counted as healthy: {listed(parts)}." if parts else ""
