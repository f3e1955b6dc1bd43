"""Unmodified public data sets, from the directory in the environment variable COSTKIT_DATA."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from costkit.dataset.labels import encode_binary_labels
from costkit.errors import InputError
from costkit.io.loading import read_table

pytestmark = pytest.mark.skipif("COSTKIT_DATA" not in os.environ, reason="needs COSTKIT_DATA")
DATA_DIRECTORY = Path(os.environ.get("COSTKIT_DATA", ""))


@pytest.mark.parametrize(
    (
        "file_name",
        "target",
        "positive_label",
        "row_count",
        "positive_count",
        "numeric_column",
        "missing_count",
    ),
    [
        ("bank.csv", "y", "yes", 4521, 521, "balance", 0),
        ("Telco-Customer-Churn.csv", "Churn", "Yes", 7043, 1869, "TotalCharges", 11),
        (
            "default of credit card clients.csv",
            "default payment next month",
            "1",
            30000,
            6636,
            "AGE",
            0,
        ),
        ("healthcare-dataset-stroke-data.csv", "stroke", "1", 5110, 249, "bmi", 201),
    ],
)
def test_read_table_finds_known_counts_in_messy_file(
    file_name, target, positive_label, row_count, positive_count, numeric_column, missing_count
):
    path = DATA_DIRECTORY / "messy" / file_name

    frame = read_table(path, target)

    labels = encode_binary_labels(frame[target])
    assert len(frame) == row_count
    assert labels.names[1] == positive_label
    assert labels.codes.sum() == positive_count
    assert frame[numeric_column].dtype == "float64"
    assert frame[numeric_column].isna().sum() == missing_count
    assert list(read_table(path).columns) == list(frame.columns)


def test_read_table_requires_no_header_for_headerless_file():
    path = DATA_DIRECTORY / "messy" / "eighthr.data"
    with pytest.raises(InputError, match=r"`no_header=True`.*column74"):
        read_table(path, "class")

    frame = read_table(path, "column74", no_header=True)

    assert len(frame) == 2534
    assert encode_binary_labels(frame["column74"]).codes.sum() == 160
    assert frame["column1"][1] == pd.Timestamp("1998-01-02")
    assert set(frame.dtypes.iloc[1:-1]) == {np.dtype("float64")}


def test_read_table_matches_pandas_on_clean_files():
    for entry in json.loads((DATA_DIRECTORY / "manifest.json").read_text()):
        path = DATA_DIRECTORY / f"{entry['name']}.csv.gz"
        target = entry["target"]

        actual = read_table(path, target).drop(columns=target)

        expected = pd.read_csv(path, na_values=["?", " "]).drop(columns=target)
        assert list(actual.columns) == list(expected.columns)
        pd.testing.assert_frame_equal(
            actual.select_dtypes("number"), expected.select_dtypes("number").astype(float)
        )
