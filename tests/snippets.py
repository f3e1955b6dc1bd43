"""Runs the code blocks of a Markdown page."""

import re
import shlex
import shutil
from pathlib import Path

ROOT = Path(__file__).parents[1]

_FENCED_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def read_code_blocks(page, languages=("python", "toml", "sh")):
    """Return the (language, code) pairs of the page's fenced blocks in `languages`."""
    blocks = _FENCED_BLOCK.findall(page.read_text("utf-8"))
    return [(language, code) for language, code in blocks if language in languages]


def run_code_blocks(page, costkit_command, transform_python=None):
    """Run the page's blocks in order, in the working directory.

    A `toml` block is saved as costs.toml. The code of a `python` block is first passed through
    `transform_python`, if that is given.
    """
    shutil.copytree(ROOT / "examples", "examples")
    namespace = {}
    for language, code in read_code_blocks(page):
        if language == "python":
            exec(transform_python(code) if transform_python else code, namespace)
        elif language == "toml":
            Path("costs.toml").write_text(code)
        else:
            _run_shell_block(code, costkit_command)


def _run_shell_block(code, costkit_command):
    """Run each costkit command. It must exit with 0, unless its line ends in `# exit N`."""
    joined_lines = code.replace("\\\n", " ")
    for line in re.findall("^costkit (.*)", joined_lines, re.MULTILINE):
        arguments, _, exit_code = line.partition("# exit ")
        costkit_command(shlex.split(arguments), int(exit_code or 0))
