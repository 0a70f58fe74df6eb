"""SQLite stores that are damaged, or that their harness has open."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from random import Random

import pytest

from ctxdoctor.model.errors import UnreadableError
from tests.robustness.post_mortems import gist, post_mortems
from tests.robustness.samples import STORES, snapshot

PAGE = 4_096
# Another process, because the connections of one process share their locks and their index of the write-ahead log.
WRITER = """
import sqlite3, sys
store = sqlite3.connect(sys.argv[1], isolation_level=None)
store.executescript(sys.argv[2])
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def held_open(path, script):
    command = [sys.executable, "-c", WRITER, path, script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline()
        yield


def read_untouched(path):
    before = snapshot(path.parent)
    found = post_mortems(path)
    assert snapshot(path.parent) == before
    return found


def late_rows(path, table):
    """Empties a table, and gives a script that puts its rows back in the write-ahead log and then starts a deletion."""
    with closing(sqlite3.connect(path)) as store:
        store.executescript(f"CREATE TABLE held AS SELECT * FROM {table}; DELETE FROM {table};")
    return f"PRAGMA journal_mode=WAL; INSERT INTO {table} SELECT * FROM held; BEGIN; DELETE FROM {table};"


@pytest.mark.parametrize(("name", "table"), [("opencode-2", "session_message"), ("openviking", "request_logs")])
def test_a_store_being_written_is_read_to_its_last_commit_and_left_as_it_was(tmp_path, name, table):
    home = tmp_path / "live"
    path = STORES[name](home)
    clean = gist(post_mortems(path))
    with held_open(path, late_rows(path, table)):
        assert gist(read_untouched(path)) == clean
        crashed = shutil.copytree(home, tmp_path / "crashed")
    copy = crashed / path.relative_to(home)
    index, wal = (copy.with_name(f"{copy.name}-{side}") for side in ("shm", "wal"))
    assert gist(read_untouched(copy)) == clean
    index.unlink()
    assert gist(read_untouched(copy)) == clean
    content = wal.read_bytes()
    for uncommitted in (content[:32], content[:500], content[:99] + b"torn" + content[103:]):
        wal.write_bytes(uncommitted)
        assert read_untouched(copy) == []


@pytest.mark.parametrize("sides", [{}, {"wal": b""}, {"wal": b"", "shm": b""}, {"wal": b"x" * 99}, {"journal": b"x"}])
def test_leftover_side_files_stay_as_they_are(home, sides):
    path = STORES["opencode-2"](home)
    clean = gist(post_mortems(path))
    with closing(sqlite3.connect(path)) as store:
        store.execute("PRAGMA journal_mode=WAL")
    for side, content in sides.items():
        path.with_name(f"{path.name}-{side}").write_bytes(content)
    assert gist(read_untouched(path)) == clean


@pytest.mark.parametrize("lost", [100, PAGE])
def test_a_store_without_its_end_gives_the_rest_and_says_so(home, lost):
    path = STORES["opencode-1"](home)
    clean = post_mortems(path)
    path.write_bytes(path.read_bytes()[:-lost])
    found = post_mortems(path)
    assert [session["id"] for session in found] == [session["id"] for session in clean]
    assert found[0]["facts"]["accepted_requests"] > 0
    assert any(session["damage"]["problems"] or session["damage"]["skipped"] for session in found)


@pytest.mark.parametrize("name", STORES)
def test_a_store_with_any_page_overwritten_is_never_silently_empty(home, name):
    path = STORES[name](home)
    content, chance, noticed = path.read_bytes(), Random(name), 0
    for page in range(min(len(content) // PAGE, 16)):
        start = page * PAGE + (100 if page == 0 else 0)
        path.write_bytes(content[:start] + chance.randbytes(200) + content[start + 200 :])
        try:
            found = post_mortems(path)
        except UnreadableError as error:
            assert "damaged" in str(error)
            noticed += 1
        else:
            assert found
    assert noticed
