"""Parsing and formatting of model and strategy identifiers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from costkit.decision.strategy_id import BUILT_IN_MODEL_NAMES, ModelId, SourceKind, StrategyId
from costkit.models.model import MODELS


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("blend/smote", ModelId(SourceKind.BUILT_IN, "blend", "smote")),
        ("mine/none", ModelId(SourceKind.USER_ESTIMATOR, "mine")),
        ("score:blend/none", ModelId(SourceKind.SCORE_COLUMN, "blend")),
    ],
)
def test_parse_identifies_the_source(text, expected):
    assert ModelId.parse(text) == expected
    assert str(expected) == text


@given(st.text())
def test_score_column_of_any_name_survives_a_round_trip(column):
    model_id = ModelId(SourceKind.SCORE_COLUMN, column)
    assert ModelId.parse(str(model_id)) == model_id


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("blend/none/0.5", StrategyId(ModelId(SourceKind.BUILT_IN, "blend"), "0.5")),
        ("flag-none", StrategyId(None, "flag-none")),
        ("always-hold/review", StrategyId(None, "always-hold/review")),
    ],
)
def test_strategy_text_survives_a_round_trip(text, expected):
    assert StrategyId.parse(text) == expected
    assert str(expected) == text


def test_built_in_names_are_those_of_the_models():
    assert tuple(MODELS) == BUILT_IN_MODEL_NAMES
