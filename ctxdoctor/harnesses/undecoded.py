"""Tool results are most of a log and are seldom tokenized, so their JSON is measured as it stands."""

import json

import stringzilla
from msgspec import Raw

from ctxdoctor.harnesses.values import plain_size
from ctxdoctor.model.events import Size

Text = str | bytes  # bytes are a JSON string, with its quotes and escapes

LONGEST = 400_000  # bytes; a longer text is decoded, since only a part of it may be kept
_QUOTE = ord('"')


def undecoded(raw: Raw) -> tuple[Text, Size] | None:
    """A JSON string and the size of its text. None for any other value, and for a string that must be decoded."""
    if not 2 < len(raw) <= LONGEST:
        return None
    literal = bytes(raw)
    if literal[0] != _QUOTE:
        return None
    if escapes := stringzilla.count(literal, b"\\"):
        if stringzilla.contains(literal, b"\\u"):  # every other escape stands for one byte
            return None
        escapes -= stringzilla.count(literal, b"\\\\")
    syntax = escapes + 2
    if literal.isascii():
        return literal, plain_size(len(literal) - syntax)
    return literal, Size(len(literal) - syntax, stringzilla.utf8_count(literal) - syntax)


def decoded(text: Text) -> str:
    return text if isinstance(text, str) else str(json.loads(text.decode(errors="replace")))
