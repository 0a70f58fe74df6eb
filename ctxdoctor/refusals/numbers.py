"""The numbers that an error states, each found by the role words around it."""

import re
from functools import cache
from typing import NamedTuple

from ctxdoctor.refusals.lengths import RESERVE
from ctxdoctor.refusals.shapes import spaced

# In the patterns below, # is the number wanted and ~ is any other number.
_DIGITS = r"(?<![\w.])(?:\d{1,3}(?:,\d{3}){1,3}|\d{1,10}k?)(?!\d|\.\d|,\d{3}|[a-su-z%]| ?(?:char|bytes|[kmg]i?b\b))"
_IS = r"(?: (?:is|of|was|are|only|about|at least|approximately|tokens)\b| ?[:=(为是]){0,4} "
_TOKENS = r"(?: tokens?)?\)?"
_EXCEEDS = r"(?:exceed(?:s|ed|ing)?|(?:is )?(?:longer|larger|greater|more) than)"

_WINDOW = (
    r"~ \+ ~(?: = ~)? > #",
    r"~ tokens > #",
    r"(?:context (?:window|length|size|limit)|max(?:imum)? context|n ctx|max (?:model|seq) len(?:gth)?)"
    rf"(?: limit| size)?{_IS}#",
    r"max(?:imum)? (?:allowed |number of |input |prompt |total |model |sequence ){1,3}"
    rf"(?:tokens?|length)(?: allowed)?{_IS}#",
    r"# (?:tokens? )?(?:max(?:imum)? )?(?:context|token limit)",
    r"input length should be \[~, #",
    r"(?:must be <=?|must have less than|(?:must|cannot) (?:not )?exceed) #",
    # MiniMax ends every bad-parameter error with its code, 2013, in brackets.
    rf"(?:limit(?! \(2013\))|maximum|max|allowed|max(?:imum)? (?:length|size)){_IS}#",
    rf"{_EXCEEDS} (?:the )?#",
    r"(?:最大|上限|限制)[^\d,。]{0,12}#",
)
_PROMPT = (
    r"# \+ ~(?: = ~)? > ~",
    r"# tokens > ~",
    r"(?<!^)(?<!:\s)(?<!bound\sfor\s)# (?:inputs?|prompt) tokens",
    r"given: # inputs tokens",
    rf"(?:messages?|prompt|input|request) (?:resulted in|contains|has){_IS}#",
    r"(?<!max[\s_])(?<!maximum\s)(?<!allowed\s)"
    rf"(?:(?:input|prompt) (?:token count|length|tokens?|size)|current length|too long){_IS}#",
    r"(?:input|prompt|request|messages?|conversation) \(#",
    rf"(?<!but\s)(?:given|got){_IS}#",
    rf"#{_TOKENS} {_EXCEEDS}",
)
_PROMPT_PART = (
    r"#(?: tokens)? (?:in|of|from) (?:the |your )?(?:input messages|messages?|prompt|functions|tools|input"
    r"|(?:text|tool|image|file|audio) input)"
)
_RESERVE = (
    r"~ \+ #(?: = ~)? > ~",
    r"#(?: tokens)? (?:in|for) the (?:completion|output)",
    r"requested # output tokens",
    rf"and # (?:{RESERVE})",
    rf"(?:{RESERVE})(?: is too large| value)?{_IS}#",
)
_OUTPUT_ASKED = (rf"(?:got|provided|given){_IS}#",)
_REQUESTED = (
    r"~ \+ ~ = #",
    rf"total of{_IS}#",
    rf"requested(?: tokens| token count)?{_IS}#(?! output)",
)
_CAPPED_WINDOW = (r"(?:max model len|context (?:window|length))(?:=max total tokens)?" + _IS + "#",)
_STATUS = (
    r"(?:status(?: code)?|http(?: error)?(?:/[\d.]{1,3})?|error(?: code)?|code)"
    r" ?[:=(]? ?([45]\d\d)(?![\w.,]\d|\w| tokens)",
    r"(?:^|: |[<(\[])([45]\d\d)(?=$|[>)\]:]| (?!tokens|[>+]|in the|of ))",
    r"\b([45]\d\d) (?:bad request|too many requests|payload too|request entity|service unavailable|unauthorized)",
)


class Numbers(NamedTuple):
    window: int | None = None
    prompt: int | None = None
    reserve: int | None = None
    requested: int | None = None
    prompt_is_bound: bool = False

    @property
    def overflows(self) -> bool:
        """Whether the numbers alone show a request above its window."""
        asked = self.requested or (self.prompt or 0) + (self.reserve or 0)
        return self.window is not None and asked > self.window


def overflow_numbers(text: str) -> Numbers:
    prompt = _itemised_prompt(text) or _first(_PROMPT, text)
    bound = prompt is not None and prompt == _first((r"at least #",), text)
    return Numbers(_first(_WINDOW, text), prompt, _first(_RESERVE, text), _first(_REQUESTED, text), bound)


def output_limit_numbers(text: str) -> Numbers:
    """An output cap is no window, so a limit counts only where the text calls it the context."""
    return Numbers(window=_first(_CAPPED_WINDOW, text), reserve=_first(_RESERVE + _OUTPUT_ASKED, text))


def stated_status(text: str) -> int | None:
    return _first(_STATUS, text)


def _itemised_prompt(text: str) -> int:
    """Keyed by wording, since a gateway often repeats the message and no part may count twice."""
    parts: dict[str, int] = {}
    for match in _compiled(_PROMPT_PART).finditer(text):
        parts.setdefault(text[match.end(1) : match.end()], _integer(match[1]))
    return sum(parts.values())


def _first(patterns: tuple[str, ...], text: str) -> int | None:
    return next((_integer(match[1]) for pattern in patterns if (match := _compiled(pattern).search(text))), None)


def _integer(digits: str) -> int:
    return int(digits.replace(",", "").replace("k", "000"))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    if "#" in pattern:
        pattern = spaced(pattern).replace("#", f"({_DIGITS})").replace("~", _DIGITS)
    return re.compile(pattern, re.ASCII)
