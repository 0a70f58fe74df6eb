"""What every command shares: groups of flags as one object, and errors as one line and an exit code."""

import dataclasses
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Any

import typer

from ctxdoctor.model.errors import CtxdoctorError, UsageError


class ExitCode(IntEnum):
    THRESHOLD_MET = 1
    BAD_USAGE = 2
    NOTHING_READ = 3
    OUR_FAULT = 4


def command(run: Callable[..., None]) -> Callable[..., None]:
    """Shows Typer the fields of each dataclass parameter as flags of the command."""
    own = inspect.signature(run).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if dataclasses.is_dataclass(p.annotation)}
    flags = [
        flag
        for p in own
        for flag in (inspect.signature(groups[p.name]).parameters.values() if p.name in groups else [p])
    ]

    def guarded(**given: object) -> None:
        try:
            for name, group in groups.items():
                given[name] = group(**{field.name: given.pop(field.name) for field in dataclasses.fields(group)})
            run(**given)
            sys.stdout.flush()
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again on its way out
        except (typer.Exit, typer.Abort):
            raise
        except CtxdoctorError as error:
            raise _stop(
                str(error), ExitCode.BAD_USAGE if isinstance(error, UsageError) else ExitCode.NOTHING_READ
            ) from None
        except Exception as error:
            if os.environ.get("CTXDOCTOR_DEBUG"):
                raise
            message = f"a fault of our own ({type(error).__name__}). Please report it; CTXDOCTOR_DEBUG=1 shows where."
            raise _stop(message, ExitCode.OUR_FAULT) from None

    guarded.__signature__ = inspect.Signature([flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags])  # type: ignore[attr-defined]
    guarded.__annotations__ = {flag.name: flag.annotation for flag in flags}
    guarded.__doc__ = run.__doc__
    return guarded


def _stop(message: str, code: ExitCode) -> typer.Exit:
    warn(message.strip())
    return typer.Exit(code)


def warn(message: str) -> None:
    from ctxdoctor.reporters.text import plain

    print(f"ctxdoctor: {plain(message)}", file=sys.stderr)


def show(lines: Iterable[str]) -> None:
    print("\n".join(lines))


def fail_if(threshold: str | None, severities: Iterable[str]) -> None:
    """For --fail-on: a warning's threshold is also met by an error."""
    if threshold and not {"error", threshold}.isdisjoint(severities):
        sys.stdout.flush()
        raise typer.Exit(ExitCode.THRESHOLD_MET)
