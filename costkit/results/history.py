"""The record of what the history of a log's entities is worth."""

from collections.abc import Sequence

from costkit.results.record import Record


class HistorySummary(Record):
    """The history features that the policy uses or, without `entity`, that it could use."""

    # Whether `entity` was given. If not, `entities` were detected, and the policy uses no history.
    is_requested: bool
    # Those that `features` describe or, if there are none, all that were tried.
    entities: Sequence[str]
    time_column: str
    is_in_days: bool
    # Whether earlier labels were among the candidates, which requires `label_delay`.
    allows_labels: bool
    uses_labels: bool
    candidate_count: int
    # The candidates that helped on forward folds, the best first.
    features: Sequence[str]
    # How far back from a row those reach, in days or in a numeric time's unit.
    span: float | None
    # A small model's savings on forward folds at the first ratio, if there are `features`.
    savings_without: float | None
    savings_with: float | None

    @property
    def is_used(self) -> bool:
        """Whether the policy needs a history to decide."""
        return self.is_requested and bool(self.features)
