"""What a policy stores about history: definitions and a few durations, but no event."""

from functools import cached_property

from msgspec import Struct

from costkit.features.history.definitions import HistoryFeature
from costkit.features.history.events import EventSchema


class HistorySpec(Struct, frozen=True, eq=False, dict=True):
    """The history features of a policy, by name, and what they require of a log.

    Times and durations are in days, or in the unit of a numeric time.
    """

    schema: EventSchema
    features: dict[str, HistoryFeature]
    # When the training log began. No history needs to go back further.
    start_time: float
    # A longer time without any event means that part of the log is missing.
    max_gap: float
    # By entity column: the fraction of the training log's latest rows whose value occurred before.
    recurrence_rates: dict[str, float]

    @property
    def entity_columns(self) -> list[str]:
        """The columns whose own history some feature describes."""
        entities = [feature.entity for feature in self.features.values()]
        return list(dict.fromkeys(entity[0] for entity in entities if len(entity) == 1))

    @cached_property
    def max_gap_in_ticks(self) -> float:
        return self.schema.convert_to_ticks(self.max_gap)

    @cached_property
    def span(self) -> float:
        """How far back from a row its features reach."""
        return max(
            feature.window + self.schema.label_delay * feature.uses_labels
            for feature in self.features.values()
        )
