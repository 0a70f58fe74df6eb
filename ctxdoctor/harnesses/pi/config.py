"""Where pi keeps its sessions and limits."""

from collections.abc import Iterator
from pathlib import Path

from ctxdoctor.containers.config import Config, first_settings
from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.pi.versions import NEWEST, SYSTEM_MESSAGES
from ctxdoctor.harnesses.places import Machine, above, project_folder
from ctxdoctor.harnesses.versions import is_at_least
from ctxdoctor.model.events import NOWHERE, Declared, Route, Setup, Where
from ctxdoctor.model.figures import AUTO_COMPACTION, MAX_OUTPUT, WINDOW, Setting
from ctxdoctor.model.knobs import ConfigPath, Knob, KnobRole, Match

RESERVE_TOKENS = "reserve_tokens"
KEEP_RECENT_TOKENS = "keep_recent_tokens"
CUSTOM_MODEL = "custom_model"  # the model is declared in models.json, so pi's fallbacks apply to it

MODELS = "models.json"
SETTINGS = "settings.json"
_MODEL_FIELDS = {WINDOW: "contextWindow", MAX_OUTPUT: "maxTokens"}
_COMPACTION_FIELDS = {RESERVE_TOKENS: "reserveTokens", KEEP_RECENT_TOKENS: "keepRecentTokens"}
_ENABLED = ("compaction", "enabled")


def _model_path(route: Route, *, custom: bool) -> ConfigPath:
    entry = ("models", Match("id", route.model)) if custom else ("modelOverrides", route.model)
    return ("providers", route.provider, *entry)


def _compaction_path(route: Route, *, per_model: bool) -> ConfigPath:
    return ("compaction", "modelOverrides", str(route)) if per_model else ("compaction",)


class PiConfig:
    """models.json and the settings files, the project's before the user's."""

    def __init__(self, log: LogFile, agent: Path | None, project: Path | None = None) -> None:
        self._models = Config(log, agent / MODELS, "json") if agent else None
        folders = (project / ".pi" if project else None, agent)
        self._settings = [Config(log, folder / SETTINGS, "json") for folder in folders if folder]

    @classmethod
    def around(cls, log: LogFile, folder: str | None) -> "PiConfig":
        agent = above(log.path, "sessions")
        in_home = agent is not None and agent.parent.name == ".pi"
        return cls(log, agent, project_folder(agent.parent.parent, folder) if agent and in_home else None)

    def routes(self) -> Iterator[Route]:
        if models := self._models:
            for provider in models.names("providers"):
                custom = models.names("providers", provider, "models", field="id")
                for model in dict.fromkeys(custom + models.names("providers", provider, "modelOverrides")):
                    yield Route(provider, model)

    def setup(self, version: str, route: Route, where: Where = NOWHERE) -> Setup:
        scopes = (True, False) if is_at_least(version, SYSTEM_MESSAGES) else (False,)
        tables = [(file, _compaction_path(route, per_model=scope)) for scope in scopes for file in self._settings]
        wanted = {key: [(file, (*table, name)) for file, table in tables] for key, name in _COMPACTION_FIELDS.items()}
        wanted[AUTO_COMPACTION] = [(file, _ENABLED) for file in self._settings]
        limits = first_settings(wanted) | self._model_limits(route)
        elsewhere = None if WINDOW in limits else self._elsewhere(route)
        file = self._models.file if self._models else None
        return Setup(f"pi@{version}", route, where, config=limits, config_file=file, elsewhere=elsewhere)

    def _model_limits(self, route: Route) -> dict[str, Setting]:
        if not (models := self._models):
            return {}
        entries = [_model_path(route, custom=custom) for custom in (True, False)]
        limits = first_settings({k: [(models, (*e, name)) for e in entries] for k, name in _MODEL_FIELDS.items()})
        if declared := models.setting(*entries[0], "id"):
            limits[CUSTOM_MODEL] = Setting(True, "config", declared.file, declared.line)
        return limits

    def _elsewhere(self, route: Route) -> Declared | None:
        for other in self.routes():
            if other.model == route.model and (window := self._model_limits(other).get(WINDOW)):
                return Declared(other, window)
        return None


def knobs(setup: Setup, *, per_model: bool) -> tuple[Knob, ...]:
    route = Route(setup.route.provider or "PROVIDER", setup.route.model or "MODEL")
    model = _model_path(route, custom=CUSTOM_MODEL in setup.config or not setup.route.model)
    table = _compaction_path(route, per_model=per_model and bool(setup.route.model))

    def in_models(key: str, role: KnobRole) -> Knob:
        return Knob(key, role, f"~/.pi/agent/{MODELS}", "json", (*model, _MODEL_FIELDS[key]))

    def in_settings(key: str, role: KnobRole, path: ConfigPath) -> Knob:
        # A project's value hides the user's, so that is the one to change.
        setting = setup.config.get(key)
        in_project = setting is not None and Path(setting.file or "").parent.name == ".pi"
        return Knob(key, role, f".pi/{SETTINGS}" if in_project else f"~/.pi/agent/{SETTINGS}", "json", path)

    return (
        in_models(WINDOW, "window"),
        in_settings(RESERVE_TOKENS, "trigger", (*table, _COMPACTION_FIELDS[RESERVE_TOKENS])),
        in_models(MAX_OUTPUT, "reserve"),
        in_settings(AUTO_COMPACTION, "auto", _ENABLED),
        in_settings(KEEP_RECENT_TOKENS, "keep", (*table, _COMPACTION_FIELDS[KEEP_RECENT_TOKENS])),
    )


def _agent_folder(machine: Machine) -> Path:
    return machine.folder("PI_CODING_AGENT_DIR", machine.home / ".pi" / "agent")


def places(machine: Machine) -> list[Path]:
    usual = _agent_folder(machine) / "sessions"
    return list(dict.fromkeys((machine.folder("PI_CODING_AGENT_SESSION_DIR", usual), usual)))


def is_side_file(path: Path) -> bool:
    return ".pi" in path.parts and path.name in (MODELS, SETTINGS, "auth.json", "keybindings.json", "trust.json")


def configured(machine: Machine) -> list[Setup]:
    agent = _agent_folder(machine)
    config = PiConfig(LogFile(agent / MODELS), agent)
    return [config.setup(NEWEST, route) for route in config.routes()]
