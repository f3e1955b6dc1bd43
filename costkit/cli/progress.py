"""Progress and notes on standard error: a live bar on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click
lazy from rich.console import Console
lazy from rich.progress import BarColumn
lazy from rich.progress import Progress as RichProgress

from costkit.errors import convert_parameters_to_options
from costkit.progress import Progress

_MIN_SECONDS_BETWEEN_LINES = 5


class _LineProgress(Progress):
    """Prints a line at the end of each stage, and at intervals during it."""

    def __init__(self) -> None:
        self._last_line_time = time.monotonic()

    def step(self, stage: str, done: int, total: int | None = None) -> None:
        elapsed_seconds = time.monotonic() - self._last_line_time
        if done == total or elapsed_seconds > _MIN_SECONDS_BETWEEN_LINES:
            self._last_line_time = time.monotonic()
            self.note(f"{stage}: {_format_count(done, total)}")

    def note(self, text: str) -> None:
        click.echo(convert_parameters_to_options(text), err=True)


class _BarProgress(Progress):
    """Updates one progress bar, and prints notes above it."""

    def __init__(self, bar: RichProgress) -> None:
        self._bar = bar
        self._task_id = bar.add_task("Starting", total=None, count="")

    def step(self, stage: str, done: int, total: int | None = None) -> None:
        count = _format_count(done, total)
        self._bar.update(self._task_id, description=stage, completed=done, total=total, count=count)

    def note(self, text: str) -> None:
        self._bar.console.out(convert_parameters_to_options(text), highlight=False)


@contextmanager
def show_progress(*, allow_bar: bool = True) -> Iterator[Progress]:
    """Yield a `Progress` that draws a bar if `allow_bar` and standard error is a terminal."""
    if not (allow_bar and sys.stderr.isatty()):
        yield _LineProgress()
        return

    columns = ("{task.description}", BarColumn(), "{task.fields[count]}")
    with RichProgress(*columns, console=Console(stderr=True), transient=True) as bar:
        yield _BarProgress(bar)


def _format_count(done: int, total: int | None) -> str:
    return f"{done:,} rows" if total is None else f"{done} of {total}"
