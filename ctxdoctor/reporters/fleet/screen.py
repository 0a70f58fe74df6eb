"""An audit in a terminal: what killed sessions and what to set, then the figures behind it."""

from collections.abc import Sequence

from msgspec.structs import astuple

from ctxdoctor.fleet.routes import RouteSummary
from ctxdoctor.fleet.summary import CauseGroup, Summary
from ctxdoctor.fleet.survey import Skipped
from ctxdoctor.model.wording import counted, sentences
from ctxdoctor.reporters.fleet import phrases
from ctxdoctor.reporters.fleet.commands import Opener
from ctxdoctor.reporters.text import WIDTH, plain, table, wrap

MOST_CAUSES = 5
MOST_RISKS = 3
MOST_WORST = 3
MOST_ROUTES = 3
MOST_TOOLS = 3
MOST_SKIPPED = 3


def audit_screen(summary: Summary, skipped: Sequence[Skipped], opener: Opener, index: str | None = None) -> str:
    state, rest = phrases.headline(summary, len(skipped))
    blocks = [
        wrap(f"{phrases.scope(summary)} {state.upper()}{rest}."),
        _standings(summary, skipped),
        _causes(summary, opener),
        _at_risk(summary),
        _worst(summary, opener),
        *map(_route, _telling_routes(summary)),
        _footer(summary, skipped, index),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _standings(summary: Summary, skipped: Sequence[Skipped]) -> list[str]:
    parts = [f"{count:,} {phrases.STANDINGS[standing]}" for standing, count in summary.standings.items() if count]
    lines = [""]
    for part in parts + [f"{counted(len(skipped), 'file')} NOT READ"] * bool(skipped):
        if len(lines[-1]) + 3 + len(part) > WIDTH:
            lines.append("")
        lines[-1] += ("   " if lines[-1] else "  ") + part
    return lines


def _causes(summary: Summary, opener: Opener) -> list[str]:
    groups = [group for group in summary.causes if group.failed or group.recovered]
    if not groups:
        return []
    shown, others = groups[:MOST_CAUSES], groups[MOST_CAUSES:]
    rows = [_counts([group], summary) for group in shown] + [_counts(others, summary)] * bool(others)
    heading, *starts = (f"  {line}  " for line in table(("died", "recovered", "last seen", "|"), rows))
    width = heading.index("|")
    lines = [f"{heading[:width]}cause, and what to set"]
    for group, start in zip(shown, starts, strict=False):
        lines += wrap(phrases.cause(group), start[:width].ljust(width))
        lines += wrap(phrases.fix(group), " " * width) + wrap(phrases.since(group), " " * width)
        lines += _command(opener.command(group.harness, group.example), " " * width)
    if others:
        lines += wrap(f"{counted(len(others), 'more cause')}, counted by route", starts[-1][:width].ljust(width))
    return lines


def _counts(groups: Sequence[CauseGroup], summary: Summary) -> tuple[int, int, str, str]:
    seen = max(filter(None, (group.last_seen for group in groups)), default=None)
    return sum(g.failed for g in groups), sum(g.recovered for g in groups), phrases.day(seen, summary), ""


def _command(command: str, indent: str) -> list[str]:
    """In one piece, so that it can be pasted."""
    text = plain(command)
    return [indent[: max(0, WIDTH - len(text))] + text]


def _at_risk(summary: Summary) -> list[str]:
    groups = sorted((group for group in summary.causes if group.at_risk), key=lambda group: -group.at_risk)
    lines = ["At risk"] * bool(groups)
    for group in groups[:MOST_RISKS]:
        fix = phrases.fix(group) if group.by_setting else None
        lines += wrap(sentences(phrases.cause(group), fix), f"{group.at_risk:>6,}  ")
    if others := groups[MOST_RISKS:]:
        lines.append(f"{sum(group.at_risk for group in others):>6,}  on other routes, or of other causes")
    return lines


def _worst(summary: Summary, opener: Opener) -> list[str]:
    if len(summary.worst) < 2:
        return []
    lines = ["Worst sessions, by failed requests and compactions"]
    for worst in summary.worst[:MOST_WORST]:
        start, command = f"{worst.failures:>6,}  {worst.code:<18} ", opener.command(worst.harness, worst.id)
        fits = len(start + command) <= WIDTH
        lines += [start + plain(command)] if fits else [start.rstrip(), *_command(command, " " * 8)]
    return lines


def _telling_routes(summary: Summary) -> list[RouteSummary]:
    """Those with the most deaths, then the busiest."""
    deaths = dict.fromkeys(map(phrases.route_name, summary.routes), 0)
    for group in summary.causes:
        deaths[phrases.route_name(group)] = deaths.get(phrases.route_name(group), 0) + group.failed
    return sorted(summary.routes, key=lambda route: -deaths[phrases.route_name(route)])[:MOST_ROUTES]


def _route(route: RouteSummary) -> list[str]:
    facts = [counted(route.sessions, "session"), phrases.compactions(route.compactions_ok, route.compactions_failed)]
    lines = wrap(f"{phrases.route_name(route)}: {', '.join(filter(None, facts))}", "", "  ")
    rows = [(label, *astuple(getattr(route, name))[:4]) for name, label in phrases.MEASURES.items()]
    if route.step_growth.p99 is not None:
        lines += [f"  {line}" for line in table(("tokens", "n", "p50", "p95", "p99"), rows)]
    return lines + wrap(sentences(phrases.hint(route), phrases.advice(route)), "  ")


def _footer(summary: Summary, skipped: Sequence[Skipped], index: str | None) -> list[str]:
    ok, failed = sum(r.compactions_ok for r in summary.routes), sum(r.compactions_failed for r in summary.routes)
    lines = wrap(f"In all, {phrases.compactions(ok, failed)}.") if ok + failed and len(summary.routes) > 1 else []
    tools = [f"{tool.harness}'s `{tool.tool or 'unnamed'}` {tool.share:.0%}" for tool in summary.tools[:MOST_TOOLS]]
    lines += wrap(f"Most tool output, in tokens: {', '.join(tools)}.") if tools else []
    lines += wrap(phrases.not_read(summary, skipped))
    lines += [f"  {plain(file.path)}" for file in skipped] if len(skipped) <= MOST_SKIPPED else []
    return lines + wrap(f"For every route, session and skipped file, {f'see {index}' if index else 'add -o DIR'}")
