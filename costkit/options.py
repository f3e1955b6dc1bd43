"""The arguments of `evaluate` as small records, validated before any table is read.

Each record's `from_arguments` parses the raw arguments, and its `__post_init__` validates the
fields. A field has the name of its parameter, so the records convert back to a config file.
"""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from costkit.decision.capacity import format_capacity, parse_capacities
from costkit.decision.costs import CostMatrix, build_cost_mapping
from costkit.decision.periods import Volume, parse_delay
from costkit.decision.ratios import RatioRange, parse_ratio_or_range
from costkit.errors import InputError
from costkit.text import convert_to_strings, make_unique_name, normalize_value

DEFAULT_RATIOS = (10.0, 100.0, 1000.0)
# The list options whose items may also be given in one string, separated by commas.
COMMA_SEPARATED_OPTIONS = ("ratios", "models", "treatments")
_COST_CELLS = ("cost_fp", "cost_fn", "cost_tp", "cost_tn")
_DIRECTIONS = {"up": 1, "1": 1, "down": -1, "-1": -1}
_ESTIMATOR_METHODS = ("fit", "predict", "get_params")
_MAX_ENTITIES = 8
_MAX_SEED = 2**30 - 1
_MIN_ROW_LIMIT = 1000


class _OptionGroup:
    """Base class of the records that `Options` is composed of."""

    def find_given(self, *names: str) -> list[str]:
        """Return those of `names` whose option was set."""
        return [name for name in names if _is_given(getattr(self, name))]


@dataclass(frozen=True, kw_only=True)
class DataOptions(_OptionGroup):
    """The labels, the columns to use, and the weights of the rows."""

    target: str
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    weight: str | None = None
    prevalence: float | None = None

    @classmethod
    def from_arguments(
        cls,
        *,
        target: str,
        positive: object = (),
        negative: object = (),
        drop: str | Sequence[str] = (),
        keep: str | Sequence[str] = (),
        weight: str | None = None,
        prevalence: float | None = None,
    ) -> Self:
        return cls(
            target=str(target),
            positive=convert_to_strings(positive),
            negative=convert_to_strings(negative),
            drop=convert_to_strings(drop),
            keep=convert_to_strings(keep),
            weight=_parse_column_name(weight),
            prevalence=prevalence,
        )

    def __post_init__(self) -> None:
        if self.prevalence is not None:
            validate_fraction("prevalence", self.prevalence)


@dataclass(frozen=True, kw_only=True)
class CostOptions(_OptionGroup):
    """The costs, given as `ratios`, as the four cells of a binary matrix, or as `costs`."""

    ratios: tuple[float, ...] = ()
    cost_fp: float | str | None = None
    cost_fn: float | str | None = None
    cost_tp: float | str | None = None
    cost_tn: float | str | None = None
    costs: CostMatrix | str | Path | None = None

    @classmethod
    def from_arguments(
        cls,
        *,
        ratios: float | str | Sequence[float | str] = (),
        cost_fp: float | str | None = None,
        cost_fn: float | str | None = None,
        cost_tp: float | str | None = None,
        cost_tn: float | str | None = None,
        costs: CostMatrix | Mapping[Any, Mapping[Any, float | str]] | str | Path | None = None,
    ) -> Self:
        parsed_ratios = [parse_ratio_or_range(text) for text in _parse_comma_list(ratios)]
        return cls(
            ratios=tuple(dict.fromkeys(parsed_ratios)),
            cost_fp=cost_fp,
            cost_fn=cost_fn,
            cost_tp=cost_tp,
            cost_tn=cost_tn,
            costs=_parse_costs(costs),
        )

    def __post_init__(self) -> None:
        given_cells = self.find_given(*_COST_CELLS)
        cost_sources = self.find_given("ratios", "costs") + given_cells[:1]
        if len(cost_sources) > 1:
            first, second = cost_sources[:2]
            raise InputError(
                f"`{first}` cannot be combined with `{second}`: each sets the costs. Omit one."
            )
        if given_cells and (self.cost_fp is None or self.cost_fn is None):
            raise InputError("Give both `cost_fp` (a false alarm) and `cost_fn` (a miss).")
        if not self.matrix.formulas:
            raise InputError(
                "Costs per row must also be known for new rows, so an array is not supported. Put "
                "them in a column and name it, as in `cost_fn='amount'`."
            )

    @property
    def has_explicit_costs(self) -> bool:
        """Whether the costs were given as amounts, not as ratios."""
        return bool(self.find_given(*_COST_CELLS, "costs"))

    @cached_property
    def matrix(self) -> CostMatrix:
        """The cost matrix. With `ratios`, both errors cost 1, and each ratio later scales `fn`."""
        if isinstance(self.costs, str | Path):
            return CostMatrix.load(self.costs)
        if self.costs is not None:
            return self.costs
        cells: dict[str, Any] = {"fp": 1, "fn": 1}
        for name in self.find_given(*_COST_CELLS):
            cells[name.removeprefix("cost_")] = getattr(self, name)
        return CostMatrix(**cells)


