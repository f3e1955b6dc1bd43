"""Fixtures for the tests of the command-line interface."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture
def cli(costkit_command, evaluated_directory):
    """`costkit_command` in a directory with payments.csv and, in out/, its evaluation."""
    shutil.copytree(evaluated_directory, ".", dirs_exist_ok=True)
    return costkit_command


@pytest.fixture
def snapshot():
    """A function that returns the content of every file under the working directory, by path."""

    def read_all_files():
        return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}

    return read_all_files
