"""Screening of tables that have more numeric columns than rows."""

import numpy as np
import pandas as pd

from costkit.features.columns import ColumnView
from costkit.features.screening import screen_numeric_columns

from samples import evaluate_table

IS_POSITIVE = np.arange(200) < 40
WIDE_NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 1200))).add_prefix("x")


def test_screening_retains_monotone_u_shaped_missingness_and_required_columns():
    frame = WIDE_NOISE.assign(
        x1=WIDE_NOISE["x1"] + IS_POSITIVE,
        x2=WIDE_NOISE["x2"] * (1 + 3 * IS_POSITIVE),
        x3=WIDE_NOISE["x3"].mask(WIDE_NOISE.index < 20),
        x4=0.0,
    )
    kinds = dict.fromkeys(frame, "number")

    retained_kinds = screen_numeric_columns(ColumnView(frame), kinds, IS_POSITIVE, ["x4"])

    assert len(retained_kinds) == 401
    assert {"x1", "x2", "x3", "x4"} <= set(retained_kinds)


def test_evaluate_recommends_no_model_for_wide_noise():
    """Screening on all rows, instead of within each fold, would find spurious signal."""
    frame = WIDE_NOISE.assign(label=np.where(IS_POSITIVE, "fraud", "ok"))
    result = evaluate_table(frame.sample(frac=1, random_state=0), models="logistic", ratios=4)
    assert not result.at().uses_model
    assert len(result.policy.types) == 400
