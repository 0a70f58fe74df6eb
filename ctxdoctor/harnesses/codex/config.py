"""The limits in config.toml, in the profile files beside it, and in a project's own config."""

from collections.abc import Iterator
from pathlib import Path

from ctxdoctor.containers.config import Config, first_settings
from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.codex.policy import COMPACT_LIMIT, CONFIG_NAMES, Codex080
from ctxdoctor.harnesses.places import Machine, above, project_folder
from ctxdoctor.harnesses.versions import is_at_least
from ctxdoctor.model.events import Route, Setup
from ctxdoctor.model.figures import WINDOW, Setting

LOG_FOLDERS = ("sessions", "archived_sessions")
DEFAULT_PROVIDER = "openai"


def codex_home(machine: Machine) -> Path:
    return machine.folder("CODEX_HOME", machine.home / ".codex")


class Configs:
    """The config files of one Codex home. A rollout does not name its profile, so that is found by its route."""

    def __init__(self, log: LogFile, root: Path, project: Path | None = None) -> None:
        self._base = Config(log, root / "config.toml", "toml")
        self._profiles = [Config(log, path, "toml") for path in log.listing(root, "*.config.toml")]
        own = project and project / ".codex"
        self._project = [Config(log, own / "config.toml", "toml")] if own and own != root else []

    @classmethod
    def around(cls, log: LogFile, folder: str | None) -> "Configs | None":
        root = next(filter(None, (above(log.path, name) for name in LOG_FOLDERS)), None)
        return cls(log, root, project_folder(root.parent, folder)) if root else None

    def _route(self, config: Config, *table: str) -> Route:
        provider, model = (config.text(*table, key) or self._base.text(key) for key in ("model_provider", "model"))
        return Route(provider or DEFAULT_PROVIDER, model)

    def routes(self) -> list[Route]:
        """A [profiles.NAME] table can choose a route, but Codex ignores any limit in it."""
        tables = [self._route(self._base, "profiles", name) for name in self._base.names("profiles")]
        routes = [*map(self._route, (self._base, *self._profiles)), *tables]
        return [route for route in dict.fromkeys(routes) if route.model]

    def limits(self, route: Route, version: str) -> tuple[dict[str, Setting], str | None]:
        """The limits on a route, and the file in which a change to them belongs."""
        profiles = [profile for profile in self._profiles if self._route(profile) == route]
        if len(profiles) > 1 or self._route(self._base) == route:
            profiles = []  # nothing shows which was in use
        layers = [layer for layer in (*self._project, *profiles, self._base) if layer]
        limits = first_settings({key: [(layer, (name,)) for layer in layers] for key, name in CONFIG_NAMES.items()})
        if any(layer.text(f"{COMPACT_LIMIT}_scope") not in ("", "total") for layer in layers):
            limits.pop(COMPACT_LIMIT, None)  # it then measures growth, not the prompt
        if version and not is_at_least(version, Codex080.since):
            limits.pop(WINDOW, None)
        return limits, next((layer.file for layer in (*profiles, self._base) if layer), None)


def configured(machine: Machine) -> Iterator[Setup]:
    root = codex_home(machine)
    configs = Configs(LogFile(root / "config.toml"), root)
    for route in configs.routes():
        limits, file = configs.limits(route, "")
        yield Setup("codex", route, config=limits, config_file=file)