@dataclass(frozen=True, kw_only=True)
class ConstraintOptions(_OptionGroup):
    """The constraints that the decisions must meet."""

    capacity: str | None = None
    min_recall: float | None = None
    min_precision: float | None = None

    @classmethod
    def from_arguments(
        cls,
        *,
        capacity: int | str | Mapping[str, int | str] | None = None,
        min_recall: float | None = None,
        min_precision: float | None = None,
    ) -> Self:
        return cls(
            capacity=format_capacity(capacity), min_recall=min_recall, min_precision=min_precision
        )

    def __post_init__(self) -> None:
        for name in self.find_given("min_recall", "min_precision"):
            validate_fraction(name, getattr(self, name), allow_one=True)


@dataclass(frozen=True, kw_only=True)
class SplitOptions(_OptionGroup):
    """The columns that relate the rows to each other."""

    group: str | None = None
    time: str | None = None
    label_delay: str | None = None
    entity: tuple[str, ...] = ()

    @classmethod
    def from_arguments(
        cls,
        *,
        group: str | None = None,
        time: str | None = None,
        label_delay: str | None = None,
        entity: str | Sequence[str] = (),
    ) -> Self:
        return cls(
            group=_parse_column_name(group),
            time=_parse_column_name(time),
            label_delay=label_delay,
            entity=convert_to_strings(entity),
        )

    def __post_init__(self) -> None:
        if self.delay and not self.time:
            raise InputError("`label_delay` counts from each row's `time`. Give that too.")
        if self.entity and not self.time:
            raise InputError("The history of an `entity` is ordered by `time`. Give that too.")
        if len(self.entity) > _MAX_ENTITIES:
            raise InputError(
                f"Give at most {_MAX_ENTITIES} `entity` columns, not {len(self.entity)}."
            )

    @property
    def delay(self) -> float:
        """`label_delay` in days, or in the unit of a numeric time column."""
        return 0.0 if self.label_delay is None else parse_delay(self.label_delay)


@dataclass(frozen=True, kw_only=True)
class SearchOptions(_OptionGroup):
    """The models and treatments to compare.

    The argument `models` is divided into built-in `models` and user `estimators`.
    """

    score: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    treatments: tuple[str, ...] = ()
    monotone: tuple[str, ...] = ()
    # Estimator objects cannot be written to a config file.
    estimators: Mapping[str, Any] = field(default_factory=dict, metadata={"in_config": False})

    @classmethod
    def from_arguments(
        cls,
        *,
        score: str | Sequence[str] = (),
        models: str | Mapping[str, Any] | Sequence[Any] = (),
        treatments: str | Sequence[str] = (),
        monotone: str | Sequence[str] | Mapping[str, str] = (),
    ) -> Self:
        model_names, estimators = _separate_estimators(models)
        if isinstance(monotone, Mapping):
            monotone = [f"{column}:{direction}" for column, direction in monotone.items()]
        return cls(
            score=convert_to_strings(score),
            models=_parse_comma_list(model_names),
            treatments=_parse_comma_list(treatments),
            monotone=convert_to_strings(monotone),
            estimators=estimators,
        )

    def __post_init__(self) -> None:
        for name, estimator in self.estimators.items():
            _validate_estimator(name, estimator)

        fitting_options = ["models"] if self.estimators else []
        fitting_options += self.find_given("models", "treatments", "monotone")
        if self.score and fitting_options:
            raise InputError(
                f"`score` cannot be combined with `{fitting_options[0]}`: with scores no model is "
                "fitted. Omit one."
            )
        if self.monotone_directions and self.estimators:
            raise InputError("`monotone` cannot be enforced on your own `models`. Omit one.")

    @property
    def monotone_directions(self) -> dict[str, int]:
        """By `monotone` column: 1 if the risk may only increase with it, -1 if only decrease."""
        directions = {}
        for text in self.monotone:
            column, _, direction = text.rpartition(":")
            if not column or direction.lower() not in _DIRECTIONS or column in directions:
                raise InputError(
                    f"{text!r} is not a constraint. Give `monotone` each column once, with its "
                    "direction, such as debt:up or income:down."
                )
            directions[column] = _DIRECTIONS[direction.lower()]
        return directions


