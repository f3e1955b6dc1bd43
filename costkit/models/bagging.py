"""Class-balanced samples and soft voting, for the `bagging` treatment and the ensembles."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from costkit.decision.arrays import Floats, Ints


def draw_balanced_bags(
    y: np.ndarray,
    bag_count: int,
    rng: np.random.Generator,
    *,
    sizes: Mapping[Any, int] | None = None,
    replace: bool = False,
) -> list[Ints]:
    """Return the sorted row indices of each of `bag_count` random samples.

    `sizes` maps a label to the number of its rows to draw. A class that is not in `sizes`
    contributes all its rows. By default, every class is sampled to the size of the smallest.
    """
    if sizes is None:
        labels, counts = np.unique(y, return_counts=True)
        sizes = dict.fromkeys(labels, int(counts.min()))
    indices_by_label = {label: np.flatnonzero(y == label) for label in sizes}
    unsampled_indices = np.flatnonzero(np.isin(y, list(sizes), invert=True))

    bags: list[Ints] = []
    for _ in range(bag_count):
        parts = [unsampled_indices]
        for label, size in sizes.items():
            parts.append(rng.choice(indices_by_label[label], size, replace=replace))
        bags.append(np.sort(np.concatenate(parts)))
    return bags


def compute_soft_vote(probabilities: Iterable[Floats], weights: Floats) -> Floats:
    """Return the weighted mean of the members' `probabilities`.

    The iterable is consumed lazily, so a generator keeps one member's array in memory at a time.
    """
    weighted_probabilities = (
        weight * member_probabilities
        for weight, member_probabilities in zip(weights, probabilities, strict=True)
    )
    return np.asarray(sum(weighted_probabilities)) / weights.sum()
