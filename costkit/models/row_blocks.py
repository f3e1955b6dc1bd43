"""Iteration over a feature matrix in blocks of rows, which bounds a scorer's working memory."""

from collections.abc import Iterator

from costkit.decision.arrays import Floats


def iter_row_blocks(X: Floats, block_size: int) -> Iterator[Floats]:
    """Yield views of at most `block_size` rows. An empty `X` gives one empty block."""
    for start in range(0, max(len(X), 1), block_size):
        yield X[start : start + block_size]
