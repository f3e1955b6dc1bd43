"""The contract that every sampler must satisfy."""

import inspect
import pickle
import re
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from imblearn.pipeline import Pipeline
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import costkit.sampling
from costkit.errors import CostkitWarning, InputError, convert_parameters_to_options
from costkit.sampling import SAMPLERS, SMOTE, Sampler

# The samplers that reach a target class size exactly.
COMBINED_SAMPLERS = ["smote-enn", "smote-tomek"]
SMOTE_VARIANTS = [name for name in SAMPLERS if "smote" in name and name not in COMBINED_SAMPLERS]
OVERSAMPLERS = ["oversample", "adasyn", *SMOTE_VARIANTS]
UNDERSAMPLERS = [
    "undersample",
    "near-miss",
    "near-miss-2",
    "instance-hardness",
    "cluster-centroids",
]

pytestmark = pytest.mark.filterwarnings("ignore::costkit.errors.CostkitWarning")


def make_sampler(name, seed=0):
    sampler = SAMPLERS[name](seed)
    if name == "instance-hardness":
        # The default forest is slow, and test_undersampling.py covers it.
        sampler.set_params(estimator=LogisticRegression(solver="newton-cg"), cv=2)
    return sampler


@pytest.fixture(params=SAMPLERS)
def sampler(request):
    return make_sampler(request.param)


