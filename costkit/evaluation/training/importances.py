"""The row sample and the normalisation of permutation importances, for all score sources."""

import numpy as np

from costkit.decision.arrays import Ints, safe_divide

# In a wider table, only this many columns are permuted.
MAX_COLUMNS = 128
_ROWS_PER_CLASS = 100


def sample_rows(y: Ints, rng: np.random.Generator) -> Ints:
    """Return the indices of up to `_ROWS_PER_CLASS` positive rows and as many negative ones."""
    positive_indices = rng.permutation(np.flatnonzero(y > 0))
    negative_indices = rng.permutation(np.flatnonzero(y == 0))
    return np.concatenate([positive_indices[:_ROWS_PER_CLASS], negative_indices[:_ROWS_PER_CLASS]])


def normalize_importances(names: list[str], changes: list[float]) -> dict[str, float]:
    """Return each column's fraction of the sum of `changes`, largest first."""
    fractions = safe_divide(changes, sum(changes)).tolist()
    importances = zip(names, fractions, strict=True)
    return dict(sorted(importances, key=lambda item: -item[1]))
