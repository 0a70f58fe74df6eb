import pytest

from ctxdoctor.diagnosis.diagnose import AS_LOGGED
from ctxdoctor.model.events import Route, Setup
from ctxdoctor.model.figures import Setting
from ctxdoctor.model.session import Damage, Header, Session, SourceFile
from ctxdoctor.reporters.scrubbed import scrub


def session(setup=None, session_id="7c1d52e0", path="/home/ada/acme/log.jsonl", **header):
    return Session(Header("pi", session_id, files=(SourceFile(path),), **header), (setup or Setup("pi"),))


def scrubbed(*arguments, **header):
    return scrub([session(*arguments, **header)], AS_LOGGED)[0]


@pytest.mark.parametrize(
    ("policy", "key", "value", "left"),
    [
        ("pi", "window", "sk-acme", "<text>"),
        ("pi", "window", "128000", "128000"),
        ("orca", "effort", "acme", "<text>"),
        ("orca", "effort", "high", "high"),
        ("dsh", "model_entry", "custom", "custom"),
        ("openviking", "upstream_model", "/home/ada/atlas.gguf", "<folder>/atlas.gguf"),
    ],
)
def test_text_in_a_setting_stays_only_if_it_means_something(policy, key, value, left):
    (setup,) = scrubbed(
        Setup(policy, Route("gateway", "atlas-coder"), logged={key: value}, config={key: Setting(value)})
    ).events
    assert (setup.logged[key], setup.config[key].value) == (left, left)


@pytest.mark.parametrize(
    ("route", "left"),
    [
        (Route("https://ada:key@llm.example/v1", "C:\\Users\\ada\\atlas.gguf"), Route("<url>", "<folder>/atlas.gguf")),
        (Route("router", "moonshotai/kimi-k2"), Route("router", "moonshotai/kimi-k2")),
    ],
)
def test_a_route_holds_no_path_or_address(route, left):
    assert scrubbed(Setup("pi", route)).events[0].route == left


def test_a_problem_names_only_a_harness_s_own_file():
    problems = ("acme.config.toml could not be read as TOML", "models.json could not be read as JSON")
    assert scrubbed(damage=Damage(problems=problems)).header.damage.problems == (
        "<file>.toml could not be read as TOML",
        "models.json could not be read as JSON",
    )


def test_a_subagent_follows_its_parent_s_new_id():
    parent = session(session_id="acme", path="/logs/acme.jsonl")
    child = session(path="/logs/acme/7c1d52e0.jsonl", role="subagent", parent="acme")
    first, second = (each.header for each in scrub([parent, child], AS_LOGGED))
    assert first.id.startswith("session-")
    assert (second.id, second.parent) == ("7c1d52e0", first.id)
    assert scrub([child], AS_LOGGED)[0].header.parent == "<session>"
