"""`CostSensitiveClassifier`: out-of-fold calibration and least-cost decisions for any estimator."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import field
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import check_cv
from sklearn.utils import Tags, check_random_state, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import (
    assert_all_finite,
    check_is_fitted,
    column_or_1d,
    validate_data,
)
lazy import pandas as pd

from costkit.dataset.groupings import encode_groups
from costkit.dataset.splitters import Split, StratifiedSplitter
from costkit.decision.arrays import Floats, Ints, validate_weights
from costkit.decision.calibration import Calibration, get_scored_classes
from costkit.decision.calibrators import CALIBRATORS
from costkit.decision.costs import CostMatrix
from costkit.decision.log_odds import ScoreScaler, compute_rank_preserving_logit
from costkit.decision.strategy_id import ModelId, SourceKind
from costkit.errors import InputError, build_unknown_name_error
from costkit.estimators.scoring import (
    convert_to_cost_matrix,
    get_default_class_order,
    has_label_actions,
    match_cost_actions,
    match_cost_classes,
    score_savings,
    validate_splittable_costs,
)
from costkit.frames import take_rows
from costkit.models.bagging import compute_soft_vote
from costkit.models.cross_validation import CrossValidator, SplitScores
from costkit.sampling.parameters import DataclassEstimator, find_sample_weight_parameter


class CostSensitiveClassifier(ClassifierMixin, MetaEstimatorMixin, DataclassEstimator):
    """Fits an estimator in each fold, calibrates on the held-out rows, and averages the fits.

    Its `score` is the savings under its costs, so a search needs no `scoring`.

    Parameters
    ----------
    estimator : classifier, optional
        With `predict_proba` or `decision_function`. By default logistic regression.
    costs : CostMatrix, optional
        By default every error costs 1. Unless the matrix names its labels, class 1 is `pos_label`,
        or with more classes they follow `classes_`. Costs per row are columns or formulas, which
        read `X` as it is passed to this classifier, so put any scaling inside `estimator`.
    sampler : sampler, optional
        Resamples the training part of each fold.
    calibration : {"platt", "bayesian-platt", "isotonic", "none"}, default "platt"
        The calibration method. `evaluate` uses "bayesian-platt".
    pos_label : label, optional
        The positive one of two classes. By default the minority class.
    cv : int, splitter or iterable, default 5
        The number of stratified folds, or any `cv` that scikit-learn accepts.
    n_jobs : int, optional
        The number of folds to fit in parallel, as for joblib.
    random_state : int, default 0
        The seed for assigning rows to folds.

    Examples
    --------
    >>> from costkit import CostMatrix, CostSensitiveClassifier, make_fraud
    >>> payments = make_fraud()
    >>> X, y = payments[["amount", "hour", "account_days"]], payments["outcome"]
    >>> model = CostSensitiveClassifier(costs=CostMatrix(fp=1, fn=10)).fit(X, y)
    >>> at_ratio_10 = model.predict(X)
    >>> at_ratio_100 = model.predict(X, CostMatrix(fp=1, fn=100))
    >>> bool((at_ratio_10 == "fraud").sum() < (at_ratio_100 == "fraud").sum())
    True
    """

    estimator: Any = field(default=None, kw_only=False)
    costs: CostMatrix | None = None
    sampler: Any = None
    calibration: str = "platt"
    pos_label: Any = None
    cv: Any = 5
    n_jobs: int | None = None
    random_state: int | None = 0

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit and calibrate. The costs are validated, but do not affect the fit.

        Parameters
        ----------
        X, y, sample_weight : array-like
            As for the estimator.
        groups : array-like, optional
            Rows that share a value stay in one fold. A splitter in `cv` receives them unchanged.
        """
        if self.calibration not in CALIBRATORS:
            raise build_unknown_name_error("calibration", self.calibration, CALIBRATORS)
        validate_data(self, X, y, skip_check_array=True)
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        X, y, groups = indexable(X, y, groups)

        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = validate_weights(sample_weight, len(codes))
        splits = self._build_splits(X, codes, groups)

        class_totals = np.bincount(codes, weights)
        self._class_order = get_default_class_order(self.classes_, class_totals, self.pos_label)
        self.pos_label_ = self.classes_[self._class_order[1]] if len(self.classes_) == 2 else None
        self._validate_costs(X)

        fit_weights = None if sample_weight is None else weights
        fit_split = partial(self._fit_split, X, np.asarray(y), fit_weights)
        test_indices, scores, self.estimators_ = _cross_fit(fit_split, splits, self.n_jobs)

        ordered_codes = self._class_order[codes]
        self._fit_calibration(scores, ordered_codes[test_indices], weights[test_indices])
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return calibrated probabilities, with columns in the order of `classes_`."""
        check_is_fitted(self)
        fold_probabilities = (self._predict_fold(estimator, X) for estimator in self.estimators_)
        probabilities = compute_soft_vote(fold_probabilities, np.ones(len(self.estimators_)))
        if probabilities.ndim == 2:
            return probabilities
        return np.column_stack([1 - probabilities, probabilities])[:, self._class_order]

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    def decide(self, X: Any, costs: CostMatrix | None = None) -> Ints:
        """Return the index of each row's cheapest action. Other `costs` need no refit."""
        probabilities = self.predict_proba(X)
        costs = self._resolve_costs(costs)
        row_costs = costs.for_rows(X)
        class_indices = match_cost_classes(costs, self.classes_, self._class_order)
        return row_costs.decide(probabilities[:, class_indices])

    def predict(self, X: Any, costs: CostMatrix | None = None) -> np.ndarray:
        """Return each row's label of least expected cost. Other `costs` need no refit."""
        actions = self.decide(X, costs)
        costs = self._resolve_costs(costs)
        if not has_label_actions(costs):
            raise InputError("These costs have actions that are not labels. Use decide().")

        class_indices = match_cost_classes(costs, self.classes_, self._class_order)
        class_by_action = match_cost_actions(costs, class_indices)
        return self.classes_[class_by_action[actions]]

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the fraction of the cheapest constant action's cost that the decisions save."""
        check_is_fitted(self)
        return score_savings(self, X, y, sample_weight, costs=self._resolve_costs(), pos_label=None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._get_estimator()).input_tags
        return tags

    def _get_estimator(self) -> Any:
        return LogisticRegression(max_iter=1000) if self.estimator is None else self.estimator

    def _resolve_costs(self, override: Any = None) -> CostMatrix:
        """Return `override`, which alone may hold per-row arrays, or else the stored costs."""
        if override is not None:
            return convert_to_cost_matrix(override)
        if self.costs is None:
            return CostMatrix(1 - np.eye(len(self.classes_)))
        return validate_splittable_costs(self.costs)

    def _validate_costs(self, X: Any) -> None:
        """Raise if the stored costs do not fit `classes_` or the columns of `X`."""
        costs = self._resolve_costs()
        match_cost_classes(costs, self.classes_, self._class_order)
        if not costs.labels:
            costs.for_rows(X).validate_error_costs()

    def _build_splits(self, X: Any, codes: Ints, groups: Any) -> list[Split]:
        """Return the splits that `cv` specifies. Each training set must hold every class."""
        class_counts = np.bincount(codes)
        if len(class_counts) < 2:
            raise InputError("Fitting needs two classes or more, but y has one class at most.")
        if class_counts.min() < 2:
            smallest_class = self.classes_.tolist()[class_counts.argmin()]
            raise InputError(
                f"The class {smallest_class!r} has only 1 sample. "
                "Calibration on held-out rows needs at least 2 of each class."
            )

        if isinstance(self.cv, Integral) and int(self.cv) >= 2:
            splits = _split_stratified(codes, groups, int(self.cv), self.random_state)
        else:
            splits = _split_with_cv(self.cv, X, self.classes_[codes], groups)

        if any(len(np.unique(codes[split.train])) < len(class_counts) for split in splits):
            raise InputError(
                "A fold has no rows of one class to learn from. Give other folds as cv."
            )
        return splits

    def _fit_split(
        self, X: Any, y: np.ndarray, weights: Floats | None, split: Split
    ) -> tuple[Any, Floats]:
        """Return an estimator fitted on the training rows of `split`, and its test scores."""
        estimator = clone(self._get_estimator())
        X_train = take_rows(X, split.train)
        y_train = y[split.train]
        train_weights = None if weights is None else weights[split.train]

        if self.sampler is not None:
            sampler = clone(self.sampler)
            X_train, y_train = sampler.fit_resample(X_train, y_train)
            if train_weights is not None:
                train_weights = train_weights[sampler.sample_indices_]

        # An estimator that accepts no weights still ranks the rows, and the weighted calibration
        # then sets the level of the probabilities.
        fit_parameters = {}
        if train_weights is not None:
            parameter_name = find_sample_weight_parameter(estimator)
            if parameter_name:
                fit_parameters[parameter_name] = train_weights
        estimator.fit(X_train, y_train, **fit_parameters)
        return estimator, self._compute_scores(estimator, take_rows(X, split.test))

    def _fit_calibration(self, scores: Floats, y: Ints, weights: Floats) -> None:
        """Set `calibration_` from out-of-fold `scores`. Margins are first scaled like log-odds."""
        if self.calibration == "none" or hasattr(self.estimators_[0], "predict_proba"):
            self._scaler = ScoreScaler()
        else:
            self._scaler = ScoreScaler.from_scores(scores)

        calibrator = CALIBRATORS[self.calibration]()
        class_weight = np.ones(len(self.classes_))
        log_odds = self._scaler(scores)
        self.calibration_ = Calibration.fit(calibrator, log_odds, y, weights, class_weight)

    def _predict_fold(self, estimator: Any, X: Any) -> Floats:
        """Return the calibrated probabilities of one fold's `estimator`."""
        log_odds = self._scaler(self._compute_scores(estimator, X))
        return self.calibration_.predict_calibrated(log_odds)

    def _compute_scores(self, estimator: Any, X: Any) -> Floats:
        """Return log-odds or margins in the shape of `Calibration`: (scored classes, 1, rows)."""
        if hasattr(estimator, "predict_proba"):
            scores = compute_rank_preserving_logit(estimator.predict_proba(X))
        else:
            scores = estimator.decision_function(X)
        if scores.ndim != 2:
            # A binary margin refers to `classes_[1]`; that of `classes_[0]` is its negation.
            scores = np.outer(scores, [-1, 1])

        class_indices = self._class_order[get_scored_classes(len(self._class_order))]
        return scores.T[class_indices, None]


