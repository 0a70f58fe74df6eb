"""What a harness's folder offers to the rest of the program."""

from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import Struct

from ctxdoctor.containers.logfile import LogFile
from ctxdoctor.harnesses.places import Machine
from ctxdoctor.model.events import Setup
from ctxdoctor.model.policy import Policy
from ctxdoctor.model.session import Session


class Harness(Struct, frozen=True):
    """`HARNESS` in a harness's `__init__.py`."""

    name: str
    policies: tuple[type[Policy], ...]  # oldest first
    claims: Callable[[LogFile], bool]  # whether a file is one of its logs, by content alone
    read: Callable[[LogFile], Iterable[Session]]
    places: Callable[[Machine], Iterable[Path]]  # folders and files where its logs usually are
    is_side_file: Callable[[Path], bool]  # its configs, sidecars and other files that are no session, by path alone
    configured: Callable[[Machine], Iterable[Setup]]  # one for each model in its config
