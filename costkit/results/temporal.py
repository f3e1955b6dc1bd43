"""The records of a temporal run: its folds, its allowance for drift, and how the policy ages.

Durations are in days if the time column holds dates, and otherwise in that column's unit.
"""

from collections.abc import Sequence

from costkit.results.record import Estimate, Record


class TemporalSummary(Record):
    """The forward folds, and the drift settings that they selected."""

    column: str
    is_in_days: bool
    # The mean length of a test period. The estimates cover a policy's first `horizon` in use.
    horizon: float
    # Whether the risks trend, in which case only the latest periods are tested.
    is_trending: bool
    # The age at which a training row has half the weight of the latest one, if weights decay.
    half_life: float | None
    # The columns whose levels predict the label only for a while, and are therefore not learnt.
    transient_columns: Sequence[str]


class AgeingPeriod(Record):
    """One period of the backtest, which ends at the policy age `end_age`."""

    end_age: float
    # The savings of the policy that was fitted before the first period.
    savings: Estimate
    # The savings of a policy that was fitted just before this period.
    retrained_savings: Estimate


class Ageing(Record):
    """A backtest of one policy that is kept for all test periods, against regular retraining."""

    periods: Sequence[AgeingPeriod]
    # The age from which the kept policy saved significantly less, or None if it never did.
    retraining_age: float | None
