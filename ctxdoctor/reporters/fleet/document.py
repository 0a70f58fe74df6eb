"""An audit as JSON, a session at a time: a fleet's documents would not all fit in memory as objects."""

from collections.abc import Iterable, Iterator

from msgspec import to_builtins
from msgspec.structs import asdict

from ctxdoctor.diagnosis.document import SCHEMA, Document
from ctxdoctor.fleet.survey import Skipped
from ctxdoctor.reporters.serial import as_json


def json_pieces(sessions: Iterable[Document], skipped: Iterable[Skipped], **others: object) -> Iterator[str]:
    yield f'{{\n  "schema": {SCHEMA},\n  "sessions": ['
    for place, session in enumerate(sessions):
        yield "," * bool(place) + f"\n{as_json(session)}".replace("\n", "\n    ")
    rest = {"skipped": list(map(asdict, skipped)), **to_builtins(others)}
    yield f"\n  ],{as_json(rest).removeprefix('{')}\n"
