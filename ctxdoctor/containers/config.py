"""A harness's config, from which only named limits are ever taken: these files also hold API keys."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.model.errors import UnreadableError
from ctxdoctor.model.figures import LARGEST_COUNT, Setting
from ctxdoctor.model.knobs import ConfigPath, Match, Syntax

MAX_CONFIG = 1 << 20
MAX_CONFIG_NESTING = 32  # these parsers recurse in Python, and json5 runs out of stack before 50
MAX_MERGED_KEYS = 10_000
_TOO_DEEP = f"it is nested beyond the limit of {MAX_CONFIG_NESTING} levels"
_DOTTED_PART = r"""(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""


class Config:
    """A parsed config file. One that is missing or broken is empty, and a broken one counts as the log's damage."""

    def __init__(self, log: LogFile, path: Path, syntax: Syntax) -> None:
        self.file = str(path)
        self._text = ""
        self._data: Any = None
        if source := log.beside(path):
            try:
                self._text = source.read(MAX_CONFIG).decode(errors="replace")
                self._data = parse(self._text, syntax)
            except UnreadableError as error:
                log.tally.problem(f"{path.name} could not be read, so its limits are unknown: {error}")
            except RecursionError:
                log.tally.problem(f"{path.name} could not be read, so its limits are unknown: {_TOO_DEEP}")
            except (OSError, ValueError):
                log.tally.problem(f"{path.name} could not be read as {syntax.upper()}, so its limits are unknown")

    def __bool__(self) -> bool:
        return self._data is not None

    def has(self, *path: str | Match) -> bool:
        return self._node(path) is not None

    def setting(self, *path: str | Match) -> Setting | None:
        """The single value at a path, with its line."""
        value = self._node(path)
        if isinstance(value, str | bool) or (isinstance(value, int | float) and abs(value) <= LARGEST_COUNT):
            return Setting(value, "config", self.file, self._line(path))
        return None

    def text(self, *path: str | Match) -> str:
        """The single value at a path as text; "" if there is none."""
        setting = self.setting(*path)
        return str(setting.value) if setting else ""

    def names(self, *path: str | Match, field: str | None = None) -> list[str]:
        """The keys of the table at a path, or with `field` that field of each entry in the list there."""
        node = self._node(path)
        if field is None:
            return [str(key) for key in node] if isinstance(node, dict) else []
        entries = node if isinstance(node, list) else []
        values = (entry.get(field) for entry in entries if isinstance(entry, dict))
        return [str(value) for value in values if isinstance(value, str | int | float)]

    def _node(self, path: ConfigPath) -> object:
        node = self._data
        for step in path:
            if isinstance(step, Match):
                entries = reversed(node) if isinstance(node, list) else ()  # a later row overrides an earlier one
                node = next((e for e in entries if isinstance(e, dict) and e.get(step.field) == step.value), None)
            else:
                node = node.get(step) if isinstance(node, dict) else None
        return node

    def _line(self, path: ConfigPath) -> int | None:
        """The parsers keep no positions, so follow the path's names through the text, comment lines aside."""
        text = re.sub(r"(?m)^[ \t]*(?:#|//).*$", "", self._text)
        position = 0
        for step in path:
            name = re.escape(step.value if isinstance(step, Match) else step)
            ending = r"(?![\w./-])" if isinstance(step, Match) else r"""["']?[ \t]*[:=.\]]"""
            found = re.compile(rf"(?<![\w/-]){name}{ending}").search(text, position)
            if not found:
                return None
            position = found.end()
        return text.count("\n", 0, position) + 1


@lru_cache(maxsize=16)  # an audit meets the same config beside every log
def parse(text: str, syntax: Syntax) -> object:
    if syntax == "toml":
        import tomllib

        if re.search(rf"(?<![\w-])(?:{_DOTTED_PART}){{{MAX_CONFIG_NESTING}}}", text):
            raise UnreadableError(_TOO_DEEP)  # tomllib takes quadratic time over a key's parts
        return tomllib.loads(text)
    if syntax == "yaml":
        return _parse_yaml(text)
    import json5

    return json5.loads(text) if text.strip() else {}


def _parse_yaml(text: str) -> object:
    import yaml

    class Loader(yaml.SafeLoader):
        """Reads a value with a tag of the harness's own, such as !!js, as unknown."""

        def flatten_mapping(self, node: yaml.MappingNode) -> None:
            super().flatten_mapping(node)
            if len(node.value) > MAX_MERGED_KEYS:  # an alias is shared, but `<<` copies, and can double at each line
                raise UnreadableError(f"one of its tables grows past the limit of {MAX_MERGED_KEYS:,} keys")

    Loader.add_multi_constructor("", lambda *_: None)
    try:
        return yaml.load(text, Loader)
    except (yaml.YAMLError, LookupError, AttributeError) as error:  # the last two from a value like `!!bool x`
        raise ValueError from error


def first_setting(places: Iterable[tuple[Config, ConfigPath]]) -> Setting | None:
    return next(filter(None, (config.setting(*path) for config, path in places)), None)


def first_settings(wanted: dict[str, list[tuple[Config, ConfigPath]]]) -> dict[str, Setting]:
    """For each key, the value in the first of its places that has one."""
    found = {key: first_setting(places) for key, places in wanted.items()}
    return {key: setting for key, setting in found.items() if setting}
