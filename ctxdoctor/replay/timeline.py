"""Session + policy -> Timeline."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from ctxdoctor.model.events import Block, Event, Request, Route, Setup
from ctxdoctor.model.figures import Figure, Settings, Value
from ctxdoctor.model.policy import Policy, PolicyLookup
from ctxdoctor.model.session import Session
from ctxdoctor.model.timeline import Attempt, Blocked, Contents, Moment, Outcome, Pins, Regime, Row, Timeline
from ctxdoctor.replay.contents import contents_of, pins_of
from ctxdoctor.replay.provider import budget_of, gather, max_tokens_of
from ctxdoctor.replay.reconcile import Reconciled, fills_window, reconcile
from ctxdoctor.replay.sizing import Sizing, size_session
from ctxdoctor.replay.timing import early
from ctxdoctor.replay.walk import Sent, Stretch, Tried, history_at, walk


class Overrides(Struct, frozen=True):
    """What really applied, by the user's word, where the log does not say."""

    policy: str | None = None
    settings: Mapping[str, Value] = {}


def settings_of(setup: Setup, flags: Mapping[str, Value]) -> Settings:
    return Settings(setup.config).changed(setup.logged, "log").changed(flags)


def _without_placeholders(session: Session) -> Session:
    """Some gateways fill in a count of 1 where they have none."""
    if not any(map(_is_placeholder, session.events)):
        return session
    events = (
        replace(event, usage=None, answered=True) if _is_placeholder(event) else event for event in session.events
    )
    return Session(session.header, tuple(events))


def _is_placeholder(event: Event) -> bool:
    return isinstance(event, Request) and event.usage is not None and event.usage.prompt <= 1


def replay(session: Session, find_policy: PolicyLookup, overrides: Overrides) -> Timeline:
    session = _without_placeholders(session)
    policies = [
        (setup, find_policy(overrides.policy or setup.policy, settings_of(setup, overrides.settings), setup.route))
        for setup in session.setups
    ]
    sizing = size_session(session)
    stretches = walk(session.events, sizing, policies)
    stretches = [stretch for stretch in stretches if stretch.steps] or stretches[-1:]
    states = [reconcile(stretch) for stretch in stretches]
    regimes = _regimes(stretches, states)
    moments = _moments(stretches, regimes)
    rows = tuple(moment for moment in moments if isinstance(moment, Row))
    return Timeline(
        session.header,
        rows,
        tuple(moment for moment in moments if isinstance(moment, Attempt)),
        tuple(moments),
        tuple(regimes),
        sizing.sized,
        sizing.unlogged,
        _contents(stretches, rows, sizing, session.header.inherited),
        _pins(session, sizing, rows),
        tuple(dict.fromkeys(note for state in states for note in state.notes)),
    )


def _regimes(stretches: list[Stretch], states: list[Reconciled]) -> list[Regime]:
    by_route: dict[Route, list[tuple[Stretch, Policy]]] = defaultdict(list)
    for stretch, state in zip(stretches, states, strict=True):
        by_route[stretch.setup.route].append((stretch, state.policy))
    evidence = {route: gather(on_route) for route, on_route in by_route.items()}
    regimes = []
    for stretch, state in zip(stretches, states, strict=True):
        provider = evidence[stretch.setup.route]
        budget = budget_of(state.policy, provider, _reserve(stretch, state))
        regimes.append(Regime(stretch.setup, state.policy, budget, provider, state.dropped))
    return regimes


def _reserve(stretch: Stretch, state: Reconciled) -> Figure | None:
    """An error states one request's max_tokens, which is the reserve only if that was not clamped."""
    limits = state.policy.limits
    if state.reserve_is_floor:
        return None
    if limits.reserve and limits.reserve.source == "flag":
        return limits.reserve
    for sent in stretch.sent():
        error = sent.request.error
        if error and error.kind == "overflow" and error.reserve and not sent.request.inferred:
            if limits.reserve is None and (limits.clamp == "none" or not fills_window(sent)):
                return Figure(error.reserve, "provider", "as counted in its refusal")
            if limits.reserve and limits.reserve.value == error.reserve:
                return Figure(error.reserve, "provider", "max_tokens, as stated in its error")
    return limits.reserve


def _moments(stretches: list[Stretch], regimes: list[Regime]) -> list[Moment]:
    moments: list[Moment] = []
    n = 1
    succeeded: int | None = None  # the place of a compaction that waits for the next prompt
    for stretch, regime in zip(stretches, regimes, strict=True):
        policy = regime.policy
        hidden = {id(tried) for tried in early(stretch, policy)} if policy.hides_refusals else ()
        for step in stretch.steps:
            if isinstance(step, Sent):
                row = _row(n, step, regime)
                if succeeded is not None and isinstance(attempt := moments[succeeded], Attempt):
                    moments[succeeded] = replace(attempt, after=row.prompt if row.counted or row.overflowed else None)
                moments.append(row)
                n, succeeded = n + 1, None
            elif isinstance(step, Block):
                moments.append(Blocked(n, step))
            else:
                succeeded = succeeded if step.compaction.failure else len(moments)
                moments.append(_attempt(n, step, regime, hides_refusal=id(step) in hidden))
    return moments


def _row(n: int, sent: Sent, regime: Regime) -> Row:
    request, count, meter, policy = sent.request, sent.count, sent.meter, regime.policy
    asked = max_tokens_of(sent, policy)
    knows = meter.counted or meter.total
    return Row(
        n,
        request,
        regime,
        _outcome(request),
        count.prompt,
        count.source,
        count.predicted,
        asked.value if asked else None,
        asked.source if asked else None,
        request.estimate or (policy.measure(meter) if knows else None),
        policy.gauge(meter) if knows else None,
        meter.compacted,
        meter,
        sent.split,
        sent.kinds,
        count.spike,
    )


def _outcome(request: Request) -> Outcome:
    if request.accepted:
        return "relabelled" if request.called_overflow else "ok"
    return "rejected" if request.refused else "error"


def _attempt(n: int, tried: Tried, regime: Regime, *, hides_refusal: bool) -> Attempt:
    compaction = tried.compaction
    if hides_refusal:
        why = f"it ran well below the trigger, and {regime.policy.title} logs no refusal that it recovers from"
        compaction = replace(compaction, reason="recovery", inferred=why)
    measured = compaction.estimate or regime.policy.measure(tried.meter) or None
    summary = tried.summary or (compaction.usage.output if compaction.usage and not compaction.failure else None)
    return Attempt(n, compaction, regime, tried.prompt, measured, None, summary, tried.dropped_request)


def _contents(stretches: list[Stretch], rows: tuple[Row, ...], sizing: Sizing, inherited: bool) -> Contents | None:
    for sent, row in zip((sent for stretch in stretches for sent in stretch.sent()), rows, strict=True):
        inherited = inherited and not row.compacted
        if sent.entries:
            return contents_of(sent.entries, row, sizing, inherited=inherited)
    return None


def _pins(session: Session, sizing: Sizing, rows: tuple[Row, ...]) -> Pins | None:
    held = [(row.split.pinned + row.split.locked, -row.n) for row in rows if row.split and row.split.pinned]
    if not held:
        return None
    row = rows[-max(held)[1] - 1]
    return pins_of(history_at(session.events, sizing.sized, sizing.unlogged or 0, row.regime.policy, row.n), row)
