"""Gradient-boosting learners, which use LightGBM, and the conversion of its models to arrays."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from costkit.dataset.splitters import Split
from costkit.decision.arrays import Floats
from costkit.errors import InputError
from costkit.models.boosted_trees import BoostedTrees
from costkit.models.training_set import TrainingSet
from costkit.seeds import create_row_rng

_BASE_PARAMS = {
    "objective": "binary",
    "min_data_in_leaf": 20,
    "lambda_l2": 1.0,
    "max_delta_step": 2.0,
    "feature_fraction": 0.5,
    "max_bin": 255,
    "max_cat_to_onehot": 32,
    "min_data_per_group": 20,
    "bin_construct_sample_cnt": 20_000,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}
_EXTRA_TREES_PARAMS = {
    "extra_trees": True,
    "min_data_in_leaf": 10,
    "lambda_l2": 0.5,
    "feature_fraction": 0.85,
}

# Split finding takes time proportional to features × bins, and fine bins gain little accuracy if
# there are many features.
_MAX_TOTAL_BINS = 5000
_MIN_BINS_PER_FEATURE = 31

# With fewer minority rows, early stopping is too noisy to beat a fixed number of rounds.
_MIN_MINORITY_COUNT_FOR_EARLY_STOPPING = 250
_VALIDATION_FOLD_COUNT = 5
_MIN_SEARCH_FRACTION = 0.25
_SEARCH_LEARNING_RATE = 0.2
_MAX_SEARCH_ROUNDS = 600
_EARLY_STOPPING_ROUNDS = 12

# Multiplier on `learning_rate * round_count` from early stopping: the final fit has more rows and
# a lower learning rate.
_FINAL_FIT_MULTIPLIER = 1.3
_FINAL_LEARNING_RATE = 0.1
_MIN_FINAL_ROUNDS = 100
_MAX_TOTAL_LEAVES = 40_000


class Booster(NamedTuple):
    """A fitted LightGBM model. It is converted to `BoostedTrees` only if a policy stores it."""

    lightgbm_model: Any

    def __call__(self, X: Floats) -> Floats:
        return self.lightgbm_model.predict(X, raw_score=True, num_threads=1)


class _Schedule(NamedTuple):
    round_count: int
    learning_rate: float


def fit_small_boosting(
    training_set: TrainingSet, *, seed: int, is_bag_member: bool = False
) -> Booster:
    """Fit a fixed, small number of shallow trees, for screening and diagnostics."""
    params = _BASE_PARAMS | {"num_leaves": 12, "max_bin": 63, "seed": seed}
    schedule = _Schedule(round_count=30, learning_rate=0.22)
    return _fit_booster(
        training_set, params, schedule, is_bag_member=is_bag_member, allow_early_stopping=False
    )


def fit_boosting(training_set: TrainingSet, *, seed: int, is_bag_member: bool = False) -> Booster:
    """Fit boosted trees whose size grows with the number of minority rows."""
    leaf_count = np.clip(training_set.minority_count // 25, 12, 31)
    params = _BASE_PARAMS | {"num_leaves": leaf_count, "seed": seed}
    schedule = _Schedule(round_count=50, learning_rate=0.15)
    return _fit_booster(training_set, params, schedule, is_bag_member=is_bag_member)


def fit_extra_boosting(
    training_set: TrainingSet, *, seed: int, is_bag_member: bool = False
) -> Booster:
    """Fit boosted trees with random thresholds, which give a smoother risk surface."""
    leaf_count = np.clip(training_set.minority_count // 12, 16, 63)
    params = _BASE_PARAMS | _EXTRA_TREES_PARAMS | {"num_leaves": leaf_count, "seed": seed + 1}
    schedule = _Schedule(round_count=70, learning_rate=0.17)
    return _fit_booster(training_set, params, schedule, is_bag_member=is_bag_member)


def _fit_booster(
    training_set: TrainingSet,
    params: dict[str, Any],
    schedule: _Schedule,
    *,
    is_bag_member: bool,
    allow_early_stopping: bool = True,
) -> Booster:
    """Train with `schedule`, or with one from early stopping if there are enough minority rows."""
    lightgbm = _import_lightgbm()
    params = _adapt_params(params, training_set, is_bag_member)
    dataset = lightgbm.Dataset(
        training_set.X,
        training_set.y,
        weight=training_set.weights,
        categorical_feature=np.flatnonzero(training_set.level_counts).tolist(),
        params=params,
    )

    if allow_early_stopping and training_set.can_hold_out(_MIN_MINORITY_COUNT_FOR_EARLY_STOPPING):
        rng = create_row_rng(params["seed"])
        split = training_set.splitter.hold_out(training_set.y, _VALIDATION_FOLD_COUNT, rng)
        # Tied times or a long label delay can leave a forward split too few positives to train on.
        if training_set.y[split.train].sum() >= _MIN_SEARCH_FRACTION * training_set.y.sum():
            schedule = _tune_schedule(training_set, dataset, params, split)
    if is_bag_member:
        # Averaging over the bags compensates for fewer and larger steps.
        schedule = _Schedule(schedule.round_count // 4, schedule.learning_rate * 2.5)

    params["learning_rate"] = schedule.learning_rate
    model = lightgbm.train(params, dataset, schedule.round_count, keep_training_booster=True)
    return Booster(model)


def _adapt_params(
    params: dict[str, Any], training_set: TrainingSet, is_bag_member: bool
) -> dict[str, Any]:
    """Return a copy of `params` with the settings that depend on `training_set`."""
    feature_count = len(training_set.level_counts)
    max_bin = np.clip(_MAX_TOTAL_BINS // feature_count, _MIN_BINS_PER_FEATURE, params["max_bin"])
    params = params | {"max_bin": max_bin}
    if training_set.monotone_directions:
        params["monotone_constraints"] = [
            training_set.monotone_directions.get(feature, 0) for feature in range(feature_count)
        ]
    if is_bag_member:
        params["min_data_in_leaf"] = min(20, len(training_set.y) // 8 + 1)
    return params


def _tune_schedule(
    training_set: TrainingSet, dataset: Any, params: dict[str, Any], split: Split
) -> _Schedule:
    """Derive the final schedule from early stopping at a high learning rate."""
    best_round_count = _find_best_round_count(dataset, params, split)
    total_step = _FINAL_FIT_MULTIPLIER * _SEARCH_LEARNING_RATE * best_round_count

    max_round_count = _MAX_TOTAL_LEAVES * training_set.size_fraction / params["num_leaves"]
    capped_round_count = min(total_step / _FINAL_LEARNING_RATE, max_round_count)
    round_count = int(max(capped_round_count, _MIN_FINAL_ROUNDS))
    learning_rate = min(total_step / round_count, _SEARCH_LEARNING_RATE)
    return _Schedule(round_count, learning_rate)


def _find_best_round_count(dataset: Any, params: dict[str, Any], split: Split) -> int:
    """Return the number of rounds with the lowest loss on the test rows of `split`."""
    search_params = params | {
        "learning_rate": _SEARCH_LEARNING_RATE,
        "early_stopping_round": _EARLY_STOPPING_ROUNDS,
    }
    model = _import_lightgbm().train(
        search_params,
        dataset.subset(split.train.tolist()),
        _MAX_SEARCH_ROUNDS,
        valid_sets=[dataset.subset(split.test.tolist())],
        keep_training_booster=True,
    )
    return model.best_iteration


def _import_lightgbm() -> ModuleType:
    try:
        import lightgbm
    except OSError as error:
        raise InputError(
            "LightGBM needs the OpenMP library: run `brew install libomp` on macOS or "
            "`apt-get install libgomp1` on Debian, or go without it: `models='logistic'`."
        ) from error
    return lightgbm


class _TreeSplit(NamedTuple):
    """One entry of each per-split array of `BoostedTrees`."""

    tree_index: int
    feature: int
    threshold: float
    left_categories: int
    missing_goes_left: bool
    leaf_bounds: tuple[int, int, int]
    mean_changes: tuple[float, float]


def convert_lightgbm_model(model_dump: dict[str, Any]) -> BoostedTrees:
    """Convert the result of LightGBM's `dump_model`."""
    leaf_values_by_tree = []
    splits: list[_TreeSplit] = []
    for tree_index, tree in enumerate(model_dump["tree_info"]):
        leaf_values: list[float] = []
        _collect_subtree(tree["tree_structure"], tree_index, leaf_values, splits)
        leaf_values_by_tree.append(leaf_values)

    max_leaf_count = max(map(len, leaf_values_by_tree))
    values = np.zeros((len(leaf_values_by_tree), max_leaf_count))
    for tree_index, leaf_values in enumerate(leaf_values_by_tree):
        values[tree_index, : len(leaf_values)] = leaf_values

    return BoostedTrees(
        values=values,
        tree_indices=np.array([split.tree_index for split in splits], int),
        features=np.array([split.feature for split in splits], int),
        thresholds=np.array([split.threshold for split in splits], float),
        left_categories=np.array([split.left_categories for split in splits], int),
        missing_goes_left=np.array([split.missing_goes_left for split in splits], bool),
        leaf_bounds=np.array([split.leaf_bounds for split in splits], int).reshape(-1, 3),
        mean_changes=np.reshape([split.mean_changes for split in splits], (-1, 2)).round(4),
    )


