"""The numbers that an error states, each found by the role words around it."""

import re
from functools import cache
from typing import NamedTuple

from ctxdoctor.refusals.lengths import RESERVE, WINDOW
from ctxdoctor.refusals.shapes import FLAGS, spaced

_NUMBER = (
    r"(?<![a-z\d.])(?<!\d,)(?:\d{1,3}(?:,\d{3}){1,3}|\d{1,10}k?)(?!\d|\.\d|,\d{3}|[a-su-z%])"
    r"(?! ?(?:(?:input )?char|bytes|[kmg]i?b\b))"
    r"(?<!\(2013)"  # MiniMax ends every bad-parameter error with this code in brackets
)

# In the patterns below, # is the number wanted and ~ is any other. Within a role, the surest pattern comes first.
_IS = r"(?: (?:is|of|was|are|only|about|approximately|at least|at most|up to|limit|size|tokens)\b| ?[:=(为是]){0,4} "
_EXCEEDS = r"(?:(?:has )?exceed(?:s|ed|ing)?|(?:is )?(?:longer|larger|greater|more) than|over)"
_THIS_MODEL = r"(?: (?:for|of) (?:this|the) model)?"
_PARAMETER = r"max_?(?:new_?|output_?|completion_?)?tokens(?:_to_sample)?"

_NAMED_WINDOW = (rf"(?:{WINDOW}|max total tokens){_THIS_MODEL}{_IS}#(?! >)",)
_WINDOW = (
    r"~ \+ ~(?: = ~)? > #",
    *_NAMED_WINDOW,
    r"~(?: tokens)? >=? #",
    r"max(?:imum)? (?:allowed |supported |number of |num |input |prompt |total ){0,3}"
    rf"(?:tokens?|length)(?: allowed)?{_THIS_MODEL}{_IS}#",
    r"# (?:tokens? )?(?:max(?:imum)? )?(?:context|tokens? limit|maximum)",
    r"input length should be \[ ~ , #",
    r"(?:must be <=?|must (?:have|be) (?:less|fewer) than(?: or equal to)?|(?:supports?|allows?) (?:up to|at most)) #",
    rf"(?:limit|maximum|max|allowed|at most){_THIS_MODEL}{_IS}#",
    rf"{_EXCEEDS} (?:the )?(?:models )?#",
    r"(?:最大|上限|限制)[^\d,。]{0,12}#",
)
_PROMPT = (
    r"# \+ ~(?: = ~)? > ~",
    rf"(?:messages?|prompt|input|request) (?:resulted in|contains|has){_IS}#",
    r"(?<!bound\sfor\s)(?!400\s)# (?:inputs?|prompt) tokens",  # 400 is the status before "Input tokens exceed"
    rf"(?:(?:input|prompt) (?:token count|length|tokens?|size)|current length|too long){_IS}#",
    r"#(?: tokens)? >=? ~",
    r"(?:input|prompt|request|messages?|conversation)(?: is| of| with|=| \((?:(?:total )?length)?) #",
    rf"(?:given|got|received|actual|current|you (?:sent|provided|passed)){_IS}#",
    rf"#(?: tokens?)?\)? {_EXCEEDS}",
    r"limit \(# tokens\)",
    r"(?:输入|当前)[^\d,。]{0,12}#",
)
_PROMPT_PART = (
    r"#(?: tokens)? (?:in|of|from) (?:the |your )?(?:input messages|messages?|prompt|functions|tools|input"
    r"|(?:text|tool|image|file|audio|video) input)"
)
_RESERVE = (
    r"~ \+ #(?: = ~)? > ~",
    r"#(?: tokens)? (?:in|for) the (?:completion|output)",
    r"(?:requested|and|\+) # (?:output|completion) tokens",
    rf"(?:and|\+) # (?:{RESERVE})",
    rf"(?<!exceeds\s)(?<!exceeded\s){_PARAMETER}(?: is too (?:large|big|high)| value)?{_IS}#",
)
_OUTPUT_ASKED = (
    rf"(?:got|provided|given|received|current value|requested){_IS}#",
    rf"(?:{RESERVE})(?: \(|=) #\)? {_EXCEEDS}",
)
_OUTPUT_CAP = (
    r"\[ ?\d , ?# ?\]",
    r"(?:~ >|<=|less than or equal to|between ~ and) #",
    rf"(?:limit|maximum|at most|up to){_THIS_MODEL}{_IS}#",
)
_REQUESTED = (
    r"~ \+ ~ = #",
    rf"total (?:of|tokens|token count|number of tokens){_IS}#",
    rf"requested(?: tokens| token count)?{_IS}#",
    rf"input and (?:{RESERVE}) \(#",
    r"prompt and prediction.{0,50}?received #",
)
_STATUS = (
    r"^([45]\d\d):? ?\{",  # the status in front of a body outranks a code inside it
    r"(?:status(?:[ _]?code)?|http(?: error)?(?:/[\d.]{1,3})?|error(?:[ _]?code)?|code)"
    r" ?[:=(]? ?([45]\d\d)(?![.,]\d|\w| tokens)",
    r"(?:^[<(\[]?|[<\[]|(?:error|failed|exception): )([45]\d\d)(?=$|[>)\]:]| (?!tokens|[>+]))",
    r"\b([45]\d\d) (?:bad request|too many requests|payload too|request entity|service unavailable|unauthorized)",
)


