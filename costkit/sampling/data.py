"""The input (`SamplerData`) and the output (`Samples`) of every sampling algorithm."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from costkit.decision.arrays import Bools, Floats, Ints
from costkit.errors import InputError
from costkit.frames import take_rows
from costkit.sampling import matrices
from costkit.sampling.distance import MetricSpace
from costkit.sampling.matrices import Matrix

_MAX_LISTED_LABELS = 20


class Samples(NamedTuple):
    """The rows of a resampled table: copies of input rows, followed by synthetic rows.

    Attributes
    ----------
    source_indices : ndarray of shape (n_output_rows,)
        The input row that each output row copies or, if it is synthetic, was generated from.
    synthetic_rows : matrix of shape (n_synthetic_rows, n_features)
        The values of the synthetic rows.
    """

    source_indices: Ints
    synthetic_rows: Matrix = np.empty((0, 0))

    @property
    def synthetic_count(self) -> int:
        return self.synthetic_rows.shape[0]

    @property
    def copied_indices(self) -> Ints:
        """The part of `source_indices` that belongs to copied rows."""
        copied_count = len(self.source_indices) - self.synthetic_count
        return self.source_indices[:copied_count]

    def build_matrix(self, X: Matrix) -> Matrix:
        """Return the resampled matrix, taking the copied rows from the input matrix `X`."""
        if not self.synthetic_count:
            return take_rows(X, self.source_indices)

        # Oversamplers keep all of X. Indexing it before stacking would copy it twice.
        keeps_all_rows = np.array_equal(self.copied_indices, np.arange(X.shape[0]))
        copied_rows = X if keeps_all_rows else take_rows(X, self.copied_indices)
        return matrices.stack_rows([copied_rows, self.synthetic_rows])


def concatenate_samples(parts: list[Samples]) -> Samples:
    """Concatenate `parts`. Those with copied rows must precede those with synthetic rows."""
    source_indices = np.concatenate([part.source_indices for part in parts])
    synthetic_blocks = [part.synthetic_rows for part in parts if part.synthetic_count]
    if not synthetic_blocks:
        return Samples(source_indices)
    return Samples(source_indices, matrices.stack_rows(synthetic_blocks))


@dataclass(frozen=True)
class SamplerData:
    """A numerically encoded training set, with the state of one resampling call.

    Attributes
    ----------
    X : matrix of shape (n_samples, n_features)
        Floats, with categories as codes.
    y : ndarray of shape (n_samples,)
        Class codes, which are indices into `classes`.
    classes : ndarray of shape (n_classes,)
        The user's labels, sorted.
    categorical_mask : ndarray of shape (n_features,)
        The columns of `X` that hold category codes.
    rng : Generator
        The source of all random draws.
    column_scales : ndarray of shape (n_features,), optional
        The difference in each column that counts as a distance of 1.
    costs : ndarray of shape (n_samples,), optional
        The misclassification cost of each row.
    n_jobs : int or None
        The number of threads for neighbour searches and clustering.
    notes : list of str
        The warnings collected so far. Subsets append to the same list.
    """

    X: Matrix
    y: Ints
    classes: np.ndarray
    categorical_mask: Bools
    rng: np.random.Generator
    column_scales: Floats | None = None
    costs: Floats | None = None
    n_jobs: int | None = 1
    notes: list[str] = field(default_factory=list)

    @cached_property
    def class_sizes(self) -> np.ndarray:
        """The number of rows with each class code."""
        return np.bincount(self.y, minlength=len(self.classes))

    @cached_property
    def minority_class(self) -> int:
        """The code of the smallest class that has any rows."""
        return int(np.where(self.class_sizes > 0, self.class_sizes, np.inf).argmin())

    @cached_property
    def majority_class(self) -> int:
        """The code of the largest class."""
        return int(self.class_sizes.argmax())

    @cached_property
    def space(self) -> MetricSpace:
        return MetricSpace.from_matrix(
            self.X, self.categorical_mask, self.column_scales, self.n_jobs
        )

    def find_class_indices(self, class_code: int) -> Ints:
        """Return the indices of the rows of one class, in ascending order."""
        return np.flatnonzero(self.y == class_code)

    def format_class(self, class_code: int) -> str:
        """Format a class for a message, such as "class 'fraud'"."""
        return f"class {self.classes.tolist()[class_code]!r}"

    def encode_label(self, label: Any) -> int:
        """Return the class code of one of the user's labels."""
        labels = self.classes.tolist()
        if label not in labels:
            raise InputError(
                f"There is no class {label!r} in y. Choose from {labels[:_MAX_LISTED_LABELS]}."
            )
        return labels.index(label)

    def select_rows(self, row_indices: Ints) -> SamplerData:
        """Return the subset at `row_indices`, without `costs`."""
        return replace(self, X=take_rows(self.X, row_indices), y=self.y[row_indices], costs=None)

    def build_undersample(self, indices_by_class: dict[int, Ints]) -> Samples:
        """Return the rows in `indices_by_class` and all rows of other classes, in input order.

        A row is repeated as many times as its index is listed.
        """
        copy_counts = np.isin(self.y, list(indices_by_class), invert=True).astype(np.intp)
        for row_indices in indices_by_class.values():
            np.add.at(copy_counts, row_indices, 1)
        return Samples(np.repeat(np.arange(len(copy_counts)), copy_counts))

    def restore_emptied_classes(self, keep_mask: Bools) -> Bools:
        """Return `keep_mask` plus all rows of each class that it removes entirely, with a note."""
        remaining_sizes = np.bincount(self.y[keep_mask], minlength=len(self.classes))
        is_emptied = (remaining_sizes == 0) & (self.class_sizes > 0)

        for class_code in np.flatnonzero(is_emptied).tolist():
            self.notes.append(
                f"Cleaning would reduce {self.format_class(class_code)} from "
                f"{self.class_sizes[class_code]} rows to 0 and leave {keep_mask.sum()} rows of "
                "other classes, so all rows of that class were kept."
            )
            keep_mask = keep_mask | (self.y == class_code)
        return keep_mask
