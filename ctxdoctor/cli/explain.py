"""Say what a finding means, and when it can be wrong."""

from typing import Annotated, Literal

import typer

from ctxdoctor.cli.command import show


def run(
    code: Annotated[
        str | None, typer.Argument(metavar="CODE", help="A finding's code. Left out, all are listed.")
    ] = None,
    style: Annotated[
        Literal["text", "json", "markdown"], typer.Option("--format", help="How to print the result.")
    ] = "text",
) -> None:
    """Example: ctxdoctor explain dead-zone

    What a finding means, how it is detected, what to do about it, and when it can be wrong.
    """
    from ctxdoctor import rules
    from ctxdoctor.diagnosis.document import SCHEMA
    from ctxdoctor.reporters.explanations import explanation, index, manual
    from ctxdoctor.reporters.serial import as_json

    chosen = [rules.rule(each) for each in ([code] if code else rules.CODES)]
    if style == "json":
        fields = ("code", "meaning", "detection", "remedy", "caveat")
        print(
            as_json({"schema": SCHEMA, "findings": [{name: getattr(rule, name) for name in fields} for rule in chosen]})
        )
    elif style == "markdown":
        print(manual(chosen))
    else:
        show(explanation(chosen[0]) if code else index())
