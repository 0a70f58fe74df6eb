"""Files that users have stored must open whole in every release. format-1.jsonl is synthetic, and never changes."""

import hashlib
import json
import re
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.diagnosis.diagnose import diagnose
from ctxdoctor.diagnosis.document import diagnosis_document
from ctxdoctor.diagnosis.reading import read_log
from ctxdoctor.model import events, figures, session

FROZEN = Path(__file__).with_name("format-1.jsonl")
MANUAL = (Path(__file__).parents[3] / "docs/formats.md").read_text(encoding="utf-8")

# Each field, with its default as JSON where that is not null. A file leaves defaults out, so they are frozen too.
FIELDS = {
    session.Header: 'harness! id! role="main" parent folder version version_note started ended inherited=false '
    "blind_spots=[] files=[] damage={}",
    session.SourceFile: "path! table",
    session.Damage: 'records=0 unit="line" skipped=0 first_skipped bad_fields=0 unknown=0 problems=[]',
    events.Setup: "policy! route={} where={} logged={} config={} config_file elsewhere",
    events.Item: "id! kind! size! message turn=0 where={} tool call pinned=false",
    events.Request: 'turn=0 where={} time usage answered=false finish="unknown" error called_overflow reply_lost=false '
    "max_tokens estimate messages seconds inferred",
    events.Block: 'turn=0 where={} time phrase="" inferred',
    events.Compaction: 'turn=0 where={} time reason="unknown" failure error usage summarised=true estimate '
    "messages_before messages_after seconds inferred",
    events.HistoryEdit: "reason! where={} live dropped=[] resized=[]",
    events.Where: "number=0 file=0",
    events.Size: "bytes=0 chars=0 tokens images=0 image_bytes=0",
    events.Route: 'provider="" model=""',
    events.Usage: "prompt! output=0 reasoning=0",
    events.Refusal: (
        'kind! status window prompt reserve requested phrase="" prompt_is_bound=false output_cap orphaned_pair=false'
    ),
    events.Declared: "route! window!",
    figures.Setting: 'value! source="config" file line',
}
WORDS = {
    events.ItemKind: "system tools user notice assistant reasoning tool-call tool-result summary",
    events.ErrorKind: "overflow harness-overflow output-limit payload rate-limit other",
    events.Finish: "stop tool-call length error aborted unknown",
    events.CompactionReason: "auto manual recovery unknown",
    events.CompactionFailure: "too-long errored relabelled cut-off empty tool-call no-gain over-trigger unfinished "
    "unknown",
    events.EditReason: "compaction prune branch resume reset discard",
    figures.Source: "flag provider log config default estimate",
    session.Role: "main subagent",
}


def read(content):
    (only,) = read_log(LogFile(Path("stored.jsonl"), content))
    return only


def spelled(field):
    if field.required:
        return f"{field.name}!"
    default = field.default_factory() if callable(field.default_factory) else field.default
    return field.name if default is None else f"{field.name}={msgspec.json.encode(default).decode()}"


def structs_in(node):
    if isinstance(node, msgspec.Struct):
        yield node
        node = msgspec.structs.astuple(node)
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, tuple) else ():
        yield from structs_in(child)


def test_the_frozen_file_is_unchanged():
    assert hashlib.sha256(FROZEN.read_bytes().replace(b"\r\n", b"\n")).hexdigest()[:16] == "78972e00318674db"


@pytest.mark.parametrize("kind", FIELDS, ids=lambda kind: kind.__name__)
def test_no_field_is_renamed_removed_or_given_another_default(kind):
    today, frozen = set(map(spelled, msgspec.structs.fields(kind))), set(FIELDS[kind].split())
    assert frozen <= today
    assert not [added for added in today - frozen if added.endswith("!")]


def test_no_word_is_removed():
    assert [word for kind, words in WORDS.items() for word in words.split() if word not in get_args(kind)] == []


def test_the_frozen_file_uses_every_field():
    used = {
        (type(node), field.name)
        for node in structs_in(read(FROZEN.read_bytes()))
        for field in msgspec.structs.fields(node)
        if getattr(node, field.name) not in (field.default, {})
    }
    assert {(kind, re.split("[!=]", name)[0]) for kind, names in FIELDS.items() for name in names.split()} <= used


def test_every_stored_value_is_read():
    header, *lines = map(json.loads, FROZEN.read_text().splitlines())
    stored = read(FROZEN.read_bytes())
    for line in lines:
        line["where"]["file"] = line["where"].get("file", 0) + 1
    assert msgspec.json.decode(msgspec.json.encode(stored.events)) == lines
    header["files"].insert(0, {"path": "stored.jsonl"})
    opening = {"type": "ctxdoctor", "format": 1, "events": 17}
    assert opening | msgspec.json.decode(msgspec.json.encode(stored.header)) == header


def test_its_facts():
    document = diagnosis_document(diagnose(read(FROZEN.read_bytes())))
    assert document["facts"] == {
        "peak_prompt": 16_100,
        "accepted_requests": 3,
        "rejected_requests": 1,
        "compactions_ok": 1,
        "compactions_failed": 1,
    }
    assert document["budget"]["window"] == {"value": 65_536, "source": "flag"}
    assert document["budget"]["ceiling"]["value"] == 33_536
    evidence = {finding["code"]: finding["evidence"][0] for finding in document["findings"]}
    assert evidence["dead-zone"] == {"path": "<folder>/<file>.db", "row": 12, "table": "messages"}


def test_the_manual_names_every_field():
    names = {field.name for kind in FIELDS for field in msgspec.structs.fields(kind)}
    words = {word for kind in WORDS for word in get_args(kind)}
    assert {name for name in names | words if f"`{name}`" not in MANUAL} == set()


def test_the_example_in_the_manual():
    example = re.search(r"```jsonl\n(.*?)```", MANUAL, re.DOTALL)[1]
    document = diagnosis_document(diagnose(read(example.encode())))
    assert (document["harness"], document["policy"], document["status"]) == ("my-agent", "generic", "failed")
    assert [finding["code"] for finding in document["findings"]] == ["dead-zone", "overflow"]
    assert document["findings"][0]["evidence"] == [{"path": "stored.jsonl", "line": 6}]
    assert (document["budget"]["ceiling"]["value"], document["damage"]["problems"]) == (136_000, [])
    assert [change["key"] for change in document["prescription"]["changes"]] == ["max_output"]
