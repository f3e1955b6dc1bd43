"""Samplers that draw random rows to reach a target class size."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
lazy from scipy import sparse

from costkit.decision.arrays import Floats, Ints
from costkit.errors import InputError
from costkit.frames import take_rows
from costkit.sampling import matrices
from costkit.sampling.base import BaseOverSampler, BaseUnderSampler
from costkit.sampling.data import SamplerData, Samples
from costkit.sampling.random_state import RandomStateLike


class RandomOverSampler(BaseOverSampler):
    """Adds copies of random rows.

    Parameters
    ----------
    shrinkage : float or dict of label to float, optional
        Adds Gaussian noise to the numeric columns of the copies, at this multiple of Silverman's
        bandwidth. This is the smoothed bootstrap (Menardi and Torelli 2014).
    sampling_strategy, random_state

    Examples
    --------
    >>> from costkit.sampling import RandomOverSampler
    >>> RandomOverSampler().fit_resample([[1], [2], [3], [9]], [0, 0, 0, 1])
    ([[1], [2], [3], [9], [9], [9]], [0, 0, 0, 1, 1, 1])
    """

    shrinkage: float | Mapping[Any, float] | None = None

    @property
    def reads_values(self) -> bool:
        return self.shrinkage is not None

    def _generate_samples(self, data: SamplerData, class_code: int, sample_count: int) -> Samples:
        class_indices = data.find_class_indices(class_code)
        parent_indices = data.rng.choice(class_indices, sample_count)
        if self.shrinkage is None:
            return Samples(parent_indices)

        shrinkage = self._resolve_shrinkage(data, class_code)
        noise_stds = shrinkage * _compute_silverman_bandwidths(data, class_indices)
        synthetic_rows = matrices.to_dense(take_rows(data.X, parent_indices))
        synthetic_rows += data.rng.standard_normal(synthetic_rows.shape) * noise_stds

        if sparse.issparse(data.X):
            return Samples(parent_indices, sparse.csr_array(synthetic_rows))
        return Samples(parent_indices, synthetic_rows)

    def _resolve_shrinkage(self, data: SamplerData, class_code: int) -> float:
        """Return the validated shrinkage factor of one class."""
        shrinkage = self.shrinkage
        if isinstance(shrinkage, Mapping):
            shrinkage = shrinkage.get(data.classes[class_code])

        if not (isinstance(shrinkage, Real) and float(shrinkage) >= 0):
            raise InputError(
                f"shrinkage is {shrinkage!r} for {data.format_class(class_code)}. Give 0 or more."
            )
        return float(shrinkage)


def _compute_silverman_bandwidths(data: SamplerData, row_indices: Ints) -> Floats:
    """Compute each column's kernel bandwidth over `row_indices`. It is 0 for a categorical one."""
    numeric_mask = ~data.categorical_mask
    stds = matrices.compute_column_stds(take_rows(data.X, row_indices)) * numeric_mask
    dimension = np.count_nonzero(numeric_mask)
    silverman_factor = (4 / ((dimension + 2) * len(row_indices))) ** (1 / (dimension + 4))
    return silverman_factor * stds


class RandomUnderSampler(BaseUnderSampler):
    """Keeps random rows.

    Parameters
    ----------
    replacement : bool, default=False
        Whether a row may be drawn more than once.
    sampling_strategy, random_state

    Examples
    --------
    >>> from costkit.sampling import RandomUnderSampler
    >>> RandomUnderSampler(sampling_strategy=0.5).fit_resample([[1]] * 9 + [[7]], [0] * 9 + [1])
    ([[1], [1], [7]], [0, 0, 1])
    """

    replacement: bool = False
    random_state: RandomStateLike = None

    @property
    def reads_values(self) -> bool:
        return False

    def _resample(self, data: SamplerData) -> Samples:
        indices_by_class: dict[int, Ints] = {}
        for class_code, target_size in self._resolve_strategy(data).items():
            indices_by_class[class_code] = data.rng.choice(
                data.find_class_indices(class_code), target_size, replace=self.replacement
            )
        return data.build_undersample(indices_by_class)
