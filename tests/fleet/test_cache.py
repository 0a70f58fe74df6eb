import json
import os
import random
import sqlite3
from contextlib import closing

import pytest

from ctxdoctor.containers.streams import zstd
from ctxdoctor.fleet import cache, examine
from fixtures.text import save
from tests.fleets import LOGS, audited, copy_of, dead, healthy, settled, started

BOTH = ["00000001", "00000002"]


@pytest.fixture
def reads(monkeypatch):
    """The names of the files that an audit reads, and does not take from the cache."""
    opened, real = [], examine.read_log
    monkeypatch.setattr(examine, "read_log", lambda log, only: opened.append(log.path) or real(log, only))

    def audit(*arguments):
        opened.clear()
        result = audited(*arguments)
        names = sorted(path.name[:8] for path in opened)
        assert result == audited(*arguments, "--no-cache")
        return names

    return audit


@pytest.fixture
def fleet(tmp_path, reads):
    healthy(1).save(tmp_path)
    dead(2).save(tmp_path)
    assert reads(settled(tmp_path)) == BOTH
    return tmp_path


def test_a_second_audit_reads_nothing(fleet, reads):
    assert reads(fleet) == []
    assert reads(fleet, "--model", "qwen") == []


def test_list_shares_it(fleet, monkeypatch):
    monkeypatch.setattr(examine, "read_log", None)
    assert len(audited(fleet, command="list")["sessions"]) == 2


def test_a_grown_log(fleet, reads):
    healthy(1, steps=5).save(fleet)
    assert reads(settled(fleet)) == ["00000001"]
    assert reads(fleet) == []


def test_a_log_changed_with_its_size_and_time_kept(fleet, reads):
    log = next(fleet.rglob("00000001*"))
    before = log.stat()
    log.write_bytes(log.read_bytes().replace(b"qwen3-32b", b"qwen3-14b"))
    os.utime(log, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert reads(fleet) == ["00000001"]


def test_a_config_that_appears_changes_and_goes(fleet, reads):
    config = fleet / ".claude/settings.json"
    for window in (40_000, 30_000):
        save(config, json.dumps({"env": {"CLAUDE_CODE_MAX_CONTEXT_TOKENS": window}}))
        assert reads(settled(fleet)) == BOTH
    config.unlink()
    assert reads(fleet) == BOTH


def test_a_sidecar(tmp_path, reads):
    home = copy_of("claude-code-payload", tmp_path)
    reads(home)
    next(home.rglob("calls.jsonl.record")).write_text("")
    assert reads(home) == ["e5c04a91"]


def test_a_listed_folder_goes_by_its_names(tmp_path, reads):
    home = copy_of("codex-healthy", tmp_path)
    reads(home)
    save(home / ".codex/saving.tmp", "").unlink()
    assert reads(settled(home)) == []
    save(home / ".codex/work.config.toml", "model_context_window = 100000\n")
    assert reads(home) == ["rollout-"]


def test_a_write_ahead_log(tmp_path, monkeypatch):
    packed = next((LOGS / "opencode-deepseek").rglob("opencode.db.zst"))
    store = save(tmp_path / "opencode.db", zstd.decompress(packed.read_bytes()))
    with closing(sqlite3.connect(store, isolation_level=None)) as harness:
        harness.execute("PRAGMA journal_mode=WAL")
        harness.execute("CREATE TABLE extra (n)")
        first = audited(settled(tmp_path))
        with monkeypatch.context() as patch:
            patch.setattr(examine, "read_log", None)
            assert audited(tmp_path) == first
        before = store.stat().st_ctime_ns
        harness.execute("DELETE FROM session_message WHERE rowid > 20")
        assert store.stat().st_ctime_ns == before
        assert audited(tmp_path)["sessions"][0]["facts"] != first["sessions"][0]["facts"]


def test_a_log_written_while_it_is_read_is_not_kept(tmp_path, monkeypatch):
    healthy(1).save(tmp_path)
    real = examine.diagnose
    with monkeypatch.context() as patch:
        patch.setattr(examine, "diagnose", lambda *given: healthy(1, steps=7).save(tmp_path) and real(*given))
        assert audited(settled(tmp_path))["sessions"][0]["facts"]["accepted_requests"] == 4
    assert audited(tmp_path)["sessions"][0]["facts"]["accepted_requests"] == 8


@pytest.mark.parametrize("flag", [("--window", "30k"), ("--policy", "pi"), ("--harness", "claude-code")])
def test_a_flag(fleet, reads, flag):
    assert reads(fleet, *flag) == BOTH
    assert reads(fleet) == []


def test_another_version(fleet, reads, monkeypatch):
    monkeypatch.setattr("ctxdoctor.fleet.stamps.__version__", "99.0")
    assert reads(fleet) == BOTH


def test_a_relative_path_in_another_folder(fleet, reads, monkeypatch, tmp_path_factory):
    other = tmp_path_factory.mktemp("other")
    healthy(1, steps=9).save(other)
    monkeypatch.chdir(fleet)
    reads(".")
    monkeypatch.chdir(settled(other))
    assert reads(".") == ["00000001"]


def test_no_cache_writes_nothing(tmp_path, home):
    healthy(1).save(tmp_path)
    audited(settled(tmp_path), "--no-cache")
    assert list(home.iterdir()) == []


def test_it_holds_no_transcript_text(fleet):
    with closing(sqlite3.connect(cache.usual_file())) as stored:
        digests = [d for (row,) in stored.execute("SELECT examined FROM files") for d in examine.unpack(row).digests]
    held = repr(digests) + repr([digest.document() for digest in digests])
    assert "qwen3-32b" in held
    assert not any(words in held for words in ("Add up the cart", "make test", "Done.", " price "))


@pytest.mark.parametrize("seed", range(12))
def test_it_survives_damage(fleet, reads, seed):
    content, chance = bytearray(cache.usual_file().read_bytes()), random.Random(seed)
    used = [place for place, byte in enumerate(content) if byte]
    for place in chance.sample(used, 2**seed):
        content[place] = chance.randrange(256)
    cache.usual_file().write_bytes(content[: len(content) // 2] if seed % 4 == 3 else content)
    reads(fleet)


def test_it_starts_afresh_after_damage(fleet, reads):
    cache.usual_file().write_bytes(b"no database" * 100)
    assert reads(fleet) == BOTH
    assert reads(fleet) == []


def test_a_cache_folder_that_cannot_be_made(tmp_path, reads):
    save(cache.usual_file().parent, "a file is in the way")
    healthy(1).save(tmp_path)
    assert reads(settled(tmp_path)) == ["00000001"]


def test_a_locked_cache_is_done_without_and_kept(fleet, reads, monkeypatch):
    monkeypatch.setattr(cache, "WAIT", 0.05)
    with closing(sqlite3.connect(cache.usual_file())) as other:
        other.execute("BEGIN EXCLUSIVE")
        assert reads(fleet) == BOTH
    assert reads(fleet) == []


def test_two_audits_at_once(tmp_path, reads):
    for number in range(1, 30):
        healthy(number).save(tmp_path)
    settled(tmp_path)
    audits = [started("audit", tmp_path, "--format", "json") for _ in range(2)]
    outputs = [audit.communicate(timeout=120) for audit in audits]
    assert [audit.returncode for audit in audits] == [0, 0]
    assert outputs[0] == outputs[1] and len(json.loads(outputs[0][0])["sessions"]) == 29
    assert reads(tmp_path) == []
