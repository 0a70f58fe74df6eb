"""What `audit` and `list` share: their flags, and a progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxdoctor.cli.command import warn
from ctxdoctor.cli.options import HarnessName

if TYPE_CHECKING:
    from ctxdoctor.fleet.survey import Fleet, Survey


@dataclass(frozen=True)
class Selection:
    """Which sessions, and how to get at them."""

    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            readable=False,
            help="Logs, stores or folders. Left out, the usual places are searched.",
        ),
    ] = None
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="Active at or after this: 2026-03-01 (UTC), 12h, 7d or 2w.")
    ] = None
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Begun before this time, or by this day.")] = None
    harness: HarnessName = None
    model: Annotated[str | None, typer.Option(metavar="TEXT", help="With this in a provider/model.")] = None
    project: Annotated[
        str | None, typer.Option(metavar="TEXT", help="With this in the project's folder; . is the current one.")
    ] = None
    workers: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Processes to read with. Left out, one for each core.")
    ] = None
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Neither read nor write the cache.")] = False

    def survey(self) -> "Survey":
        from ctxdoctor.fleet.examine import Reading
        from ctxdoctor.fleet.filters import filters_of
        from ctxdoctor.fleet.runner import Runner
        from ctxdoctor.fleet.survey import Survey

        filters = filters_of(self.since, self.until, self.model, self.project)
        runner = Runner(self.workers, may_fork=True)
        return Survey(self.paths or (), Reading(self.harness), filters, runner, not self.no_cache, False)

    def check(self, fleet: "Fleet") -> None:
        """That no session matches is an answer. That none could be read is an error."""
        fleet.check_read(self.paths or ())
        if not fleet.entries:
            warn("no session matches the filters")


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """On a terminal's stderr, from the first report of work that is not yet done, and gone afterwards."""
    updates: list[Callable[..., None]] = []

    def advance(done: int, total: int) -> None:
        if not updates and done < total and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, refresh_per_second=4))
            updates.append(partial(bar.update, bar.add_task(label)))
        for update in updates:
            update(completed=done, total=total)

    with ExitStack() as stack:
        yield advance
