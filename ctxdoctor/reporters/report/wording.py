"""Durations and dates as a report writes them."""

from collections.abc import Sequence
from datetime import UTC, datetime


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours:,} h {minutes} min" if hours else f"{minutes} min"


def dated(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"


def clocks(times: Sequence[float | None]) -> list[str]:
    """With the day only where it changes."""
    written, day = [], None
    for moment in (None if time is None else datetime.fromtimestamp(time, UTC) for time in times):
        new_day = moment and day != moment.date()
        written.append(f"{f'{moment.day} {moment:%b} ' * bool(new_day)}{moment:%H:%M}" if moment else "")
        day = moment.date() if moment else day
    return written
