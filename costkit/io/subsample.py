"""Stratified reservoir sampling from a stream of rows, which keeps minority classes complete."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from costkit.errors import InputError
from costkit.io.raw import RawBatch, concatenate_batches
from costkit.seeds import create_row_rng

# The reservoir may exceed `max_rows` by this factor, so that downsampling runs rarely.
_MAX_OVERFLOW_FACTOR = 1.2
_MAX_CLASSES = 1000


class _KeyedBatch(NamedTuple):
    """Rows with the class code, the random key and the position in the stream of each."""

    batch: RawBatch
    class_codes: np.ndarray
    random_keys: np.ndarray
    stream_indices: np.ndarray


class StratifiedReservoir:
    """A random sample of at most `max_rows` rows, with the same row limit for every class.

    Each row draws a random key, and each class keeps the rows with its lowest keys. The sample is
    uniform within a class, and depends on `seed` and the row order but not on the batch sizes.
    """

    def __init__(self, max_rows: int | None, seed: int) -> None:
        self._max_rows = np.inf if max_rows is None else max_rows
        self._rng = create_row_rng(seed)
        self._keyed_batches: list[_KeyedBatch] = []
        self._code_by_class: dict[str, int] = {}
        # Both arrays are indexed by class code. The counts include discarded rows.
        self._class_counts = np.zeros(0, dtype=np.int64)
        self._key_thresholds = np.zeros(0)  # A row with a higher key is discarded.

    @property
    def total_row_count(self) -> int:
        """The number of rows added so far, including discarded rows."""
        return int(self._class_counts.sum())

    def add_batch(self, batch: RawBatch, class_names: Sequence[str], codes: np.ndarray) -> None:
        """Add `batch`, in which row `i` has the class `class_names[codes[i]]`."""
        stream_indices = self.total_row_count + np.arange(len(batch))
        class_codes = self._register_classes(class_names)[codes]
        self._class_counts += np.bincount(class_codes, minlength=len(self._class_counts))

        random_keys = self._rng.random(len(batch))
        keyed_batch = _KeyedBatch(batch, class_codes, random_keys, stream_indices)
        self._keyed_batches.append(self._apply_key_thresholds(keyed_batch))

        stored_row_count = sum(len(keyed.batch) for keyed in self._keyed_batches)
        if stored_row_count > _MAX_OVERFLOW_FACTOR * self._max_rows:
            self._downsample()

    def build_sample(self) -> tuple[RawBatch, np.ndarray, np.ndarray | None]:
        """Return the sampled rows in order, their indices in the stream, and their weights.

        A weight is the inverse sampling rate of the row's class. The weights are None if no row was
        discarded.
        """
        weights = None
        if self.total_row_count > self._max_rows:
            self._downsample()
            class_codes = np.concatenate([keyed.class_codes for keyed in self._keyed_batches])
            sampled_counts = np.bincount(class_codes)
            weights = self._class_counts[class_codes] / sampled_counts[class_codes]

        stream_indices = np.concatenate([keyed.stream_indices for keyed in self._keyed_batches])
        sample = concatenate_batches([keyed.batch for keyed in self._keyed_batches])
        return sample, stream_indices, weights

    def _register_classes(self, class_names: Sequence[str]) -> np.ndarray:
        """Return the code of each of `class_names`, extending the per-class arrays for new ones."""
        for name in class_names:
            self._code_by_class.setdefault(name, len(self._code_by_class))

        padding = (0, len(self._code_by_class) - len(self._class_counts))
        self._class_counts = np.pad(self._class_counts, padding)
        self._key_thresholds = np.pad(self._key_thresholds, padding, constant_values=1)
        return np.array([self._code_by_class[name] for name in class_names], np.int32)

    def _apply_key_thresholds(self, keyed: _KeyedBatch) -> _KeyedBatch:
        row_mask = keyed.random_keys <= self._key_thresholds[keyed.class_codes]
        return _KeyedBatch(
            keyed.batch.filter_rows(row_mask),
            keyed.class_codes[row_mask],
            keyed.random_keys[row_mask],
            keyed.stream_indices[row_mask],
        )

    def _downsample(self) -> None:
        """Lower the key thresholds until no class exceeds its quota, and discard the other rows."""
        quota = self._compute_class_quota()
        class_codes = np.concatenate([keyed.class_codes for keyed in self._keyed_batches])
        random_keys = np.concatenate([keyed.random_keys for keyed in self._keyed_batches])
        for class_code in np.flatnonzero(np.bincount(class_codes) > quota):
            class_keys = random_keys[class_codes == class_code]
            self._key_thresholds[class_code] = np.partition(class_keys, quota - 1)[quota - 1]

        # Replacing one batch at a time avoids a second copy of the whole sample.
        for index, keyed in enumerate(self._keyed_batches):
            self._keyed_batches[index] = self._apply_key_thresholds(keyed)

    def _compute_class_quota(self) -> int:
        """Return the largest per-class row limit under which the total is within `max_rows`."""
        sorted_counts = np.sort(self._class_counts)
        class_count = len(sorted_counts)
        if class_count > min(self._max_rows, _MAX_CLASSES):
            raise InputError(
                f"The target has {class_count:,} or more different values, too many to be labels. "
                "Check `target`."
            )

        # Candidate k keeps the k smallest classes whole, and splits the rest of `max_rows` evenly.
        smaller_class_totals = np.cumsum(sorted_counts) - sorted_counts
        remaining_class_counts = np.arange(class_count, 0, -1)
        candidate_quotas = (self._max_rows - smaller_class_totals) // remaining_class_counts
        return int(candidate_quotas.max())
