"""The policies' own settings, and where each setting is written in opencode.json."""

from ctxdoctor.model.events import Route
from ctxdoctor.model.figures import AUTO_COMPACTION, MAX_OUTPUT, WINDOW
from ctxdoctor.model.knobs import ConfigPath

INPUT_LIMIT = "input_limit"
BUFFER = "buffer"
KEEP = "keep"
SUMMARY_BUDGET = "summary_budget"
# What the config shows of a route, besides its limits.
CUSTOM_MODEL = "custom_model"  # it belongs to a provider of the user's own, so no catalogue has limits for it
PROVIDERS_KEY = "providers_key"  # the spelling under which it is declared

GLOBAL_CONFIG = "~/.config/opencode/opencode.json"
OLD_PROVIDERS, NEW_PROVIDERS = "provider", "providers"
LIMIT_FIELDS = {WINDOW: "context", MAX_OUTPUT: "output", INPUT_LIMIT: "input"}
OLD_COMPACTION: dict[str, ConfigPath] = {
    AUTO_COMPACTION: ("compaction", "auto"),
    BUFFER: ("compaction", "reserved"),
    KEEP: ("compaction", "preserve_recent_tokens"),
}
NEW_COMPACTION = OLD_COMPACTION | {BUFFER: ("compaction", "buffer"), KEEP: ("compaction", "keep", "tokens")}


def model_path(providers: str, route: Route) -> ConfigPath:
    return providers, route.provider or "PROVIDER", "models", route.model or "MODEL"


def config_paths(providers: str, route: Route, *, old: bool) -> dict[str, ConfigPath]:
    limits = {key: (*model_path(providers, route), "limit", name) for key, name in LIMIT_FIELDS.items()}
    return limits | (OLD_COMPACTION if old else NEW_COMPACTION)
