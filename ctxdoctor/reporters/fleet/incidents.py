"""An incident report for each failed session. A digest is too little for one, so these logs are read again."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from ctxdoctor.diagnosis.diagnose import diagnose
from ctxdoctor.diagnosis.reading import read_log
from ctxdoctor.fleet.digest import Key
from ctxdoctor.fleet.examine import Reading, Source
from ctxdoctor.fleet.runner import BATCH, Runner
from ctxdoctor.fleet.survey import Entry
from ctxdoctor.model.errors import UnreadableError
from ctxdoctor.reporters.report import report_files

Files = dict[str, bytes]

REPORT_COST = 10 * BATCH  # drawing the charts takes as long as reading this many bytes


def incident_reports(failed: Sequence[Entry], reading: Reading, runner: Runner) -> Iterator[tuple[Key, Files]]:
    wanted: dict[Source, set[Key]] = defaultdict(set)
    for entry in failed:
        wanted[entry.source].add(entry.digest.key)
    sources = [replace(source, size=source.size + REPORT_COST * len(keys)) for source, keys in wanted.items()]
    job = partial(_draw_all, reading, {source.path: keys for source, keys in wanted.items()})
    for _, reports in runner.run(job, sources):
        if not isinstance(reports, Exception):
            yield from reports.items()


def _draw_all(reading: Reading, wanted: Mapping[str, set[Key]], sources: Sequence[Source]) -> list[dict[Key, Files]]:
    return [dict(_draw(source, wanted[source.path], reading)) for source in sources]


def _draw(source: Source, wanted: set[Key], reading: Reading) -> Iterator[tuple[Key, Files]]:
    with suppress(UnreadableError), source.open() as log:  # it may have been deleted since
        for session in read_log(log, reading.harness):
            if (key := (session.header.harness, session.header.id)) in wanted:
                yield key, report_files(session, diagnose(session, reading.overrides))


def folder_of(key: Key, shown_id: str) -> str:
    """An id is a log's text, so the name keeps only what is safe in a path, and a hash keeps it apart."""
    safe = re.sub(r"[^A-Za-z0-9]+", "-", f"{key[0]} {shown_id}")[:40].strip("-")
    return f"incidents/{safe}-{hashlib.sha256(repr(key).encode()).hexdigest()[:8]}"
