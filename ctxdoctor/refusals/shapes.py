"""The shape of a sentence: runs of known words with gaps between them. Only known words come out of a match."""

import re
from functools import cached_property

FLAGS = re.ASCII | re.IGNORECASE
MAX_PHRASE = 80
_ELISION = " ... "
# A gap stays inside one sentence and one JSON object. A full stop inside a name or a number ends nothing.
_GAP_PATTERN = r"((?:[^.{}。]|\.(?! )){0,70}?)"
_WORD_START = r"(?-i:(?<![A-Za-z])|(?![a-z]))"  # a capital starts a word too, as in ContextWindowExceeded
_FILLER = frozenset(
    {"a", "the", "this", "your", "its", "is", "are", "was", "has", "have", "been", "of", "for", "in", "and", "to"}
    | {"model", "models", "maximum", "max", "allowed", "available", "configured", "token", "tokens", "count"}
    | {"length", "size", "number", "input", "output", "would", "be", "than"}
)


def spaced(pattern: str) -> str:
    """Let each space match the snake_case, kebab-case and CamelCase spellings too. Look-behinds need \\s."""
    return pattern.replace(" ?", " ").replace(" ", "[ _-]?")


class Shape:
    """`parts` in order, each a pattern of literal words with no wildcard and no capturing group.

    `before` and `after` must match next to them, but are not quoted, so they may hold wildcards.
    """

    def __init__(self, *parts: str, before: str = "", after: str = "") -> None:
        self._parts = parts
        self._before = before
        self._after = after

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        words = _GAP_PATTERN.join(f"{_WORD_START}({spaced(part)})" for part in self._parts)
        return re.compile(f"(?:{self._before}){words}(?:{self._after})", FLAGS)

    @cached_property
    def _clues(self) -> list[str]:
        """Parts to look for first, because most texts lack one and the whole takes long to compile."""
        return sorted(map(spaced, self._parts), key=len)[:2] if len(self._parts) > 1 else []

    def phrase(self, text: str) -> str:
        """The words of the first match in plain text, or "" if there is none."""
        match = self._pattern.search(text) if all(re.search(clue, text, FLAGS) for clue in self._clues) else None
        if match is None:
            return ""
        pieces = (_quote_gap(piece) if index % 2 else piece for index, piece in enumerate(match.groups()))
        phrase = "".join(pieces).strip().lower()
        return phrase if len(phrase) <= MAX_PHRASE else phrase[: MAX_PHRASE - 3].rpartition(" ")[0].rstrip(" .") + "..."


def _quote_gap(gap: str) -> str:
    return gap if gap.isascii() and _FILLER.issuperset(gap.lower().replace("_", " ").split()) else _ELISION


def first_phrase(shapes: tuple[Shape, ...], text: str) -> str:
    return next((phrase for shape in shapes if (phrase := shape.phrase(text))), "")
