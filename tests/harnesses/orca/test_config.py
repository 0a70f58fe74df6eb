from pathlib import Path

from ctxdoctor.harnesses.orca import HARNESS
from ctxdoctor.harnesses.places import Machine
from ctxdoctor.model.events import Setup
from fixtures.text import START, save
from fixtures.writers.orca import DAY, OrcaLog
from tests.harnesses.orca.reading import read
from tests.reading import of

LIMITS = 'api_key = "sk-secret"\n[model_runtime]\ncontext_window = 200000\nsoft_compact_token_limit = 90000\n'


def answered(**options):
    log = OrcaLog(**options)
    log.user()
    log.answer()
    return log


def test_the_projects_config_overlays_the_users_and_the_log_keeps_its_own_figures(home):
    project = save(home / "shop/.orca/config.toml", "[model_runtime]\nsoft_compact_token_limit = 70000\n")
    (setup,) = of(read(answered(effort="low").save(home, LIMITS)), Setup)
    found = {key: (setting.value, setting.line) for key, setting in setup.config.items()}
    assert found == {"window": (200_000, 4), "soft_compact_token_limit": (70_000, 2)}
    assert (setup.logged, setup.config_file) == ({"window": 1_000_000, "effort": "low"}, str(project))


def test_from_0_5_5_the_status_bar_states_a_trigger_that_the_config_no_longer_gives(home):
    (setup,) = of(read(answered(start=START + 20 * DAY, limit=768_928).save(home, LIMITS)), Setup)
    assert setup.logged["soft_compact_token_limit"] == 768_928


def test_a_moved_log_has_no_config(home):
    (setup,) = of(read(answered().save(home, LIMITS).rename(home / "moved")), Setup)
    assert (setup.config, setup.config_file) == ({}, None)


def test_orca_home_moves_the_logs_and_the_config(home):
    machine = Machine(home, {"ORCA_HOME": "~/elsewhere"})
    assert not list(HARNESS.configured(machine))
    save(home / "elsewhere/config.toml", LIMITS)
    (setup,) = HARNESS.configured(machine)
    assert (setup.route.model, setup.config["window"].value) == ("deepseek-v4-pro", 200_000)
    assert HARNESS.places(machine) == [home / "elsewhere/sessions", home / "elsewhere/archive"]


def test_side_files():
    sides = ("config.toml", "operations/turn_1.jsonl", "sessions/2026/09/01/session-1.jsonl.lock")
    assert all(HARNESS.is_side_file(Path("/home/user/.orca", name)) for name in sides)
    assert not HARNESS.is_side_file(Path("/home/user/.orca/archive/2026/09/01/session-1.jsonl.zst"))
    assert not HARNESS.is_side_file(Path("/home/user/config.toml"))
