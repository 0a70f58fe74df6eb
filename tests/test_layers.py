import re
from pathlib import Path

import pytest

import ctxdoctor
from ctxdoctor.harnesses.registry import harnesses

SOURCE = Path(ctxdoctor.__file__).parent


@pytest.mark.parametrize("layer", ["model", "containers", "planner", "replay", "rules", "prescribe"])
def test_no_layer_below_the_readers_names_a_harness(layer):
    names = {word for h in harnesses() if h.name != "scrubbed" for p in h.policies for word in (h.name, p.title)}
    named = re.compile(rf"\b({'|'.join(map(re.escape, names))})\b", re.IGNORECASE)
    assert named.search("as pi does")
    assert [file.name for file in (SOURCE / layer).rglob("*.py") if named.search(file.read_text())] == []
