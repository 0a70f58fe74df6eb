"""index.md: the whole audit, safe to share."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import astuple

from ctxdoctor.diagnosis.document import iso
from ctxdoctor.fleet.digest import Digest, Key
from ctxdoctor.fleet.routes import LEAST_N, RouteSummary
from ctxdoctor.fleet.summary import Summary
from ctxdoctor.fleet.survey import Skipped
from ctxdoctor.model.wording import capital, counted, sentences
from ctxdoctor.reporters.fleet import phrases
from ctxdoctor.reporters.report.markdown import escaped, fenced
from ctxdoctor.version import __version__

SPREADS = (
    "Sizes are in tokens. Step growth is from one counted prompt to the next. Estimate drift is the provider's count "
    "less the harness's own. A dash means that n is too small: "
    f"{', '.join(f'p{percent} takes {least}' for percent, least in LEAST_N.items())}."
)


class Index(Struct, frozen=True):
    """Nothing in it holds a path that is not masked."""

    summary: Summary
    failed: Sequence[Digest]
    skipped: Sequence[Skipped]
    ids: Mapping[Key, str]  # as they may be shown
    commands: Sequence[str]  # that open the worst sessions
    reports: Mapping[Key, str]  # by relative path
    charts: Mapping[str, str]  # titles, by name
    tables: Sequence[str]

    def markdown(self) -> str:
        summary = self.summary
        state, rest = phrases.headline(summary, len(self.skipped))
        tables = ", ".join(f"[{name}]({name})" for name in self.tables)
        skipped = [(escaped(file.path), escaped(file.reason)) for file in self.skipped]
        blocks = [
            f"# Context audit: {state[0].lower()}{state[1:]}{rest}",
            sentences(phrases.scope(summary), escaped(phrases.not_read(summary, self.skipped))),
            _table([*map(phrases.STANDINGS.__getitem__, summary.standings)], [list(summary.standings.values())]),
            *_section("Causes, and what to set", self._chart("causes"), self._causes(), self._chart("over-time")),
            *_section("Worst sessions", self._worst(), fenced("\n".join(self.commands), "sh") * bool(self.commands)),
            *_section("Routes", SPREADS * bool(summary.routes), *(b for r in summary.routes for b in _route(r))),
            *_section("Tools that return the most", self._chart("tools"), self._tools()),
            *_section("Every session that died", self._failed()),
            *_section("Files not read", _table(("file", "why"), skipped)),
            *_section("Data", f"{tables}. Made by ctxdoctor {__version__}. Times are UTC, and paths are masked."),
        ]
        return "\n\n".join(blocks) + "\n"

    def _chart(self, name: str) -> str:
        return f"![{escaped(self.charts[name])}]({name}.png)" if name in self.charts else ""

    def _session(self, harness: str, session_id: str) -> str:
        name, report = escaped(self.ids[harness, session_id]), self.reports.get((harness, session_id))
        return f"[{name}]({report})" if report else name

    def _causes(self) -> str:
        rows = [
            (
                *(group.failed, group.recovered, group.at_risk),
                escaped(sentences(f"{phrases.day(group.last_seen)}.", phrases.since(group))),
                *map(escaped, (phrases.cause(group), phrases.fix(group))),
                self._session(group.harness, group.example),
            )
            for group in self.summary.causes
        ]
        return _table(("died", "recovered", "at risk", "last seen", "cause", "fix", "example"), rows)

    def _worst(self) -> str:
        rows = [
            (self._session(w.harness, w.id), escaped(w.harness), w.status, w.code, w.failures)
            for w in self.summary.worst
        ]
        return _table(("session", "harness", "status", "root cause", "failed requests and compactions"), rows)

    def _tools(self) -> str:
        rows = [
            (escaped(tool.harness), escaped(tool.tool or "unnamed"), tool.results, tool.tokens, tool.largest)
            for tool in self.summary.tools
        ]
        return _table(("harness", "tool", "results", "tokens", "largest result"), rows)

    def _failed(self) -> str:
        rows = [
            (
                self._session(digest.harness, digest.id) + " (its report failed)" * (digest.key not in self.reports),
                phrases.day(iso(digest.ended)),
                *map(escaped, (digest.harness, str(digest.route))),
                digest.cause.code if digest.cause else None,
                digest.peak,
            )
            for digest in self.failed
        ]
        return _table(("session", "ended", "harness", "route", "root cause", "peak prompt"), rows)


def _route(route: RouteSummary) -> list[str]:
    facts = f"{counted(route.sessions, 'session')}, {counted(route.requests, 'request')}."
    worked = phrases.compactions(route.compactions_ok, route.compactions_failed)
    limits = [f"{name} {size:,}" for name in ("window", "reserve", "trigger") if (size := getattr(route, name))]
    rows = [(label, *astuple(getattr(route, name))) for name, label in phrases.MEASURES.items()]
    return [
        f"### {escaped(phrases.route_name(route))}",
        sentences(
            facts,
            worked and f"{capital(worked)}.",
            f"The newest session had {', '.join(limits)}." if limits else None,
            phrases.hint(route),
        ),
        _table(("measure", "n", "p50", "p95", "p99", "largest"), rows),
        phrases.advice(route),
    ]


def _section(title: str, *blocks: str) -> list[str]:
    return [f"## {title}", *filter(None, blocks)] if any(blocks) else []


def _table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> str:
    """Text in the cells is Markdown already."""
    cells = [list(row) for row in rows]
    if not cells:
        return ""
    rule = ["---" if any(isinstance(cell, str) for cell in column) else "--:" for column in zip(*cells, strict=True)]
    body = [["-" if c is None else f"{c:,}" if isinstance(c, int) else str(c) for c in row] for row in cells]
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *body))
