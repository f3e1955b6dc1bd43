"""Validation of a policy's input rows against the column profiles from training."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from costkit.decision.arrays import Bools, Ints
from costkit.errors import InputError
from costkit.features.columns import ColumnView
from costkit.features.derived import HashedCategory
from costkit.features.target_encoder import TargetEncoder
from costkit.policy.data import PolicyData
from costkit.policy.profiles import CategoricalProfile
from costkit.text import format_noun_count

MIN_VALIDATED_ROWS = 50
_MAX_SAMPLE_ROWS = 10_000
_MAX_LISTED_VIOLATIONS = 5
_MAX_LISTED_COLUMNS = 8

# A column is important if its effect on the log-odds exceeds the absolute threshold, or the
# relative threshold times the largest effect of any column.
_ABSOLUTE_EFFECT_THRESHOLD = 0.12
_RELATIVE_EFFECT_THRESHOLD = 0.3


class ColumnViolation(NamedTuple):
    """A column that violates its profile. `reference` and `observed` are text for the user."""

    column: str
    reference: str
    observed: str
    is_important: bool

    def __str__(self) -> str:
        return (
            f"Column {self.column!r} has changed. In training: {self.reference}. "
            f"Now: {self.observed}."
        )


class InputValidator:
    """Collects evenly spaced rows from all batches of an input, and validates them together.

    Validating each batch alone would reject a sorted file, whose batches are unlike the whole.
    The validator holds no policy, so that a worker process can return it cheaply.
    """

    def __init__(self) -> None:
        self._sample = pd.DataFrame()
        self._stride = 1  # `_sample` holds every `_stride`-th row.
        self._row_count = 0
        self._unknown_level_counts: Counter[str] = Counter()  # Row counts, by column.

    def add_batch(self, policy: PolicyData, frame: pd.DataFrame) -> None:
        """Count the batch's unknown levels, and add every `_stride`-th row to the sample."""
        for name, is_unknown in _find_unknown_levels(policy, frame).items():
            self._unknown_level_counts[name] += int(is_unknown.sum())
        first_index = -self._row_count % self._stride
        self._extend_sample(frame.iloc[first_index :: self._stride])
        self._row_count += len(frame)

    def merge(self, other: InputValidator) -> None:
        """Add the counts and the sample of `other`, with both samples at the larger stride."""
        self._unknown_level_counts.update(other._unknown_level_counts)
        self._downsample(max(other._stride // self._stride, 1))
        self._extend_sample(other._sample.iloc[:: self._stride // other._stride])

    def validate_columns(self, policy: PolicyData, accepted_columns: Collection[str]) -> list[str]:
        """Raise if an important column violates its profile. Otherwise return the warnings."""
        violations = find_violations(policy, self._sample, accepted_columns)
        important_violations = [violation for violation in violations if violation.is_important]
        if important_violations:
            descriptions = " ".join(map(str, important_violations[:_MAX_LISTED_VIOLATIONS]))
            arguments = " ".join(
                f"`accept_change={violation.column!r}`" for violation in important_violations
            )
            raise InputError(
                f"{descriptions} Nothing was decided. Fix the export or, if the change is real, "
                f"go on with {arguments}."
            )
        notes = [f"{violation} The policy hardly uses it." for violation in violations]
        return notes + self.describe_unknown_levels()

    def describe_unknown_levels(self) -> list[str]:
        """Return one note with the row counts of unknown levels, or no note if all are known."""
        descriptions = [
            f"{name!r} in {format_noun_count(row_count, 'row')}"
            for name, row_count in self._unknown_level_counts.most_common(_MAX_LISTED_COLUMNS)
            if row_count
        ]
        if not descriptions:
            return []
        return [f"Levels that the policy does not know: {', '.join(descriptions)}."]

    def _extend_sample(self, frame: pd.DataFrame) -> None:
        self._sample = pd.concat([self._sample, frame]) if len(self._sample) else frame
        while len(self._sample) > _MAX_SAMPLE_ROWS:
            self._downsample(2)

    def _downsample(self, step: int) -> None:
        self._sample = self._sample.iloc[::step]
        self._stride *= step


def find_violations(
    policy: PolicyData, frame: pd.DataFrame, accepted_columns: Collection[str]
) -> list[ColumnViolation]:
    """Return the columns that violate their profiles, other than `accepted_columns`.

    A frame with fewer than `MIN_VALIDATED_ROWS` rows is too small to show a violation.
    """
    # History features are not in the input, so a change in one is no fault of the export.
    input_names = [name for name in policy.profiles if name in frame and name in policy.types]
    profiles = {name: policy.profiles[name] for name in input_names}
    if len(frame) < MIN_VALIDATED_ROWS or not profiles:
        return []

    frame = restore_categorical_dtypes(policy, frame)
    unknown_masks = _find_unknown_levels(policy, frame)
    cost_columns = policy.costs.columns(policy.types)
    max_effect = max(profile.effect for profile in policy.profiles.values())
    effect_threshold = min(_ABSOLUTE_EFFECT_THRESHOLD, _RELATIVE_EFFECT_THRESHOLD * max_effect)

    violations = []
    for name, profile in profiles.items():
        if name in accepted_columns:
            continue
        is_unknown = unknown_masks.get(name, np.zeros(len(frame), bool))
        mismatch = profile.find_mismatch(frame[name], is_unknown)
        if mismatch is not None:
            is_important = name in cost_columns or profile.effect > effect_threshold
            violations.append(
                ColumnViolation(name, mismatch.reference, mismatch.observed, is_important)
            )
    return violations


def restore_categorical_dtypes(policy: PolicyData, frame: pd.DataFrame) -> pd.DataFrame:
    """Undo `pd.concat`, which turns a category into text if the batches differ in their levels."""
    dtypes = {
        name: "category"
        for name, column_type in policy.types.items()
        if column_type.kind == "category" and name in frame and frame[name].dtype != "category"
    }
    return frame.astype(dtypes) if dtypes else frame


def _find_unknown_levels(policy: PolicyData, frame: pd.DataFrame) -> dict[str, Bools]:
    """Return, by categorical column, the mask of rows whose level did not occur in training."""
    columns = ColumnView(frame)
    unknown_masks = {}
    for name, known_keys in _get_known_level_keys(policy).items():
        if name in frame:
            is_known = np.isin(columns.get_keys(name), known_keys)
            unknown_masks[name] = ~is_known & frame[name].notna().to_numpy()
    return unknown_masks


def _get_known_level_keys(policy: PolicyData) -> dict[str, Ints]:
    """Return the hashes of the training levels, by categorical column.

    The profile of a high-cardinality column stores none, but its target encoder does.
    """
    encoder_keys = {
        source.columns: encoder.lookup.keys
        for source, encoder in policy.encoder.columns
        if isinstance(source, HashedCategory) and isinstance(encoder, TargetEncoder)
    }
    known_keys = {}
    for name, profile in policy.profiles.items():
        if not isinstance(profile.values, CategoricalProfile):
            continue
        if profile.values.keys is not None:
            known_keys[name] = profile.values.keys
        elif (name,) in encoder_keys:
            known_keys[name] = encoder_keys[(name,)]
    return known_keys
