"""Resolution of `capacity`, `min_recall` and `min_precision` against the rows of a table."""

from dataclasses import dataclass

from costkit.decision.arrays import Floats
from costkit.decision.capacity import Capacity, parse_capacities
from costkit.decision.constraint_settings import ConstraintSettings
from costkit.decision.costs import CostMatrix
from costkit.decision.periods import Volume, compute_duration_in_days
from costkit.errors import InputError
from costkit.options import ConstraintOptions

# The table represents `volume` if their daily row counts differ by less than this fraction.
_VOLUME_TOLERANCE = 0.1
# Keeps a product such as 0.29 * 100 = 28.999... from being rounded down.
_ROUNDING_TOLERANCE = 1e-9


@dataclass(frozen=True)
class Workload:
    """The rows that a capacity is measured against.

    Attributes
    ----------
    row_count
        The number of usable rows in the file, before any sampling.
    weights
        The population weight of each evaluated row.
    dates
        Each row's date in days. None if the rows have no dates, or if `weight` or `prevalence`
        means that their number per day differs from that in production.
    volume
        The production volume, if the user gave one.
    """

    row_count: float
    weights: Floats
    dates: Floats | None
    volume: Volume | None

    @property
    def has_representative_dates(self) -> bool:
        """Whether the table has dates, and as many rows per day as there are in production."""
        if self.dates is None:
            return False
        if self.volume is None or not self.volume.period:
            return True
        rows_per_day = self.row_count / compute_duration_in_days(self.dates)
        relative_difference = rows_per_day / self.volume.compute_rows_per("day") - 1
        return abs(relative_difference) < _VOLUME_TOLERANCE

    def count_rows(self, period: str | None) -> int:
        """Return the number of rows per `period` by `volume`, or in the table if it is None."""
        if not period:
            return round(self.row_count)
        if self.volume is None or not self.volume.period:
            raise InputError(
                f"A `capacity` per {period} needs a column of dates as `time`, or a `volume`. "
                "With `weight` or `prevalence` it needs the volume."
            )
        return max(round(self.volume.compute_rows_per(period)), 1)


def resolve_constraints(
    options: ConstraintOptions, costs: CostMatrix, workload: Workload
) -> ConstraintSettings:
    """Return the constraints, with each capacity as a fraction of the rows or per period."""
    flag_fraction = None
    queue_capacities: tuple[Capacity, ...] = ()
    if options.capacity is not None:
        capacities = _resolve_capacities(options.capacity, costs, workload)
        if not costs.is_binary:
            queue_capacities = capacities
        elif capacities[0].period:
            queue = capacities[0].build_queue(workload.dates, workload.weights, pro_rata=True)
            flag_fraction = queue.max_admission_rate
            queue_capacities = capacities
        else:
            flag_fraction = capacities[0].amount
    return ConstraintSettings(
        flag_fraction, options.min_recall, options.min_precision, queue_capacities
    )


def _resolve_capacities(text: str, costs: CostMatrix, workload: Workload) -> tuple[Capacity, ...]:
    """Parse `text`. A capacity keeps its period only if the table's dates can simulate it."""
    capacities = []
    for capacity in parse_capacities(text, costs):
        if capacity.period and workload.has_representative_dates:
            capacities.append(capacity)
            continue

        row_count = workload.count_rows(capacity.period)
        if capacity.is_fraction:
            max_rows = int(capacity.amount * row_count + _ROUNDING_TOLERANCE)
        else:
            max_rows = int(capacity.amount)
        max_rows = min(max_rows, row_count)
        if not max_rows:
            raise InputError(f"`capacity={text!r}` is less than 1 of {row_count:,} rows. Raise it.")
        capacities.append(Capacity(capacity.action, max_rows / row_count, is_fraction=True))
    return tuple(capacities)
