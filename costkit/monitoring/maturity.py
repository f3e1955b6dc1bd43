"""Label maturity: which rows are too recent for their labels to be final."""

from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from costkit.dataset.audit import convert_column_to_floats
from costkit.dataset.timeline import clip_outlier_times
from costkit.decision.arrays import Bools
from costkit.errors import InputError
from costkit.policy.data import PolicyData
from costkit.results.monitoring import LabelMaturity

# Keeps a row whose age equals the delay from being rounded to immature.
_AGE_TOLERANCE = 1e-9


class MatureRows(NamedTuple):
    """The mask of the rows whose labels are final. `summary` is None if no delay applies."""

    mask: Bools
    summary: LabelMaturity | None = None


def find_mature_rows(policy: PolicyData, frame: pd.DataFrame, label_delay: float) -> MatureRows:
    """Find the rows that precede the latest time in `frame` by at least `label_delay`.

    A row without a time is immature, because its label cannot be shown to be final. So is one
    whose time is far after the rest, as 9999-12-31 is, which does not count as the latest time.
    """
    if not label_delay:
        return MatureRows(np.ones(len(frame), bool))

    column = _get_time_column(policy, frame)
    times = convert_column_to_floats(column)
    latest_time = np.nanmax(clip_outlier_times(times))
    ages = latest_time - times
    is_mature = ages >= label_delay - _AGE_TOLERANCE
    summary = LabelMaturity(
        time_column=str(column.name),
        latest_time=_format_latest_time(column[times <= latest_time]),
        label_delay=label_delay,
        is_in_days=column.dtype.kind == "M",
        immature_row_count=int(np.count_nonzero(~is_mature)),
        undated_row_count=int(column.isna().sum()),
    )
    return MatureRows(is_mature, summary)


def _get_time_column(policy: PolicyData, frame: pd.DataFrame) -> pd.Series:
    """Return the policy's time column. Raise `InputError` if it gives no row a time."""
    if policy.time is None:
        raise InputError(
            "`label_delay` counts from each row's time, and this policy has no time column. "
            "Evaluate again with `time`, or remove the rows whose labels are not final and omit "
            "`label_delay`."
        )
    name, _ = policy.time
    if name not in frame or frame[name].isna().all():
        raise InputError(
            f"The label delay counts from the time column {name!r}, which is missing or empty in "
            "this table. Add it or, if all labels are final, give `label_delay=0`."
        )
    return frame[name]


def _format_latest_time(column: pd.Series) -> str:
    latest_time = column.max()
    if column.dtype.kind == "M":
        return f"{latest_time:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return np.format_float_positional(latest_time, trim="-")
