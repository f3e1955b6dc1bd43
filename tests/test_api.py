"""The public API is documented, and consistent with the command line and the saved files."""

import ast
import doctest
import inspect
import json
import re
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

import costkit
from costkit import InputError, sampling
from costkit.cli import commands
from costkit.errors import convert_parameters_to_options

PACKAGE_DIRECTORY = Path(costkit.__file__).parent


def collect_public_callables():
    callables_by_name = {}
    for module in (costkit, sampling):
        for name in sorted(module.__all__):
            value = getattr(module, name)
            if callable(value):
                callables_by_name[name] = value
    return callables_by_name


def collect_option_names():
    option_names = set()
    for command in commands.commands.values():
        for parameter in command.params:
            option_names.update(name for name in parameter.opts if name.startswith("--"))
    return option_names


def iterate_string_literals():
    """Yield the relative path and the text of each string in the package, except docstrings."""
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstring_nodes = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            is_string = isinstance(node, ast.Constant) and isinstance(node.value, str)
            if is_string and node not in docstring_nodes:
                yield path.relative_to(PACKAGE_DIRECTORY), node.value


PUBLIC_CALLABLES = collect_public_callables()


@pytest.mark.parametrize("name", PUBLIC_CALLABLES)
def test_docstring_has_examples_that_pass(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The first doctest is the callable's, and any others belong to its methods.
    doctests = doctest.DocTestFinder().find(PUBLIC_CALLABLES[name], name, globs={})

    assert doctests[0].examples
    assert [test.name for test in doctests if doctest.DocTestRunner().run(test).failed] == []


@pytest.mark.parametrize(
    "name", sorted(PUBLIC_CALLABLES.keys() - {"InputError", "CostkitWarning", "Policy"})
)
def test_every_parameter_is_explicit_and_documented(name):
    parameters = inspect.signature(PUBLIC_CALLABLES[name]).parameters
    for parameter in parameters.values():
        assert parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)

    documented_names = []
    for entry in NumpyDocString(inspect.getdoc(PUBLIC_CALLABLES[name]))["Parameters"]:
        documented_names.extend(entry.name.split(", "))
    assert sorted(documented_names) == sorted(parameters)


@pytest.mark.parametrize("name", ["evaluate", "predict", "resample"])
def test_every_command_option_is_a_parameter_of_its_function(name):
    command_parameters = {parameter.name for parameter in commands.commands[name].params}
    function_parameters = set(inspect.signature(PUBLIC_CALLABLES[name]).parameters)

    assert command_parameters - function_parameters <= {"out", "as_json", "config", "fail_on"}


def test_every_parameter_in_a_message_has_an_option():
    parameter_names = set()
    for _, text in iterate_string_literals():
        parameter_names.update(re.findall(r"`([a-z_]+)[`=]", text))

    assert {
        convert_parameters_to_options(f"`{name}`") for name in parameter_names
    } <= collect_option_names()


def test_option_syntax_appears_only_in_cli_report_and_errors():
    top_level_names = set()
    for path, text in iterate_string_literals():
        if re.search(r"--[a-z]{2}", text):
            top_level_names.add(path.parts[0])

    assert top_level_names == {"cli", "report", "errors.py"}


def test_error_names_parameter_in_python_and_option_on_command_line(costkit_command):
    Path("t.csv").write_text("a,y\n1,no\n2,5,no\n3,yes\n")

    with pytest.raises(InputError, match="`skip_lines=3`"):
        costkit.evaluate("t.csv", "y")
    assert "--skip-line 3" in costkit_command("evaluate t.csv --target y", exit_code=2).stderr


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Give `no_header=True` or `min_recall`.", "Give --no-header or --min-recall."),
        ("The user's `drop='a b; rm'` isn't `keep`.", "The user's --drop 'a b; rm' isn't --keep."),
        ("Add `drop='`seed`'`.", "Add --drop '`seed`'."),
        (
            "There is no column '`seed`' or \"it's `out`\".",
            "There is no column '`seed`' or \"it's `out`\".",
        ),
    ],
)
def test_parameters_are_converted_to_options_except_in_quoted_text(message, expected):
    assert convert_parameters_to_options(message) == expected


def test_loaded_result_matches_results_json(evaluated_directory):
    result = costkit.Result.load(evaluated_directory / "out")
    document = json.loads((evaluated_directory / "out/results.json").read_text())

    savings = result.at(100).savings
    saved_recommendation = document["scenarios"][1]["recommended"]
    assert [savings.low, savings.high] == saved_recommendation["savings_interval"]
    assert savings.value == saved_recommendation["savings"]
    assert result.to_dict() == costkit.load_results(evaluated_directory / "out") == document
    assert costkit.pick(result.evaluation, 37) == costkit.pick(document, 37)


def test_records_are_immutable_and_have_a_readable_repr(evaluated_directory):
    recommendation = costkit.Result.load(evaluated_directory / "out").at(100)

    assert "savings=Estimate(value=0." in repr(recommendation)
    with pytest.raises(AttributeError, match="immutable"):
        recommendation.strategy = "flag-all"
