"""Invalid options of `evaluate` raise an `InputError` with the cause or the fix."""

import numpy as np
import pytest

from costkit import CostMatrix, InputError

from samples import evaluate_table, make_payments, make_timestamped_payments


@pytest.mark.parametrize(
    ("options", "expected_cause"),
    [
        (
            {"ratios": [10], "cost_fp": 1, "cost_fn": 5},
            "`ratios` cannot be combined with `cost_fp`",
        ),
        ({"cost_fn": "amount"}, "both `cost_fp`"),
        ({"cost_fp": 0, "cost_fn": 5}, "nothing to decide"),
        ({"cost_fp": 1, "cost_fn": "channel"}, "does not hold numbers"),
        ({"score": "a", "models": "logistic"}, "`score` cannot be combined with `models`"),
        ({"treatments": "smot"}, "Did you mean 'smote'"),
        ({"costs": CostMatrix(fp=1, fn=np.ones(400))}, "Put them in a column"),
        ({"costs": CostMatrix(1 - np.eye(3))}, "rows for 3 labels, but column 'label' holds 2"),
        ({"costs": CostMatrix(fp=1, fn="label")}, "may not read the target"),
        ({"cost_fp": "-amount", "cost_fn": 5}, "may not cost less"),
        ({"max_rows": 0}, "`max_rows` is at least 1000"),
        ({"jobs": 0}, "`jobs` is a number of threads"),
        ({"capacity": "0.01%"}, "less than 1 of 400 rows"),
        ({"min_recall": 90}, "fraction between 0 and 1"),
        ({"weight": "a"}, "negative"),
        ({"time": "channel"}, "numbers or dates"),
        ({"group": "amount", "weight": "amount"}, "given to `group` and `weight`"),
        ({"group": "channel"}, "separate groups"),
        ({"drop": "amont"}, "Did you mean 'amount'"),
    ],
)
def test_error_for_invalid_options_names_the_cause(options, expected_cause):
    table, _ = make_payments(400)
    with pytest.raises(InputError, match=expected_cause):
        evaluate_table(table, **options)


@pytest.mark.parametrize(
    ("options", "expected_suggestion"),
    [
        ({"current": "channel"}, "1 and 0, yes and no"),
        ({"capacity": "5/day"}, "dates as `time`, or a `volume`"),
        ({"ratios": "200..50"}, r"50\.\.200"),
        ({"monotone": "a"}, "debt:up"),
        ({"monotone": "channel:up"}, "column of numbers"),
        ({"label_delay": "3d"}, "`time`"),
        ({"label_delay": "1y", "time": "day"}, "drop `label_delay`"),
        ({"segment": "chanel"}, "Did you mean"),
    ],
)
def test_error_for_an_invalid_value_suggests_a_valid_one(options, expected_suggestion):
    with pytest.raises(InputError, match=expected_suggestion):
        evaluate_table(make_timestamped_payments(), models="logistic", **options)
