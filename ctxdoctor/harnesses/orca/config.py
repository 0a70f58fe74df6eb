"""Orca's limits in config.toml, and the effort that a logged hash was made from."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import orjson

from ctxdoctor.containers.config import Config, first_settings
from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.places import Machine, above, project_folder
from ctxdoctor.model.events import Route, Setup
from ctxdoctor.model.figures import MAX_OUTPUT, WINDOW
from ctxdoctor.model.knobs import ConfigPath

EFFORT = "effort"
SOFT_LIMIT = "soft_compact_token_limit"
HARD_LIMIT = "auto_compact_token_limit"
PATHS: dict[str, ConfigPath] = {
    WINDOW: ("model_runtime", "context_window"),
    MAX_OUTPUT: ("model_runtime", "max_output_tokens"),
    SOFT_LIMIT: ("model_runtime", SOFT_LIMIT),
    HARD_LIMIT: ("model_runtime", HARD_LIMIT),
    EFFORT: ("reasoning_effort",),
}
USUAL_FILE = "~/.orca/config.toml"
TREES = ("sessions", "archive")
PROVIDER = "deepseek"
DEFAULT_ENDPOINT = "https://api.deepseek.com"
EFFORTS = ("max", "high", "low")


def orca_home(machine: Machine) -> Path:
    return machine.folder("ORCA_HOME", machine.home / ".orca")


def route_of(provider: str | None, model: str | None) -> Route:
    return Route(provider or PROVIDER, "deepseek-v4-pro" if model == "auto" else model or "")


class OrcaConfig:
    """The files that apply to a session, the project's before the user's."""

    def __init__(self, log: LogFile, paths: list[Path]) -> None:
        self._files = [config for path in dict.fromkeys(paths) if (config := Config(log, path, "toml"))]
        self.settings = first_settings({key: [(file, path) for file in self._files] for key, path in PATHS.items()})
        limited = (file.file for file in self._files if file.has("model_runtime"))
        self.file = next(limited, self._files[-1].file if self._files else None)

    @classmethod
    def around(cls, log: LogFile, folder: str | None) -> "OrcaConfig":
        homes = [home for tree in TREES if (home := above(log.path, tree))]
        if not homes:
            return cls(log, [])
        home = max(homes, key=lambda each: len(each.parts))
        project = project_folder(home.parent, folder)
        return cls(log, [place / "config.toml" for place in ([project / ".orca", home] if project else [home])])

    def text(self, name: str) -> str | None:
        return next((str(setting.value) for file in self._files if (setting := file.setting(name))), None)

    def effort(self, scope: str, model: str) -> str | None:
        """The log states no effort, but hashes it together with the endpoint and the model."""
        for endpoint in filter(None, (self.text("base_url"), DEFAULT_ENDPOINT)):
            for effort in EFFORTS:
                hashed = orjson.dumps({"endpoint": endpoint, "model": model, "reasoning_effort": effort})
                if hashlib.sha256(b"orca.prompt-cache.scope.v1\0" + hashed).hexdigest() == scope:
                    return effort
        return None


def configured(machine: Machine) -> Iterator[Setup]:
    path = orca_home(machine) / "config.toml"
    config = OrcaConfig(LogFile(path), [path])
    if config.file:
        route = route_of(PROVIDER, config.text("model") or "auto")
        yield Setup("orca", route, config=config.settings, config_file=config.file)
