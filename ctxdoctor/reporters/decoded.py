"""What `decode` prints."""

from typing import TYPE_CHECKING

from msgspec.structs import asdict

from ctxdoctor.diagnosis.document import SCHEMA, Document
from ctxdoctor.model.events import Refusal
from ctxdoctor.model.wording import sentences
from ctxdoctor.reporters.screen import INDENT, edits
from ctxdoctor.reporters.text import table, wrap

if TYPE_CHECKING:
    from ctxdoctor.diagnosis.error_text import Guess

MEANINGS = {
    "overflow": "The provider refused the request for its length in tokens.",
    "harness-overflow": "This is a harness's own wording for a full context. It does not show that a provider "
    "refused anything.",
    "output-limit": "This is about the limit on the reply, not about the size of the prompt.",
    "payload": "The request was refused for its size in bytes, not in tokens. Images and pastes are the usual cause.",
    "rate-limit": "This is a rate, quota or credit limit. It is not about the context window, even where it "
    "counts tokens.",
    "other": "This is not about length.",
}


def decoded_document(error: Refusal, guess: "Guess | None") -> Document:
    numbers = {name: getattr(error, name) for name in ("window", "prompt", "reserve", "requested")}
    document = {"schema": SCHEMA, "kind": error.kind, **numbers, "status": error.status, "phrase": error.phrase or None}
    if guess is None:
        return document
    edits_in_words = " and ".join(map(str, guess.changes))
    return {
        **document,
        "policy": guess.policy,
        "cause": guess.cause,
        "findings": [{"code": finding.code, "summary": finding.summary} for finding in guess.findings],
        "fix": sentences(f"Set {edits_in_words}." if guess.changes else None, guess.advice) or None,
        "patches": [asdict(patch) for patch in guess.patches],
        "assumptions": list(guess.assumptions),
    }


def decoded_screen(error: Refusal, guess: "Guess | None") -> list[str]:
    lines = wrap(f"{error.kind}: {MEANINGS[error.kind]}")
    numbers = [
        ["prompt", error.prompt, "a lower bound, not a measurement" if error.prompt_is_bound else ""],
        ["reserve", error.reserve, "max_tokens, held back for the reply"],
        ["requested", error.requested, ""],
        ["window", error.window, "the provider's limit"],
    ]
    if stated := [row for row in numbers if row[1] is not None]:
        lines += ["", *(f"  {line}" for line in table(["", "", ""], stated)[1:])]
    if error.window and error.prompt and error.reserve and error.prompt <= error.window:
        lines += ["", "The prompt fits by itself. It is the reserve that takes the request over."]
    if guess:
        codes = ", ".join(finding.code for finding in guess.findings)
        lines += [
            "",
            *wrap(sentences(guess.cause, f"({codes})" if codes else None), f"Likely cause on {guess.policy}: ", ""),
        ]
        fix = edits(guess.changes, guess.patches)
        fix += wrap(guess.advice, INDENT if fix else "Fix  ")
        lines += ["", *fix] if fix else []
        lines += wrap(sentences(*guess.assumptions))
    return lines
