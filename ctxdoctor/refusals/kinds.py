"""Which kind of error a text is. The order of the tests settles texts that have the words of several kinds."""

from ctxdoctor.model.events import ErrorKind
from ctxdoctor.refusals import causes, lengths
from ctxdoctor.refusals.numbers import Numbers
from ctxdoctor.refusals.shapes import Shape, first_phrase

Verdict = tuple[ErrorKind, str]

_RATE_STATUSES = {402: "payment required", 429: "too many requests"}
_TOO_LARGE = 413


def classify(text: str, status: int | None, numbers: Numbers) -> Verdict:
    """The kind of plain `text`, and the phrase that shows it."""
    if label := _first_label(causes.LOOKALIKES, text):
        return "other", label
    verdict = _about_tokens(text, status, numbers)
    # Gateways pass an overflow on under any status, 429 included, but no rate limit states a context window.
    if verdict and verdict[0] == "overflow" and numbers.overflows and not first_phrase(causes.PER_PERIOD, text):
        return verdict
    if phrase := first_phrase(causes.RATE_LIMIT, text) or _RATE_STATUSES.get(status or 0):
        return "rate-limit", phrase
    payload = first_phrase(lengths.PAYLOAD, text)
    if verdict and not (payload and "token" not in text and "context" not in verdict[1]):
        return verdict
    if payload or status == _TOO_LARGE:
        return "payload", payload or "payload too large"
    return "other", _first_label(causes.OTHER, text)


def _about_tokens(text: str, status: int | None, numbers: Numbers) -> Verdict | None:
    if phrase := first_phrase(lengths.SUM_OVERFLOW, text):
        return "overflow", phrase
    provider = first_phrase(lengths.PROVIDER_OVERFLOW, text)
    loose = first_phrase(lengths.OVERFLOW, text)
    output = first_phrase(lengths.OUTPUT_LIMIT, text)
    if output and not (numbers.prompt and numbers.window and (provider or loose)):
        return "output-limit", output
    if provider:
        return "overflow", provider
    own = first_phrase(lengths.HARNESS_OVERFLOW, text)
    refused = status in (400, _TOO_LARGE) or "invalid_request_error" in text
    if loose and refused:
        return "overflow", loose
    if own or (loose and first_phrase(lengths.HARNESS_ADVICE, text)):
        return "harness-overflow", own or loose
    return ("overflow", loose) if loose else None


def _first_label(shapes: dict[str, Shape], text: str) -> str:
    return next((label for label, shape in shapes.items() if shape.phrase(text)), "")
