import json
import shlex

import pytest

from fixtures.text import save
from tests.fleets import LOGS, audited, ctxdoctor, dead, healthy, session_id


def test_the_screen(tmp_path, monkeypatch):
    for log in (dead(1), dead(2, day=1, turns=3), healthy(3, day=2)):
        log.save(tmp_path / "logs")
    save(tmp_path / "logs/other.jsonl", '{"a": 1}\n')
    monkeypatch.chdir(tmp_path)
    screen = ctxdoctor("audit", "logs").stdout
    words = " ".join(screen.split())
    assert words.startswith("3 sessions, 21 Sep to 23 Sep 2026. 2 DIED OF CONTEXT; a change of settings prevents 2.")
    assert "\n  2 died   1 no trouble   1 file NOT READ\n" in screen
    assert "\n     2          0  22 Sep     claude-code on qwen3-32b: " in screen
    assert "None in the 1 session on this route since." in words
    assert "The provider has stated a window of 40,960; the newest session assumes 1,000,000." in words
    assert "Not read, so not counted as healthy: 1 file (unknown format). logs/other.jsonl" in words


def test_files_not_read_are_grouped_by_reason_without_its_advice(tmp_path):
    healthy(1).save(tmp_path)
    for n in (1, 2):
        save(tmp_path / f"exec-{n}.jsonl", f'{{"type": "thread.started", "thread_id": "{session_id(n)}"}}\n')
    words = " ".join(ctxdoctor("audit", tmp_path).stdout.split())
    assert "as healthy: 2 files (it is the output of `codex exec --json`). " in words


def test_every_line_fits_and_every_command_opens_its_session(monkeypatch):
    monkeypatch.chdir(LOGS)
    lines = ctxdoctor("audit", ".").stdout.splitlines()
    assert max(map(len, lines)) <= 80
    commands = {line[line.index("ctxdoctor diagnose") :] for line in lines if "ctxdoctor diagnose" in line}
    assert len(commands) >= 5
    for command in commands:
        _, name, *arguments = shlex.split(command)
        assert audited(*arguments, command=name)["status"] in ("failed", "recovered")


def test_a_healthy_fleet_gets_a_short_screen(tmp_path):
    healthy(1).save(tmp_path)
    screen = ctxdoctor("audit", tmp_path).stdout
    assert screen.startswith("1 session, 21 Sep 2026. NO CONTEXT TROUBLE.\n")
    assert len(screen.splitlines()) <= 10


def test_names_from_a_log_cannot_drive_the_terminal(tmp_path):
    dead(1, model="\x1b[2J[red]模型", tool="\x1b]0;x\x07").save(tmp_path)
    for command in ("audit", "list"):
        screen = ctxdoctor(command, tmp_path, color=True).stdout
        assert "[red]模型" in screen and "\x1b" not in screen


@pytest.mark.parametrize(("log", "code"), [(dead, 1), (healthy, 0)])
def test_fail_on(tmp_path, log, code):
    log(1).save(tmp_path)
    assert ctxdoctor("audit", tmp_path, "--fail-on", "error").exit_code == code


@pytest.mark.parametrize("command", ["audit", "list"])
def test_nothing_read_is_exit_3(tmp_path, command):
    assert ctxdoctor(command).exit_code == ctxdoctor(command, tmp_path / "absent").exit_code == 3
    save(tmp_path / "other.jsonl", '{"a": 1}\n')
    result = ctxdoctor(command, tmp_path, "--format", "json")
    assert result.exit_code == 3 and "unknown format" in result.stderr
    assert len(json.loads(result.stdout)["skipped"]) == 1


@pytest.mark.parametrize(
    "flags",
    [
        ("--since", "last week"),
        ("--since", "2026-03-02", "--until", "2026-03-01"),
        ("--harness", "codx"),
        ("--workers", "0"),
        ("--policy", "none-such"),
        ("--set", "windwo=5"),
    ],
)
def test_bad_usage_is_exit_2(tmp_path, flags):
    healthy(1).save(tmp_path)
    assert ctxdoctor("audit", tmp_path, *flags).exit_code == 2


def test_flags_apply_to_every_session(tmp_path):
    healthy(1).save(tmp_path)
    (session,) = audited(tmp_path, "--window", "64k")["sessions"]
    assert (session["id"], session["budget"]["window"]) == (session_id(1), {"value": 64_000, "source": "flag"})
