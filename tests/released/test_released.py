"""Files saved by a released version load without loss, and reproduce that version's outputs."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest

import costkit
from costkit.policy.serialization import deserialize, read_document, to_builtins
from costkit.results.monitoring import MonitoringFindings

RELEASED_DIRECTORY = Path(__file__).parent
ENVELOPE_KEYS = {"format", "kind", "checksum"}
FORMAT_4_TAGS = """
    constant expected-cost threshold most-probable numbers levels
    quantile ordinal datetime probability score target one-hot text
    code codes match difference duration ratio product deviation
    trees forest linear points bagging column
"""


def parametrize_directories(pattern):
    """Return a decorator that runs a test for every case with a file that matches `pattern`."""
    directories = sorted(file.parent for file in RELEASED_DIRECTORY.glob(pattern))
    return pytest.mark.parametrize(
        "directory", directories, ids=lambda path: f"{path.parent.name}/{path.name}"
    )


for_each_policy = parametrize_directories("format-*/*/policy.json")
for_each_results = parametrize_directories("format-*/*/results.json")
for_each_monitoring = parametrize_directories("format-*/*/monitor.json")


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def read_content(path):
    """Return the saved document without its format, kind and checksum."""
    return {key: value for key, value in read_json(path).items() if key not in ENVELOPE_KEYS}


def assert_contains(actual, expected, path=""):
    """Assert that every expected value is there under the same keys. Further keys are allowed."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value, f"{path}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{path}/{index}")
    elif isinstance(expected, float):
        assert abs(actual - expected) <= 1e-8, path
    else:
        assert actual == expected, path


def test_pinned_policies_contain_every_tag_of_format_4():
    text = "".join(
        file.read_text("utf-8") for file in RELEASED_DIRECTORY.glob("format-4/*/policy.json")
    )
    assert set(re.findall(r'"type":"([a-z-]+)"', text)) == set(FORMAT_4_TAGS.split())


@parametrize_directories("format-4/*/policy.json")
def test_loaded_policy_keeps_every_value(directory):
    policy = costkit.Policy.load(directory)
    assert_contains(to_builtins(policy), read_content(directory / "policy.json"))


@for_each_policy
@pytest.mark.filterwarnings("ignore:Levels that the policy does not know")
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_policy_predicts_pinned_answers(directory, is_saved_again, tmp_path):
    policy = costkit.Policy.load(directory)
    if is_saved_again:
        policy.save(tmp_path / "policy.json")
        policy = costkit.Policy.load(tmp_path)
    # Reasons quote the user estimator's score in full, and pandas 3.0 would drop its last digits.
    frame = pd.read_csv(directory / "rows.csv", converters={"mine": float})
    for case in read_json(directory / "answers.json")["predict"]:
        if case["answer"] is None:
            with pytest.raises(costkit.InputError):
                policy.predict(frame, **case["request"])
        else:
            actual = policy.predict(frame, **case["request"])
            expected = pd.DataFrame(case["answer"])
            pd.testing.assert_frame_equal(actual[list(expected)], expected, atol=1e-8, rtol=0)


@for_each_policy
def test_predict_command_writes_pinned_decisions(directory, costkit_command):
    costkit_command(["predict", str(directory), str(directory / "rows.csv"), "--out", "out.csv"])
    expected = read_json(directory / "answers.json")["predict"][0]["answer"]
    assert pd.read_csv("out.csv")["decision"].tolist() == expected["decision"]


@for_each_results
def test_loaded_results_keep_every_value(directory):
    expected = read_content(directory / "results.json")
    if directory.parent.name == "format-1":
        del expected["schedule"]  # Its tags are migrated. The pinned picks cover its content.
    assert_contains(costkit.load_results(directory), expected)
    # In another language than the stored one, the checks are run again, with any new ones.
    assert costkit.checklist(directory, lang="en").count("\n- [") == len(expected["checks"])


@for_each_results
def test_results_give_pinned_picks(directory):
    for expected in read_json(directory / "answers.json")["pick"]:
        actual = costkit.pick(directory, expected["ratio"])
        # The wording of the summary may change, except for the ratio that it starts with.
        summary_prefix = expected.pop("summary").split(": ")[0]
        assert actual["summary"].startswith(summary_prefix)
        assert_contains(actual, expected)


@for_each_monitoring
def test_loaded_findings_keep_every_value(directory):
    findings = deserialize(read_document("monitor", directory), MonitoringFindings)
    assert_contains(to_builtins(findings), read_content(directory / "monitor.json"))


@for_each_monitoring
def test_monitor_gives_pinned_verdict_and_measurements(directory):
    actual = costkit.monitor(directory, directory / "labelled.csv.gz").to_dict()
    expected = read_content(directory / "monitor.json")
    assert actual.keys() >= expected.keys()
    for key in ("verdict", "coverage", "strategy", "promised", "overall", "slices"):
        assert_contains(actual[key], expected[key], key)
