"""The commands and snippets of every released manual run, after the changelog's upgrade steps.

`manuals/VERSION` holds the code blocks of that version's pages. Code that the current manual
repeats unchanged is run by `test_manual.py` and `test_api.py` instead.
"""

import doctest
from pathlib import Path

import pytest

from snippets import ROOT, read_code_blocks, run_code_blocks

RELEASED_PAGES = sorted(Path(__file__).parent.glob("manuals/*/*.md"))
CURRENT_PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]

# The upgrade steps in CHANGELOG.md that a released manual needs: removed code and its replacement.
UPGRADE_STEPS = {"result.pick(": "costkit.pick(result.evaluation, "}


def apply_upgrade_steps(code):
    for removed_code, replacement in UPGRADE_STEPS.items():
        code = code.replace(removed_code, replacement)
    return code


def get_page_id(page):
    return f"{page.parent.name}/{page.stem}"


def find_changed_pages():
    """Return the released pages whose code is in no current page and in no earlier release."""
    covered_blocks = [read_code_blocks(page) for page in CURRENT_PAGES]
    changed_pages = []
    for page in RELEASED_PAGES:
        blocks = read_code_blocks(page)
        if blocks and blocks not in covered_blocks:
            covered_blocks.append(blocks)
            changed_pages.append(page)
    return changed_pages


def find_changed_examples():
    """Return the doctest examples of released pages that the current reference lacks."""
    current_blocks = read_code_blocks(ROOT / "docs/reference.md", ["pycon"])
    changed_examples = []
    for page in RELEASED_PAGES:
        for index, (language, code) in enumerate(read_code_blocks(page, ["pycon"])):
            if (language, code) not in current_blocks:
                changed_examples.append(pytest.param(code, id=f"{get_page_id(page)}/{index}"))
    return changed_examples


@pytest.mark.parametrize(("removed_code", "replacement"), UPGRADE_STEPS.items())
def test_upgrade_step_is_in_the_changelog(removed_code, replacement):
    changelog_lines = (ROOT / "CHANGELOG.md").read_text("utf-8").splitlines()
    assert any(removed_code in line and replacement in line for line in changelog_lines)


@pytest.mark.parametrize("page", find_changed_pages(), ids=get_page_id)
def test_released_page_runs(page, costkit_command):
    run_code_blocks(page, costkit_command, transform_python=apply_upgrade_steps)


@pytest.mark.parametrize("code", find_changed_examples())
def test_released_reference_example_gives_documented_output(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    upgraded_code = apply_upgrade_steps(code)
    example = doctest.DocTestParser().get_doctest(upgraded_code, {}, "reference", None, 0)
    assert doctest.DocTestRunner().run(example).failed == 0
