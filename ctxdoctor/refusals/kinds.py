"""Which kind of error a text is. The order of the tests settles texts that have the words of several kinds."""

from ctxdoctor.model.events import ErrorKind
from ctxdoctor.refusals import causes, lengths
from ctxdoctor.refusals.numbers import Numbers
from ctxdoctor.refusals.shapes import Shape, first_phrase

Verdict = tuple[ErrorKind, str]

_RATE_STATUSES: dict[int | None, str] = {402: "payment required", 429: "too many requests"}
_TOO_LARGE = 413
_REFUSED_STATUSES = (400, _TOO_LARGE, 422)


def proven_overflow(text: str, numbers: Numbers) -> str:
    """The phrase of a text whose own numbers show a prompt that did not fit a window, or else "".

    Gateways pass such an error on under any status and label, 429 included, but no rate limit states a window.
    """
    if not numbers.overflows or first_phrase(causes.PER_PERIOD, text) or _own_words(text):
        return ""
    named = first_phrase(lengths.NAMED_WINDOW, text)
    return first_phrase(lengths.SUM_OVERFLOW + lengths.PROVIDER_OVERFLOW, text) or (
        named and (first_phrase(lengths.OVERFLOW, text) or named)
    )


def classify(text: str, status: int | None, numbers: Numbers) -> Verdict:
    """The kind of plain `text` by its wording and status, and the phrase that shows it."""
    if label := _first_label(causes.LOOKALIKES, text):
        return "other", label
    phrase = first_phrase(causes.RATE_LIMIT, text) or _RATE_STATUSES.get(status, "")
    if phrase and not lengths.FAILED_RESCUE.phrase(text):
        return "rate-limit", phrase
    if verdict := _about_length(text, status, numbers):
        return verdict
    if phrase := first_phrase(lengths.PAYLOAD, text) or ("payload too large" if status == _TOO_LARGE else ""):
        return "payload", phrase
    return "other", _first_label(causes.OTHER, text)


def _about_length(text: str, status: int | None, numbers: Numbers) -> Verdict | None:
    if phrase := first_phrase(lengths.SUM_OVERFLOW, text):
        return "overflow", phrase
    provider = first_phrase(lengths.PROVIDER_OVERFLOW, text)
    if (phrase := first_phrase(lengths.OUTPUT_LIMIT, text)) and not (provider and numbers.leaves_room):
        return "output-limit", phrase
    if provider:
        return "overflow", provider
    if phrase := first_phrase(lengths.BYTE_LIMIT, text):
        return "payload", phrase
    either = first_phrase(lengths.OVERFLOW, text)
    if either and (status in _REFUSED_STATUSES or "invalid_request_error" in text):
        return "overflow", either
    if phrase := _own_words(text):
        return "harness-overflow", phrase
    return ("overflow", either) if either else None


def _own_words(text: str) -> str:
    """The phrase in which a harness, and no provider, says that the context is full."""
    if first_phrase(lengths.SUM_OVERFLOW + lengths.PROVIDER_OVERFLOW, text):
        return ""
    return first_phrase(lengths.HARNESS_OVERFLOW, text) or (
        first_phrase(lengths.HARNESS_ADVICE, text) and first_phrase(lengths.OVERFLOW, text)
    )


def _first_label(shapes: dict[str, Shape], text: str) -> str:
    return next((label for label, shape in shapes.items() if shape.phrase(text)), "")
