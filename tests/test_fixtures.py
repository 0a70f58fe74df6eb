import pytest

from ctxdoctor.model.events import Setup
from fixtures.__main__ import every_fixture
from tests.stories import LOGS, fixture

WRITERS = dict(every_fixture())


def test_every_stored_log_has_a_writer():
    assert sorted(path.name for path in LOGS.iterdir()) == sorted(WRITERS)


@pytest.mark.parametrize("name", WRITERS)
def test_a_stored_log_is_what_its_writer_writes(name, tmp_path):
    """By its events, since compressors and SQLite differ in their bytes from one version to the next."""
    WRITERS[name](tmp_path)
    stored, fresh = ([e for e in fixture(home).events if not isinstance(e, Setup)] for home in (name, tmp_path))
    assert stored == fresh
