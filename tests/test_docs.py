"""The manual says what the product does."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.running import run
from tests.stories import LOGS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def commands_in(page):
    blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
    return [line for block in blocks for line in block.splitlines() if re.match(r"(\.venv/bin/)?ctxdoctor ", line)]


@pytest.mark.parametrize("page", [page for page in PAGES if commands_in(page)], ids=lambda page: page.name)
def test_the_commands_that_a_page_shows_work(page, home, tmp_path, monkeypatch):
    for name in ("claude-code-wrong-window", "codex-wrong-window", "opencode-kimi"):
        shutil.copytree(LOGS / name, home, dirs_exist_ok=True)
    shutil.copytree(LOGS, tmp_path / "fixtures" / "logs")
    monkeypatch.chdir(tmp_path)
    for command in commands_in(page):
        words = [re.sub("^~", str(home), word) for word in shlex.split(command, comments=True)]
        result = run(*words[1:])
        assert result.exit_code == 0 or (result.exit_code == 1 and "--fail-on" in words), f"{command}: {result.stderr}"


def test_the_readme_shows_the_real_output_of_its_first_command(monkeypatch):
    readme = (ROOT / "README.md").read_text()
    log = re.search(r"ctxdoctor diagnose (\S+)\n", readme)[1]
    monkeypatch.chdir(ROOT)
    assert run("diagnose", log).stdout in readme


def test_ci_runs_the_readmes_test_command():
    command = re.search(r"^python3 .*pytest.*$", (ROOT / "README.md").read_text(), re.MULTILINE)[0]
    assert command in (ROOT / ".ci" / "run").read_text().splitlines()


def test_the_findings_page_is_the_rules_own_text():
    assert (ROOT / "docs" / "findings.md").read_text() == run("explain", "--format", "markdown").stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
