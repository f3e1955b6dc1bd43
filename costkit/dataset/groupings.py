"""Detection of groups of rows, such as those of one patient, whose labels are correlated."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from scipy.special import chdtrc

from costkit.dataset.audit import is_named_like_id
from costkit.dataset.copies import (
    find_connected_components,
    find_copies_ignoring_one_column,
    find_near_copies,
)
from costkit.decision.arrays import Bools, Floats, Ints, assign_quantile_bins, safe_divide

GroupingKind = Literal["subject", "copies"]

# A value in a larger fraction of the rows also occurs in new data, so a model may learn it.
_MAX_GROUP_FRACTION = 0.1
# A grouping needs this many groups with several positives, and this fraction of the positives in
# groups of several rows.
_MIN_POSITIVE_GROUPS = 4
_MIN_COVERAGE = 0.1
# A subject, such as a patient, has a nearly constant label: at least this intraclass correlation,
# and this fraction of positives in the groups that have several. Lower values indicate a
# legitimate risk factor, such as a merchant.
_MIN_CORRELATION = 0.5
_MIN_PURITY = 0.8
# Groups of equal size come from a panel design, not from chance, so less correlation suffices.
_MIN_PANEL_CORRELATION = 0.25
_MAX_SUBJECT_COLUMNS = 2

_TIME_BLOCK_COUNT = 40
# Tied times give fewer blocks, and fewer than this cannot estimate a variance.
_MIN_TIME_BLOCKS = 10
_OVERDISPERSION_SIGNIFICANCE_LEVEL = 0.001


class Grouping(NamedTuple):
    """A group code per row, with the kind of dependence and the column that defines it, if any."""

    kind: GroupingKind
    column: str | None
    groups: Ints


def find_candidate_groupings(
    frame: pd.DataFrame, feature_kinds: Mapping[str, str], is_positive: Bools
) -> Iterator[Grouping]:
    """Yield the groupings within which labels are correlated, the most plausible first.

    Any column of `frame` may identify a subject, whether or not it is a feature.
    """
    # Repeats of a continuous value are more likely to come from copied rows than from subjects,
    # so those groupings come after the copies.
    continuous_subjects = []
    for subject in _find_subject_groupings(frame, is_positive):
        if _is_discrete(frame[subject.column]):
            yield subject
        else:
            continuous_subjects.append(subject)

    yield from _find_copy_groupings(frame[list(feature_kinds)], is_positive)
    yield from continuous_subjects


def find_period_groups(times: Floats, is_positive: Bools) -> Ints | None:
    """Return each row's block of consecutive times, if the blocks' positive rates differ."""
    blocks, _ = pd.factorize(assign_quantile_bins(times, _TIME_BLOCK_COUNT), sort=True)
    if blocks.max() + 1 < _MIN_TIME_BLOCKS:
        return None
    return blocks if _is_overdispersed(blocks, is_positive) else None


def find_episode_groups(entities: pd.DataFrame, is_positive: Bools) -> Ints:
    """Group each row with those of its entity that has the most excess positives, if any has.

    A stolen card's payments form one group, and a compromised terminal's another. Joining all rows
    that share any column of `entities` would chain them into a single group.
    """
    row_count = len(entities)
    groups = np.arange(row_count)
    max_excesses = np.ones(row_count)  # A single positive is no episode.
    for index, name in enumerate(entities, start=1):
        codes = encode_groups(entities[name])
        excesses = np.bincount(codes, is_positive - is_positive.mean())[codes]
        is_small = np.bincount(codes)[codes] <= _MAX_GROUP_FRACTION * row_count
        is_stronger = is_small & (excesses > max_excesses)
        groups[is_stronger] = index * row_count + codes[is_stronger]
        max_excesses[is_stronger] = excesses[is_stronger]
    codes, _ = pd.factorize(groups)
    return codes


def combine_groupings(groupings: list[Ints], groups: Ints) -> list[Ints]:
    """Add `groups` to `groupings`, and return them with the coarsest first.

    Two groupings are merged into their connected components, unless that chains groups together
    and so more than doubles the number of row pairs that share a group.
    """
    for index, existing_groups in enumerate(groupings):
        merged_groups = _merge_groupings(existing_groups, groups)
        max_pair_count = 2 * max(_count_row_pairs(existing_groups), _count_row_pairs(groups))
        if _count_row_pairs(merged_groups) <= max_pair_count:
            other_groupings = groupings[:index] + groupings[index + 1 :]
            return combine_groupings(other_groupings, merged_groups)

    codes, _ = pd.factorize(groups)
    return sorted([*groupings, codes], key=_count_row_pairs, reverse=True)


def is_nested(inner: Ints, outer: Ints) -> bool:
    """Return whether nearly all rows that share an `inner` group also share an `outer` group."""
    first_indices = _find_first_row_of_group(inner)
    linked_count = np.sum(first_indices != np.arange(len(first_indices)))
    mismatch_count = np.sum(outer[first_indices] != outer)
    return bool(mismatch_count <= 0.1 * linked_count)


def encode_groups(column: pd.Series) -> Ints:
    """Return a group code per row: equal for equal values, and unique for each missing value."""
    codes, _ = pd.factorize(column)
    unique_negative_codes = -1 - np.arange(len(codes))
    groups, _ = pd.factorize(np.where(codes < 0, unique_negative_codes, codes))
    return groups


def _find_subject_groupings(frame: pd.DataFrame, is_positive: Bools) -> list[Grouping]:
    """Return the strongest groupings by a subject column, skipping those nested in another."""
    candidates = []
    for name, column in frame.items():
        groups = _group_by_subject(column, is_positive)
        if groups is None:
            continue
        chance_rate = 0.0
        if column.dtype.kind == "f":
            chance_rate = _compute_adjacent_value_rate(column, is_positive)
        strength = _compute_clustering_strength(groups, is_positive, chance_rate)
        if strength:
            # Among equally strong columns, prefer the one that looks most like an identifier.
            sort_key = (round(strength, 1), is_named_like_id(name), _is_discrete(column), name)
            candidates.append((sort_key, Grouping("subject", name, groups)))
    candidates.sort(key=lambda candidate: candidate[0], reverse=True)

    selected: list[Grouping] = []
    for _, grouping in candidates:
        if len(selected) == _MAX_SUBJECT_COLUMNS:
            break
        if not any(is_nested(grouping.groups, other.groups) for other in selected):
            selected.append(grouping)
    return selected


def _group_by_subject(column: pd.Series, is_positive: Bools) -> Ints | None:
    """Return the small groups of equal values, or None if `column` cannot identify subjects."""
    if column.dtype.kind == "M":
        return None
    has_unique_positives = len(pd.unique(column.values[is_positive])) == is_positive.sum()
    if has_unique_positives:
        return None

    groups = encode_groups(column)
    if _is_in_large_group(groups).mean() > 0.3:
        return None
    # A column that only positives have is an outcome, such as the size of a claim.
    if column[~is_positive].isna().mean() > 0.9:
        return None
    return _dissolve_large_groups(groups)


def _find_copy_groupings(feature_frame: pd.DataFrame, is_positive: Bools) -> Iterator[Grouping]:
    """Yield the groupings of inexact copies within which labels are correlated."""
    for find_groups in (find_copies_ignoring_one_column, find_near_copies):
        groups = find_groups(feature_frame, is_positive)
        if groups is None:
            continue
        groups = _dissolve_large_groups(groups)
        if _compute_clustering_strength(groups, is_positive):
            yield Grouping("copies", None, groups)


def _is_discrete(column: pd.Series) -> bool:
    """Return whether the column holds text or integers, as opposed to measurements."""
    return column.dtype.kind != "f" or bool((column.dropna() % 1 == 0).all())


def _compute_clustering_strength(
    groups: Ints, is_positive: Bools, chance_rate: float = 0.0
) -> float:
    """Return the fraction of the positives that their groups predict, or 0 if it is too weak.

    That is the fraction of positives in groups of several rows, times the intraclass correlation.
    The correlation is measured against the larger of `chance_rate` and the prevalence.
    """
    group_sizes = np.bincount(groups)
    positive_counts = np.bincount(groups, is_positive)
    has_grouped_positive = (group_sizes > 1) & (positive_counts > 0)
    has_several_positives = positive_counts > 1
    coverage = positive_counts[has_grouped_positive].sum() / positive_counts.sum()
    if np.count_nonzero(has_several_positives) < _MIN_POSITIVE_GROUPS or coverage < _MIN_COVERAGE:
        return 0.0

    # By group: given one positive row, the fraction of the other rows that are positive.
    agreement_rates = safe_divide(positive_counts - 1, group_sizes - 1)
    mean_agreement = np.average(agreement_rates, weights=positive_counts * has_grouped_positive)
    chance_rate = max(chance_rate, float(is_positive.mean()))
    correlation = safe_divide(mean_agreement - chance_rate, 1 - chance_rate)

    is_panel = group_sizes.mean() > 2 and group_sizes.var() < group_sizes.mean() / 4
    if is_panel:
        is_subject = correlation > _MIN_PANEL_CORRELATION
    else:
        purity = np.average(agreement_rates, weights=positive_counts * has_several_positives)
        is_subject = (correlation > _MIN_CORRELATION) & (purity > _MIN_PURITY)
    return float(coverage * correlation * is_subject)


def _compute_adjacent_value_rate(column: pd.Series, is_positive: Bools) -> float:
    """Return the mean positive rate at the values just below and above those of the positives.

    Rows with equal values of an informative measurement agree that often without being related.
    """
    levels, _ = pd.factorize(column, sort=True, use_na_sentinel=False)
    rates = np.bincount(levels, is_positive) / np.bincount(levels)
    padded_rates = np.pad(rates, 1, mode="reflect")
    adjacent_sums = padded_rates[:-2] + padded_rates[2:]
    return float(np.mean(adjacent_sums[levels[is_positive]]) / 2)


def _merge_groupings(first_groups: Ints, second_groups: Ints) -> Ints:
    """Return the finest grouping that keeps the groups of both arguments together."""
    row_count = len(first_groups)
    sources = np.tile(np.arange(row_count), 2)
    destinations = np.concatenate(
        [_find_first_row_of_group(first_groups), _find_first_row_of_group(second_groups)]
    )
    return find_connected_components(row_count, sources, destinations)


def _find_first_row_of_group(groups: Ints) -> Ints:
    """Return, for each row, the index of the first row in its group."""
    _, first_indices, codes = np.unique(groups, return_index=True, return_inverse=True)
    return first_indices[codes]


def _count_row_pairs(groups: Ints) -> int:
    """Return the number of ordered row pairs that share a group: the sum of squared sizes."""
    return int(np.bincount(groups)[groups].sum())


def _is_in_large_group(groups: Ints) -> Bools:
    return np.bincount(groups)[groups] > _MAX_GROUP_FRACTION * len(groups)


def _dissolve_large_groups(groups: Ints) -> Ints:
    """Return `groups` with each row of a large group in a group of its own."""
    return encode_groups(pd.Series(groups).mask(_is_in_large_group(groups)))


def _is_overdispersed(groups: Ints, is_positive: Bools) -> bool:
    """Return whether a chi-squared test rejects one positive rate for all `groups`."""
    prevalence = is_positive.mean()
    expected_counts = np.bincount(groups) * prevalence
    observed_counts = np.bincount(groups, is_positive)
    terms = (observed_counts - expected_counts) ** 2 / expected_counts / (1 - prevalence)
    p_value = chdtrc(len(expected_counts) - 1, terms.sum())
    return bool(p_value < _OVERDISPERSION_SIGNIFICANCE_LEVEL)
