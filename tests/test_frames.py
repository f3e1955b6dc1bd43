"""polars and Arrow inputs give outputs of the same library, and labels keep their type."""

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import clone, config_context
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import costkit
from costkit import CostkitWarning, CostMatrix, CostSensitiveClassifier, InputError
from costkit.sampling import SMOTE, RandomUnderSampler

from samples import evaluate_table, make_payments

TIMESTAMPS = pd.date_range("2024-01-01", periods=600, freq="7h", tz="Europe/Paris").to_series()
FRAME = make_payments(600, intercept=-2.5)[0].assign(
    seen=TIMESTAMPS.sample(frac=1, random_state=0).array,
    visits=pd.array([None, 1, 5] * 200, "Int64"),
)
parametrize_backends = pytest.mark.parametrize(
    "convert_frame", [pl.from_pandas, pa.table], ids=["polars", "arrow"]
)


@pytest.fixture(scope="module")
def pandas_result():
    return evaluate_table(FRAME, models="logistic")


@parametrize_backends
def test_evaluate_and_predict_match_pandas_and_return_input_backend(convert_frame, pandas_result):
    table = convert_frame(FRAME)

    result = evaluate_table(table, models="logistic")
    decisions = result.policy.predict(table)

    assert result.evaluation.scenarios == pandas_result.evaluation.scenarios
    for output in (decisions, result.table(), result.out_of_fold()):
        assert type(output) is type(table)
    assert pa.table(decisions).to_pydict() == pandas_result.policy.predict(FRAME).to_dict("list")


@parametrize_backends
@pytest.mark.parametrize("sampler", [SMOTE(random_state=0), RandomUnderSampler(random_state=0)])
def test_fit_resample_preserves_backend_and_schema(convert_frame, sampler):
    table = convert_frame(FRAME.astype({"channel": "category"}))

    X, y = sampler.fit_resample(table, table["label"])

    assert type(X) is type(table)
    assert X.schema == table.schema
    assert type(y) is type(table["label"])
    expected, _ = sampler.fit_resample(FRAME, FRAME["label"])
    assert pa.table(X)["a"].to_pylist() == expected["a"].tolist()
    assert pa.table(X)["visits"].null_count == expected["visits"].isna().sum()


@parametrize_backends
def test_estimator_score_is_independent_of_backend(convert_frame):
    X = FRAME[["a", "b", "amount"]]
    y = FRAME["label"].to_numpy(str)
    ensemble = costkit.BalancedBaggingClassifier(LogisticRegression(), 2, random_state=0)
    classifier = CostSensitiveClassifier(ensemble, costs=CostMatrix(fp=2, fn="amount"))

    score = clone(classifier).fit(convert_frame(X), y).score(convert_frame(X), y)

    assert score == classifier.fit(X, y).score(X, y)


def test_user_pipeline_receives_polars_input():
    pipeline = make_pipeline(FunctionTransformer(lambda X: X.select("a")), LogisticRegression())
    result = evaluate_table(
        pl.from_pandas(FRAME), models=["logistic", {"user": pipeline}], drop="b"
    )
    assert result.out_of_fold()["probability_user"].null_count() == 0


def test_evaluate_rejects_lazy_frame():
    with pytest.raises(InputError, match="collect"):
        evaluate_table(pl.from_pandas(FRAME).lazy())


def test_set_output_selects_sampler_output_container():
    X = FRAME[["a", "b"]]
    y = FRAME["label"]

    sampler = clone(SMOTE().set_output(transform="pandas"))
    pandas_output, _ = sampler.fit_resample(X.to_numpy(), y)
    assert list(pandas_output) == ["x0", "x1"]

    with config_context(transform_output="polars"):
        polars_output, _ = SMOTE().fit_resample(X, y)
    assert polars_output.schema == dict.fromkeys("ab", pl.Float64)


@pytest.mark.parametrize(("negative", "positive"), [(0, 1), (False, True), (1.0, -1.0)])
def test_decisions_of_policy_trained_on_csv_compare_equal_to_labels(tmp_path, negative, positive):
    features = FRAME[["a", "b"]]
    frame = features.assign(label=FRAME["label"].map({"ok": negative, "fraud": positive}))
    frame.to_csv(tmp_path / "t.csv", index=False)
    result = evaluate_table(tmp_path / "t.csv", models="logistic", ratios=1)
    result.policy.save(tmp_path / "policy.json")
    policy = costkit.Policy.load(tmp_path)
    loaded_frame = costkit.read_table(tmp_path / "t.csv", "label")

    inputs_and_labels = [
        (frame, frame["label"]),
        (features, frame["label"]),
        (loaded_frame, loaded_frame["label"]),
    ]
    for X, y in inputs_and_labels:
        assert (policy.predict(X)["decision"] == y).mean() > 0.8
    assert (result.out_of_fold()["decision"] == frame["label"]).mean() > 0.8


def test_reader_notes_appear_in_result_and_prediction_warnings(pandas_result):
    last_note = pandas_result.notes[-1]
    assert "Took 'fraud'" in last_note
    assert last_note in repr(pandas_result)
    with pytest.warns(CostkitWarning, match="'N/A' as missing: 'a'"):
        pandas_result.policy.predict(FRAME[:2].assign(a=["1", "N/A"]))
