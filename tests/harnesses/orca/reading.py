"""Reads a synthetic Orca log back."""

from msgspec.structs import replace

from benchmarks.orca_planner import comparisons
from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.orca import HARNESS
from ctxdoctor.model.events import HistoryEdit, Item
from fixtures.__main__ import LOGS


def read(path):
    with LogFile(path) as log:
        assert HARNESS.claims(log)
        (session,) = HARNESS.read(log)
    return session


def fixture(name):
    return read(next((LOGS / name).rglob("*.zst")))


def every(session, kind):
    return [event for event in session.events if isinstance(event, kind)]


def last_history(session):
    items, live = {}, []
    for event in session.events:
        if isinstance(event, Item):
            items[event.id] = event
            live.append(event.id)
        elif isinstance(event, HistoryEdit):
            live = live if event.live is None else list(event.live)
            items |= {number: replace(items[number], size=size) for number, size in event.resized}
    return [items[number] for number in live]


def miscounts(session):
    return [row for row in comparisons(session) if row[0] == "requests" and row[2] != row[3]]
