"""dsh's limits: a section for each plugin in settings.yaml, or a row for each in a patch file."""

from collections.abc import Iterator
from pathlib import Path

from ctxdoctor.containers.config import Config, first_settings
from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.dsh.files import PATCH, SETTINGS, dsh_home
from ctxdoctor.harnesses.places import Machine
from ctxdoctor.model.events import Declared, Route, Setup
from ctxdoctor.model.figures import AUTO_COMPACTION, MAX_OUTPUT, WINDOW, Setting
from ctxdoctor.model.knobs import ConfigPath, Knob, KnobRole, Match

THRESHOLD_RATIO = "threshold_ratio"
HEADROOM_TOKENS = "headroom_tokens"
RETAIN_RATIO = "retain_ratio"
RETAIN_TOKENS = "retain_tokens"
SUMMARY_MAX_TOKENS = "summary_max_tokens"
DEFAULT_MAX_OUTPUT = "default_max_output"  # a pi-ai route's, which dsh neither logs nor subtracts from the trigger
MODEL_ENTRY = "model_entry"  # how the config lists the model: CUSTOM, or as a change to one in a built-in catalogue
CUSTOM = "custom"
AGENT_PRESET = "agent_preset"  # `dsh web` takes its compaction settings from a preset, which no patch file reaches

PI_AI = "llm-pi-ai"
COMPACTION = "compaction-basic"
DEEPSEEK_PLUGINS = {"deepseek-official": "llm-deepseek", "deepseek-account": "llm-deepseek-account"}
_MODEL_FIELDS = {WINDOW: "contextWindow", MAX_OUTPUT: "maxTokens"}
_COMPACTION_FIELDS = {
    AUTO_COMPACTION: "auto",
    THRESHOLD_RATIO: "thresholdRatio",
    HEADROOM_TOKENS: "headroomTokens",
    RETAIN_RATIO: "retainRatio",
    RETAIN_TOKENS: "retainTokens",
    SUMMARY_MAX_TOKENS: "maxTokens",
}

Place = tuple[Config, ConfigPath]


def _plugin_path(file: str, plugin: str) -> ConfigPath:
    return (plugin,) if Path(file).name == SETTINGS else (Match("id", plugin), "config")


def _route_path(provider: str) -> tuple[str, ConfigPath]:
    """The plugin that serves a provider id, and the way to its table in that plugin's config."""
    return (DEEPSEEK_PLUGINS[provider], ()) if provider in DEEPSEEK_PLUGINS else (PI_AI, ("providers", provider))


def _model_path(model: str, *, listed: bool) -> ConfigPath:
    return ("models", Match("id", model)) if listed else ("modelOverrides", model)


def _under(places: list[Place], *steps: str | Match) -> list[Place]:
    return [(file, (*path, *steps)) for file, path in places]


