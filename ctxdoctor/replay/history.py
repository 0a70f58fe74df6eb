"""The live history as running totals, so that a request costs the same however long the session is."""

from collections import Counter
from typing import get_args

from msgspec.structs import replace

from ctxdoctor.model.events import FIXED_KINDS, REPLY_KINDS, HistoryEdit, ItemKind
from ctxdoctor.model.policy import Entry, Meter, Policy
from ctxdoctor.model.timeline import Sized, Split
from ctxdoctor.planner.tail import opens_unit
from ctxdoctor.replay.sizing import rescaled

KINDS: tuple[ItemKind, ...] = get_args(ItemKind)


class History:
    """The entries that the next request would hold, and what the harness knows of them."""

    def __init__(self, policy: Policy, unlogged: int) -> None:
        self.policy = policy
        self.unlogged = unlogged
        self.entries: dict[int, Entry] = {}
        self.compacted = False
        self._counted = self._output = self._anchor_total = self._reply = 0
        self._sent_in_turn = -1
        self._reset()

    def _reset(self) -> None:
        self.entries = {}
        self.tokens = self.estimate = 0
        self.kinds = dict.fromkeys(KINDS, 0)
        self.opener: Entry | None = None  # the user's request in the newest turn
        self._pinned = 0
        self._by_turn: dict[int, int] = {}  # tokens that are neither fixed nor pinned
        self._pins_by_turn: Counter[int] = Counter()
        self._unit: list[Entry] = []  # the newest
        self._unit_pinned = False
        self._in_pinned_units: set[int] = set()
        self._locked = 0

    def add(self, sized: Sized) -> None:
        entry = self._entry(sized)
        if self._output and entry.item.kind in REPLY_KINDS:
            self._reply += entry.estimate  # the harness has the provider's count for it
        self.append(entry)

    def append(self, entry: Entry) -> None:
        item = entry.item
        self.entries[item.id] = entry
        if opens_unit(entry):
            self._unit, self._unit_pinned = [], False
        self._unit.append(entry)
        if item.kind == "user" and (self.opener is None or self.opener.item.turn < item.turn):
            self.opener = entry
        self._count(entry, 1)
        if self._pinned and self.policy.protection.pins == "unit":
            self._lock_unit(entry)

    def _lock_unit(self, entry: Entry) -> None:
        if self._unit_pinned or (entry.item.pinned and entry.item.kind not in ("user", "notice", "system")):
            self._unit_pinned = True
            self._in_pinned_units.update(member.item.id for member in self._unit if not member.item.pinned)

    def _count(self, entry: Entry, sign: int) -> None:
        item, tokens = entry.item, sign * entry.tokens
        self.tokens += tokens
        self.estimate += sign * entry.estimate
        self.kinds[item.kind] += tokens
        if item.kind in FIXED_KINDS or item.kind == "summary":
            return
        turn = item.turn
        if item.pinned:
            self._pinned += tokens
            was_locked = self._pins_by_turn[turn] > 0
            self._pins_by_turn[turn] += sign
            self._locked += ((self._pins_by_turn[turn] > 0) - was_locked) * self._by_turn.get(turn, 0)
        else:
            self._by_turn[turn] = self._by_turn.get(turn, 0) + tokens
            if self._pinned and self._pins_by_turn[turn] > 0:
                self._locked += tokens

    def replace_with(self, entries: list[Entry]) -> None:
        self._reset()
        for entry in entries:
            self.append(entry)

    def edit(self, edit: HistoryEdit, sized: dict[int, Sized]) -> None:
        if edit.live is not None:
            self.replace_with([self.entries.get(i) or self._entry(sized[i]) for i in edit.live if i in sized])
        for item_id in edit.dropped:
            if entry := self.entries.pop(item_id, None):
                self._count(entry, -1)
        for item_id, size in edit.resized:
            if entry := self.entries.get(item_id):
                self._count(entry, -1)
                first = sized[item_id]
                now = replace(first, item=replace(first.item, size=size))
                self.entries[item_id] = self._entry(replace(now, tokens=rescaled(first.tokens, first.item.size, size)))
                self._count(self.entries[item_id], 1)
        if edit.reason in ("compaction", "reset"):
            self.forget_count()

    def _entry(self, sized: Sized) -> Entry:
        item = sized.item
        if item.pinned and item.kind == "notice" and not self.policy.pins_notices:
            item = replace(item, pinned=False)
        return Entry(item, self.policy.estimate(item), sized.tokens)

    def forget_count(self) -> None:
        self._counted = self._output = self._reply = 0

    def follow(self, policy: Policy) -> None:
        """Another era may estimate and protect differently."""
        same_rules = type(policy) is type(self.policy)
        self.policy = policy
        if not same_rules:
            before = self.estimate
            self.replace_with([replace(e, estimate=policy.estimate(e.item)) for e in self.entries.values()])
            self._anchor_total += self.estimate - before

    def sent(self, turn: int, counted: int = 0, output: int = 0) -> None:
        """A request went out; with `counted`, the provider's usage came back."""
        self._sent_in_turn, self.compacted = turn, False
        if counted:
            self._counted, self._output, self._anchor_total, self._reply = counted, output, self.estimate, 0

    def meter(self, turn: int) -> Meter:
        added = self.estimate - self._anchor_total - self._reply if self._counted else 0
        return Meter(
            self._counted,
            self._output,
            added,
            self.estimate,
            self._anchor_total,
            self.unlogged,
            turn != self._sent_in_turn,
            self.compacted,
        )

    def split(self, prompt: int, turn: int) -> Split:
        protection = self.policy.protection
        fixed = self.unlogged + self.kinds["system"] + self.kinds["tools"]
        pinned, current = self._pinned, self._by_turn.get(turn, 0)
        locked = self._locked_before(turn) if pinned else 0
        kept = current if protection.current == "turn" else min(current, self._protected(turn))
        if (known := fixed + pinned + locked + current) > prompt:  # something left that the log does not show
            fixed, pinned, locked, current, kept = (n * prompt // known for n in (fixed, pinned, locked, current, kept))
        held = fixed + pinned + locked
        return Split(fixed, pinned, locked, current, prompt - held - current, held + kept)

    def _locked_before(self, turn: int) -> int:
        if self.policy.protection.pins == "turn":
            return self._locked - (self._by_turn.get(turn, 0) if self._pins_by_turn[turn] > 0 else 0)
        members = filter(None, map(self.entries.get, self._in_pinned_units))
        return sum(entry.tokens for entry in members if entry.item.turn != turn)

    def _protected(self, turn: int) -> int:
        """What a harness that can cut the current turn still keeps of it."""
        rule = self.policy.protection.current
        if rule == "nothing" or not self._unit:
            return 0
        kept, tokens = self._unit, 0
        if rule == "opener" and self.opener and self.opener.item.turn == turn and self.opener is not kept[0]:
            kept = [self.opener, *kept]
        for entry in kept:
            if not entry.item.pinned and entry.item.id in self.entries:
                tokens += entry.tokens
        return tokens
