"""Renders the reports in a second process, which loads matplotlib while the first one evaluates.

Importing matplotlib and compiling the templates take a tenth of a small run, and hold the global
interpreter lock, so a thread could not overlap them with other work.
"""

import gc
import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

lazy from costkit.report.rendering import preload_reports, render_reports
lazy from costkit.results.evaluation import Evaluation

type ReportRenderer = Callable[[Evaluation, str], dict[str, str]]


@contextmanager
def open_report_renderer(jobs: int | None) -> Iterator[ReportRenderer]:
    """Yield an equivalent of `render_reports`, for one call.

    It is that function itself if `jobs` allows one core only, or if matplotlib is already loaded.
    """
    if jobs == 1 or os.process_cpu_count() == 1 or "matplotlib" in sys.modules:
        yield render_reports
        return

    process = subprocess.Popen(
        # The worker gets this process's import path, to which -P adds nothing.
        [sys.executable, "-P", "-m", __name__],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # Ctrl-C reaches only this process. If that dies, the worker reads no request, and exits.
        start_new_session=True,
    )
    with process:
        try:
            yield partial(_request_reports, process)
        finally:
            process.kill()


def _request_reports(
    process: subprocess.Popen[bytes], evaluation: Evaluation, language: str
) -> dict[str, str]:
    response, _ = process.communicate(pickle.dumps((evaluation, language)))
    if process.returncode != 0:
        raise RuntimeError(f"The report worker exited with code {process.returncode}.")
    return pickle.loads(response)


def _serve_request() -> None:
    gc.disable()  # The process is short-lived, and most of its objects come from imports.
    preload_reports()
    request = sys.stdin.buffer.read()
    if request:
        evaluation, language = pickle.loads(request)
        pickle.dump(render_reports(evaluation, language), sys.stdout.buffer)
        sys.stdout.flush()
    os._exit(0)  # The caller waits for the exit, and the interpreter's teardown takes 0.1 s.


if __name__ == "__main__":
    _serve_request()
