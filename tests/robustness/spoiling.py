"""Seeded damage to the values in a log."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing, suppress

from tests.robustness.resaving import dumped, values_of

NUMBERS = (0, 1, -1, -(10**6), 0.5, 10**9, 2**63 - 1, 10**30, 10**400, 1e308, -1e308)
OTHERS = (None, True, "", "x", "\0", "\ud83d", "9" * 5_000, "../" * 200, [], [None], [[]], {}, {"type": None})


def _slots(node, kind, found):
    """Where each kind of field is: the same key, under the same keys and types."""
    if isinstance(node, dict):
        kind = (*kind, str(node.get("type", node.get("role"))))
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        field = (*kind, key if isinstance(key, str) else "")
        found[field].append((node, key))
        _slots(node[key], field, found)
    return found


def spoil(values, chance, fields):
    """Gives some fields another value, in one record or in all. A field may get its neighbour's, as in a cycle."""
    kinds = list(_slots(values, (), defaultdict(list)).values())
    if chance.random() < 0.5:  # few fields are numbers, and arithmetic is where a wild value does harm
        kinds = [slots for slots in kinds if any(type(holder[key]) in (int, float) for holder, key in slots)]
    for slots in chance.sample(kinds, min(fields, len(kinds))):
        holder, key = chance.choice(slots)
        fitting = NUMBERS if isinstance(holder[key], int | float) else [s for s in OTHERS if isinstance(s, str)]
        neighbours = [value for value in holder.values() if isinstance(value, str)] if isinstance(holder, dict) else []
        value = chance.choice(chance.choice([fitting, fitting, NUMBERS + OTHERS, [None], neighbours or [None]]))
        for where, name in chance.choice([slots, [(holder, key)]]):
            where[name] = value
    return values


def spoil_text(path, chance, fields):
    path.write_bytes(dumped(spoil(values_of(path.read_bytes()), chance, fields)))


def spoil_store(path, chance, fields):
    with closing(sqlite3.connect(path)) as store, store:
        for (table,) in store.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            cursor = store.execute(f"SELECT rowid, * FROM {table}")
            columns = [column[0] for column in cursor.description][1:]
            numbers, rows = [], []
            for number, *cells in cursor.fetchall():
                numbers.append(number)
                rows.append(dict(zip(columns, map(_parsed, cells), strict=True)))
            for number, row in zip(numbers, spoil(list(rows), chance, max(fields // 3, 1)), strict=True):
                for column, cell in row.items() if isinstance(row, dict) and row.keys() == set(columns) else ():
                    with suppress(sqlite3.IntegrityError, OverflowError, UnicodeEncodeError):
                        cell = json.dumps(cell) if isinstance(cell, dict | list) else cell
                        store.execute(f'UPDATE {table} SET "{column}" = ? WHERE rowid = ?', (cell, number))


def _parsed(cell):
    with suppress(TypeError, ValueError):
        if cell[:1] in ("{", b"{"):
            return json.loads(cell)
    return cell
