"""Which files may be logs: under given paths, or in the harnesses' usual places."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec import Struct

from ctxdoctor.harnesses.places import Machine
from ctxdoctor.harnesses.registry import harness, harnesses, keeper_of
from ctxdoctor.model.errors import UnreadableError

NEVER_HOLD_LOGS = frozenset({".git", "node_modules", "__pycache__", ".venv"})
SQLITE_SIDE_FILES = ("-wal", "-shm", "-journal")
LOG_SUFFIXES = frozenset({".json", ".jsonl", ".ndjson", ".db", ".sqlite", ".sqlite3", ".zst", ".zstd", ".gz", ".zip"})


class Found(Struct, frozen=True, gc=False):
    path: str
    size: int = 0
    modified: float = 0  # for a store, also of its write-ahead log
    named: bool = False  # given by the user, and not met in a folder
    problem: str | None = None  # why it, or the folder that it is, cannot be opened


def usual_places(machine: Machine, only: str | None = None) -> list[Path]:
    wanted = [harness(only)] if only else harnesses()
    return list(dict.fromkeys(path for each in wanted for path in each.places(machine) if os.path.exists(path)))  # noqa: PTH110


def find_files(paths: Iterable[Path]) -> Iterator[Found]:
    """Each file once, in a fixed order, whatever links lead to it."""
    seen: set[tuple[int, int]] = set()
    for path in paths:
        try:
            path.stat()
        except (OSError, ValueError) as error:
            reason = "no such file or folder" if isinstance(error, FileNotFoundError | ValueError) else _reason(error)
            raise UnreadableError(f"{path}: {reason}") from error
        yield from _under(str(path), seen, named=True)


def _under(top: str, seen: set[tuple[int, int]], *, named: bool) -> Iterator[Found]:
    pending = [top]
    while pending:
        path = pending.pop()
        try:
            status = os.stat(path)  # noqa: PTH116 - Path objects double the cost of listing 50,000 files
            if (identity := (status.st_dev, status.st_ino)) in seen:
                continue
            seen.add(identity)
            if status.st_mode & 0o170000 == 0o040000:
                names = sorted(os.listdir(path), reverse=True)  # noqa: PTH208
                wanted = (n for n in names if n not in NEVER_HOLD_LOGS and not n.endswith(SQLITE_SIDE_FILES))
                pending.extend(f"{path.rstrip(os.sep)}{os.sep}{name}" for name in wanted)
            else:
                yield Found(path, status.st_size, _modified(path, status.st_mtime), named and path == top)
        except OSError as error:
            yield Found(path, problem=_reason(error))


def _modified(path: str, own: float) -> float:
    wal = None if path.endswith(".jsonl") else Path(f"{path}-wal")
    return max(own, wal.stat().st_mtime) if wal and wal.exists() else own


def _reason(error: OSError) -> str:
    return (error.strerror or type(error).__name__).lower()


def is_side_file(found: Found) -> bool:
    """A config or sidecar, which a reader opens by itself and which is no session."""
    if found.named:
        return False
    path = Path(found.path).absolute()
    owner = keeper_of(path) if path.suffix == ".jsonl" else None  # to ask every harness, we must import every one
    return any(each.is_side_file(path) for each in ([owner] if owner else harnesses()))


def deserves_mention(found: Found) -> bool:
    """Whether a file that could not be read may have been a log. A folder holds much that plainly is not."""
    return found.named or found.problem is not None or not LOG_SUFFIXES.isdisjoint(Path(found.path).suffixes)
