"""The process that renders the reports for the `evaluate` command."""

import os
import subprocess
import sys

import pytest

from costkit.report.rendering import render_reports
from costkit.report.worker import open_report_renderer

from samples import evaluate_table, make_payments


@pytest.fixture
def worker_renderer(monkeypatch):
    """A renderer in a second process, as a fresh command on two cores gets it."""
    with monkeypatch.context() as patch:
        patch.setattr(os, "process_cpu_count", lambda: 2)
        patch.delitem(sys.modules, "matplotlib", raising=False)
        with open_report_renderer(jobs=None) as renderer:
            patch.undo()
            assert renderer is not render_reports
            yield renderer


def test_worker_renders_the_same_reports(worker_renderer):
    evaluation = evaluate_table(make_payments(600)[0], models="logistic").evaluation
    assert worker_renderer(evaluation, "fa") == render_reports(evaluation, "fa")


def test_error_in_the_worker_raises_in_the_caller(worker_renderer):
    with pytest.raises(RuntimeError, match="exited with code 1"):
        worker_renderer(None, "en")


def test_worker_exits_silently_if_no_request_arrives():
    command = [sys.executable, "-m", "costkit.report.worker"]
    completed = subprocess.run(command, input=b"", capture_output=True, check=True)
    assert completed.stdout == completed.stderr == b""


def test_one_job_starts_no_worker(monkeypatch):
    monkeypatch.delitem(sys.modules, "matplotlib", raising=False)
    with open_report_renderer(jobs=1) as renderer:
        assert renderer is render_reports
