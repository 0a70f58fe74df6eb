"""The limits in config.toml and settings.toml."""

from collections.abc import Iterator
from pathlib import Path

from ctxdoctor.containers.config import Config, first_settings
from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.codewhale.policy import (
    DEFAULT_PROVIDER,
    KEPT_USER_PATH,
    KEPT_USER_TOKENS,
    SETTINGS_PATHS,
    window_path,
)
from ctxdoctor.harnesses.places import Machine, above, possible_homes
from ctxdoctor.model.events import NOWHERE, Route, Setup, Where
from ctxdoctor.model.figures import WINDOW, Value

HOME = ".codewhale"
OLD_HOME = ".deepseek"


def codewhale_home(machine: Machine) -> Path:
    return machine.folder("CODEWHALE_HOME", machine.home / HOME)


def home_around(log: Path) -> Path | None:
    return above(log, "sessions") or above(log, "tasks")


def home_for_stream(log: LogFile, workspace: str | None) -> Path | None:
    """A stream is saved anywhere. One that lies in its own project belongs to the home folder above that."""
    roots = (home / HOME for home in possible_homes(log.path, workspace))
    return next((root for root in roots if log.beside(root / "config.toml")), None)


class Configs:
    def __init__(self, log: LogFile, root: Path) -> None:
        self._config = Config(log, root / "config.toml", "toml")
        self._settings = Config(log, root / "settings.toml", "toml")

    def setup(self, policy: str, route: Route, where: Where, logged: dict[str, Value]) -> Setup:
        limits = first_settings(
            {
                WINDOW: [(self._config, window_path(route.provider))],
                KEPT_USER_TOKENS: [(self._config, KEPT_USER_PATH)],
                **{key: [(self._settings, path)] for key, path in SETTINGS_PATHS.items()},
            }
        )
        return Setup(policy, route, where, logged, limits, self._config.file if self._config else None)

    def routes(self) -> Iterator[Route]:
        chosen, default = self._config.setting("provider"), self._config.setting("default_text_model")
        active = str(chosen.value) if chosen else DEFAULT_PROVIDER
        for provider in dict.fromkeys((active, *self._config.names("providers"))):
            model = self._config.setting("providers", provider, "model") or (default if provider == active else None)
            if model:
                yield Route(provider, str(model.value))


def configured(machine: Machine) -> Iterator[Setup]:
    root = codewhale_home(machine)
    configs = Configs(LogFile(root / "config.toml"), root)
    return (configs.setup("codewhale", route, NOWHERE, {}) for route in configs.routes())
