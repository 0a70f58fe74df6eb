"""What keeps killing a fleet's sessions. No group or order rests on a log's path or its project's folder."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import polars as pl
from msgspec import Struct

from ctxdoctor.diagnosis.document import iso
from ctxdoctor.fleet.digest import Digest
from ctxdoctor.fleet.routes import ROUTE, RouteSummary, routes_of

STANDINGS = ("failed", "recovered", "at-risk", "fine", "partly-read", "empty")
WORST = 10
TOOLS = 10


class CauseGroup(Struct, frozen=True):
    """The sessions of one route that share a root cause."""

    code: str
    harness: str
    provider: str
    model: str
    failed: int
    recovered: int
    at_risk: int
    curable: int  # of the failed, those that a tested change to a config gets through
    last_seen: str | None
    sessions_since: int  # begun on this route after that
    # The rest is of the example: the newest of the worst off, among those with the commonest fix.
    example: str
    title: str
    inferred: bool
    fix: str | None
    by_setting: bool
    same_fix: int  # sessions for which it is the fix, word for word


class Worst(Struct, frozen=True):
    harness: str
    id: str
    status: str
    code: str
    failures: int


class ToolSummary(Struct, frozen=True):
    harness: str
    tool: str | None
    results: int
    tokens: int
    largest: int
    share: float  # of all tools' tokens


class Summary(Struct, frozen=True):
    sessions: int
    subagents: int  # among the sessions
    first: str | None
    last: str | None
    standings: dict[str, int]
    causes: list[CauseGroup]
    worst: list[Worst]
    routes: list[RouteSummary]
    tools: list[ToolSummary]


def summarise(digests: Sequence[Digest]) -> Summary:
    standings = Counter(digest.standing for digest in digests)
    troubled = _troubled(digests)
    return Summary(
        len(digests),
        sum(digest.role == "subagent" for digest in digests),
        iso(min(filter(None, (digest.started for digest in digests)), default=None)),
        iso(max(filter(None, (digest.ended for digest in digests)), default=None)),
        {standing: standings[standing] for standing in STANDINGS},
        _causes(troubled, digests),
        _worst(troubled),
        routes_of(digests),
        _tools(digests),
    )


def _troubled(digests: Sequence[Digest]) -> pl.DataFrame:
    rows = [
        (
            *(d.harness, d.route.provider, d.route.model, d.id, d.status, c.code, c.title, c.fix),
            *(c.inferred, c.by_setting, c.seen, STANDINGS.index(d.status), d.failures),
        )
        for d in digests
        if (c := d.cause)
    ]
    words = dict.fromkeys((*ROUTE, "id", "status", "code", "title", "fix"), str)
    others = {"inferred": bool, "by_setting": bool, "seen": float, "rank": int, "failures": int}
    return pl.DataFrame(rows, {**words, **others}, orient="row")


def _causes(troubled: pl.DataFrame, digests: Sequence[Digest]) -> list[CauseGroup]:
    key, status = ["code", *ROUTE], pl.col("status")
    groups = (
        troubled.with_columns(same_fix=pl.len().over(*key, "fix"))
        .sort("rank", "same_fix", "seen", "id", descending=[False, True, True, False], nulls_last=True)
        .group_by(key)
        .agg(
            pl.col("title", "inferred", "fix", "by_setting", "same_fix").first(),
            example=pl.col("id").first(),
            failed=(status == "failed").sum(),
            recovered=(status == "recovered").sum(),
            at_risk=(status == "at-risk").sum(),
            curable=((status == "failed") & pl.col("by_setting")).sum(),
            last_seen=pl.col("seen").max(),
        )
    )
    starts = pl.DataFrame(
        [
            (d.harness, use.route.provider, use.route.model, d.started)
            for d in digests
            for use in d.routes
            if use.requests
        ],
        {**dict.fromkeys(ROUTE, str), "started": float},
        orient="row",
    )
    since = (
        groups.select(*key, "last_seen")
        .join(starts, ROUTE, "left")
        .group_by(key)
        .agg(sessions_since=(pl.col("started") > pl.col("last_seen")).sum())
    )
    ranked = groups.join(since, key).sort("failed", "recovered", "at_risk", *key, descending=[True] * 3 + [False] * 4)
    return [CauseGroup(**{**row, "last_seen": iso(row["last_seen"])}) for row in ranked.to_dicts()]


def _worst(troubled: pl.DataFrame) -> list[Worst]:
    ranked = troubled.filter(pl.col("status") != "at-risk").sort(
        "rank", "failures", "seen", "harness", "id", descending=[False, True, True, False, False], nulls_last=True
    )
    return msgspec.convert(ranked.head(WORST).to_dicts(), list[Worst])


def _tools(digests: Sequence[Digest]) -> list[ToolSummary]:
    uses = pl.DataFrame(
        [(d.harness, use.tool, use.results, use.tokens, use.largest) for d in digests for use in d.tools],
        {"harness": str, "tool": str, "results": int, "tokens": int, "largest": int},
        orient="row",
    )
    ranked = (
        uses.group_by("harness", "tool")
        .agg(pl.col("results", "tokens").sum(), pl.col("largest").max())
        .filter(pl.col("tokens") > 0)
        .with_columns(share=(pl.col("tokens") / pl.col("tokens").sum()).round(4))
        .sort("tokens", "harness", "tool", descending=[True, False, False])
    )
    return msgspec.convert(ranked.head(TOOLS).to_dicts(), list[ToolSummary])
