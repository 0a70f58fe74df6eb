"""Reads a synthetic Orca log back."""

from functools import partial

from benchmarks.orca_planner import comparisons
from ctxdoctor.harnesses.orca import HARNESS
from fixtures.__main__ import LOGS
from tests.reading import read_one

read = partial(read_one, HARNESS)


def fixture(name):
    return read(next((LOGS / name).rglob("*.zst")))


def miscounts(session):
    return [row for row in comparisons(session) if row[0] == "requests" and row[2] != row[3]]
