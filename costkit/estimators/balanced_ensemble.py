"""The base class of the ensembles that fit each member to a class-balanced sample, its bag.

Balancing inflates the predicted probability of the minority class, so calibrate it before
applying costs.
"""

from abc import ABC, abstractmethod
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.base import ClassifierMixin
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data
lazy import pandas as pd

from costkit.decision.arrays import Floats, Ints
from costkit.decision.log_odds import logit
from costkit.estimators.boosted_stumps import BoostedStumps
from costkit.frames import is_non_pandas_data, take_rows
from costkit.models.bagging import compute_soft_vote, draw_balanced_bags
from costkit.parallel import open_thread_map, resolve_thread_count
from costkit.sampling import RandomUnderSampler
from costkit.sampling.matrices import iter_batches
from costkit.sampling.parameters import DataclassEstimator
from costkit.sampling.random_state import RandomStateLike, make_rng, make_seeded_clones
from costkit.sampling.strategy import SamplingStrategy

# All trees score one batch of rows before the next is read, so that it stays in the CPU cache.
_PREDICTION_BATCH_SIZE = 2**14


class BalancedEnsemble(ClassifierMixin, DataclassEstimator, ABC):
    """Validates the input, draws the bags, and averages the members' predicted probabilities.

    n_estimators : int, default=10
        The number of members.
    sampling_strategy : str, float, dict or callable, default="auto"
        The class sizes in each member's sample, as for RandomUnderSampler.
    replacement : bool, default=False
        Whether the classes that `sampling_strategy` selects are drawn with replacement.
    bootstrap : bool, default=False
        Whether every class, including the minority class, is drawn with replacement.
    n_jobs : int or None, default=None
        The number of threads. By default, trees use all cores and other members are fitted
        sequentially.
    """

    sampling_strategy: SamplingStrategy = "auto"
    replacement: bool = False
    random_state: RandomStateLike = None
    # Not annotated, so not a field: each subclass declares it at its own signature position.
    n_estimators = 10

    def fit(self, X: Any, y: Any) -> Self:
        """Fit each member to a balanced sample.

        Parameters
        ----------
        X, y : array-like
            The rows, in any form that the members accept, and a label for each.
        """
        self._check_params()
        y = validate_data(self, y=y)
        X = self._validate_features(X, reset=True)
        check_consistent_length(X, y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)

        rng = make_rng(self.random_state)
        bags = self._draw_bags(y, rng)
        self.estimators_, self.estimator_weights_ = self._fit_members(X, y, bags, rng)
        return self

    def predict(self, X: Any) -> np.ndarray:
        class_codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_codes]

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = self._validate_features(X, reset=False)
        if not _is_tree(self._get_base_estimator()):
            return self._average_probabilities(X)

        batches = [X[batch] for batch in iter_batches(X.shape[0], _PREDICTION_BATCH_SIZE)]
        n_jobs = getattr(self, "n_jobs", None)
        thread_count = resolve_thread_count(n_jobs) if len(batches) > 1 else 1
        with open_thread_map(thread_count) as parallel_map:
            return np.concatenate(list(parallel_map(self._average_probabilities, batches)))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba`, which is minus infinity where that is 0."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def decision_function(self, X: Any) -> np.ndarray:
        """Return finite log-odds: of the second class if there are two, or else of each class."""
        log_odds = logit(self.predict_proba(X))
        return log_odds[:, 1] if len(self.classes_) == 2 else log_odds

    @property
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self)
        member_importances = [member.feature_importances_ for member in self.estimators_]
        return np.average(member_importances, axis=0, weights=self.estimator_weights_)

    @abstractmethod
    def _get_base_estimator(self) -> Any:
        """Return the estimator that each member is a clone of."""

    def _adapt_base_estimator(self, X: Any, y: np.ndarray) -> Any:
        """Return the base estimator, with any changes that depend on the training set."""
        return self._get_base_estimator()

    def _validate_features(self, X: Any, *, reset: bool) -> Any:
        if _is_tree(self._get_base_estimator()):
            # Convert to the trees' dtype once, instead of once per tree.
            options: dict[str, Any] = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}
        elif isinstance(X, pd.DataFrame) or is_non_pandas_data(X):
            # The members may depend on column names and dtypes.
            return validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            options = {"dtype": None, "ensure_all_finite": False}
        return validate_data(self, X, reset=reset, accept_sparse="csr", **options)

    def _resolve_bag_sizes(self, y: np.ndarray) -> dict[Any, int]:
        """Return the number of rows per bag of each undersampled class, by label."""
        sampler = RandomUnderSampler(sampling_strategy=self.sampling_strategy)
        placeholder_features = np.empty((len(y), 1))
        return sampler.fit(placeholder_features, y).sampling_strategy_

    def _draw_bags(self, y: np.ndarray, rng: np.random.Generator) -> list[Ints]:
        """Return the training row indices of each member."""
        sizes = self._resolve_bag_sizes(y)
        with_replacement = self.replacement

        if getattr(self, "bootstrap", False):
            full_sizes = {label: int(np.count_nonzero(y == label)) for label in self.classes_}
            sizes = full_sizes | sizes
            with_replacement = True

        return draw_balanced_bags(y, self.n_estimators, rng, sizes=sizes, replace=with_replacement)

    def _resample_bag(self, X: Any, y: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
        """Return a member's training set, given the rows and labels of its bag."""
        return X, y

    def _fit_members(
        self, X: Any, y: np.ndarray, bags: list[Ints], rng: np.random.Generator
    ) -> tuple[list[Any], Floats]:
        """Return the fitted members and their weights. By default, all weights are 1."""
        base_estimator = self._adapt_base_estimator(X, y)
        members = make_seeded_clones(base_estimator, len(bags), rng)
        member_rngs = rng.spawn(len(bags))
        self.estimators_samples_ = bags

        def fit_member(member: Any, bag: Ints, member_rng: np.random.Generator) -> Any:
            # The members differ only in their seeds, so validating the first is enough.
            with config_context(skip_parameter_validation=member is not members[0]):
                X_train, y_train = self._resample_bag(take_rows(X, bag), y[bag], member_rng)
                return member.fit(X_train, y_train)

        # `open_thread_map` limits BLAS to one thread, which would slow down a sequential fit.
        thread_count = self._choose_fit_thread_count(base_estimator)
        executor = open_thread_map(thread_count) if thread_count > 1 else nullcontext(map)
        with executor as parallel_map:
            fitted_members = list(parallel_map(fit_member, members, bags, member_rngs))
        return fitted_members, np.ones(len(bags))

    def _choose_fit_thread_count(self, base_estimator: Any) -> int:
        """Return 1 unless `n_jobs` is set or `base_estimator` is known to be thread-safe."""
        n_jobs = getattr(self, "n_jobs", None)
        is_thread_safe = _is_tree(base_estimator) or isinstance(base_estimator, BoostedStumps)
        return resolve_thread_count(n_jobs) if is_thread_safe or n_jobs is not None else 1

    def _average_probabilities(self, X: Any) -> Floats:
        probabilities = (self._predict_member_proba(member, X) for member in self.estimators_)
        return compute_soft_vote(probabilities, self.estimator_weights_)

    def _predict_member_proba(self, member: Any, X: Any) -> Floats:
        """Return one member's probabilities, with a column for each class in `classes_`.

        A member without `predict_proba` gives probability 1 to its predicted label.
        """
        if not hasattr(member, "predict_proba"):
            return (member.predict(X)[:, None] == self.classes_).astype(float)

        if _is_tree(member) and isinstance(X, np.ndarray):
            # `_validate_features` has already checked and converted X.
            probabilities = member.predict_proba(X, check_input=False)
        else:
            probabilities = member.predict_proba(X)

        if probabilities.shape[1] == len(self.classes_):
            return probabilities
        # Insert a column of zeros for each class that was absent from the member's bag.
        return probabilities @ (member.classes_[:, None] == self.classes_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        member_input_tags = get_tags(self._get_base_estimator()).input_tags
        tags.input_tags.sparse = member_input_tags.sparse
        tags.input_tags.allow_nan = member_input_tags.allow_nan
        return tags


def _is_tree(estimator: Any) -> bool:
    return isinstance(estimator, DecisionTreeClassifier)
