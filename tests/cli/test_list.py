import subprocess
import sys

from rich.cells import cell_len

from fixtures.text import START
from fixtures.writers.claude_code import Transcript, text
from tests.fleets import DAY, LOGS, audited, ctxdoctor, dead, healthy, session_id


def subagent(name, parent, day):
    log = Transcript("qwen3-32b", session=session_id(parent), agent=name, start=START + day * DAY)
    log.user("Look around.")
    log.reply(text("Nothing here."))
    return log


def test_newest_first_with_subagents_under_their_parent(tmp_path):
    for log in (dead(1), healthy(2, day=1), subagent("aaaaaaaa", 1, day=2), subagent("bbbbbbbb", 9, day=3)):
        log.save(tmp_path)
    _, *rows = ctxdoctor("list", tmp_path).stdout.splitlines()
    assert [row[:15].rstrip() for row in rows] == ["agent-bbbbbbbb", "00000002", "00000001", " agent-aaaaaaaa"]
    assert rows[2].split()[-5:] == ["~/app", "claude-code", "qwen3-32b", "38k", "failed"]
    records = audited(tmp_path, command="list")["sessions"]
    assert [record["id"][:8] for record in records] == ["agent-bb", "00000002", "00000001", "agent-aa"]
    assert (records[2]["folder"], records[2]["root_cause"]) == ("/home/user/app", "wrong-window")


def test_it_fits_80_columns_whatever_the_names(tmp_path):
    healthy(1, model="模型" * 40).save(tmp_path)
    assert max(map(cell_len, ctxdoctor("list", tmp_path).stdout.splitlines())) <= 80


def test_each_id_tells_its_session_from_the_others():
    ids = [row.split()[0] for row in ctxdoctor("list", LOGS).stdout.splitlines()[1:]]
    whole = [session["id"] for session in audited(LOGS, command="list")["sessions"]]
    assert len(set(ids)) == len(whole)
    assert all(full.startswith(short) for short, full in zip(ids, whole, strict=True))


def test_it_does_not_wait_for_polars():
    command = [sys.executable, "-X", "importtime", "-m", "ctxdoctor", "list", LOGS / "codex-healthy"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "ctxdoctor.fleet.survey" in imports and "polars" not in imports
