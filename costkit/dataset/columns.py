"""The role of each column: feature, score, weight, time, or unused."""

from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from costkit.dataset.audit import audit_columns, convert_column_to_floats
from costkit.dataset.timeline import Timeline, validate_delay_unit
from costkit.decision.arrays import Floats, Ints
from costkit.errors import InputError
from costkit.io.loading import LoadedTable
from costkit.options import Options, SplitOptions
from costkit.text import normalize_value

# A column in one of these roles keeps it if it is also listed in `drop`.
_METADATA_ROLES = ("group", "time", "weight", "current")
_ROLES_EXCLUDING_AN_ENTITY = ("target", "time", "weight", "current")


class FeatureSet(NamedTuple):
    """The columns that a model may use.

    Attributes
    ----------
    kinds
        The kind of each feature, in an order that is independent of the file's column order:
        "number", "category", "date", "text", "calendar" (a date of which only parts such as the
        weekday are used), "trend" (a number that is the row's time), "rate" (of positives in an
        entity's history), or "probability" or "score" for the output of a user's model.
    dropped
        The reason for excluding each other column.
    notes
        Messages for the user about the selection.
    """

    kinds: dict[str, str]
    dropped: dict[str, str]
    notes: list[str]

    def drop_features(self, reasons: dict[str, str]) -> FeatureSet:
        """Return a copy without the columns in `reasons`, with one note per distinct reason."""
        notes = list(self.notes)
        for reason in dict.fromkeys(reasons.values()):
            quoted_names = [repr(name) for name in reasons if reasons[name] == reason]
            notes.append(f"Left out {', '.join(quoted_names)}: {reason}.")

        kinds = {name: kind for name, kind in self.kinds.items() if name not in reasons}
        if not kinds:
            sentences = ["No column is left to predict from.", *notes, "Add or `keep` one."]
            raise InputError(" ".join(sentences))
        return FeatureSet(kinds, self.dropped | reasons, notes)


def select_features(
    table: LoadedTable, frame: pd.DataFrame, y: Ints, options: Options
) -> FeatureSet:
    """Return the score columns if `score` is given, else the columns that pass the audit."""
    roles = _resolve_roles(table, options)
    dropped = {
        name: f"given to `{role}`"
        for name, role in roles.items()
        if role not in ("target", "keep", "score")
    }
    kinds = _get_candidate_kinds(table, frame, roles)

    if options.search.score:
        dropped |= dict.fromkeys(kinds, "no model is fitted with `score`")
        return _select_score_columns(table, frame, options, dropped)

    dropped |= _audit_candidates(frame, kinds, y, roles)
    # The time column gets no note, since a temporal run may yet derive features from it.
    time_reasons = {name: dropped.pop(name) for name, role in roles.items() if role == "time"}
    if options.splitting.entity and kinds.keys() <= dropped.keys():
        # The history may be all that there is to predict from. Until then, the time stands in.
        time_name, _ = time_reasons.popitem()
        kinds[time_name] = "calendar" if table.types[time_name].kind == "date" else "trend"
    return FeatureSet(kinds, time_reasons, notes=[]).drop_features(dropped)


def find_usable_columns(
    table: LoadedTable, frame: pd.DataFrame, y: Ints, options: Options
) -> dict[str, str]:
    """Return the kind of each column without a role that would be a feature without `score`."""
    roles = _resolve_roles(table, options)
    kinds = _get_candidate_kinds(table, frame, roles)
    rejected = _audit_candidates(frame, kinds, y, roles)
    return {name: kind for name, kind in kinds.items() if name not in rejected}


def find_candidate_kinds(
    table: LoadedTable, frame: pd.DataFrame, options: Options
) -> dict[str, str]:
    """Return the kind of each column without a role, whether or not it passes the audit."""
    return _get_candidate_kinds(table, frame, _resolve_roles(table, options))


def read_weights(table: LoadedTable, requested_name: str) -> Floats:
    """Return the validated values of the `weight` column, for all rows of `table`."""
    name = _resolve_column(table, requested_name, "weight")
    weights = table.frame[name].to_numpy(float)

    is_valid = np.isfinite(weights) & (weights >= 0)
    invalid_indices = np.flatnonzero(~is_valid)
    if len(invalid_indices):
        raise InputError(
            f"The weight in data row {invalid_indices[0] + 1} is missing, negative or infinite. "
            f"Give every row of {requested_name!r} a weight of 0 or more."
        )
    return weights


