"""The random number generator for sampling, shuffling and splitting rows."""

import numpy as np


def create_row_rng(seed: int) -> np.random.Generator:
    """Return a generator whose stream is independent of `np.random.default_rng(seed)`.

    A simulated column may consist of that generator's draws, and would correlate with the sample.
    """
    return np.random.default_rng([seed, *b"costkit"])
