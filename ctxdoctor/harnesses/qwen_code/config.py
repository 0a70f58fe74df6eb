"""Where Qwen Code keeps its sessions and settings."""

from collections.abc import Iterator
from pathlib import Path

from ctxdoctor.containers.config import Config, first_settings
from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.places import Machine, above, project_folder
from ctxdoctor.harnesses.qwen_code import policy
from ctxdoctor.model.events import Route, Setup
from ctxdoctor.model.figures import WINDOW, Setting

FOLDER = ".qwen"
SETTINGS = "settings.json"
LOG_FOLDERS = frozenset({"chats", "subagents"})


def configs_around(log: LogFile, project: str | None) -> list[Config]:
    """The settings of the home that a log lies in. The project's own come first, and override the user's."""
    own = above(log.path, "projects")
    if own is None or LOG_FOLDERS.isdisjoint(log.path.absolute().relative_to(own).parts[2:3]):
        return []
    folder = project_folder(own.parent, project)
    files = [folder / FOLDER / SETTINGS] if folder else []
    return [Config(log, file, "json") for file in dict.fromkeys([*files, own / SETTINGS])]


def setup_of(configs: list[Config], route: Route, version: str | None) -> Setup:
    rules = f"{policy.QwenCode.name}@{version or policy.QwenCode.checked[-1]}"
    declaring = [(each, name) for each, name, model in _entries(configs) if model == route.model]
    owner, entry = min(declaring, key=lambda found: found[1] != route.provider, default=(None, ""))
    paths = policy.model_paths(entry, route.model) if route.model else {}
    wanted = {key: [(each, path) for each in ([owner] if owner else configs)] for key, path in paths.items()}
    wanted[policy.THRESHOLD] = [(each, policy.THRESHOLD_PATH) for each in configs]
    config = first_settings(wanted)
    if owner:
        config[policy.PROVIDER_ENTRY] = Setting(entry, file=owner.file)
    file = owner.file if owner else config[WINDOW].file if WINDOW in config else configs[-1].file if configs else None
    return Setup(rules, route, config=config, config_file=file)


def _entries(configs: list[Config]) -> Iterator[tuple[Config, str, str]]:
    for config in configs:
        for name in config.names(policy.PROVIDERS):
            for model in config.names(policy.PROVIDERS, name, field="id"):
                yield config, name, model


def _own(machine: Machine) -> Path:
    return machine.folder("QWEN_HOME", machine.home / FOLDER)


def places(machine: Machine) -> Iterator[Path]:
    yield machine.folder("QWEN_RUNTIME_DIR", _own(machine)) / "projects"


def is_side_file(path: Path) -> bool:
    if FOLDER not in path.parts:
        return False
    return LOG_FOLDERS.isdisjoint(path.parts) or path.suffix in (".json", ".stream")


def configured(machine: Machine) -> Iterator[Setup]:
    path = _own(machine) / SETTINGS
    config = Config(LogFile(path), path, "json")
    routes = {model: Route(name, model) for _, name, model in _entries([config])}
    if chosen := config.setting("model", "name"):
        routes.setdefault(str(chosen.value), Route(model=str(chosen.value)))
    for route in routes.values():
        yield setup_of([config], route, None)
