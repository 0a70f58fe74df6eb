"""Diagnose every session under some folders."""

from pathlib import Path
from typing import Annotated

import typer

from ctxdoctor.cli.options import Applied, HarnessName, TextOrJson


def run(
    applied: Applied,
    paths: Annotated[list[Path] | None, typer.Argument(metavar="[PATH]...")] = None,
    harness: HarnessName = None,
    style: TextOrJson = "text",
) -> None:
    """Example: ctxdoctor audit ~/.claude/projects"""
    from ctxdoctor.diagnosis.choosing import Shelf, distinct
    from ctxdoctor.diagnosis.diagnose import diagnose
    from ctxdoctor.diagnosis.document import SCHEMA, diagnosis_document
    from ctxdoctor.harnesses.places import Machine
    from ctxdoctor.reporters.serial import as_json

    shelves = [Shelf(str(path) if path else None, harness, Machine.here()) for path in paths or [None]]
    sessions = distinct(session for shelf in shelves for session in shelf.read(shelf.files))
    documents = [diagnosis_document(diagnose(session, applied.overrides())) for session in sessions]
    skipped = [
        dict(zip(("path", "reason"), p.split(": ", 1), strict=True)) for shelf in shelves for p in shelf.problems
    ]
    if style == "json":
        print(as_json({"schema": SCHEMA, "sessions": documents, "skipped": skipped}))
    else:
        print("\n".join(f"{document['id']}: {document['verdict']}" for document in documents))
