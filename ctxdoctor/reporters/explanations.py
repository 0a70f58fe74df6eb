"""The rules' own explanations, for the terminal and for the manual."""

from ctxdoctor import rules
from ctxdoctor.reporters.text import wrap
from ctxdoctor.rules.rule import Rule


def sections(rule: Rule) -> dict[str, str]:
    return {"Detected": rule.detection, "Remedy": rule.remedy, "Can be wrong": rule.caveat}


def explanation(rule: Rule) -> list[str]:
    lines = [rule.code, "", *wrap(rule.meaning)]
    for label, text in sections(rule).items():
        lines += ["", *wrap(text, f"{label:<14}")]
    return lines


def index() -> list[str]:
    firsts = {code: rules.rule(code).meaning.split(". ")[0].rstrip(".") + "." for code in sorted(rules.CODES)}
    return [line for code, first in firsts.items() for line in wrap(first, f"{code:<23}")]


def manual(chosen: list[Rule]) -> str:
    """docs/findings.md"""
    pages = [
        "# Findings",
        "Generated from the rules by `ctxdoctor explain --format markdown`. An `error` means that something "
        "failed, even "
        "if the harness recovered; a `warning` that something will, or that work was lost; a `note` is for interest. "
        "Within a severity, findings are reported in the order of this page: causes before symptoms.",
    ]
    for rule in chosen:
        pages += [
            f"## {rule.code}",
            rule.meaning,
            "\n".join(f"- **{label}:** {text}" for label, text in sections(rule).items()),
        ]
    return "\n\n".join(pages)
