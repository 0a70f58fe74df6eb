"""Codex CLI."""

from pathlib import Path

from ctxdoctor.harnesses.codex.config import LOG_FOLDERS, codex_home, configured
from ctxdoctor.harnesses.codex.policy import Codex063, Codex080, Codex100, Codex177
from ctxdoctor.harnesses.codex.reader import claims, read
from ctxdoctor.harnesses.harness import Harness
from ctxdoctor.harnesses.places import Machine


def places(machine: Machine) -> list[Path]:
    return [codex_home(machine) / name for name in LOG_FOLDERS]


def is_side_file(path: Path) -> bool:
    """All that Codex keeps outside its log folders: configs, credentials, indexes and caches."""
    if ".codex" not in path.parts:
        return False
    inside = path.parts[len(path.parts) - path.parts[::-1].index(".codex") :]
    return bool(inside) and inside[0] not in (*LOG_FOLDERS, "worktrees") and not path.name.startswith("rollout-")


HARNESS = Harness("codex", (Codex063, Codex080, Codex100, Codex177), claims, read, places, is_side_file, configured)
