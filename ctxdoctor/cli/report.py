"""Write an incident report that is safe to share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ctxdoctor.cli.command import show
from ctxdoctor.cli.options import Applied, Excerpts, Target, say_which
from ctxdoctor.model.errors import UsageError


def run(
    target: Target,
    applied: Applied,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to, or FILE.html.")
    ],
    style: Annotated[
        Literal["markdown", "html"] | None,
        typer.Option("--format", help="report.md beside its charts (the default), or one HTML file."),
    ] = None,
    charts: Annotated[Literal["png", "svg", "none"], typer.Option(help="The charts' format.")] = "png",
    excerpts: Excerpts = False,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Example: ctxdoctor report -o incident

    The cause, the cost, the budget, a timeline and the fix, with charts. It holds numbers and the names of models and
    tools, and no text from the session.
    """
    from ctxdoctor.diagnosis.diagnose import diagnose
    from ctxdoctor.reporters.output import inputs_of, write_files
    from ctxdoctor.reporters.report import ReportOptions, report_files
    from ctxdoctor.reporters.text import plain

    suffix = "" if output.is_dir() else output.suffix.lower()
    one_file = suffix in (".html", ".htm")
    if suffix == ".md" or (one_file and style == "markdown"):
        raise UsageError(f"a Markdown report is report.md and its charts: give -o a folder, not {output}")
    overrides = applied.overrides()
    choice = target.choose(overrides)
    session = choice.session
    say_which(choice)
    style = style or ("html" if one_file else "markdown")
    options = ReportOptions(charts, style, excerpts, tuple(map(diagnose, choice.subagents)), _flags(applied))
    files = {
        output if one_file else output / name: content
        for name, content in report_files(session, diagnose(session, overrides), options).items()
    }
    write_files(files, force=force, inputs=inputs_of([session]))
    show(plain(str(path)) for path in files)


def _flags(applied: Applied) -> tuple[str, ...]:
    given = [
        ("--policy", applied.policy),
        ("--window", applied.window),
        ("--provider-window", applied.provider_window),
        ("--max-output", applied.max_output),
        *(("--set", pair) for pair in applied.own or ()),
    ]
    return tuple(word for flag, value in given if value for word in (flag, value))
