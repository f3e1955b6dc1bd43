"""The constraints of an evaluation as plain data, which results and policies store."""

from dataclasses import dataclass

from costkit.decision.capacity import Capacity


@dataclass(frozen=True)
class ConstraintSettings:
    """The settings from which `build_constraint` builds a `Constraint`. Truthy if any is set.

    `capacity` is the largest fraction of rows that may be flagged. `queues` holds the capacities
    that one fraction cannot describe: those per period, and those among more than two actions.
    """

    capacity: float | None = None
    min_recall: float | None = None
    min_precision: float | None = None
    queues: tuple[Capacity, ...] = ()

    def __bool__(self) -> bool:
        return self.capacity is not None or self.has_minimums or bool(self.queues)

    @property
    def has_minimums(self) -> bool:
        """Whether a minimum recall or a minimum precision is set."""
        return self.min_recall is not None or self.min_precision is not None

    @property
    def max_flag_rate(self) -> float:
        return self.capacity or 1

    @property
    def has_action_capacities(self) -> bool:
        """Whether the capacities are among more than two actions, where no flag rate applies."""
        return bool(self.queues) and self.capacity is None

    @property
    def batch_capacities(self) -> tuple[Capacity, ...]:
        """The capacities to apply when predicting: a stored rule cannot fill one per period."""
        has_period = any(capacity.period for capacity in self.queues)
        return self.queues if has_period else ()

    @property
    def allows_recalibration(self) -> bool:
        """Whether new probabilities can meet the constraints without a new evaluation."""
        return not (self.has_minimums or self.has_action_capacities)

    def without_minimums(self) -> ConstraintSettings:
        return ConstraintSettings(self.capacity, queues=self.queues)
