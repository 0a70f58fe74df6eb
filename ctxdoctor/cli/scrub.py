"""Write a session with all text removed, so that it can be shared."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxdoctor.cli.command import warn
from ctxdoctor.cli.options import Applied, Target, say_which
from ctxdoctor.model.errors import UnreadableError, UsageError

if TYPE_CHECKING:
    from ctxdoctor.model.session import Session
    from ctxdoctor.replay.timeline import Overrides

STANDARD_STREAM = "-"
FILE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".txt", ".log", ".gz")


def run(
    target: Target,
    applied: Applied,
    output: Annotated[
        str,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE|DIR",
            help="A .jsonl or .jsonl.gz file for one session, a folder for all of them, or - for standard output.",
        ),
    ],
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Example: ctxdoctor scrub -o session.jsonl

    Keeps sizes, structure, limits and the names of models and tools, and drops all text and every folder's name. Every
    command reads the result and reaches the same diagnosis. Flags such as --window are stored in it. With -o DIR,
    every session of a folder or store is written, subagents included, one file each.
    """
    import gzip

    from ctxdoctor.diagnosis.choosing import distinct
    from ctxdoctor.model.wording import counted
    from ctxdoctor.reporters.output import inputs_of, write_files
    from ctxdoctor.reporters.own_format import encoded, file_names
    from ctxdoctor.reporters.scrubbed import scrub

    if not output or output.endswith((".zst", ".zstd")):
        raise UsageError("-o takes a .jsonl or .jsonl.gz file, a folder, or -.")
    overrides = applied.overrides()
    originals, to_folder = _sessions(target, overrides, output)
    sessions = distinct(scrub(originals, overrides))
    if output == STANDARD_STREAM:
        sys.stdout.buffer.write(encoded(sessions[0]))
        return
    if to_folder:
        files = {Path(output, name): encoded(s) for name, s in zip(file_names(sessions), sessions, strict=True)}
    else:
        content = encoded(sessions[0])
        files = {Path(output): gzip.compress(content, mtime=0) if output.endswith(".gz") else content}
        _spare_logs(Path(output))
    write_files(files, force=force, inputs=inputs_of(originals))
    warn(f"wrote {counted(len(sessions), 'session')} to {output}")


def _sessions(target: Target, overrides: "Overrides", output: str) -> "tuple[list[Session], bool]":
    """What to write, and whether into a folder. A new name with no telling suffix is a folder if it needs to be."""
    from ctxdoctor.model.wording import counted

    source = target.target or ""
    to_folder = output != STANDARD_STREAM and (output.endswith(("/", os.sep)) or os.path.isdir(output))  # noqa: PTH112
    to_file = output == STANDARD_STREAM or (not to_folder and output.endswith(FILE_SUFFIXES))
    if not (to_file or target.session_id) and (source == STANDARD_STREAM or os.path.exists(source)):  # noqa: PTH110
        sessions = _every_session(target, overrides)
        if len(sessions) > 1 or not (to_folder and Path(source).is_file()):  # or its subagents may lie beside it
            return sessions, to_folder or len(sessions) > 1 or Path(source).is_dir()
    choice = target.choose(overrides)
    say_which(choice)
    if to_folder:
        return [choice.session, *choice.subagents], True
    if choice.subagents:
        warn(f"left out {counted(len(choice.subagents), 'subagent')}; -o DIR/ writes subagents too")
    return [choice.session], False


def _every_session(target: Target, overrides: "Overrides") -> "list[Session]":
    from ctxdoctor.diagnosis.budgets import check_keys
    from ctxdoctor.diagnosis.choosing import Shelf
    from ctxdoctor.harnesses.places import Machine

    shelf = Shelf(target.target, target.harness, Machine.here())
    sessions = list(shelf.read(sorted(shelf.files, key=lambda found: found.path)))
    if not sessions:
        raise shelf.nothing_found()
    for problem in shelf.problems:
        warn(f"skipped {problem}")
    if overrides.settings and not overrides.policy:
        check_keys(overrides.settings, list(dict.fromkeys(policy for s in sessions for policy in s.policies)))
    return sessions


def _spare_logs(path: Path) -> None:
    """Not even --force puts a scrubbed file in the place of another session's log."""
    from ctxdoctor.containers.logfile import LogFile
    from ctxdoctor.diagnosis.reading import recognise

    try:
        with LogFile(path) as log:
            writer = recognise(log).name
    except (OSError, UnreadableError):
        return
    if writer != "scrubbed":
        raise UsageError(f"{path} is a log of {writer}; choose another place to write to")
