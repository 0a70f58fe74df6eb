import os

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """An empty home and environment, so that no test can find this machine's own logs."""
    folder = tmp_path_factory.mktemp("home")
    for name in set(os.environ) - {"PATH", "SYSTEMROOT", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    return folder