@dataclass(frozen=True, kw_only=True)
class ReportOptions(_OptionGroup):
    """The optional sections, the units and the language of the report."""

    current: str | None = None
    volume: str | None = None
    unit: str | None = None
    segment: tuple[str, ...] = ()
    lang: str = "en"

    @classmethod
    def from_arguments(
        cls,
        *,
        current: str | None = None,
        volume: str | None = None,
        unit: str | None = None,
        segment: str | Sequence[str] = (),
        lang: str = "en",
    ) -> Self:
        return cls(
            current=_parse_column_name(current),
            volume=volume,
            unit=unit,
            segment=convert_to_strings(segment),
            lang=lang,
        )

    def __post_init__(self) -> None:
        if self.volume is not None:
            Volume.from_text(self.volume)  # Raises if the text is malformed.


@dataclass(frozen=True, kw_only=True)
class Options:
    """All arguments of `evaluate` that affect the result, except those of the reader."""

    data: DataOptions
    costs: CostOptions
    constraints: ConstraintOptions
    splitting: SplitOptions
    search: SearchOptions
    report: ReportOptions
    seed: int = 0
    max_rows: int | None = None

    def __post_init__(self) -> None:
        self._validate_against_costs()
        if self.splitting.entity and self.history_conflict:
            raise InputError(f"`entity` cannot be combined with {self.history_conflict}")
        if not 0 <= self.seed <= _MAX_SEED:
            raise InputError(f"`seed` is a whole number from 0 to {_MAX_SEED}, not {self.seed}.")
        if self.max_rows is not None and self.max_rows < _MIN_ROW_LIMIT:
            raise InputError(f"`max_rows` is at least {_MIN_ROW_LIMIT}, not {self.max_rows}.")

    @property
    def history_conflict(self) -> str | None:
        """The option that rules out history features, if any, with the reason and the fix."""
        if self.search.score:
            return "`score`: with scores no model is fitted. Omit one."
        if self.search.estimators:
            return "your own `models`, which read only the table's columns. Omit one."
        if self.data.prevalence is not None:
            return (
                "`prevalence`: a history needs every event, not a sample. Give the whole log, "
                "which `max_rows` samples after building the history."
            )
        return None

    def requires_column(self, column: str) -> bool:
        """Return whether `column` is read: in a role, in a cost formula or as a feature."""
        key = normalize_value(column)
        role_columns = [
            *self.search.score,
            *self.report.segment,
            *self.splitting.entity,
            self.splitting.group,
            self.splitting.time,
            self.data.weight,
            self.report.current,
        ]
        if any(key == normalize_value(name) for name in role_columns if name):
            return True

        formulas = (formula for row in self.costs.matrix.formulas for formula in row)
        if any(key in normalize_value(formula) for formula in formulas):
            return True

        is_dropped = key in map(normalize_value, self.data.drop)
        return not (self.search.score or is_dropped)

    def to_config(self, read_options: Any) -> dict[str, Any]:
        """Return the options that differ from their defaults, as the values of `config.toml`."""
        config = _get_non_defaults(self.data)
        config |= _convert_costs_to_config(self.costs)
        for record in (self.splitting, self.constraints, self.search, self.report, self):
            config |= _get_non_defaults(record)
        return config | _get_non_defaults(read_options)

    def _validate_against_costs(self) -> None:
        """Reject the options that the shape of the cost matrix rules out."""
        matrix = self.costs.matrix
        if matrix.labels and self.data.negative:
            raise InputError("`negative` cannot be combined with `costs` that list the labels.")

        minimums = self.constraints.find_given("min_recall", "min_precision")
        if minimums and not matrix.is_binary:
            raise InputError(f"`{minimums[0]}` needs two labels and two actions; `costs` has more.")

        two_label_options = self.data.find_given("positive", "negative", "prevalence")
        two_label_options += self.search.find_given("score", "monotone")
        if two_label_options and matrix.n_classes > 2:
            raise InputError(
                f"`{two_label_options[0]}` needs two labels; `costs` has more. Omit it."
            )

        # A capacity that names its action can only be validated once the labels are read.
        capacity = self.constraints.capacity
        if capacity is not None and not re.search("[=:]", capacity):
            parse_capacities(capacity, matrix)