class DshConfig:
    """The config files in a dsh home, the strongest first."""

    def __init__(self, log: LogFile, home: Path | None, *, reads_settings: bool, web: bool = False) -> None:
        self._web = web
        self._settings = [Config(log, home / SETTINGS, "yaml")] if home and reads_settings else []
        self._patches = []
        if home:
            # The log does not name its profile, but only `dsh web` uses a preset.
            profiles = sorted(log.listing(home / "profiles", "*"), key=lambda folder: (folder.name == "web") != web)
            self._patches = [Config(log, folder / PATCH, "yaml") for folder in (home, *profiles)]

    def _plugin(self, plugin: str, *steps: str | Match) -> list[Place]:
        """Where a part of a plugin's config is written. A patch replaces a row's whole config, so only one counts."""

        def having(files: list[Config]) -> list[Place]:
            places = [(file, (*_plugin_path(file.file, plugin), *steps)) for file in files]
            return [(file, path) for file, path in places if file.has(*path)][:1]

        return having(self._settings) + having(self._patches)

    def _tables(self, provider: str) -> list[Place]:
        plugin, path = _route_path(provider)
        return self._plugin(plugin, *path)

    def routes(self) -> Iterator[Route]:
        custom = [name for file, path in self._plugin(PI_AI, "providers") for name in file.names(*path)]
        for provider in dict.fromkeys((*DEEPSEEK_PLUGINS, *custom)):
            tables = self._tables(provider)
            models = [name for file, path in tables for name in file.names(*path, "models", field="id")]
            models += [name for file, path in tables for name in file.names(*path, "modelOverrides")]
            if tables and not models and provider in DEEPSEEK_PLUGINS:
                models = [""]  # its limits hold for every model
            yield from (Route(provider, model) for model in dict.fromkeys(models))

    def setup(self, version: str, route: Route) -> Setup:
        limits = self._route_limits(route) | self._compaction_limits(route)
        files = (
            [limits[MODEL_ENTRY].file] if MODEL_ENTRY in limits else [f.file for f, _ in self._tables(route.provider)]
        )
        file = next(iter(files), None)
        return Setup(f"dsh@{version}", route, config=limits, config_file=file, elsewhere=self._elsewhere(route))

    def _route_limits(self, route: Route) -> dict[str, Setting]:
        tables = self._tables(route.provider)
        listed, overridden = (_under(tables, *_model_path(route.model, listed=flag)) for flag in (True, False))
        wanted = {key: _under(listed + overridden, name) for key, name in _MODEL_FIELDS.items()}
        wanted[MODEL_ENTRY] = _under(listed, "id")
        if route.provider in DEEPSEEK_PLUGINS:
            wanted[MAX_OUTPUT] += _under(tables, _MODEL_FIELDS[MAX_OUTPUT])
        else:
            wanted[WINDOW] += _under(tables, "defaultContextWindow")
            wanted[DEFAULT_MAX_OUTPUT] = _under(tables, "defaultMaxTokens")
        limits = first_settings(wanted)
        if entry := limits.get(MODEL_ENTRY):
            kind = CUSTOM if any(file.has(*path, "api") for file, path in tables) else "catalogue"
            limits[MODEL_ENTRY] = Setting(kind, "config", entry.file, entry.line)
        return limits

    def _compaction_limits(self, route: Route) -> dict[str, Setting]:
        if self._web:
            return {}
        tables = [(file, path) for file, path in self._plugin(COMPACTION) if file in self._patches]
        own = _under(tables, "modelPolicies", Match("model", route.model))
        own = [
            (f, path) for f, path in own if (named := f.setting(*path, "provider")) and named.value == route.provider
        ]
        return first_settings({key: _under(own + tables, name) for key, name in _COMPACTION_FIELDS.items()})

    def _elsewhere(self, route: Route) -> Declared | None:
        for other in self.routes():
            if other.model == route.model and other != route and (window := self._route_limits(other).get(WINDOW)):
                return Declared(other, window)
        return None


def _as_typed(file: str) -> str:
    parts = Path(file).parts
    return "~/.dsh/" + "/".join(parts[-3:] if parts[-3:-2] == ("profiles",) else parts[-1:])


def route_knobs(setup: Setup, provider: str, default_file: str) -> tuple[Knob, Knob]:
    """The window and the reserve, in the file that declares the route."""
    file = setup.config_file or default_file
    if default_file != SETTINGS and Path(file).name == SETTINGS:
        file = default_file
    plugin, path = _route_path(provider)
    table = (*_plugin_path(file, plugin), *path)
    has_entry = MODEL_ENTRY in setup.config
    listed = has_entry or plugin != PI_AI or not setup.config_file
    model = (*table, *_model_path(setup.route.model or "MODEL", listed=listed))
    output = model if has_entry or plugin == PI_AI else table
    return (
        Knob(WINDOW, "window", _as_typed(file), "yaml", (*model, _MODEL_FIELDS[WINDOW])),
        Knob(MAX_OUTPUT, "reserve", _as_typed(file), "yaml", (*output, _MODEL_FIELDS[MAX_OUTPUT])),
    )


def compaction_knobs(setup: Setup, *, has_headroom: bool) -> tuple[Knob, ...]:
    if setup.logged.get(AGENT_PRESET):
        return ()
    file = next((s.file for key, s in setup.config.items() if key in _COMPACTION_FIELDS and s.file), PATCH)

    def knob(key: str, role: KnobRole, *span: float) -> Knob:
        path = (*_plugin_path(file, COMPACTION), _COMPACTION_FIELDS[key])
        low, high, step = span or (1_000, 1_000_000, 1)
        return Knob(key, role, _as_typed(file), "yaml", path, low, high, step)

    # dsh will not start with a threshold at or under retainRatio, nor with both ways to size the tail.
    keep = (
        knob(RETAIN_TOKENS, "keep") if RETAIN_TOKENS in setup.config else knob(RETAIN_RATIO, "keep", 0.01, 0.16, 0.01)
    )
    return (
        knob(THRESHOLD_RATIO, "trigger", 0.2, 0.95, 0.01),
        *([knob(HEADROOM_TOKENS, "trigger")] if has_headroom else []),
        knob(AUTO_COMPACTION, "auto"),
        knob(SUMMARY_MAX_TOKENS, "summary"),
        keep,
    )


def configured(machine: Machine) -> list[Setup]:
    home = dsh_home(machine)
    old = (home / SETTINGS).is_file()  # 0.2.1 renames it when it first starts
    config = DshConfig(LogFile(home / SETTINGS), home, reads_settings=old)
    return [config.setup("0.1.5" if old else "0.2.1", route) for route in config.routes()]
