"""Deterministic pseudo-random keys, which select among the rows tied at a rule's threshold."""

import numpy as np
lazy import pandas as pd

from costkit.decision.arrays import Floats, Ints
from costkit.features.hashing import KEY_COUNT, hash_numbers, hash_pairs, hash_texts
from costkit.io.cells.strings import cast_to_text
from costkit.io.streaming import Batch

# Its multiples modulo 1 cover the unit interval evenly, however many are taken.
_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2


def compute_tie_break_keys(batch: Batch, row_indices: Ints) -> Floats:
    """Return a key in [0, 1) for each of `row_indices`.

    The key is a hash of the row's cells, so it depends neither on the batch nor on the column
    order. Duplicate rows have one hash, so each further occurrence is offset from the last.
    """
    row_hashes = np.zeros(len(row_indices), np.int64)
    for column in batch.raw_cells.take(row_indices).columns:
        texts = cast_to_text(column).to_pandas().fillna("")
        numbers = pd.to_numeric(texts, errors="coerce").to_numpy(float)
        # A number is hashed by its value, because a file and a frame may format it differently.
        cell_hashes = np.where(np.isnan(numbers), hash_texts(texts), hash_numbers(numbers))
        row_hashes += hash_pairs(cell_hashes, 1)

    uniform_keys = hash_pairs(row_hashes, 0) / KEY_COUNT
    occurrence_indices = pd.Series(row_hashes).groupby(row_hashes).cumcount().to_numpy()
    return (uniform_keys + occurrence_indices * _INVERSE_GOLDEN_RATIO) % 1
