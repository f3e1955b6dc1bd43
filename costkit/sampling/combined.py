"""Samplers that apply SMOTE and then clean every class (Batista et al. 2003 and 2004)."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from costkit.decision.arrays import Bools, Ints
from costkit.frames import take_rows
from costkit.sampling.base import Sampler
from costkit.sampling.cleaning import EditedNearestNeighbours, TomekLinks
from costkit.sampling.data import SamplerData, Samples
from costkit.sampling.input_table import InputTable
from costkit.sampling.random_state import RandomStateLike
from costkit.sampling.smote import SMOTE, BaseSMOTE
from costkit.sampling.strategy import SamplingStrategy


class _BaseCombinedSampler(Sampler):
    """Oversamples, and then cleans both the original and the synthetic rows.

    sampling_strategy : str, float, dict or callable, default="auto"
        As for SMOTE.
    smote : SMOTE or one of its variants, optional
        The oversampler. It uses its own `sampling_strategy`, and its own `random_state` if set.
    """

    sampling_strategy: SamplingStrategy = "auto"
    smote: BaseSMOTE | None = None
    random_state: RandomStateLike = None
    n_jobs: int | None = None

    @abstractmethod
    def _get_cleaner(self) -> Sampler:
        """Return the sampler for the second step."""

    def _get_oversampler(self) -> BaseSMOTE:
        return self.smote or SMOTE(sampling_strategy=self.sampling_strategy)

    def _make_rng(self) -> np.random.Generator:
        oversampler = self._get_oversampler()
        if oversampler.random_state is None:
            return super()._make_rng()
        return oversampler._make_rng()

    def _resolve_strategy(self, data: SamplerData) -> dict[int, int]:
        return self._get_oversampler()._resolve_strategy(data)

    def _build_categorical_mask(self, table: InputTable) -> Bools:
        return self._get_oversampler()._build_categorical_mask(table)

    def _resample(self, data: SamplerData) -> Samples:
        samples = self._get_oversampler()._resample(data)
        X_oversampled = samples.build_matrix(data.X)
        oversampled = replace(data, X=X_oversampled, y=data.y[samples.source_indices])

        keep_indices = self._get_cleaner()._resample(oversampled).source_indices
        _report_reversed_imbalance(data, oversampled.y[keep_indices])

        synthetic_indices = keep_indices[keep_indices >= len(data.y)]
        synthetic_rows = take_rows(oversampled.X, synthetic_indices)
        return Samples(samples.source_indices[keep_indices], synthetic_rows)


def _report_reversed_imbalance(data: SamplerData, y_resampled: Ints) -> None:
    """Add a note if the majority class ends below half the size of the minority class.

    A smaller difference is expected: cleaning removes more original rows than synthetic ones.
    """
    sizes_before = data.class_sizes
    sizes_after = np.bincount(y_resampled, minlength=len(data.classes))
    minority = data.minority_class
    majority = data.majority_class

    if sizes_after[majority] < sizes_after[minority] / 2:
        data.notes.append(
            f"The classes swapped sizes: {data.format_class(majority)} went from "
            f"{sizes_before[majority]} rows to {sizes_after[majority]}, and "
            f"{data.format_class(minority)} from {sizes_before[minority]} to "
            f"{sizes_after[minority]}. They overlap too much for cleaning; try SMOTE alone."
        )


class SMOTEENN(_BaseCombinedSampler):
    """Applies SMOTE, and then edited nearest neighbours.

    Parameters
    ----------
    enn : EditedNearestNeighbours, optional
        The cleaning sampler. By default, it edits every class.
    smote, sampling_strategy, random_state, n_jobs

    Examples
    --------
    >>> from costkit.sampling import SMOTEENN
    >>> X, y = [[1]] * 20 + [[8]] + [[9]] * 6, [0] * 21 + [1] * 6
    >>> X, y = SMOTEENN(random_state=0).fit_resample(X, y)
    >>> y.count(0), y.count(1), [8] in X
    (20, 21, False)
    """

    enn: EditedNearestNeighbours | None = None

    def _get_cleaner(self) -> Sampler:
        return self.enn or EditedNearestNeighbours(sampling_strategy="all")


class SMOTETomek(_BaseCombinedSampler):
    """Applies SMOTE, and then removes Tomek links.

    Parameters
    ----------
    tomek : TomekLinks, optional
        The cleaning sampler. By default, it removes both rows of each link.
    smote, sampling_strategy, random_state, n_jobs

    Examples
    --------
    >>> from costkit.sampling import SMOTETomek
    >>> X, y = [[1]] * 20 + [[50], [51]] + [[99]] * 6, [0] * 21 + [1] * 7
    >>> X, y = SMOTETomek(random_state=0).fit_resample(X, y)
    >>> y.count(0), y.count(1), [50] in X, [51] in X
    (20, 20, False, False)
    """

    tomek: TomekLinks | None = None

    def _get_cleaner(self) -> Sampler:
        return self.tomek or TomekLinks(sampling_strategy="all")