@pytest.fixture
def numeric_data():
    """X and y for classes 0, 1 and 2, with 90, 15 and 45 rows."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat([0, 1, 2], [90, 15, 45]))
    X = rng.normal(size=(150, 4)) + y[:, None]
    return X, y


@pytest.fixture
def mixed_data(numeric_data):
    """A DataFrame with many dtypes and a non-default index, and a Series of text labels."""
    X, y = numeric_data
    rng = np.random.default_rng(1)
    missing_mask = np.arange(150) % 7 == 0
    columns = {
        "amount, EUR": np.where(missing_mask, np.nan, X[:, 0]),
        "small": X[:, 1].astype("float32"),
        "age": rng.integers(18, 90, 150).astype("uint8"),
        "visits": pd.array(rng.choice([1, 4, 9, None], 150), dtype="Int64"),
        "rate": pd.array(np.where(missing_mask, np.nan, X[:, 2]), dtype="Float32"),
        "arrow": pd.array(rng.integers(0, 9, 150), dtype="int32[pyarrow]"),
        "boxed": pd.Series(rng.integers(0, 9, 150), dtype=object).array,
        "mostly 0": pd.arrays.SparseArray(rng.integers(0, 3, 150)),
        "job": rng.choice(["cook", "clerk", None], 150),
        "size": pd.Categorical(rng.choice(["S", "L"], 150), ["S", "M", "L"], ordered=True),
        "member": X[:, 3] > 1,
        "opened": pd.date_range("2020", periods=150, tz="UTC"),
        "empty": np.nan,
        "constant": 0.1,
    }
    frame = pd.DataFrame(columns).set_axis(np.arange(150)[::-1] * 10)
    labels = pd.Series(np.array(["ok", "fraud", "check"])[y], frame.index, name="label")
    return frame, labels


def test_every_exported_sampler_class_has_a_command_line_name():
    exports = [getattr(costkit.sampling, name) for name in costkit.sampling.__all__]
    exported_classes = [value for value in exports if isinstance(value, type)]
    sampler_classes = {cls for cls in exported_classes if issubclass(cls, Sampler)}
    registered_classes = {type(factory(0)) for factory in SAMPLERS.values()}
    assert sampler_classes - {Sampler} == registered_classes


def test_docstring_describes_every_parameter_and_has_an_example(sampler):
    docstring = inspect.getdoc(sampler)
    documented_names = re.findall(r"^(\w+) : .+\n {4}\S", docstring, re.MULTILINE)
    assert sorted(documented_names) == sorted(sampler.get_params(deep=False))
    assert f">>> from costkit.sampling import {type(sampler).__name__}\n" in docstring


def test_parameters_are_keyword_only_except_categorical_features(sampler):
    parameters = inspect.signature(type(sampler)).parameters.values()
    positional_names = {
        parameter.name for parameter in parameters if parameter.kind != parameter.KEYWORD_ONLY
    }
    assert positional_names <= {"categorical_features"}


def test_subclass_with_custom_constructor_can_be_cloned_and_fitted(numeric_data):
    class HalfRatioSMOTE(SMOTE):
        def __init__(self, seed=0):
            super().__init__(sampling_strategy=0.5, random_state=seed)
            self.seed = seed

    class DerivedSMOTE(HalfRatioSMOTE):
        pass

    _, y_resampled = clone(DerivedSMOTE(3)).fit_resample(*numeric_data)
    assert np.bincount(y_resampled).tolist() == [90, 45, 45]


@pytest.mark.parametrize("dtype", ["float64", "float32", "int16"])
def test_fit_resample_preserves_array_dtypes_and_records_source_rows(sampler, numeric_data, dtype):
    X, y = numeric_data
    X = (X * 50).astype(dtype)
    y = y.astype("int8")
    X.flags.writeable = False
    y.flags.writeable = False

    X_resampled, y_resampled = sampler.fit_resample(X, y)
    source_indices = sampler.sample_indices_
    copied_mask = ~sampler.synthetic_

    assert X_resampled.dtype == X.dtype
    assert y_resampled.dtype == y.dtype
    assert np.array_equal(y_resampled, y[source_indices])
    assert np.array_equal(X_resampled[copied_mask], X[source_indices[copied_mask]])
    assert set(y_resampled) == {0, 1, 2}
    assert (X_resampled.min(axis=0) >= X.min(axis=0)).all()
    assert (X_resampled.max(axis=0) <= X.max(axis=0)).all()


@pytest.mark.parametrize("scale", [False, True])
def test_fit_resample_preserves_frame_names_dtypes_and_values(sampler, mixed_data, scale):
    X, y = mixed_data
    X_original = X.copy()

    X_resampled, y_resampled = sampler.fit_resample(X, y, scale=scale)
    source_indices = sampler.sample_indices_
    copied_mask = ~sampler.synthetic_

    pd.testing.assert_frame_equal(X, X_original)
    pd.testing.assert_series_equal(X_resampled.dtypes, X.dtypes)
    pd.testing.assert_frame_equal(
        X_resampled[copied_mask].reset_index(drop=True),
        X.iloc[source_indices[copied_mask]].reset_index(drop=True),
    )
    assert X_resampled.index.equals(y_resampled.index)
    assert y_resampled.name == "label"
    assert y_resampled.tolist() == y.iloc[source_indices].tolist()
    assert X_resampled["opened"].isin(X["opened"]).all()
    assert X_resampled["job"].isin(X["job"]).all()
    assert (X_resampled["constant"] == 0.1).all()
    assert X_resampled["empty"].isna().all()
    assert list(sampler.get_feature_names_out()) == list(X.columns)


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array])
@pytest.mark.parametrize("zero_column_count", [0, 300])
def test_sparse_input_gives_the_dense_result(sampler, numeric_data, container, zero_column_count):
    X, y = numeric_data
    X = np.pad(X * (X > -1), ((0, 0), (0, zero_column_count)))
    X[::11, 0] = np.nan
    is_cluster_centroids = "voting" in sampler.get_params()
    if is_cluster_centroids:
        sampler.set_params(voting="soft")

    X_resampled, _ = sampler.fit_resample(container(X), y, scale=True)
    expected, _ = sampler.fit_resample(X, y, scale=True)

    assert type(X_resampled) is container
    if is_cluster_centroids:
        # In a cluster of two rows, rounding error decides which is the more central.
        assert X_resampled.shape == expected.shape
    else:
        np.testing.assert_allclose(X_resampled.toarray(), expected, atol=1e-12)


def test_fit_resample_preserves_lists_and_object_arrays(sampler, numeric_data):
    X, y = numeric_data
    records = [[round(row[0], 3), "high" if row[1] > 1 else "low"] for row in X.tolist()]

    list_result, y_resampled = sampler.fit_resample(records, y.tolist())
    assert type(list_result) is list
    assert type(y_resampled) is list
    assert {type(number) for number, _ in list_result} == {float}
    assert {category for _, category in list_result} <= {"high", "low"}

    array_result, _ = sampler.fit_resample(np.array(records, dtype=object), y)
    assert array_result.tolist() == list_result


def test_resample_matches_fit_resample_without_warnings_or_state_changes(sampler, numeric_data):
    X, y = numeric_data
    X[:, 3] = np.round(X[:, 3])
    X[::9, 0] = np.nan
    initial_state = dict(vars(sampler))

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        numeric_result = sampler.resample(X, y)
        mixed_result = sampler.resample(X.astype("float32"), y, categorical=np.arange(4) == 3)

    assert vars(sampler) == initial_state
    assert mixed_result.X.dtype == "float32"
    for class_code in range(3):
        resampled_categories = set(mixed_result.X[mixed_result.y == class_code, 3])
        assert resampled_categories <= set(X[y == class_code, 3])

    expected, _ = sampler.fit_resample(X, y)
    np.testing.assert_array_equal(numeric_result.X, expected)
    np.testing.assert_array_equal(numeric_result.source, sampler.sample_indices_)


def test_resample_accepts_unused_class_codes(sampler, numeric_data):
    X, y = numeric_data
    assert set(sampler.resample(X, y * 2).y) == {0, 2, 4}


def test_scaled_result_is_independent_of_column_units(sampler, numeric_data):
    X, y = numeric_data
    unit_factors = 2.0 ** np.array([0, 20, -9, 3])
    expected, _ = sampler.fit_resample(X, y, scale=True)
    X_resampled, _ = sampler.fit_resample(X * unit_factors, y, scale=True)
    np.testing.assert_allclose(X_resampled / unit_factors, expected)


def test_cloned_and_unpickled_samplers_return_the_same_rows(sampler, numeric_data):
    expected, _ = sampler.fit_resample(*numeric_data)
    for sampler_copy in (clone(sampler), pickle.loads(pickle.dumps(sampler))):
        X_resampled, _ = sampler_copy.fit_resample(*numeric_data)
        np.testing.assert_array_equal(X_resampled, expected)


@pytest.mark.parametrize("name", SAMPLERS)
@pytest.mark.parametrize("X", [np.zeros((5, 2)), np.arange(5.0)[:, None], np.full((5, 1), "a")])
def test_tiny_or_constant_table_keeps_both_classes(name, X):
    _, y_resampled = SAMPLERS[name](0).fit_resample(X, [0, 0, 1, 0, 1])
    assert set(y_resampled) == {0, 1}


def test_sampler_works_in_a_pipeline_under_grid_search(sampler, numeric_data):
    pipeline = Pipeline([("sampler", sampler), ("model", LogisticRegression())])
    search = GridSearchCV(pipeline, {"model__C": [1, 10]}, cv=2, error_score="raise")
    assert search.fit(*numeric_data).best_score_ > 0.4


def test_sampler_passes_scikit_learn_estimator_checks(sampler):
    check_estimator(sampler, on_skip=None)


@pytest.mark.parametrize(
    ("names", "strategy", "expected_sizes"),
    [
        (OVERSAMPLERS, "auto", [90, 90, 90]),
        (OVERSAMPLERS, "minority", [90, 90, 45]),
        (OVERSAMPLERS, "not minority", [90, 15, 90]),
        (OVERSAMPLERS, 0.4, [90, 36, 45]),
        (OVERSAMPLERS, {0: 91, 2: 50}, [91, 15, 50]),
        (OVERSAMPLERS, lambda y: {1: 2 * sum(y == 1)}, [90, 30, 45]),
        (UNDERSAMPLERS, "auto", [15, 15, 15]),
        (UNDERSAMPLERS, "all", [15, 15, 15]),
        (UNDERSAMPLERS, "majority", [15, 15, 45]),
        (UNDERSAMPLERS, "not majority", [90, 15, 15]),
        (UNDERSAMPLERS, 0.25, [60, 15, 45]),
        (UNDERSAMPLERS, {0: 7, 1: 3}, [7, 3, 45]),
    ],
)
def test_class_sizes_match_sampling_strategy_exactly(numeric_data, names, strategy, expected_sizes):
    for name in names:
        sampler = make_sampler(name).set_params(sampling_strategy=strategy)
        _, y_resampled = sampler.fit_resample(*numeric_data)
        assert np.bincount(y_resampled).tolist() == expected_sizes, name


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1], [2]], [0, 0], "only one class, 0"),
        ([[1], [2]], [0, 1, 1], "2 rows but y has 3"),
        ([[1], [2], [3]], ["a", "b", None], "y is missing in 1 rows"),
        ([[1], [2]], [0.5, 1], "continuous"),
        ([1, 2], [0, 1], "reshape"),
        ([[1], [2, 3]], [0, 1], "differ in length"),
        (np.empty((0, 2)), [], "empty"),
        ([[1], [2]], [[1, 1], [0, 1]], "one label per row"),
    ],
)
def test_invalid_data_raises_input_error(sampler, X, y, message):
    with pytest.raises(InputError, match=message):
        sampler.fit_resample(X, y)


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("smote", {"sampling_strategy": "minorty"}, "Did you mean 'minority'"),
        ("smote", {"sampling_strategy": "majority"}, "never changes the majority"),
        ("smote", {"sampling_strategy": 1.5}, "at most 1"),
        ("smote", {"sampling_strategy": {1: 3}}, "at least 15"),
        ("smote", {"sampling_strategy": {7: 30}}, "no class 7"),
        ("smote", {"sampling_strategy": [1]}, "gives no sizes"),
        ("undersample", {"sampling_strategy": {1: 16}}, "from 0 to 15"),
        ("enn", {"sampling_strategy": 0.5}, "has no target size"),
        ("smote", {"k_neighbors": 0}, "k_neighbors=0"),
        ("enn", {"kind_sel": "most"}, "Choose from"),
        ("borderline-smote", {"min_majority": 10}, "below m_neighbors"),
        ("smote-nc", {"categorical_features": [4]}, "no column 4"),
        ("oversample", {"shrinkage": -1}, "0 or more"),
        ("cost-rejection", {"class_costs": {0: 1}}, "omits a class"),
        ("instance-hardness", {"cv": 1}, "2 or more"),
        ("smote-enn", {"smote": "yes"}, "not a sampler"),
    ],
)
def test_invalid_parameter_raises_input_error(numeric_data, name, parameters, message):
    sampler = make_sampler(name).set_params(**parameters)
    with pytest.raises(InputError, match=message):
        sampler.fit_resample(*numeric_data)


@pytest.mark.parametrize(("name", "strategy"), [("smote", "most"), ("smote", 1e99), ("enn", 0.5)])
def test_invalid_strategy_message_converts_to_command_line_option(numeric_data, name, strategy):
    sampler = make_sampler(name).set_params(sampling_strategy=strategy)
    with pytest.raises(InputError) as error_info:
        sampler.fit_resample(*numeric_data)

    command_line_message = convert_parameters_to_options(str(error_info.value))
    assert "--sampling-strategy" in command_line_message
    assert "`" not in command_line_message


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_infinity_in_a_matrix_raises_with_the_column_index(container):
    with pytest.raises(InputError, match="Column 1 holds infinity"):
        make_sampler("smote").fit_resample(container([[0, 1], [2, np.inf]]), [0, 1])


def test_infinity_in_a_frame_raises_with_the_column_name(mixed_data):
    X, y = mixed_data
    with pytest.raises(InputError, match="'small' holds infinity"):
        make_sampler("smote").fit_resample(X.assign(small=np.inf), y)


def test_fit_resample_preserves_one_hot_labels(numeric_data):
    X, y = numeric_data
    _, y_resampled = make_sampler("smote").fit_resample(X, np.eye(3)[y])
    assert y_resampled.sum(axis=0).tolist() == [90, 90, 90]


def test_fit_resample_attributes_warnings_to_the_caller():
    with pytest.warns(CostkitWarning) as warning_records:
        make_sampler("smote").fit_resample(np.arange(5.0)[:, None], [0, 0, 0, 1, 1])
    assert warning_records[0].filename == __file__


def test_import_does_not_load_slow_scikit_learn_modules():
    slow_modules = "{'sklearn.svm', 'sklearn.cluster', 'sklearn.ensemble', 'sklearn.neighbors'}"
    code = f"import sys, costkit.sampling; assert not {slow_modules} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
