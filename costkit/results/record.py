"""The base class of all records, and the estimate that most of them contain."""

from typing import dataclass_transform

from msgspec import Struct, field

type Interval = tuple[float, float]


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Record(Struct, frozen=True, omit_defaults=True):
    """An object in a saved JSON file. A field's key is its name, or the `name` of its `field`."""


class Estimate(Record):
    """A value and its 90% interval, from `low` to `high`."""

    value: float
    interval: Interval

    @property
    def low(self) -> float:
        return self.interval[0]

    @property
    def high(self) -> float:
        return self.interval[1]

    def __repr__(self) -> str:
        return f"Estimate(value={self.value:.4g}, low={self.low:.4g}, high={self.high:.4g})"

    def scale_by(self, factor: float) -> Estimate:
        """Return the estimate multiplied by `factor`, which may be negative."""
        low, high = sorted(bound * factor for bound in self.interval)
        return Estimate(self.value * factor, (low, high))

    def clip_interval(self, low: float, high: float) -> Estimate:
        """Return the same value, with its interval limited to the range from `low` to `high`."""
        return Estimate(self.value, (max(self.low, low), min(self.high, high)))
