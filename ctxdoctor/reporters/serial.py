"""JSON and CSV."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

import orjson

from ctxdoctor.reporters.text import plain

_LONE_SURROGATE = re.compile(r"[\ud800-\udfff]")
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_json(document: object) -> str:
    try:
        text = orjson.dumps(document, option=orjson.OPT_INDENT_2).decode()
    except orjson.JSONEncodeError:  # a file name that is not valid Unicode
        text = orjson.dumps(_valid(document), option=orjson.OPT_INDENT_2).decode()
    # Escaped, it is the same JSON in any terminal's encoding, and holds no control character.
    return text if text.isascii() else re.sub(r"[^\x00-\x7e]", _escaped, text)


def _escaped(found: re.Match[str]) -> str:
    units = found[0].encode("utf-16-be").hex()
    return "".join(f"\\u{units[at : at + 4]}" for at in range(0, len(units), 4))


def _valid(node: object) -> object:
    if isinstance(node, dict):
        return {key: _valid(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_valid(value) for value in node]
    return _LONE_SURROGATE.sub("\ufffd", node) if isinstance(node, str) else node


def inert(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def as_csv(columns: Sequence[str], rows: Sequence[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_field(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().removesuffix("\n")


def _field(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else inert(plain(value)) if isinstance(value, str) else value
