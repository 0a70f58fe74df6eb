import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

import ctxdoctor
from tests.fleets import LOGS, audited, dead, healthy, session_id


@pytest.fixture
def logs(home):
    dead(1).save(home)
    healthy(2, day=1).save(home)
    return home / ".claude"


def test_read_then_diagnose(logs):
    newest, oldest = ctxdoctor.read(logs)
    assert (newest.id, newest.harness, newest.role, newest.ended.day) == (session_id(2), "claude-code", "main", 22)
    diagnosis = ctxdoctor.diagnose(oldest)
    assert (diagnosis.status, diagnosis.root_cause) == ("failed", "wrong-window")
    assert diagnosis.findings["fix"][0] == diagnosis.fix
    assert diagnosis.requests["outcome"][-1] == "rejected"
    assert diagnosis.to_dict() == ctxdoctor.diagnose(oldest.path).to_dict() == audited(logs)["sessions"][0]


def test_settings_say_what_really_applied(logs):
    assert set(ctxdoctor.diagnose(logs, settings={"window": 64_000}).requests["window"]) == {64_000}
    with pytest.raises(ctxdoctor.CtxdoctorError, match="Did you mean window"):
        ctxdoctor.diagnose(logs, settings={"windwo": 64_000})


def test_audit_agrees_with_the_command():
    command = audited(LOGS)  # which leaves entries without requests in the cache
    result = ctxdoctor.audit(LOGS)
    assert result.summary == command["summary"]
    assert result.sessions["session_id"].to_list() == [session["id"] for session in command["sessions"]]
    assert result.requests.filter(outcome="rejected").height == result.sessions["rejected_requests"].sum() > 0
    assert result.sessions.schema["ended"] == pl.Datetime("ms", "UTC")


def test_no_match_gives_empty_frames_with_their_columns(logs):
    result = ctxdoctor.audit(logs, until=datetime(2020, 1, 1, tzinfo=UTC))
    assert result.sessions.is_empty() and result.summary["sessions"] == 0
    assert result.requests.schema == ctxdoctor.audit(logs).requests.schema


@pytest.mark.parametrize("call", [ctxdoctor.read, ctxdoctor.diagnose, ctxdoctor.audit])
def test_nothing_to_read_is_an_error(tmp_path, call):
    with pytest.raises(ctxdoctor.CtxdoctorError, match="no session found"):
        call(tmp_path)


def test_importing_the_package_loads_nothing():
    script = "import sys, ctxdoctor; print([name for name in sys.modules if name.startswith(('ctxdoctor.', 'polars'))])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
    assert not hasattr(ctxdoctor, "Timeline")


def test_the_manual_s_example(logs, capsys):
    manual = (Path(__file__).parents[1] / "docs" / "api.md").read_text()
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert "wrong-window" in capsys.readouterr().out
