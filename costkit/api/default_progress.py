"""The default `Progress` of library calls: a bar in a notebook, and log records elsewhere."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape

from costkit.progress import Progress

_MIN_SECONDS_BETWEEN_UPDATES = 0.2


class _LoggingProgress(Progress):
    """Sends notes to the "costkit" logger, and ignores steps."""

    def note(self, text: str) -> None:
        logging.getLogger("costkit").info(text)


class _NotebookProgress(Progress):
    """Shows steps as an HTML progress bar in the output of a cell, and prints notes."""

    def __init__(self) -> None:
        display = sys.modules["IPython"].display.display
        self._display_handle = display({"text/plain": "Starting"}, raw=True, display_id=True)
        self._last_update_time = 0.0

    def step(self, stage: str, done: int, total: int | None = None) -> None:
        elapsed_seconds = time.monotonic() - self._last_update_time
        if done != total and elapsed_seconds <= _MIN_SECONDS_BETWEEN_UPDATES:
            return
        self._last_update_time = time.monotonic()

        if total:
            text = f"{stage}: {done:,} of {total:,}"
            bar = f'<progress value="{done}" max="{total}"></progress>'
        else:
            text = f"{stage}: {done:,} rows"
            bar = "<progress></progress>"
        self._update_display(text, f"{bar} {escape(text)}")

    def note(self, text: str) -> None:
        print(text)

    def clear_bar(self) -> None:
        self._update_display("", "")

    def _update_display(self, text: str, html: str) -> None:
        self._display_handle.update({"text/plain": text, "text/html": html}, raw=True)


@contextmanager
def open_progress(progress: Progress | None) -> Iterator[Progress]:
    """Yield `progress`, or the default for the current environment if it is None."""
    if progress is not None:
        yield progress
    elif _is_in_notebook():
        notebook_progress = _NotebookProgress()
        try:
            yield notebook_progress
        finally:
            notebook_progress.clear_bar()
    else:
        yield _LoggingProgress()


def _is_in_notebook() -> bool:
    """Return whether this process is an IPython kernel, without importing IPython."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
