"""A column that violates its profile stops a prediction, and ordinary variation does not."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import costkit
from costkit import CostkitWarning, InputError
from costkit.io import limits
from costkit.policy.profiles import ColumnProfile

from samples import evaluate_table, make_payments


def make_table(row_count, seed):
    """Return payments with a weight in kilograms, two flags and an uninformative column."""
    frame, _ = make_payments(row_count, seed, intercept=-2.5)
    rng = np.random.default_rng(seed + 9)
    is_new = (frame["label"] == "fraud") ^ (rng.random(row_count) < 0.3)
    is_abroad = is_new ^ (rng.random(row_count) < 0.3)
    return frame.drop(columns="b").assign(
        weight=(75 + 10 * frame["b"]).round(1),
        new=np.where(is_new, "yes", "no"),
        abroad=is_abroad.astype(int),
        unused=rng.lognormal(size=row_count),
    )


FRAME = make_table(1500, seed=1)
MOSTLY_ZEROS = np.arange(1000).clip(900) - 900


@pytest.fixture(scope="module")
def policy():
    frame = make_table(4000, seed=0)
    return evaluate_table(frame, models="logistic", cost_fp=5, cost_fn="amount").policy


@pytest.mark.parametrize(
    "spellings", [("N", "Y"), (False, True), (0, 1), (" NO", "Yes "), ("0.0", "1.0"), ("f", "t")]
)
def test_predict_treats_boolean_spellings_as_equal(policy, spellings):
    respelled = FRAME.assign(
        new=np.take(spellings, FRAME["new"] == "yes"), abroad=np.take(spellings, FRAME["abroad"])
    )
    pd.testing.assert_frame_equal(policy.predict(respelled), policy.predict(FRAME))


@pytest.mark.parametrize(
    ("column", "values", "observed_pattern"),
    [
        ("amount", FRAME["amount"] * 100, r"around 5,\d00"),
        ("weight", FRAME["weight"] * 2.2, r"around 1[67]0"),
        ("weight", FRAME["weight"] / 100, r"around 0\.7"),
        ("weight", -999, "100% negative"),
        ("weight", 0, "100% zeros"),
        ("new", (FRAME["new"] == "yes") + 1, r"3\d% unknown: '2'"),
        ("a", np.nan, "100% missing"),
        ("new", "", "100% missing"),
        ("new", FRAME["new"].map({"yes": "ja", "no": "nein"}), "100% unknown: 'nein', 'ja'"),
        ("channel", FRAME["channel"].replace("web", "online"), r"3\d% unknown: 'online'"),
    ],
)
def test_violation_raises_with_description_unless_accepted(
    policy, column, values, observed_pattern
):
    frame = FRAME.assign(**{column: values})
    message_pattern = f"'{column}' has changed. In training: .* Now: {observed_pattern}"
    with pytest.raises(InputError, match=message_pattern):
        policy.predict(frame)
    with warnings.catch_warnings(action="ignore", category=CostkitWarning):
        assert len(policy.predict(frame, accept_change=column.upper())) == len(frame)


@pytest.mark.parametrize(
    "frame",
    [
        pytest.param(
            FRAME.assign(amount=FRAME["amount"] * 2, a=FRAME["a"] + 1, weight=FRAME["weight"] + 12),
            id="drift",
        ),
        pytest.param(
            FRAME.assign(a=FRAME["a"].mask(FRAME.index % 3 == 0)), id="more missing values"
        ),
        pytest.param(
            FRAME.assign(amount=FRAME["amount"].mask(FRAME.index == 7, 1e12)), id="outlier"
        ),
        pytest.param(FRAME.assign(amount=FRAME["amount"] * 100, a=np.nan)[:20], id="small batch"),
        pytest.param(
            FRAME.query("channel == 'web' and new == 'yes' and abroad == 1"), id="one segment"
        ),
        pytest.param(FRAME.query("label == 'fraud'"), id="only positives"),
    ],
)
def test_predict_accepts_ordinary_variation(policy, frame):
    assert len(policy.predict(frame)) == len(frame)


@pytest.mark.parametrize(
    ("reference", "observed", "is_mismatch"),
    [
        pytest.param(np.arange(1000), np.arange(1000, 2000), False, id="counter"),
        pytest.param(np.arange(1000) % 24, np.arange(99) % 3, False, id="night hours"),
        pytest.param(np.arange(1000) % 365 + 1, np.arange(99) % 5 + 1, False, id="January days"),
        pytest.param(np.arange(1000) % 5 + 2020, np.full(99, 2025), False, id="next year"),
        pytest.param(
            np.linspace(-5, 25, 1000), np.linspace(-5, 25, 99) * 1.8 + 32, True, id="Fahrenheit"
        ),
        pytest.param(np.arange(1000) % 2, np.arange(99) % 2 + 1, True, id="flag as 1 and 2"),
        pytest.param(np.linspace(295, 305, 1000), np.linspace(22, 32, 99), True, id="Celsius"),
        pytest.param(MOSTLY_ZEROS, MOSTLY_ZEROS * 100, True, id="mostly 0, in cents"),
    ],
)
def test_find_mismatch_distinguishes_unit_change_from_passing_time(
    reference, observed, is_mismatch
):
    profile = ColumnProfile.from_column(pd.Series(reference, dtype=float), np.ones(len(reference)))
    is_unknown = np.zeros(len(observed), bool)
    mismatch = profile.find_mismatch(pd.Series(observed, dtype=float), is_unknown)
    assert (mismatch is not None) == is_mismatch


def test_find_mismatch_accepts_new_month_name():
    reference = pd.Series(["May", "Jun"] * 50, dtype="category")
    profile = ColumnProfile.from_column(reference, np.ones(100))
    observed = pd.Series(["Jul"] * 50, dtype="category")
    assert profile.find_mismatch(observed, is_unknown=np.ones(50, bool)) is None


def test_violation_in_unimportant_column_only_warns(policy):
    with pytest.warns(CostkitWarning, match="'unused' has changed.* hardly uses it"):
        policy.predict(FRAME.assign(unused=np.nan))


def test_unknown_levels_are_counted_in_a_warning(policy):
    with pytest.warns(CostkitWarning, match="does not know: 'channel' in 15 rows"):
        policy.predict(FRAME.assign(channel=FRAME["channel"].mask(FRAME.index < 15, "kiosk")))


@pytest.mark.parametrize(
    "options", ["", "--out q.csv", "--out q.csv --capacity 5", "--out directory"]
)
def test_predict_command_writes_nothing_after_late_violation(
    policy, costkit_command, monkeypatch, options
):
    monkeypatch.setattr(limits, "_BATCH_CELLS", 1000)
    policy.save("policy.json")
    frame = FRAME.assign(a=FRAME["a"].where(FRAME.index < 200))
    Path("parts").mkdir()
    for start in range(0, 1500, 500):
        frame[start : start + 500].to_parquet(f"parts/{start:04}.parquet")

    result = costkit_command(f"predict policy.json parts {options}", 2)

    assert result.stdout == ""
    assert sorted(path.name for path in Path().iterdir()) == ["parts", "policy.json"]
    assert "87% missing" in result.stderr
    costkit_command(f"predict policy.json parts {options} --accept-change a")


def test_sorted_file_is_validated_as_a_whole(policy, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "_BATCH_CELLS", 30_000)
    frame = make_table(40_000, seed=2).sort_values("amount")
    assert costkit.predict(policy, frame, tmp_path / "q.csv")["rows"] == 40_000
