"""Simulated tables whose true probabilities are known."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit

_INFORMATIVE_COLUMN_COUNT = 5
_LEVELS = list("abcdef")
# The sample on which the scale and the intercept of the log-odds are fitted.
_REFERENCE_ROW_COUNT = 100_000
_MAX_REFERENCE_COLUMNS = 100


def compute_linear_signal(X, level_codes):
    return X[:, :5] @ [1, 0.8, -0.6, 0.4, 0.2]


def compute_nonlinear_signal(X, level_codes):
    return X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + np.abs(X[:, 3]) + 0.7 * X[:, 4]


def compute_step_signal(X, level_codes):
    return 2.0 * (X[:, 0] > 0.8) + 1.5 * (X[:, 1] < 0) * (X[:, 2] > 0) + 0.4 * X[:, 3]


def compute_mixed_signal(X, level_codes):
    level_effects = np.array([-1, -0.5, 0, 0, 0.5, 1.5])
    return level_effects[level_codes] + X[:, 0] + 0.6 * X[:, 1] * (level_codes > 2)


SIGNAL_FUNCTIONS = (
    compute_linear_signal,
    compute_nonlinear_signal,
    compute_step_signal,
    compute_mixed_signal,
)


@dataclass(frozen=True)
class Population:
    """A distribution of rows with numeric columns, the category `kind` and the 0/1 label `y`.

    `signal_function` gives the log-odds up to scale and intercept. `strength` is their standard
    deviation; 0 gives pure noise.
    """

    signal_function: Callable[[np.ndarray, np.ndarray], np.ndarray]
    numeric_column_count: int
    strength: float
    prevalence: float

    def draw_sample(self, row_count, rng):
        """Return a table, and each row's true probability of the label 1."""
        X, level_codes = _draw_features(row_count, self.numeric_column_count, rng)
        scale, intercept = self._fit_scale_and_intercept()
        probabilities = expit(scale * self.signal_function(X, level_codes) + intercept)

        # Make one column as skewed as an amount of money.
        X[:, 1] = np.exp(X[:, 1])
        table = pd.DataFrame(X).add_prefix("x")
        table["kind"] = pd.Categorical.from_codes(level_codes, _LEVELS)
        y = (rng.random(row_count) < probabilities).astype(int)
        return table.assign(y=y), probabilities

    def _fit_scale_and_intercept(self):
        """Return the affine map of the signal that gives `strength` and `prevalence`."""
        column_count = min(self.numeric_column_count, _MAX_REFERENCE_COLUMNS)
        rng = np.random.default_rng(0)
        X, level_codes = _draw_features(_REFERENCE_ROW_COUNT, column_count, rng)
        signal = self.signal_function(X, level_codes)
        scale = self.strength / signal.std()

        def compute_prevalence_error(intercept):
            return expit(scale * signal + intercept).mean() - self.prevalence

        return scale, brentq(compute_prevalence_error, -60, 9)


def get_signal_function(seed):
    """Return one of `SIGNAL_FUNCTIONS`, so that consecutive seeds cycle through them."""
    return SIGNAL_FUNCTIONS[seed % len(SIGNAL_FUNCTIONS)]


def _draw_features(row_count, column_count, rng):
    informative_columns = rng.normal(size=(row_count, _INFORMATIVE_COLUMN_COUNT))
    noise_columns = rng.normal(size=(row_count, column_count - _INFORMATIVE_COLUMN_COUNT))
    level_codes = rng.integers(len(_LEVELS), size=row_count)
    return np.hstack([informative_columns, noise_columns]), level_codes