def _split_stratified(
    codes: Ints, groups: Any, max_fold_count: int, random_state: int | None
) -> list[Split]:
    """Return stratified splits of whole groups, with no more folds than a class has groups."""
    if groups is None:
        group_codes: Ints = np.arange(len(codes))
    else:
        group_codes = encode_groups(pd.Series(np.ravel(groups)))

    group_counts = [len(np.unique(group_codes[codes == code])) for code in np.unique(codes)]
    fold_count = min(max_fold_count, *group_counts)
    rng = check_random_state(random_state)
    return StratifiedSplitter([group_codes]).split(codes, fold_count, rng)


def _split_with_cv(cv: Any, X: Any, y: np.ndarray, groups: Any) -> list[Split]:
    """Return the splits of a scikit-learn splitter, or of an iterable of indices or masks."""
    row_indices = np.arange(len(y))
    splitter = check_cv(cv, y, classifier=True)
    splits = []
    for fold, (train, test) in enumerate(splitter.split(X, y, groups)):
        splits.append(Split(row_indices[train], row_indices[test], fold))
    return splits


def _cross_fit(
    fit_split: Callable[[Split], tuple[Any, Floats]], splits: list[Split], n_jobs: int | None
) -> tuple[Ints, Floats, list[Any]]:
    """Run `fit_split` on each split.

    Return the indices of the test rows, their out-of-fold scores, and the fitted estimators.
    """
    model_id = ModelId(SourceKind.USER_ESTIMATOR, "estimator")

    def score_split(split: Split) -> SplitScores:
        estimator, scores = fit_split(split)
        return SplitScores({model_id: scores}, {}, estimator)

    worker_map = partial(_map_with_joblib, n_jobs=n_jobs)
    cross_validator = CrossValidator(splits, worker_map=worker_map)
    out_of_fold = cross_validator.cross_predict(lambda split: [partial(score_split, split)])
    return cross_validator.row_indices, out_of_fold.log_odds[model_id], out_of_fold.estimators


def _map_with_joblib(
    function: Callable[[Any], Any], items: Iterable, *, n_jobs: int | None
) -> Iterator:
    """Apply `function` to `items` in parallel, with scikit-learn's configuration propagated."""
    results = Parallel(n_jobs)(delayed(function)(item) for item in items)
    return iter(results)