def _collect_subtree(
    node: dict[str, Any], tree_index: int, leaf_values: list[float], splits: list[_TreeSplit]
) -> None:
    """Append the leaves under `node` to `leaf_values`, in order, and its splits to `splits`."""
    if "leaf_value" in node:
        leaf_values.append(round(node["leaf_value"], 6))
        return

    start = len(leaf_values)
    _collect_subtree(node["left_child"], tree_index, leaf_values, splits)
    middle = len(leaf_values)
    _collect_subtree(node["right_child"], tree_index, leaf_values, splits)
    end = len(leaf_values)

    mean_output = _get_mean_output(node)
    left_change = _get_mean_output(node["left_child"]) - mean_output
    right_change = _get_mean_output(node["right_child"]) - mean_output
    threshold, left_categories, missing_goes_left = _parse_condition(node)
    split = _TreeSplit(
        tree_index,
        node["split_feature"],
        threshold,
        left_categories,
        missing_goes_left,
        leaf_bounds=(start, middle, end),
        mean_changes=(left_change, right_change),
    )
    splits.append(split)


def _get_mean_output(node: dict[str, Any]) -> float:
    """Return a node's mean output, rounded to six significant digits.

    Pickling a LightGBM model keeps only those digits of an internal value. The rounding makes the
    result independent of whether the model was fitted in another process.
    """
    value = node.get("leaf_value", node.get("internal_value"))
    return float(f"{value:.6g}")


def _parse_condition(node: dict[str, Any]) -> tuple[float, int, bool]:
    """Return a split's threshold, its mask of left categories, and whether NaN goes left."""
    threshold = node["threshold"]
    if node["decision_type"] == "==":
        left_categories = sum(1 << int(code) for code in threshold.split("||"))
        return 0, left_categories, False
    if node["missing_type"] == "NaN":
        return threshold, 0, node["default_left"]
    # If a feature had no missing values in training, LightGBM treats NaN as 0, which is the median.
    return threshold, 0, threshold >= 0
