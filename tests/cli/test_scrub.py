import gzip
import json
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from ctxdoctor.cli import build
from fixtures.__main__ import LOGS
from fixtures.text import compressed

FIXTURES = sorted(folder.name for folder in LOGS.iterdir())
DEAD_ZONE, WITH_SUBAGENT = LOGS / "pi-dead-zone", LOGS / "claude-code-healthy"
APP = build()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, code=0, piped=None):
    result = CliRunner().invoke(APP, list(map(str, arguments)), input=piped)
    assert result.exit_code == code, result.output
    return result


def diagnosed(*arguments, piped=None):
    return json.loads(run("diagnose", *arguments, "--format", "json", piped=piped).stdout)


def scrubbed(*arguments, piped=None):
    return run("scrub", *arguments, "-o", "-", piped=piped).stdout_bytes


def gist(document):
    """All that does not name a file."""
    fix = document["prescription"] or {}
    return (
        [document[key] for key in ("harness", "role", "parent", "policy", "status", "verdict", "facts", "budget")],
        document["damage"],
        [(f["code"], f["summary"], [e.get("line", e.get("row")) for e in f["evidence"]]) for f in document["findings"]],
        [(change["key"], change["value"], change["line"]) for change in fix.get("changes", ())],
        fix.get("proof"),
    )


@pytest.mark.parametrize("name", FIXTURES)
def test_the_diagnosis_stays_and_the_bytes_are_stable(name):
    run("scrub", LOGS / name, "-o", "out.jsonl")
    document, content = diagnosed("out.jsonl"), Path("out.jsonl").read_bytes()
    assert gist(document) == gist(diagnosed(LOGS / name))
    assert document["path"] == "out.jsonl"
    assert scrubbed("out.jsonl") == content
    assert scrubbed(shutil.copytree(LOGS / name, "somewhere/else")) == content


def test_evidence_names_the_masked_log():
    original = diagnosed(DEAD_ZONE)
    document = diagnosed("-", piped=scrubbed(DEAD_ZONE))
    assert document["id"] == original["id"]
    assert document["findings"][0]["evidence"][0] == {
        "path": f"~/.pi/agent/sessions/<project>/{Path(original['path']).name}",
        "line": original["findings"][0]["evidence"][0]["line"],
    }


@pytest.mark.parametrize(
    "flags",
    [
        ("--window", "40k"),
        ("--max-output", "8k", "--provider-window", "70k"),
        ("--policy", "pi@1.10.0", "--set", "reserve_tokens=40000"),
    ],
)
def test_flags_are_carried(flags):
    with_flags = gist(diagnosed(DEAD_ZONE, *flags))
    assert gist(diagnosed("-", piped=scrubbed(DEAD_ZONE, *flags))) == with_flags != gist(diagnosed(DEAD_ZONE))


def test_a_flag_outranks_a_logged_limit():
    content = scrubbed(LOGS / "codex-healthy", "--window", "200k")
    assert diagnosed("-", piped=content)["budget"]["window"] == {"value": 200_000, "source": "flag"}


@pytest.mark.parametrize(
    "resave", [gzip.compress, compressed, lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n\r\n")]
)
def test_it_reads_however_it_is_saved(resave):
    content = scrubbed(DEAD_ZONE)
    Path("resaved").write_bytes(resave(content))
    assert scrubbed("./resaved") == content


def test_a_gz_name_gets_gzip():
    run("scrub", DEAD_ZONE, "-o", "out.jsonl.gz")
    assert gzip.decompress(Path("out.jsonl.gz").read_bytes()) == scrubbed(DEAD_ZONE)


@pytest.mark.parametrize(
    ("source", "output"),
    [
        (WITH_SUBAGENT, "out"),
        (next(WITH_SUBAGENT.glob(".claude/projects/*/*.jsonl")), "out/"),
        (next((LOGS / "opencode-v1-healthy").rglob("opencode.db.zst")), "out"),
    ],
)
def test_a_folder_gets_every_session(source, output):
    run("scrub", source, "-o", output)
    document = diagnosed("out")
    assert len(list(Path("out").iterdir())) == 2
    assert [child["parent"] for child in document["subagents"]] == [document["id"]]


def test_a_file_gets_one_session_and_says_what_it_left_out():
    assert "left out 1 subagent" in run("scrub", WITH_SUBAGENT, "-o", "out.jsonl").stderr
    assert diagnosed("out.jsonl")["subagents"] == []


def test_joined_files_are_several_sessions():
    parts = [scrubbed(DEAD_ZONE), scrubbed(LOGS / "codex-healthy")]
    run("scrub", "-", "-o", "out", piped=b"".join(parts))
    assert [path.read_bytes() for path in sorted(Path("out").iterdir())] == parts[::-1]


def test_logs_that_go_by_the_same_file_name_stay_apart():
    stream = (LOGS / "codewhale-exec-stream/shop/run.jsonl").read_text()
    for folder, content in (("a", stream), ("b", stream.replace("9000", "9001"))):
        Path("in", folder).mkdir(parents=True)
        Path("in", folder, "acme.jsonl").write_text(content)
    run("scrub", "in", "-o", "out")
    assert ["acme" in path.name + path.read_text() for path in Path("out").iterdir()] == [False, False]


def test_an_id_cannot_choose_where_its_file_goes():
    headers = [{"type": "ctxdoctor", "format": 1, "id": name} for name in ("../up", "..\\UP")]
    run("scrub", "-", "-o", "out/", piped="\n".join(map(json.dumps, headers)))
    assert sorted(path.as_posix() for path in Path().rglob("*.jsonl")) == [
        "out/generic-___UP-2.jsonl",
        "out/generic-___up.jsonl",
    ]


def test_only_force_replaces_a_file():
    Path("out.jsonl").write_text("mine")
    assert "--force" in run("scrub", DEAD_ZONE, "-o", "out.jsonl", code=2).stderr
    assert Path("out.jsonl").read_text() == "mine"
    run("scrub", DEAD_ZONE, "-o", "out.jsonl", "--force")
    assert Path("out.jsonl").read_bytes() == scrubbed(DEAD_ZONE)


@pytest.mark.parametrize("victim", ["own/.pi/**/*.jsonl", "own/.pi/agent/models.json", "other/.pi/**/*.jsonl"])
def test_not_even_force_replaces_a_log_or_its_config(victim):
    shutil.copytree(DEAD_ZONE, "own")
    shutil.copytree(LOGS / "pi-healthy", "other")
    (path,) = Path().glob(victim)
    before = path.read_bytes()
    assert "choose another place" in run("scrub", "own", "-o", path, "--force", code=2).stderr
    assert path.read_bytes() == before


def test_nothing_is_written_if_nothing_is_read():
    Path("empty").mkdir()
    run("scrub", "empty", "-o", "out", code=3)
    assert not Path("out").exists()
