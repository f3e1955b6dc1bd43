"""Decision rules: the last step of a strategy, from probabilities to actions."""

import math
from typing import Self

import numpy as np
from msgspec import Struct, field

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.decision.calibration import Probabilities
from costkit.decision.costs import CostMatrix

_JSON_INFINITY = 1e300  # JSON cannot hold an infinite number.
_RELATIVE_TOLERANCE = 1e-10


class Constant(Struct, frozen=True, tag="constant"):
    """The same action for every row."""

    action: int

    def __call__(self, probabilities: Probabilities, costs: CostMatrix) -> Ints:
        return np.full(len(probabilities.raw), self.action)


class LeastExpectedCost(Struct, frozen=True, tag="expected-cost"):
    """The action of least expected cost, by the calibrated probability or by a fixed `base_rate`.

    Under a constraint, a row is flagged if its expected gain is at least `min_gain`, and only
    `tie_fraction` of the rows exactly at it are flagged. Among more than two actions, the
    constraint adds `prices` to the actions' costs.
    """

    min_gain: float | None = None
    tie_fraction: float = field(default=1.0, name="tie_share")
    base_rate: float | None = None
    prices: tuple[float, ...] = ()

    @classmethod
    def from_flag_rate(cls, flag_rate: float, gains: Floats, weights: Floats) -> Self:
        """Return the rule that flags the fraction `flag_rate` of rows with these `gains`."""
        if flag_rate <= 0:
            return cls(min_gain=_JSON_INFINITY)
        if flag_rate >= 1:
            return cls(min_gain=-_JSON_INFINITY)

        last_gain = -np.quantile(-gains, flag_rate, weights=weights, method="inverted_cdf")
        min_gain = subtract_tolerance(float(last_gain))
        is_tied = _is_at_threshold(gains, min_gain)
        if is_tied.sum() <= 1:
            return cls(min_gain)

        is_above = (gains >= min_gain) & ~is_tied
        remaining_weight = flag_rate * weights.sum() - weights @ is_above
        tie_fraction = float(remaining_weight / (weights @ is_tied))
        return cls(min_gain, min(tie_fraction, 1.0))

    def __call__(self, probabilities: Probabilities, costs: CostMatrix) -> Ints:
        """Return each row's action. All tied rows are flagged; the caller draws among them."""
        if self.prices:
            priced_costs = costs.expected(probabilities.calibrated) + self.prices
            return priced_costs.argmin(axis=1)
        if self.min_gain is None and self.base_rate is None:
            return costs.decide(probabilities.calibrated)
        gains = self.compute_gains(probabilities, costs)
        return (self.compute_flag_chances(gains) > 0).astype(int)

    def compute_gains(self, probabilities: Probabilities, costs: CostMatrix) -> Floats:
        """Return what flagging each row is expected to save."""
        if self.base_rate is None:
            return costs.gain(probabilities.calibrated)
        return costs.gain(np.full(probabilities.raw.shape, self.base_rate))

    def compute_flag_chances(self, gains: Floats) -> Floats:
        """Return the chance that each row is flagged, which is 0 or 1 except in a tie."""
        if self.min_gain is None:
            return (gains > 0).astype(float)
        is_tied = _is_at_threshold(gains, self.min_gain)
        return np.where(is_tied, self.tie_fraction, gains >= self.min_gain)


class Threshold(Struct, frozen=True, tag="threshold"):
    """Flags the rows whose uncalibrated probability is at least `threshold`."""

    threshold: float

    def __call__(self, probabilities: Probabilities, costs: CostMatrix) -> Ints:
        return (probabilities.raw >= self.threshold).astype(int)


class MostProbable(Struct, frozen=True, tag="most-probable"):
    """The action, of `actions` by class, for the most probable class, as in `predict`."""

    actions: tuple[int, ...]

    def __call__(self, probabilities: Probabilities, costs: CostMatrix) -> Ints:
        raw = probabilities.raw
        classes = (raw > 0.5).astype(int) if raw.ndim == 1 else raw.argmax(axis=1)
        return np.array(self.actions, int)[classes]


Rule = Constant | LeastExpectedCost | Threshold | MostProbable


def subtract_tolerance(threshold: float) -> float:
    """Lower a threshold that equals some row's value, so that rounding cannot exclude that row."""
    if math.isinf(threshold):
        return math.copysign(_JSON_INFINITY, threshold)
    return threshold - _RELATIVE_TOLERANCE * abs(threshold)


def _is_at_threshold(gains: Floats, min_gain: float) -> Bools:
    upper_bound = min_gain + 3 * _RELATIVE_TOLERANCE * abs(min_gain)
    return (gains >= min_gain) & (gains <= upper_bound)