class Numbers(NamedTuple):
    window: int | None = None
    prompt: int | None = None
    reserve: int | None = None
    requested: int | None = None
    prompt_is_bound: bool = False
    output_cap: int | None = None

    @property
    def overflows(self) -> bool:
        """Whether the numbers alone show that a prompt, with its reserve, is above the window."""
        asked = self.requested or (self.prompt and self.prompt + (self.reserve or 0))
        return bool(self.window and asked and asked > self.window)

    @property
    def leaves_room(self) -> bool:
        """Whether the reserve is not to blame on its own."""
        return bool(self.prompt or (self.window and (self.reserve or 0) < self.window))


class _Roles:
    """Gives each number in a text to one role at most, so the roles with the surest words must be asked first."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._taken: set[int] = set()

    def take(self, patterns: tuple[str, ...]) -> int | None:
        return next((_integer(matches[0]) for pattern in patterns if (matches := self._claim(pattern))), None)

    def has_more(self) -> bool:
        return any(match.start(1) not in self._taken for match in _compiled("#").finditer(self._text))

    def take_sum(self, pattern: str) -> int:
        # Keyed by wording, since a gateway often repeats the message and no part may count twice.
        parts = {self._text[match.end(1) : match.end()]: _integer(match) for match in reversed(self._claim(pattern))}
        return sum(parts.values())

    def _claim(self, pattern: str) -> list[re.Match[str]]:
        matches = [match for match in _compiled(pattern).finditer(self._text) if match.start(1) not in self._taken]
        self._taken.update(match.start(1) for match in matches)
        return matches


def overflow_numbers(text: str) -> Numbers:
    roles = _Roles(text)
    roles.take(_STATUS)  # or "400 Context size has been exceeded" would state a window
    if not roles.has_more():  # most errors, and it spares them the compiling of every pattern
        return Numbers()
    reserve = roles.take(_RESERVE)
    itemised = roles.take_sum(_PROMPT_PART)
    window = roles.take(_WINDOW)
    requested = roles.take(_REQUESTED)
    prompt = itemised or roles.take(_PROMPT)
    # vLLM stops counting one token past the limit. Some versions say "at least", and others only "you passed".
    one_over = window is not None and prompt == window + 1 - (reserve or 0)
    bound = _Roles(text).take((r"(?:at least|you passed) #" if one_over else r"at least #",))
    return Numbers(window, prompt, reserve, requested, prompt is not None and prompt == bound)


def output_limit_numbers(text: str) -> Numbers:
    """An output cap is no window, so a limit counts only where the text calls it the context."""
    roles = _Roles(text)
    roles.take(_STATUS)
    window, reserve = roles.take(_NAMED_WINDOW), roles.take(_RESERVE + _OUTPUT_ASKED)
    return Numbers(window=window, reserve=reserve, output_cap=roles.take(_OUTPUT_CAP))


def stated_status(text: str) -> int | None:
    return _Roles(text).take(_STATUS)


def _integer(match: re.Match[str]) -> int:
    return int(match[1].lower().replace(",", "").replace("k", "000"))


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    if "#" in pattern:
        # No hyphen may stand for a space before a number: it is a minus sign, or part of a model's name.
        pattern = spaced(pattern).replace("#", f"(?<!-)({_NUMBER})").replace("~", _NUMBER)
    return re.compile(pattern, FLAGS)
