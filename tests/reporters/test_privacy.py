import pytest
from hypothesis import given
from hypothesis import strategies as st

from ctxdoctor.reporters.privacy import masked, masked_id, masked_in

ID = "1234abcd-0000-4000-8000-00000000cafe"
LOG = f"/backup/alice/.claude/projects/-home-alice-acme/{ID}.jsonl"


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        (LOG, f"~/.claude/projects/<project>/{ID}.jsonl"),
        ("/Users/alice/.pi/agent/sessions/--Users-alice-x--/acme.jsonl", "~/.pi/agent/sessions/<project>/<file>.jsonl"),
        ("C:\\Users\\alice\\.gemini\\tmp\\9f2c\\chats\\session-1.json", "~/.gemini/tmp/<project>/chats/session-1.json"),
        ("/home/alice/.config/opencode/opencode.json", "~/.config/opencode/opencode.json"),
        ("/home/alice/acme/opencode.json", "<folder>/opencode.json"),
        ("/home/alice/.acme/merger.plan.jsonl.gz", "<folder>/<file>.jsonl.gz"),
        ("/home/alice/.codex/worktrees/cafe/config.toml", "~/.codex/<project>/<project>/config.toml"),
        ("the acme/run.jsonl", "<folder>/<file>.jsonl"),
        ("the upstream (Studio, or PUT /gateway/admin/upstreams/main)",) * 2,
        ("your shell's profile",) * 2,
        ("standard input",) * 2,
    ],
)
def test_only_a_harness_s_own_names_are_shown(path, shown):
    assert masked(path) == shown


@given(st.lists(st.sampled_from(["", ".claude", ".pi", "projects", "acme", "~", "..", "1.json", "a b", "<project>"])))
def test_masking_twice_changes_nothing(names):
    once = masked("/".join(names))
    assert masked(once) == once
    assert "acme" not in once


def test_a_project_s_config_is_told_from_the_user_s():
    assert masked("/backup/alice/.claude/settings.json", LOG) == "~/.claude/settings.json"
    assert masked("~/.claude/settings.json", LOG) == "~/.claude/settings.json"
    assert masked("/backup/alice/acme/.claude/settings.json", LOG) == "<project>/.claude/settings.json"
    assert masked("<project>/.claude/settings.json") == "<project>/.claude/settings.json"


def test_a_relative_path_reads_like_the_whole_one(tmp_path, monkeypatch):
    folder = tmp_path / ".claude/projects/-home-alice-acme"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    assert masked(f"{ID}.jsonl") == masked(LOG)


def test_paths_are_masked_inside_a_sentence():
    path = "/home/alice/.codex/config.toml"
    assert masked_in(f"Lower it in {path}.", [path, ""]) == "Lower it in ~/.codex/config.toml."


def test_an_id_that_is_only_the_file_s_name_is_masked():
    assert masked_id("acme", "/x/acme.jsonl") == "<session>"
    assert masked_id(ID, LOG) == ID
