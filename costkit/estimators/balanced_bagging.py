"""Balanced bagging of any classifier, and of AdaBoost (EasyEnsemble)."""

from dataclasses import field
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeClassifier
lazy from scipy.sparse import issparse
lazy from sklearn.ensemble import AdaBoostClassifier

from costkit.estimators.balanced_ensemble import BalancedEnsemble
from costkit.estimators.boosted_stumps import BoostedStumps
from costkit.sampling.random_state import make_seeded_clone


class BalancedBaggingClassifier(BalancedEnsemble):
    """Fits each member to the whole minority class and as many random rows of each other class.

    Parameters
    ----------
    estimator : classifier, default=DecisionTreeClassifier()
        The estimator that each member is a clone of.
    n_estimators, bootstrap, sampling_strategy, replacement, n_jobs, random_state
    sampler : sampler, optional
        A sampler, such as SMOTE, that balances each member's rows instead of random undersampling.

    Examples
    --------
    >>> from costkit import BalancedBaggingClassifier
    >>> BalancedBaggingClassifier().fit([[0]] * 98 + [[1]] * 2, [0] * 98 + [1] * 2).predict([[1]])
    array([1])
    """

    estimator: Any = field(default=None, kw_only=False)
    n_estimators: int = field(default=10, kw_only=False)
    bootstrap: bool = False
    sampler: Any = None
    n_jobs: int | None = None

    def _get_base_estimator(self) -> Any:
        return DecisionTreeClassifier() if self.estimator is None else self.estimator

    def _resolve_bag_sizes(self, y: np.ndarray) -> dict[Any, int]:
        if self.sampler is not None:
            # No class is undersampled, because `_resample_bag` balances the bag.
            return {}
        return super()._resolve_bag_sizes(y)

    def _resample_bag(self, X: Any, y: np.ndarray, rng: np.random.Generator) -> tuple[Any, Any]:
        if self.sampler is None:
            return X, y

        sampler = make_seeded_clone(self.sampler, rng)
        if self.sampling_strategy != "auto":
            sampler.set_params(sampling_strategy=self.sampling_strategy)
        return sampler.fit_resample(X, y)


class EasyEnsembleClassifier(BalancedEnsemble):
    """Balanced bagging of AdaBoost (Liu, Wu and Zhou 2009).

    Parameters
    ----------
    estimator : classifier, optional
        The estimator that each member is a clone of. The default is equivalent to
        `AdaBoostClassifier()`.
    n_estimators, sampling_strategy, replacement, n_jobs, random_state

    Examples
    --------
    >>> from costkit import EasyEnsembleClassifier
    >>> EasyEnsembleClassifier().fit([[0]] * 98 + [[1]] * 2, [0] * 98 + [1] * 2).predict([[1]])
    array([1])
    """

    n_estimators: int = field(default=10, kw_only=False)
    estimator: Any = field(default=None, kw_only=False)
    n_jobs: int | None = None

    def _get_base_estimator(self) -> Any:
        return BoostedStumps() if self.estimator is None else self.estimator

    def _adapt_base_estimator(self, X: Any, y: np.ndarray) -> Any:
        # BoostedStumps sorts every column, which would densify a sparse matrix.
        if self.estimator is None and issparse(X):
            return AdaBoostClassifier()
        return self._get_base_estimator()
