"""Saving and loading a policy, and migrating one from an earlier format."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from costkit import InputError, Policy
from costkit.decision.rules import MostProbable, Threshold
from costkit.policy.serialization import deserialize, serialize

from samples import evaluate_table, make_mixed_type_table, make_payments

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released"


def read_policy_document(directory):
    return json.loads((directory / "policy.json").read_text("utf-8"))


@pytest.mark.parametrize(
    "options", [{}, {"treatments": "bagging"}, {"min_recall": 1}, {"score": ["risk", "points"]}]
)
def test_loaded_policy_predicts_as_fitted_policy(options, tmp_path):
    frame = make_mixed_type_table(800).rename(
        columns={"a": "type", "b": "t[0]", "amount": "amount, EUR"}
    )
    policy = evaluate_table(frame, **options).policy

    policy.save(tmp_path / "p.json")
    loaded_policy = Policy.load(tmp_path / "p.json")

    for ratio in (1, 10, 37, 1000):
        expected = policy.predict(frame, ratio)
        pd.testing.assert_frame_equal(loaded_policy.predict(frame, ratio), expected)


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"cost_ratio": 2}, "checksum does not match"), ({"format": 99}, "Upgrade costkit")],
)
def test_load_rejects_edited_or_newer_policy(evaluated_directory, tmp_path, changes, message):
    document = read_policy_document(evaluated_directory / "out")
    (tmp_path / "policy.json").write_text(json.dumps(document | changes))
    with pytest.raises(InputError, match=message):
        Policy.load(tmp_path)


@pytest.mark.parametrize("unreleased_format", [2, 3])
def test_deserialize_rejects_unreleased_format(unreleased_format):
    document = read_policy_document(RELEASED_DIRECTORY / "format-4/defaults")
    with pytest.raises(InputError, match=f"format {unreleased_format}"):
        deserialize(document | {"format": unreleased_format}, Policy)


def test_predictions_are_independent_of_json_key_order(evaluated_directory, tmp_path):
    document = read_policy_document(evaluated_directory / "out")
    (tmp_path / "policy.json").write_text(json.dumps(document, sort_keys=True, indent=1))
    frame, _ = make_payments(200)

    expected = Policy.load(evaluated_directory / "out").predict(frame)
    pd.testing.assert_frame_equal(Policy.load(tmp_path).predict(frame), expected)


def test_deserialize_reports_path_of_invalid_value(evaluated_directory):
    document = read_policy_document(evaluated_directory / "out")
    document["schedule"]["choices"][0]["rule"] = {"type": "os.system"}
    with pytest.raises(InputError, match=r"damaged.*choices\[0\]\.rule"):
        deserialize(document, Policy)


@pytest.mark.parametrize(
    ("stored_rule", "expected_rule"),
    [
        ({"type": "Likeliest", "actions": [0, 1]}, MostProbable((0, 1))),
        ({"type": "Cut", "threshold": {"type": "infinity", "sign": -1}}, Threshold(-1e300)),
    ],
)
def test_migration_converts_format_1_rule_absent_from_pinned_files(stored_rule, expected_rule):
    document = read_policy_document(RELEASED_DIRECTORY / "format-1/table")
    document["schedule"]["choices"][0]["rule"] = stored_rule
    assert deserialize(document, Policy).schedule.choices[0].rule == expected_rule


@pytest.mark.parametrize(
    ("directory_name", "expected"),
    [
        ("format-1/bagging", False),
        ("format-1/smote", False),
        ("format-1/classes", False),
        ("format-1/scores", True),
        ("format-4/bagging", True),
        ("format-4/forest", True),
        ("format-4/scorecard", True),
    ],
)
def test_model_supports_contributions_only_if_file_has_training_statistics(
    directory_name, expected
):
    policy = Policy.load(RELEASED_DIRECTORY / directory_name)
    resaved_policy = deserialize(serialize("policy", policy), Policy)
    models = [*policy.models.values(), *resaved_policy.models.values()]
    assert {model.supports_contributions for model in models} == {expected}


def test_migration_fills_fields_that_format_4_left_empty():
    """Version 0.2.0 wrote these empty fields when it saved a policy loaded from format 1."""
    directory = RELEASED_DIRECTORY / "format-4/defaults"
    document = read_policy_document(directory)
    for _, encoder in document["encoder"]["columns"]:
        if encoder["type"] == "ordinal":
            encoder["spellings"] = []
    for model in document["models"].values():
        for scorer in model["scorers"][0]:
            scorer["steps" if scorer["type"] == "trees" else "means"] = None

    policy = deserialize(document, Policy)

    assert not any(model.supports_contributions for model in policy.models.values())
    for _, encoder in serialize("policy", policy)["encoder"]["columns"]:
        if encoder["type"] == "ordinal":
            assert encoder["spellings"] == encoder["names"]


def test_predict_imports_no_training_or_report_library(evaluated_directory, tmp_path):
    program = (
        "import sys, costkit\n"
        "costkit.predict(*sys.argv[1:])\n"
        "print({'lightgbm', 'sklearn', 'matplotlib', 'jinja2'} & set(sys.modules))"
    )
    arguments = [
        evaluated_directory / "out",
        evaluated_directory / "payments.csv",
        tmp_path / "out.csv",
    ]
    output = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    assert output == "set()\n"
