"""The columns that `monitor` reads in addition to the policy's inputs."""

from dataclasses import dataclass
from typing import NamedTuple, Self

from costkit.decision.periods import DAYS_PER_PERIOD
from costkit.io.cells.column import ColumnType
from costkit.monitoring.labels import build_label_decoder
from costkit.policy.data import PolicyData
from costkit.text import find_column_index, resolve_column_name


class SliceRequest(NamedTuple):
    """The parsed `by` argument. None selects the default column or period."""

    column: str | None = None
    period: str | None = None

    @classmethod
    def parse(cls, by: str | None) -> Self:
        """Parse "column" or "column:period". The column's name may itself contain a colon."""
        if by is None:
            return cls()
        column, _, period = str(by).rpartition(":")
        if column and period in DAYS_PER_PERIOD:
            return cls(column, period)
        return cls(str(by))


@dataclass(frozen=True, kw_only=True)
class MonitoredColumns:
    """The name of the column in each role, or None if the table has none."""

    target: str | None
    # The output of an earlier `predict`.
    decision: str | None
    group: str | None
    weight: str | None
    # The name and type of the column that defines the slices.
    slicing: tuple[str, ColumnType] | None
    has_time_column: bool

    @classmethod
    def from_header(
        cls, policy: PolicyData, header: list[str], target: str | None, slice_request: SliceRequest
    ) -> Self:
        """Find the columns in `header`. One that was requested by name must exist."""
        if target is None:
            target = _find_column(policy.target, header)
        else:
            target = resolve_column_name(target, header)

        group = None
        weight = None
        if policy.promise is not None:
            group = _find_column(policy.promise.group, header)
            weight = _find_column(policy.promise.weight, header)

        has_time_column = policy.time is not None and bool(_find_column(policy.time[0], header))
        slicing = None
        if slice_request.column is not None:
            name = resolve_column_name(slice_request.column, header)
            slicing = _get_slice_column(policy, name, has_period=bool(slice_request.period))
        elif has_time_column and policy.time is not None and policy.time[1].kind == "date":
            slicing = policy.time

        return cls(
            target=target,
            decision=_find_column("decision", header),
            group=group,
            weight=weight,
            slicing=slicing,
            has_time_column=has_time_column,
        )

    @property
    def slice_column(self) -> str | None:
        return None if self.slicing is None else self.slicing[0]

    def build_types(self, policy: PolicyData, label_delay: float) -> dict[str, ColumnType]:
        """Return the type with which to read each column."""
        types = {}
        if label_delay and self.has_time_column and policy.time is not None:
            time_name, time_type = policy.time
            types[time_name] = time_type
        if self.slicing is not None:
            slice_name, slice_type = self.slicing
            types[slice_name] = slice_type
        for name in (self.decision, self.group):
            if name:
                types[name] = ColumnType("category")
        if self.weight:
            types[self.weight] = ColumnType("number")
        if self.target:
            types[self.target] = build_label_decoder(policy, self.target).column_type
        return types


def _find_column(name: str | None, column_names: list[str]) -> str | None:
    """Return `name` as `column_names` spells it, or None if it is not among them."""
    if name is None:
        return None
    index = find_column_index(name, column_names)
    return None if index is None else column_names[index]


def _get_slice_column(policy: PolicyData, name: str, *, has_period: bool) -> tuple[str, ColumnType]:
    """Return the column with the policy's spelling and type, if the policy knows it."""
    known_types = dict([policy.time]) if policy.time else {}
    known_types |= policy.types
    name = _find_column(name, list(known_types)) or name
    default_type = ColumnType("date" if has_period else "string")
    return name, known_types.get(name, default_type)
