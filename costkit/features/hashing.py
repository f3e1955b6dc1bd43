"""Hash keys for levels and words, so that a saved policy holds none of them in clear text.

The hash functions are part of the saved format: the key of a value must never change.
"""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np
from msgspec import Struct

from costkit.decision.arrays import Bools, Floats, Ints

# Every JSON parser represents a 48-bit integer exactly.
_KEY_BYTES = 6
_KEY_BITS = 8 * _KEY_BYTES
KEY_COUNT = 2**_KEY_BITS
MISSING_KEY = 0


class LookupTable(Struct, frozen=True, eq=False):
    """A mapping from hash keys to values.

    `keys` is sorted. `values` has one row per key, and a last row for all unknown keys.
    """

    keys: Ints
    values: Floats

    def __call__(self, keys: Ints) -> Floats:
        if not len(self.keys):
            return self.values[np.full(keys.shape, -1)]
        indices = self.keys.searchsorted(keys)
        is_known = self.keys.take(indices, mode="clip") == keys
        return self.values[np.where(is_known, indices, -1)]


def select_frequent_keys(counts: Ints | Floats, max_keys: int, min_count: int | Ints) -> Bools:
    """Return a mask of the `max_keys` most frequent keys that occur at least `min_count` times."""
    indices_by_frequency = np.argsort(-counts, kind="stable")
    is_frequent = np.zeros(len(counts), bool)
    is_frequent[indices_by_frequency[:max_keys]] = True
    return is_frequent & (counts >= min_count)


def hash_text(text: str) -> int:
    """Return the BLAKE2b key of `text`."""
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=_KEY_BYTES).digest()
    return int.from_bytes(digest)


def hash_texts(texts: Iterable[str]) -> Ints:
    return np.fromiter(map(hash_text, texts), np.int64)


def hash_numbers(values: Floats) -> Ints:
    """Return the key of each float64, and `MISSING_KEY` for NaN."""
    # Adding 0.0 converts -0.0 to 0.0, so that both have the same key.
    bit_patterns = (values + 0.0).view(np.int64)
    return np.where(np.isnan(values), MISSING_KEY, hash_pairs(bit_patterns, 0))


def hash_pairs(first: Ints, second: Ints | int) -> Ints:
    """Combine two keys into one with the mixing function of SplitMix64 (Steele et al. 2014)."""
    state = (first.view(np.uint64) + 1) * 0x9E3779B97F4A7C15 + np.asarray(second).astype(np.uint64)
    state = (state ^ (state >> 30)) * 0xBF58476D1CE4E5B9
    state = (state ^ (state >> 27)) * 0x94D049BB133111EB
    state ^= state >> 31
    return (state >> (64 - _KEY_BITS)).view(np.int64)
