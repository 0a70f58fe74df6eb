"""The same JSON Lines or JSON document, as other programs save it."""

import codecs
import gzip
import json
import re

from ctxdoctor.containers.streams import zstd

STRANGER = {"type": "from-a-later-release", "event": "later.release", "novelty": [1, None]}
STRANGER |= {"message": "a string, where readers expect an object", "payload": {"content": 7}, "timestamp": [2026]}


def is_document(content):
    try:
        json.loads(content)
    except ValueError:
        return False
    return True


def values_of(content):
    return [json.loads(content)] if is_document(content) else [json.loads(line) for line in content.splitlines()]


def dumped(values, **style):
    style = {"separators": (",", ":"), "ensure_ascii": False, **style}
    return "".join(json.dumps(value, **style) + "\n" for value in values).encode(errors="backslashreplace")


def _reversed_keys(node):
    if isinstance(node, dict):
        return {key: _reversed_keys(node[key]) for key in reversed(node)}
    return [_reversed_keys(value) for value in node] if isinstance(node, list) else node


def _with_field(content, value):
    def added(node):
        return {"novelty": value, **node} if isinstance(node, dict) else [added(row) for row in node]

    return dumped(map(added, values_of(content)))


def _with_strangers(content):
    if is_document(content):
        return content
    stranger = dumped([STRANGER])
    return stranger * 40 + re.sub(rb"(?:.*\n){1,3}", lambda lines: lines[0] + stranger, content)


def _crlf(content):
    return content.replace(b"\n", b"\r\n")


AS_TEXT = {
    "bom-and-crlf": lambda content: codecs.BOM_UTF8 + _crlf(content),
    "blank-lines-and-no-last-newline": lambda content: b"\n\n" + content.replace(b"\n", b"\n \n\n").rstrip(),
    "powershell": lambda content: codecs.BOM_UTF16_LE + _crlf(content).decode().encode("utf-16-le"),
}
AS_JSON = {
    "reversed-keys": lambda content: dumped(map(_reversed_keys, values_of(content))),
    "spaced": lambda content: dumped(values_of(content), separators=(" , ", " : ")),
    "escaped": lambda content: dumped(values_of(content), ensure_ascii=True).replace(b"/", rb"\/"),
    "decimal-points": lambda content: dumped(json.loads(json.dumps(values_of(content)), parse_int=float)),
    "unknown-fields-with-a-lone-surrogate": lambda content: _with_field(content, {"text": ["cut \ud83d", None]}),
    "unknown-records": _with_strangers,
}
PACKED = {"gzip": lambda content: gzip.compress(content, 1), "zstd": zstd.compress}
