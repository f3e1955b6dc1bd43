"""Encoding of a target column as class codes."""

import numpy as np
import pandas as pd
import pytest

from costkit.dataset.labels import encode_binary_labels, encode_listed_labels
from costkit.errors import InputError


def make_column(*values):
    return pd.Series(values, name="y")


@pytest.mark.parametrize(
    ("values", "expected_names", "expected_codes"),
    [
        (["ok", "fraud", "ok"], ("ok", "fraud"), [0, 1, 0]),
        (["Yes", "No", "YES ", "No", "no"], ("No", "Yes"), [1, 0, 1, 0, 0]),
        (["1", "1.0", "1.", "0"], ("1", "0"), [0, 0, 0, 1]),
        (["yes", "no"], ("no", "yes"), [1, 0]),
        ([-1, 1], ("-1", "1"), [0, 1]),
        ([False, True], ("False", "True"), [0, 1]),
        (["a", None, "b", "?", "a", "NA"], ("a", "b"), [0, -1, 1, -1, 0, -1]),
        (["EU", "NA", "EU"], ("EU", "NA"), [0, 1, 0]),
    ],
)
@pytest.mark.parametrize("dtype", [object, "category"])
def test_binary_encoding_defaults_to_minority_label_as_positive(
    values, expected_names, expected_codes, dtype
):
    labels = encode_binary_labels(make_column(*values).astype(dtype))
    assert labels.names == expected_names
    assert labels.codes.tolist() == expected_codes
    assert any(repr(expected_names[1]) in note for note in labels.notes)


@pytest.mark.parametrize("positive", [[1], [True], ["1.0"], 1, "1"])
def test_binary_encoding_matches_positive_given_as_number_boolean_or_text(positive):
    for column in (make_column("1", "1", "0"), make_column(True, True, False)):
        assert encode_binary_labels(column, positive).codes.tolist() == [1, 1, 0]


@pytest.mark.parametrize(
    ("positive", "negative"), [(["LOST", "late"], []), (["lost", "late"], ["paid"])]
)
def test_binary_encoding_merges_several_positive_labels(positive, negative):
    labels = encode_binary_labels(make_column("late", "paid", "lost", "paid"), positive, negative)
    assert labels.names == ("paid", "lost or late")
    assert labels.codes.tolist() == [1, 0, 1, 0]


def test_binary_encoding_merges_several_negative_labels():
    column = make_column("late", "paid", "lost", "paid")
    labels = encode_binary_labels(column, negative=["paid", "late"])
    assert labels.codes.tolist() == [0, 0, 1, 0]


def test_binary_encoding_uses_weights_for_minority_label_and_unlabelled_count():
    labels = encode_binary_labels(make_column("a", "a", "b", None), weights=np.array([1, 1, 50, 7]))
    assert labels.names == ("b", "a")
    assert "7 rows with no label" in labels.notes[0]


@pytest.mark.parametrize(
    ("values", "arguments", "expected_message"),
    [
        (["a", "b"], {}, "Neither.*`positive`"),
        (["a", "A"], {}, r"only one label, 'a' \(2 rows\)"),
        ([None, ""], {}, "no labels"),
        (["a", "a", "b", "c"], {}, r"'a' \(2 rows\), 'b' \(1 row\), 'c' \(1 row\).*`negative`"),
        (["a", "b", "c"], {"positive": ["a"]}, "3 labels"),
        (["a", "b", "c"], {"positive": ["a"], "negative": ["b"]}, "3 labels"),
        (["a", "b"], {"positive": ["z"]}, "no label 'z'.*`positive`"),
        (["a", "b"], {"positive": ["a"], "negative": ["A"]}, "both"),
        (["a", "b"], {"positive": ["a", "b"]}, "assigned to one class"),
    ],
)
def test_binary_encoding_raises_unless_labels_form_two_classes(values, arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        encode_binary_labels(make_column(*values), **arguments)


def test_listed_encoding_follows_the_given_order_and_notes_absent_labels():
    labels = encode_listed_labels(make_column("1.0", "3", None, "3"), ["3", "2", "1"])
    assert labels.names == ("3", "2", "1.0")
    assert labels.codes.tolist() == [2, 0, -1, 0]
    assert "No row has the label '2'." in labels.notes


def test_listed_encoding_raises_for_an_unlisted_label():
    with pytest.raises(InputError, match=r"do not list 'c' \(2 rows\)"):
        encode_listed_labels(make_column("a", "b", "c", "c"), ["a", "b"])


def test_listed_encoding_raises_for_two_spellings_of_one_label():
    with pytest.raises(InputError, match="spellings of one label"):
        encode_listed_labels(make_column("a", "b"), ["a", "A", "b"])
