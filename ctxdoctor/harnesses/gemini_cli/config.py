"""Where Gemini CLI keeps its sessions and settings."""

from collections.abc import Iterator
from pathlib import Path

from ctxdoctor.containers.config import Config, first_settings
from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.gemini_cli.policy import THRESHOLD, THRESHOLD_PATH, GeminiCli
from ctxdoctor.harnesses.places import Machine, above, project_folder
from ctxdoctor.model.events import Route, Setup

FOLDER = ".gemini"
SETTINGS = "settings.json"
POLICY_ID = f"{GeminiCli.name}@{GeminiCli.checked[-1]}"


def setup_around(log: LogFile, project: str | None) -> Setup:
    """The settings of the home that a log lies in. The project's own override the user's."""
    home = above(log.path, FOLDER)
    folders = dict.fromkeys(filter(None, (project_folder(home, project), home))) if home else ()
    return _setup([Config(log, folder / FOLDER / SETTINGS, "json") for folder in folders])


def _setup(configs: list[Config], model: str = "") -> Setup:
    config = first_settings({THRESHOLD: [(each, THRESHOLD_PATH) for each in configs]})
    file = config[THRESHOLD].file if config else configs[-1].file if configs else None
    return Setup(POLICY_ID, Route(model=model), config=config, config_file=file)


def _own(machine: Machine) -> Path:
    return machine.folder("GEMINI_CLI_HOME", machine.home) / FOLDER


def places(machine: Machine) -> Iterator[Path]:
    yield _own(machine) / "tmp"


def is_side_file(path: Path) -> bool:
    return FOLDER in path.parts and "chats" not in path.parts[path.parts.index(FOLDER) :]


def configured(machine: Machine) -> Iterator[Setup]:
    path = _own(machine) / SETTINGS
    if config := Config(LogFile(path), path, "json"):
        yield _setup([config], config.text("model", "name"))
