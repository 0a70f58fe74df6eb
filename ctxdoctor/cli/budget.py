"""Check a configuration's ceilings, with no log."""

from typing import Annotated

import typer

from ctxdoctor.cli.command import fail_if, show
from ctxdoctor.cli.options import FailOn, HarnessName, Limits, TextOrJson, size


def run(
    limits: Limits,
    policies: Annotated[
        list[str] | None,
        typer.Option("--policy", metavar="NAME[@VERSION]", help="The rules to check. Repeat to compare."),
    ] = None,
    windows: Annotated[
        list[str] | None,
        typer.Option("--window", metavar="SIZE", help="The window that the harness assumes. Repeat to compare."),
    ] = None,
    model: Annotated[
        str, typer.Option(metavar="ID", help="The model, for a policy whose defaults go by its name.")
    ] = "",
    prompt: Annotated[str | None, typer.Option(metavar="SIZE", help="Also give max_tokens at this prompt.")] = None,
    harness: HarnessName = None,
    style: TextOrJson = "text",
    fail_on: FailOn = None,
) -> None:
    """Example: ctxdoctor budget --policy opencode@2.1.4 --window 1,048,576 --max-output 393216

    The reserve, ceiling and trigger that follow from a configuration, and its weak spots. With no --policy it checks
    every model in the harness configs that it finds.
    """
    from ctxdoctor.diagnosis.budgets import configured_setups, preflights
    from ctxdoctor.diagnosis.document import SCHEMA
    from ctxdoctor.harnesses.places import Machine
    from ctxdoctor.model.events import Route, Setup
    from ctxdoctor.reporters.budget import preflight_document, preflight_screen, preflight_table
    from ctxdoctor.reporters.serial import as_json

    sizes, at = [size(window, "--window") for window in windows or ()], size(prompt, "--prompt") if prompt else None
    setups = [Setup(policy, Route(model=model)) for policy in policies or ()] or configured_setups(
        Machine.here(), harness
    )
    checks = list(preflights(setups, sizes, limits.settings(), at))
    single = len(checks) == 1 and bool(policies)
    if style == "json":
        documents = list(map(preflight_document, checks))
        print(as_json({"schema": SCHEMA, **(documents[0] if single else {"runs": documents})}))
    else:
        show(preflight_screen(checks[0]) if len(checks) == 1 else preflight_table(checks))
    fail_if(fail_on, (weakness.severity for check in checks for weakness in check.weaknesses))