def read_timeline(
    table: LoadedTable, frame: pd.DataFrame, options: SplitOptions
) -> Timeline | None:
    """Return the `time` column, if one is given, for the rows of `frame`."""
    if not options.time:
        return None
    name = _resolve_column(table, options.time, "time", allowed_kinds=("number", "date"))
    times = convert_column_to_floats(frame[name])

    missing_count = np.count_nonzero(np.isnan(times))
    if missing_count:
        raise InputError(
            f"The time {name!r} is missing in {missing_count:,} rows. Fill or remove them."
        )
    validate_delay_unit(options.label_delay, frame[name])
    return Timeline(name, times, options.delay)


def resolve_monotone_directions(
    table: LoadedTable, features: FeatureSet, options: Options
) -> dict[str, int]:
    """Return the direction, 1 or -1, of each `monotone` feature by its name in `table`."""
    directions = {}
    for requested_name, direction in options.search.monotone_directions.items():
        name = _resolve_column(table, requested_name, "monotone")
        directions[name] = direction

    for name in directions:
        if name not in features.kinds:
            raise InputError(
                f"{name!r} is not a feature, so `monotone` cannot constrain it. "
                "Remove that constraint."
            )
    return directions


def _get_candidate_kinds(
    table: LoadedTable, frame: pd.DataFrame, roles: dict[str, str]
) -> dict[str, str]:
    """Return the kind of each column that has no role or is listed in `keep`, sorted by name."""
    names = sorted(frame, key=lambda name: (normalize_value(name), name))
    return {name: table.types[name].kind for name in names if roles.get(name, "keep") == "keep"}


def _audit_candidates(
    frame: pd.DataFrame, kinds: dict[str, str], y: Ints, roles: dict[str, str]
) -> dict[str, str]:
    """Return the reason to exclude each column that fails the audit and is not in `keep`."""
    if not kinds:
        return {}
    reasons = audit_columns(frame[list(kinds)], kinds, y)
    return {name: reason for name, reason in reasons.items() if name not in roles}


def _select_score_columns(
    table: LoadedTable, frame: pd.DataFrame, options: Options, dropped: dict[str, str]
) -> FeatureSet:
    """Return the `score` columns as features. One within [0, 1] is of kind "probability"."""
    notes = []
    if dropped:
        notes.append("Used no other column as a feature, since `score` is given.")

    kinds = {}
    for requested_name in options.search.score:
        name = _resolve_column(table, requested_name, "score")
        is_missing = frame[name].isna()
        if is_missing.all():
            raise InputError(f"The score {name!r} has no values. Name another column.")
        missing_count = is_missing.sum()
        if missing_count:
            notes.append(f"Took the median for the {missing_count:,} missing scores in {name!r}.")

        is_probability = frame[name][~is_missing].between(0, 1).all()
        kinds[name] = "probability" if is_probability else "score"
    return FeatureSet(kinds, dropped, notes)


def _resolve_roles(table: LoadedTable, options: Options) -> dict[str, str]:
    """Return the name of the option that refers to each column, for those that have one."""
    assignments = [
        ("target", options.data.target),
        ("group", options.splitting.group),
        ("time", options.splitting.time),
        ("weight", options.data.weight),
        ("current", options.report.current),
    ]
    assignments += [("score", name) for name in options.search.score]
    assignments += [("keep", name) for name in options.data.keep]
    assignments += [("drop", name) for name in options.data.drop]

    roles: dict[str, str] = {}
    for role, requested_name in assignments:
        if requested_name is None:
            continue
        name = table.resolve_column(requested_name)
        first_role = roles.setdefault(name, role)
        is_redundant_drop = role == "drop" and first_role in _METADATA_ROLES
        if first_role != role and not is_redundant_drop:
            raise InputError(
                f"The column {name!r} is given to `{first_role}` and `{role}`. Omit one."
            )

    # An entity needs no role of its own: like any column, it is a feature unless it is dropped.
    for name in map(table.resolve_column, options.splitting.entity):
        if roles.get(name) in _ROLES_EXCLUDING_AN_ENTITY:
            raise InputError(
                f"The column {name!r} is given to `{roles[name]}` and `entity`. Omit one."
            )
    return roles


def _resolve_column(
    table: LoadedTable, requested_name: str, role: str, allowed_kinds: tuple[str, ...] = ("number",)
) -> str:
    """Return the column's name as `table` spells it. Raise if its kind does not suit `role`."""
    name = table.resolve_column(requested_name)
    actual_kind = table.types[name].kind
    if actual_kind not in allowed_kinds:
        expected_kinds = " or ".join(f"{kind}s" for kind in allowed_kinds)
        raise InputError(
            f"`{role}` needs a column of {expected_kinds}, but {name!r} holds {actual_kind} "
            "values. Name another column."
        )
    return name
