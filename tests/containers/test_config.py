import pytest

from ctxdoctor.containers import config
from ctxdoctor.containers.config import MAX_CONFIG_NESTING, Config
from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.model.knobs import Match
from fixtures.text import save

TEXTS = {
    "json": '{\n// "window": 1\n"models": [{"id": "a", "window": 5},\n{"id": "b",\n"window": 128000,}]}',
    "yaml": "models:\n# window: 1\n- {id: a, window: 5, key: !!js secret}\n- id: b\n  window: 128000\n",
    "toml": 'models = [\n# window = 1\n{id = "a", window = 5},\n\n{id = "b", window = 128_000}]\n',
}


def read(home, text, syntax):
    log = LogFile(home / "log")
    return Config(log, save(home / "config", text), syntax), log.tally.problems


@pytest.mark.parametrize("syntax", TEXTS)
def test_a_setting_comes_with_its_line(home, syntax):
    found, problems = read(home, TEXTS[syntax], syntax)
    setting = found.setting("models", Match("id", "b"), "window")
    assert (setting.value, setting.line, found.names("models", field="id"), problems) == (128_000, 5, ["a", "b"], [])


@pytest.mark.parametrize("syntax", TEXTS)
def test_a_broken_config_is_empty_and_is_never_quoted(home, syntax):
    found, problems = read(home, '{"key": "sk-secret', syntax)
    assert (bool(found), problems) == (
        False,
        [f"config could not be read as {syntax.upper()}, so its limits are unknown"],
    )


@pytest.mark.parametrize("value", ["NaN", "Infinity", "1e300", "null", "[1]", "{}"])
def test_a_value_that_can_be_no_limit_is_unknown(home, value):
    found, problems = read(home, f'{{"window": {value}}}', "json")
    assert (found.setting("window"), problems) == (None, [])


@pytest.mark.parametrize("syntax", TEXTS)
def test_nesting_up_to_the_limit_is_read(home, syntax):
    depth = MAX_CONFIG_NESTING
    text = ".".join("a" * depth) + " = 7" if syntax == "toml" else '{"a": ' * depth + "7" + "}" * depth
    assert read(home, text, syntax)[0].setting(*"a" * depth).value == 7


def test_a_merge_may_not_grow_a_table_without_end(home, monkeypatch):
    monkeypatch.setattr(config, "MAX_MERGED_KEYS", 3)
    _, problems = read(home, "a: &a {k: 1, l: 1}\nb: &b {m: 1, n: 1}\nc: {<<: [*a, *b]}", "yaml")
    assert problems == [
        "config could not be read, so its limits are unknown: one of its tables grows past the limit of 3 keys"
    ]
