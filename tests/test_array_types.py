"""mypy distinguishes boolean from integer arrays under the project's configuration."""

import subprocess
import sys

import pytest

from snippets import ROOT

pytest.importorskip("mypy")

ILL_TYPED_PROGRAM = """
from costkit.decision.arrays import Floats, Ints

def decide(gain: Floats) -> Ints:
    return gain > 0
"""


def test_mypy_rejects_boolean_array_returned_as_integer_actions(tmp_path):
    program_path = tmp_path / "program.py"
    program_path.write_text(ILL_TYPED_PROGRAM)

    command = [sys.executable, "-m", "mypy", program_path]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)

    assert "program.py:5: error: Incompatible return value type" in process.stdout
