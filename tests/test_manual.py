"""Tests of the examples, and of the manual's code blocks, links and coverage of the interface."""

import re
import runpy
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

import costkit
from costkit.cli import commands
from costkit.models.model import MODELS
from costkit.models.treatments import TREATMENTS

from snippets import ROOT, run_code_blocks

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE_SCRIPTS = sorted((ROOT / "examples").glob("[0-9]*.py"))
# The path and the anchor of a relative Markdown link. Either may be empty.
LINK_PATTERN = re.compile(r"\]\((?!http)([^)#]*)#?([^)]*)\)")


def find_heading_anchors(page):
    """Return the anchors that GitHub generates for the page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("script", EXAMPLE_SCRIPTS, ids=lambda script: script.stem)
def test_example_prints_conclusion_and_saves_its_figures(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(script.parent)

    runpy.run_path(script)

    output = capsys.readouterr().out
    assert "Conclusion: " in output
    for figure_path in re.findall("Figure: (.*)", output):
        assert Path(figure_path).stat().st_size > 0


def test_notebook_displays_results_and_saves_loadable_policy(tmp_path):
    notebook = nbformat.read(ROOT / "examples/own_pipeline.ipynb", as_version=4)

    NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [cell.get("outputs", []) for cell in notebook.cells]
    output_text = str(outputs).replace("\\'", "'")
    for fragment in ("<table", "costkit’s blend", "image/png", "Left out 'payment_id'", "it saves"):
        assert fragment in output_text
    policy = costkit.Policy.load(tmp_path / "outputs/notebook")
    assert policy.costs.labels == ["ok", "fraud"]


def test_committed_reference_matches_docstrings():
    build_reference = runpy.run_path(ROOT / "docs/make_reference.py")["build_reference"]
    assert (ROOT / "docs/reference.md").read_text() == build_reference()


def test_committed_demo_table_matches_make_fraud():
    demo_table = pd.read_csv(ROOT / "examples/simulated_fraud.csv")
    pd.testing.assert_frame_equal(demo_table, costkit.make_fraud())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code_blocks_of_page_run_in_order(page, costkit_command):
    """Run the python, toml and sh blocks. Console blocks need other files or machines."""
    run_code_blocks(page, costkit_command)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_of_page_point_to_existing_files_and_headings(page):
    for path, anchor in LINK_PATTERN.findall(page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in find_heading_anchors(target), f"{path}#{anchor}"


def test_manual_mentions_every_command_option_and_public_name():
    # The reference is excluded, because it lists every public name by construction.
    manual_text = "\n".join(page.read_text() for page in PAGES if page.stem != "reference")
    option_names = set()
    for command in commands.commands.values():
        for parameter in command.params:
            option_names.update(name for name in parameter.opts if "--" in name)

    expected_fragments = [f"costkit {name}" for name in commands.commands]
    for name in (*option_names, *MODELS, *TREATMENTS, *costkit.__all__):
        expected_fragments.append(f"`{name}")

    assert [fragment for fragment in expected_fragments if fragment not in manual_text] == []