def _is_given(value: object) -> bool:
    return bool(value) if isinstance(value, tuple) else value is not None


def _parse_column_name(name: object) -> str | None:
    """Return a column name as a string: a DataFrame may label its columns by number."""
    return None if name is None else str(name)


def _parse_comma_list(value: object) -> tuple[str, ...]:
    """Return the distinct items of one or several strings, each split at its commas."""
    items = []
    for text in convert_to_strings(value):
        items += [item.strip() for item in text.split(",")]
    return convert_to_strings(items)


def _parse_costs(costs: Any) -> CostMatrix | str | Path | None:
    """Return a path or None as it is, and a table or its JSON text as a matrix."""
    if isinstance(costs, str) and costs.lstrip().startswith(("{", "[[")):
        try:
            costs = json.loads(costs)
        except ValueError as error:
            raise InputError(f"`costs` is neither a file nor valid JSON: {error}.") from error
    if isinstance(costs, CostMatrix | str | Path | None):
        return costs
    return CostMatrix(costs)


def _separate_estimators(models: Any) -> tuple[list[str], dict[str, Any]]:
    """Return the built-in model names and the user estimators, by name, that `models` lists."""
    model_names = []
    estimators: dict[str, Any] = {}
    items = models if isinstance(models, list | tuple | set) else [models]
    for item in items:
        if isinstance(item, Mapping):
            estimators |= {str(name): estimator for name, estimator in item.items()}
        elif not isinstance(item, str | None):
            unique_name = make_unique_name(type(item).__name__, estimators)
            estimators[unique_name] = item
        elif item:
            model_names.append(item)
    return model_names, estimators


def _validate_estimator(name: str, estimator: object) -> None:
    """Raise unless `estimator` is an instance with the methods of a scikit-learn classifier."""
    has_methods = all(hasattr(estimator, method) for method in _ESTIMATOR_METHODS)
    if isinstance(estimator, type) or not has_methods:
        raise InputError(
            f"The model {name!r} is not a scikit-learn classifier. Give `models` such as "
            '{"mine": LogisticRegression()}.'
        )


def validate_fraction(name: str, value: float, *, allow_one: bool = False) -> None:
    """Raise unless the option `name` lies strictly between 0 and 1, or is 1 with `allow_one`."""
    if not (0 < value < 1 or (allow_one and value == 1)):
        raise InputError(
            f"`{name}` is a fraction between 0 and 1, such as 0.05 for 5%, not {value:g}."
        )


def _get_non_defaults(record: Any) -> dict[str, Any]:
    """Return the fields of a dataclass that differ from their defaults, as plain values."""
    values = {}
    for record_field in fields(record):
        value = getattr(record, record_field.name)
        is_in_config = record_field.metadata.get("in_config", True)
        if not is_in_config or isinstance(value, _OptionGroup) or value == record_field.default:
            continue
        if isinstance(value, tuple):
            value = list(value)
        elif isinstance(value, np.generic):
            value = value.item()
        values[record_field.name] = value
    return values


def _convert_costs_to_config(options: CostOptions) -> dict[str, Any]:
    """Return the cost options with a cost file inlined, so that the config is self-contained."""
    if options.ratios:
        ratios = [
            str(ratio) if isinstance(ratio, RatioRange) else ratio for ratio in options.ratios
        ]
        return {"ratios": ratios}
    if options.costs is None:
        return _get_non_defaults(options)

    matrix = options.matrix
    if matrix.labels:
        return {"costs": build_cost_mapping(matrix.labels, matrix.actions, matrix.formulas)}
    if matrix.is_binary:
        (tn, fp), (fn, tp) = matrix.formulas
        return dict(zip(_COST_CELLS, (fp, fn, tp, tn), strict=True))
    return {"costs": [list(formulas) for formulas in matrix.formulas]}
