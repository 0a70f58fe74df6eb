"""The limits that OpenCode's configs give a route."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from ctxdoctor.containers.config import Config, first_settings
from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.containers.records import Tally
from ctxdoctor.harnesses.opencode import keys
from ctxdoctor.harnesses.opencode.catalogue import Catalogue
from ctxdoctor.harnesses.places import project_folder
from ctxdoctor.model.events import NOWHERE, Declared, Route, Setup, Where
from ctxdoctor.model.figures import WINDOW, Setting

DATA_FOLDER = Path(".local/share/opencode")
CONFIG_FOLDER = Path(".config/opencode")
FILE_NAMES = ("opencode.jsonc", "opencode.json")  # here and below, the first overrides the rest
SPELLINGS = (keys.NEW_PROVIDERS, keys.OLD_PROVIDERS)


def home_around(data_folder: Path) -> Path | None:
    """The home folder that a data folder lies in, if it is in its usual place."""
    return data_folder.parents[2] if data_folder.parts[-3:] == DATA_FOLDER.parts else None


def global_files(folder: Path) -> list[Path]:
    return [folder / name for name in (*FILE_NAMES, "config.json")]


class Configs:
    """The config files that apply in one folder, strongest first. OpenCode merges them key by key."""

    def __init__(self, files: Iterable[Config], catalogue: Catalogue) -> None:
        self._files = [file for file in files if file]
        self._catalogue = catalogue
        self._setups: dict[tuple[str, Route], Setup] = {}

    def routes(self) -> list[Route]:
        """Every model that is declared or chosen."""
        routes = [route for _, _, route in self._declarations()]
        for file in self._files:
            provider, _, model = file.text("model").partition("/")
            routes.append(Route(provider, model))
        return list(dict.fromkeys(route for route in routes if route.model))

    def setup(self, policy: str, route: Route, where: Where = NOWHERE) -> Setup:
        if (policy, route) not in self._setups:
            self._setups[policy, route] = self._look_up(policy, route)
        return replace(self._setups[policy, route], where=where)

    def _look_up(self, policy: str, route: Route) -> Setup:
        # Both spellings count whatever the version, since the config may have been rewritten for an upgrade.
        new = keys.config_paths(keys.NEW_PROVIDERS, route, old=False)
        old = keys.config_paths(keys.OLD_PROVIDERS, route, old=True)
        found = first_settings({k: [(file, paths[k]) for file in self._files for paths in (new, old)] for k in new})
        listed = self._catalogue.limits(route)
        for key, name in keys.LIMIT_FIELDS.items():
            if size := listed.get(name):
                found.setdefault(key, Setting(size, "config", self._catalogue.file))
        owners = [(file, key) for file in self._files for key in SPELLINGS if file.has(key, route.provider)]
        owners.sort(key=lambda owner: not owner[0].has(*keys.model_path(owner[1], route)))
        if owners:
            file, spelling = owners[0]
            found[keys.PROVIDERS_KEY] = Setting(spelling, "config", file.file)
            is_custom = any(f.has(key, route.provider, name) for f, key in owners for name in ("npm", "package"))
            if is_custom and WINDOW not in found and file.has(*keys.model_path(spelling, route)):
                found[keys.CUSTOM_MODEL] = Setting(True, "config", file.file)
        declaring = owners[0][0] if owners else self._files[-1] if self._files else None
        return Setup(policy, route, NOWHERE, {}, found, declaring.file if declaring else None, self._elsewhere(route))

    def _declarations(self) -> Iterator[tuple[Config, str, Route]]:
        for file in self._files:
            for key in SPELLINGS:
                for provider in file.names(key):
                    yield from ((file, key, Route(provider, model)) for model in file.names(key, provider, "models"))

    def _elsewhere(self, route: Route) -> Declared | None:
        for file, key, other in self._declarations():
            same_model = other.model == route.model and other != route
            if same_model and (window := file.setting(*keys.config_paths(key, other, old=False)[WINDOW])):
                return Declared(other, window)
        return None


class ConfigFinder:
    """Finds the configs around a log, once for all the sessions of a project."""

    def __init__(self, log: LogFile, home: Path | None, catalogue: Catalogue) -> None:
        self._log = log
        self._home = home
        self._catalogue = catalogue
        self._found: dict[str | None, tuple[Configs, list[str]]] = {}

    def configs(self, folder: str | None) -> Configs:
        """A config that does not parse counts as damage to each session that it applies to."""
        log, tally = self._log, self._log.tally
        if folder not in self._found:
            log.tally = Tally()
            files = [Config(log, path, "json") for path in self._paths(folder)]
            self._found[folder] = Configs(files, self._catalogue), log.tally.problems
            log.tally = tally
        configs, problems = self._found[folder]
        for problem in problems:
            tally.problem(problem)
        return configs

    def _paths(self, folder: str | None) -> list[Path]:
        if self._home is None:
            return []
        project = project_folder(self._home, folder)
        folders = [up for up in (project, *project.parents) if up not in self._home.parents] if project else []
        folders = [up / ".opencode" for up in folders] + folders
        return [up / name for up in folders for name in FILE_NAMES] + global_files(self._home / CONFIG_FOLDER)
