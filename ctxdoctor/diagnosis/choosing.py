"""Which session the user means."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from msgspec import Struct

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.diagnosis.discovery import Found, deserves_mention, find_files, is_side_file, usual_places
from ctxdoctor.diagnosis.reading import read_log
from ctxdoctor.harnesses.places import Machine, project_folder
from ctxdoctor.model.errors import UnreadableError, nearest
from ctxdoctor.model.session import Fullness, Header, Session
from ctxdoctor.model.wording import counted

RECENT = 24 * 3600
STANDARD_INPUT = "-"
MOST_SEARCHED_FOR_FOLDER = 200  # files, newest first
# The search for subagents is bounded, since a log may lie in any folder.
MOST_LISTED = 2_000
MOST_NEAR = 20
LARGEST_NEAR = 10 << 20


class Choice(Struct, frozen=True):
    session: Session
    subagents: tuple[Session, ...] = ()
    reason: str | None = None  # why this one, where there were several


class Shelf:
    """The sessions at a target, read only as far as they are asked for, newest file first."""

    def __init__(self, target: str | None, only: str | None, machine: Machine) -> None:
        self.only = only
        self.label = target or "the usual places"
        self.problems: list[str] = []
        self.piped: bytes | None = None
        self._subagents: dict[str, list[Session]] = {}
        if target == STANDARD_INPUT:
            self.piped, self.label = sys.stdin.buffer.read(), "standard input"
        elif target and Path(target).is_fifo():
            self.piped = Path(target).read_bytes()
        if self.piped is not None:
            self.files = [Found(self.label, named=True)]
        else:
            paths = [Path(target)] if target else usual_places(machine, only)
            self.files = sorted(find_files(paths), key=lambda found: -found.modified)

    def read(self, files: Iterable[Found]) -> Iterator[Session]:
        for found in files:
            try:
                if found.problem:
                    raise UnreadableError(found.problem)
                if not is_side_file(found):
                    with LogFile(Path(found.path), self.piped) as log:
                        yield from self._noting_subagents(found, read_log(log, self.only))
            except UnreadableError as error:
                if deserves_mention(found):
                    self.problems.append(f"{found.path}: {error}")

    def _noting_subagents(self, found: Found, sessions: Iterable[Session]) -> Iterator[Session]:
        subagents = []
        for session in sessions:
            if session.header.role == "subagent":
                subagents.append(session)
            yield session
        self._subagents[os.path.realpath(found.path)] = subagents

    def subagents_in(self, found: Found) -> list[Session]:
        """Without reading a file twice."""
        known = self._subagents.get(os.path.realpath(found.path))
        return [s for s in self.read([found]) if s.header.role == "subagent"] if known is None else known

    def nothing_found(self) -> UnreadableError:
        if len(self.problems) == 1:
            return UnreadableError(self.problems[0])
        unread = (
            f"; {counted(len(self.problems), 'file')} could not be read, such as {self.problems[0]}"
            if self.problems
            else ""
        )
        return UnreadableError(f"no session found in {self.label}{unread}")


def choose(
    target: str | None, session_id: str | None, only: str | None, machine: Machine, failed: Callable[[Session], bool]
) -> Choice:
    """`target` is a file, a folder, "-", or an id or the start of one; None searches the usual places."""
    if target and target != STANDARD_INPUT and _looks_like_id(target):
        target, session_id = None, target
    shelf = Shelf(target, only, machine)
    if session_id:
        session, reason = _by_id(shelf, session_id), None
    else:
        session, reason = _likeliest(shelf, failed, machine if target is None else None)
    return Choice(session, _subagents(shelf, session), reason)


def _looks_like_id(target: str) -> bool:
    path = Path(target)
    try:
        return len(path.parts) == 1 and not path.suffix and not path.exists()
    except OSError:
        return False


def _named(header: Header, prefix: str) -> bool:
    return header.id.startswith(prefix) or re.sub(r"^(session|agent|ses)[-_]", "", header.id).startswith(prefix)


def distinct(sessions: Iterable[Session]) -> list[Session]:
    """One of each session: of a log and its copy, the one that holds more."""
    fullest: dict[tuple[str, str], Session] = {}
    for session in sessions:
        key = session.header.harness, session.header.id
        if key not in fullest or session.fullness > fullest[key].fullness:
            fullest[key] = session
    return list(fullest.values())


def _by_id(shelf: Shelf, prefix: str) -> Session:
    ids: list[str] = []
    likely = [found for found in shelf.files if prefix[:8] in found.path]  # most logs are named after their session
    for files in (likely, [found for found in shelf.files if prefix[:8] not in found.path]):
        matches = []
        for session in shelf.read(files):
            ids.append(session.header.id)
            if _named(session.header, prefix):
                matches.append(session)
        matches = distinct(matches)
        exact = [session for session in matches if session.header.id == prefix]
        best = exact or [session for session in matches if session.header.role == "main"] or matches
        if len(best) > 1:
            raise UnreadableError(
                f"{prefix} starts {len(best)} ids: {', '.join(s.header.id for s in best[:3])}. Type more of it."
            )
        if best:
            return best[0]
    starts = {session_id[: len(prefix)]: session_id for session_id in ids}
    hint = nearest(prefix, list(starts)) if ids else ""
    raise UnreadableError(f"{prefix} is no file, and no session in {shelf.label} has that id. {hint}".strip())


def _likeliest(shelf: Shelf, failed: Callable[[Session], bool], machine: Machine | None) -> tuple[Session, str | None]:
    """The newest main session, or one that failed in the last day; in the usual places, this folder's come first."""
    since = time.time() - RECENT
    best: tuple[tuple[bool, bool, bool, bool, float, Fullness], Session] | None = None
    seen = 0
    for place, found in enumerate(shelf.files):
        if best and found.modified < since and best[0][0] and found.modified < best[0][4]:
            wants_this_folder = machine is not None and not best[0][2] and place < MOST_SEARCHED_FOR_FOLDER
            if best[0][3] or not wants_this_folder:
                break
        for session in shelf.read([found]):
            header = session.header
            ended = header.ended or found.modified
            here = machine is not None and project_folder(machine.home, header.folder) == Path.cwd()
            died = ended >= since and header.role == "main" and failed(session)
            # An old session of this folder's yields to one that has just died elsewhere.
            rank = (header.role == "main", died or (here and ended >= since), here, died, ended, session.fullness)
            seen += header.role == "main"
            if best is None or rank > best[0]:
                best = rank, session
    if best is None:
        raise shelf.nothing_found()
    (_, _, here, died, _, _), session = best
    if seen < 2 and machine is None:
        return session, None
    return session, f"the newest session{' of this folder' * here}{' that failed in the last day' * died}"


def _subagents(shelf: Shelf, parent: Session) -> tuple[Session, ...]:
    """They lie in the parent's file, or near it in files that were written while it ran."""
    header, log = parent.header, Path(parent.header.path)
    files = [found for found in shelf.files if found.path == header.path]
    if shelf.piped is None:
        folder = log.absolute().parent
        around = find_files([folder.parent if header.id in folder.name else folder])
        near = [f for f in islice(around, MOST_LISTED) if f.modified >= (header.started or 0) and deserves_mention(f)]
        own = files[0].modified if files else 0
        near.sort(key=lambda found: (header.id not in found.path, abs(found.modified - own)))
        files += [
            f for place, f in enumerate(near) if header.id in f.path or (place < MOST_NEAR and f.size < LARGEST_NEAR)
        ]
    children = (child for found in files for child in shelf.subagents_in(found) if child.header.parent == header.id)
    return tuple(sorted(distinct(children), key=lambda child: (child.header.started or 0, child.header.id)))
