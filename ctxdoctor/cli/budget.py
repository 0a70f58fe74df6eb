"""Check a configuration's ceilings, with no log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxdoctor.cli.command import fail_if, show
from ctxdoctor.cli.options import FailOn, HarnessName, Limits, TextOrJson, size
from ctxdoctor.model.errors import UsageError

if TYPE_CHECKING:
    from ctxdoctor.prescribe.preflight import Preflight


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
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also draw the ceilings, in a .png or .svg file.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the chart if it exists.")] = False,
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
    if chart:
        _draw(checks, chart, force=force)
    single = len(checks) == 1 and bool(policies)
    if style == "json":
        documents = list(map(preflight_document, checks))
        print(as_json({"schema": SCHEMA, **(documents[0] if single else {"runs": documents})}))
    else:
        show(preflight_screen(checks[0]) if len(checks) == 1 else preflight_table(checks))
    fail_if(fail_on, (weakness.severity for check in checks for weakness in check.weaknesses))


def _draw(checks: "list[Preflight]", file: Path, *, force: bool) -> None:
    known, suffix = [check for check in checks if check.budget.window], file.suffix.lower()
    if suffix not in (".png", ".svg"):
        raise UsageError(f"--chart takes a file that ends in .png or .svg, not {file}")
    if not known:
        raise UsageError("there is nothing to draw, because the window is not known. Give it with --window.")
    from ctxdoctor.reporters.charts.budgets import ceilings_chart
    from ctxdoctor.reporters.charts.style import house_style, image
    from ctxdoctor.reporters.output import write_files

    with house_style():
        write_files({file: image(ceilings_chart(known), "png" if suffix == ".png" else "svg")}, force=force)
