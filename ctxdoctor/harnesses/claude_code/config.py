"""The limits in Claude Code's settings files."""

import re
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from ctxdoctor.containers.config import Config, first_setting
from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.claude_code.models import LONG_CONTEXT, LONG_MARK, release
from ctxdoctor.harnesses.claude_code.policy import COMPACT_WINDOW, NAME, PATHS, SWITCHED_BY, SWITCHES
from ctxdoctor.harnesses.places import Machine, above, project_folder
from ctxdoctor.model.events import Route, Setup
from ctxdoctor.model.figures import AUTO_COMPACTION, WINDOW, Setting, Settings
from ctxdoctor.model.knobs import ConfigPath

_MODEL: tuple[ConfigPath, ...] = (("env", "ANTHROPIC_MODEL"), ("model",))
_PROJECT = re.compile(r"-|[A-Za-z]--")  # how a project's path begins once its separators are dashes


class UserSettings:
    """The settings files that apply to a session, the one that overrides the others first."""

    def __init__(self, log: LogFile, paths: list[Path]) -> None:
        self._files = [config for path in dict.fromkeys(paths) if (config := Config(log, path, "json"))]
        self.model = self._first(*_MODEL)
        self._limits = {key: found for key, path in PATHS.items() if (found := self._first(path))}
        if COMPACT_WINDOW not in self._limits and (found := self._first(("autoCompactWindow",))):
            self._limits[COMPACT_WINDOW] = found
        self._limits |= self._switch()
        # A fix must go where nothing overrides it.
        holders = {setting.file for setting in self._limits.values()}
        usual = str(paths[-1]) if paths else None
        self.file = next((config.file for config in self._files if config.file in holders), usual)

    def limits(self, model: str) -> dict[str, Setting]:
        limits = dict(self._limits)
        if name := release(model):
            limits.pop(WINDOW, None)  # Claude Code ignores it for a model that it knows
        if self.model and (chosen := str(self.model.value)).endswith(LONG_MARK):
            chosen = chosen.removesuffix(LONG_MARK)
            if chosen == model or (name and (chosen == name[0] or release(chosen) == name)):
                limits[LONG_CONTEXT] = Setting(True, "config", self.model.file, self.model.line)
        return limits

    def _switch(self) -> dict[str, Setting]:
        """Any one of the switches is enough to turn compaction off."""
        found: dict[str, Setting] = {}
        for path in SWITCHES:
            if switch := self._first(path):
                disables = path[0] == "env"
                is_on = Settings({AUTO_COMPACTION: switch}).switch(AUTO_COMPACTION, not disables) != disables
                found = {AUTO_COMPACTION: replace(switch, value=is_on)}
                if not is_on:
                    return found | {SWITCHED_BY: replace(switch, value=str(path[-1]))}
        return found

    def _first(self, *paths: ConfigPath) -> Setting | None:
        return first_setting((config, path) for path in paths for config in self._files)


def settings_around(log: LogFile, folder: str | None) -> UserSettings:
    root = above(log.path, "projects")
    if root is None or not _PROJECT.match(log.path.absolute().parts[len(root.parts) + 1]):
        return UserSettings(log, [])
    project = project_folder(root.parent, folder)
    own = [project / ".claude" / name for name in ("settings.local.json", "settings.json")] if project else []
    return UserSettings(log, [*own, root / "settings.json"])


def places(machine: Machine) -> Iterator[Path]:
    yield _root(machine) / "projects"


def configured(machine: Machine) -> Iterator[Setup]:
    path = _root(machine) / "settings.json"
    settings = UserSettings(LogFile(path), [path])
    model = str(settings.model.value).removesuffix(LONG_MARK) if settings.model else ""
    # An alias such as "opus" stands for whichever model is the newest, so its limits are unknown.
    if model and model not in ("default", "best", "opus", "opusplan", "sonnet", "haiku", "fable"):
        yield Setup(NAME, Route("", model), config=settings.limits(model), config_file=settings.file)


def is_side_file(path: Path) -> bool:
    """A transcript is the only thing in Claude Code's folder that is a session."""
    if path.name.startswith(".claude.json") or path.parent.name in ("tool-results", "model-calls"):
        return True
    if path.name.startswith("agent-") and path.name.endswith(".meta.json"):
        return True
    if ".claude" not in path.parts:
        return False
    inside = path.parts[len(path.parts) - path.parts[::-1].index(".claude") :]
    return ".jsonl" not in path.name or inside == ("history.jsonl",)


def _root(machine: Machine) -> Path:
    return machine.folder("CLAUDE_CONFIG_DIR", machine.home / ".claude")
