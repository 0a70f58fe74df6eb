import pytest

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.opencode import HARNESS
from fixtures.text import save
from fixtures.writers.opencode import DATA, store


@pytest.fixture
def read():
    def sessions(path):
        with LogFile(path) as log:
            assert HARNESS.claims(log)
            return list(HARNESS.read(log))

    return sessions


@pytest.fixture
def stored(home, read):
    """Saves sessions in a store in its usual place, and reads them back."""
    return lambda *sessions: read(save(home / DATA / "opencode.db", store(*sessions)))
