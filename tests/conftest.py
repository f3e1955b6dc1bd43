"""Settings and fixtures for all tests."""

from contextlib import chdir

import pytest
from click.testing import CliRunner
from hypothesis import settings

import costkit
from costkit.cli import commands

from samples import make_payments

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--all-pairs", action="store_true", help="Test every pair of options separately."
    )


@pytest.fixture
def costkit_command(tmp_path, monkeypatch):
    """A function that runs a command line in a temporary directory and asserts its exit code."""
    monkeypatch.chdir(tmp_path)

    def run_command(arguments, exit_code=0, stdin=None):
        result = CliRunner().invoke(commands, arguments, input=stdin, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return run_command


@pytest.fixture(scope="session")
def evaluated_directory(tmp_path_factory):
    """A directory with payments.csv and, in out/, its default evaluation."""
    directory = tmp_path_factory.mktemp("evaluated")
    frame, _ = make_payments()
    frame.to_csv(directory / "payments.csv", index=False)
    with chdir(directory):
        costkit.evaluate("payments.csv", "label").write("out")
    return directory
