"""The base classes of all samplers.

`Sampler` validates and encodes the input, and decodes the output. A subclass implements only the
algorithm, which selects or generates rows.
"""

import warnings
from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils import Tags
lazy import pandas as pd
lazy from scipy import sparse

from costkit.decision.arrays import Bools
from costkit.errors import CostkitWarning, InputError, build_unknown_name_error
from costkit.frames import convert_to_input_backend, convert_to_pandas
from costkit.sampling import matrices
from costkit.sampling.data import SamplerData, Samples, concatenate_samples
from costkit.sampling.input_table import InputTable
from costkit.sampling.parameters import DataclassEstimator
from costkit.sampling.random_state import RandomStateLike, make_rng
from costkit.sampling.strategy import (
    SamplingStrategy,
    resolve_classes_to_clean,
    resolve_oversampling_sizes,
    resolve_undersampling_sizes,
)
from costkit.sampling.validation import encode_labels, validate_costs

_OUTPUT_CONTAINERS = ("default", "pandas", "polars")
_NESTED_SAMPLER_PARAMETERS = ("smote", "enn", "tomek", "edited_nearest_neighbours")


class Resampled(NamedTuple):
    """The result of `Sampler.resample`.

    Parameters
    ----------
    X, y : ndarray
        The resampled rows and their class codes.
    source : ndarray
        The index of the input row that each output row copies; for a synthetic row, its parent.
    notes : tuple of str
        The messages that `fit_resample` would have issued as warnings.

    Examples
    --------
    >>> import numpy as np
    >>> from costkit.sampling import RandomOverSampler
    >>> RandomOverSampler().resample(np.eye(3), np.array([0, 0, 1])).source
    array([0, 1, 2, 2])
    """

    X: np.ndarray
    y: np.ndarray
    source: np.ndarray
    notes: tuple[str, ...]


class Sampler(OneToOneFeatureMixin, DataclassEstimator, ABC):
    """The base class of all samplers, which add or remove rows of a training set.

    Attributes
    ----------
    sample_indices_ : ndarray of int
        The index of the input row that each row from `fit_resample` copies; for a synthetic row,
        its parent.
    synthetic_ : ndarray of bool
        The mask of the output rows that are synthetic.

    Examples
    --------
    >>> from costkit.sampling import RandomOverSampler
    >>> sampler = RandomOverSampler()
    >>> sampler.fit_resample([[1], [2], [9]], ["ok", "ok", "fraud"]), sampler.sample_indices_
    (([[1], [2], [9], [9]], ['ok', 'ok', 'fraud', 'fraud']), array([0, 1, 2, 2]))
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Validate the parameters and the data, without resampling.

        Parameters
        ----------
        X, y : array-like
            As for `fit_resample`.
        """
        self._fit(InputTable(X), y)
        return self

    def fit_resample(
        self, X: Any, y: Any, *, cost: Any = None, scale: bool = False
    ) -> tuple[Any, Any]:
        """Return the resampled X and y, in the containers and dtypes of the input.

        Parameters
        ----------
        X : array, list, sparse matrix or DataFrame of shape (n_samples, n_features)
            Numbers, categories, text or dates, any of which may be missing.
        y : array-like
            A label for each row, in one column or one-hot encoded.
        cost : array-like of shape (n_samples,), optional
            The misclassification cost of each row, for the cost-proportionate samplers.
        scale : bool, default=False
            Measure distance in standard deviations of each column. The output keeps its units.
        """
        X_resampled, y_resampled, notes = self.fit_resample_quietly(X, y, cost=cost, scale=scale)
        for note in notes:
            warnings.warn(note, CostkitWarning, stacklevel=2)
        return self._convert_to_output_container(X_resampled), y_resampled

    def fit_resample_quietly(
        self, X: Any, y: Any, *, cost: Any = None, scale: bool = False
    ) -> tuple[Any, Any, list[str]]:
        """Resample as `fit_resample` does, but return the warnings, which is safe in threads."""
        table = InputTable(X)
        data = self._fit(table, y, cost, scale)
        samples = self._resample(data)

        self.sample_indices_ = samples.source_indices
        self.synthetic_ = np.arange(len(samples.source_indices)) >= len(samples.copied_indices)

        X_resampled, y_resampled = table.decode(samples, y)
        unique_notes = list(dict.fromkeys(data.notes))
        return X_resampled, y_resampled, unique_notes

    def set_output(self, *, transform: str | None = None) -> Self:
        """Set the container of the resampled X, as for scikit-learn's transformers.

        Parameters
        ----------
        transform : {"default", "pandas", "polars"}, optional
            "default" is the container of the input. If never set, `sklearn.set_config` applies.
        """
        if transform is None:
            return self
        if transform not in _OUTPUT_CONTAINERS:
            raise build_unknown_name_error("container", transform, _OUTPUT_CONTAINERS)

        # `sklearn.clone` copies the attribute with this name.
        self._sklearn_output_config = {"transform": transform}
        return self

    def resample(
        self,
        X: np.ndarray,
        y: np.ndarray,
        *,
        categorical: np.ndarray | None = None,
        cost: np.ndarray | None = None,
    ) -> Resampled:
        """Resample in an inner loop: on one thread, with no checks, warnings or change to `self`.

        Parameters
        ----------
        X, y : ndarray
            Floats, which may be NaN, and class codes from 0.
        categorical : ndarray of bool, optional
            The mask of the columns of X that hold category codes.
        cost : ndarray, optional
            As for `fit_resample`.
        """
        categorical_mask = np.zeros(X.shape[1], bool) if categorical is None else categorical
        classes = np.arange(int(y.max()) + 1)
        data = SamplerData(X, y, classes, categorical_mask, self._make_rng(), costs=cost)
        samples = self._resample(data)

        return Resampled(
            X=samples.build_matrix(X),
            y=y[samples.source_indices],
            source=samples.source_indices,
            notes=tuple(dict.fromkeys(data.notes)),
        )

    @property
    def reads_values(self) -> bool:
        """Whether the algorithm depends on the values of X."""
        return True

    @abstractmethod
    def _resample(self, data: SamplerData) -> Samples:
        """Run the sampling algorithm."""

    def _resolve_strategy(self, data: SamplerData) -> dict[int, int]:
        """Return the value of `sampling_strategy_`, with class codes as its keys."""
        return {}

    def _build_categorical_mask(self, table: InputTable) -> Bools:
        """Return the mask of the columns to treat as categorical regardless of their dtype."""
        return np.zeros(table.shape[1], bool)

    def _make_rng(self) -> np.random.Generator:
        return make_rng(getattr(self, "random_state", 0))

    def _check_params(self) -> None:
        super()._check_params()
        for name in _NESTED_SAMPLER_PARAMETERS:
            nested_sampler = getattr(self, name, None)
            if isinstance(nested_sampler, Sampler):
                nested_sampler._check_params()
            elif nested_sampler is not None:
                raise InputError(
                    f"{name}={nested_sampler!r} is not a sampler from costkit. "
                    "Import the class from costkit.sampling."
                )

    def _fit(self, table: InputTable, y: Any, cost: Any = None, scale: bool = False) -> SamplerData:
        """Validate the parameters and the input, set the fitted attributes, and return the data."""
        self._check_params()
        data = self._encode_input(table, y, cost, scale)

        labels = data.classes.tolist()
        row_counts = self._resolve_strategy(data)
        self.sampling_strategy_ = {labels[code]: count for code, count in row_counts.items()}

        self.n_features_in_ = table.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if table.column_names and all(isinstance(name, str) for name in table.column_names):
            self.feature_names_in_ = np.array(table.column_names, dtype=object)
        return data

    def _encode_input(self, table: InputTable, y: Any, cost: Any, scale: bool) -> SamplerData:
        row_count = table.shape[0]
        class_codes, classes = encode_labels(y, row_count)

        if self.reads_values:
            X, categorical_mask = table.encode(self._build_categorical_mask(table))
        else:
            X = np.empty((row_count, 0))
            categorical_mask = np.empty(0, bool)

        column_scales = None
        if scale:
            stds = matrices.compute_column_stds(X)
            column_scales = np.where(stds > 0, stds, 1.0)

        costs = None if cost is None else validate_costs(cost, row_count, "`cost`", unit="row")
        return SamplerData(
            X=X,
            y=class_codes,
            classes=classes,
            categorical_mask=categorical_mask,
            rng=self._make_rng(),
            column_scales=column_scales,
            costs=costs,
            n_jobs=getattr(self, "n_jobs", None),
        )

    def _convert_to_output_container(self, X: Any) -> Any:
        """Convert `X` to the container from `set_output`, or else from scikit-learn's config."""
        output_config = getattr(self, "_sklearn_output_config", {})
        container = output_config.get("transform", get_config()["transform_output"])
        if container == "default" or sparse.issparse(X):
            return X

        frame = convert_to_pandas(X)
        if not isinstance(frame, pd.DataFrame):
            frame = pd.DataFrame(frame, columns=self.get_feature_names_out())
        template = import_module(container).DataFrame()
        return convert_to_input_backend(template, frame)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags


class BaseOverSampler(Sampler):
    """Grows classes to a target size. The input rows come first, in order, then the new rows.

    sampling_strategy : str, float, dict or callable, default="auto"
        The classes to grow to the size of the largest: "minority", "not minority", "all" or "not
        majority" ("auto"). Or a fraction of that size, a dict of sizes, or a function of y that
        returns such a dict.
    """

    sampling_strategy: SamplingStrategy = "auto"
    random_state: RandomStateLike = None

    def _resolve_strategy(self, data: SamplerData) -> dict[int, int]:
        """Return the number of rows to add to each class."""
        target_sizes = resolve_oversampling_sizes(self.sampling_strategy, data)
        return {code: size - int(data.class_sizes[code]) for code, size in target_sizes.items()}

    def _resample(self, data: SamplerData) -> Samples:
        new_parts = []
        for class_code, sample_count in self._resolve_strategy(data).items():
            if sample_count:
                new_parts.append(self._generate_samples(data, class_code, sample_count))

        input_rows = Samples(np.arange(len(data.y)))
        return concatenate_samples([input_rows, *new_parts])

    @abstractmethod
    def _generate_samples(self, data: SamplerData, class_code: int, sample_count: int) -> Samples:
        """Generate `sample_count` new rows of one class."""


class BaseUnderSampler(Sampler):
    """Shrinks classes to a target size. The remaining rows keep their order.

    sampling_strategy : str, float, dict or callable, default="auto"
        The classes to shrink to the size of the smallest: "majority", "not majority", "all" or
        "not minority" ("auto"). Or the ratio of the smallest class to each other class afterwards,
        a dict of sizes, or a function of y that returns such a dict.
    """

    sampling_strategy: SamplingStrategy = "auto"

    def _resolve_strategy(self, data: SamplerData) -> dict[int, int]:
        """Return the number of rows to keep of each class."""
        return resolve_undersampling_sizes(self.sampling_strategy, data)


class BaseCleaningSampler(Sampler):
    """Removes the rows that a rule rejects, but never a whole class.

    sampling_strategy : str, list or callable, default="auto"
        The classes to clean: "majority", "not majority", "all" or "not minority" ("auto"). Or a
        list of labels, or a function of y that returns such a list.
    """

    sampling_strategy: SamplingStrategy = "auto"
    n_jobs: int | None = None

    def _resolve_strategy(self, data: SamplerData) -> dict[int, int]:
        """Return the size before cleaning of each class to clean."""
        class_codes = resolve_classes_to_clean(self.sampling_strategy, data)
        return {code: int(data.class_sizes[code]) for code in class_codes}

    def _resample(self, data: SamplerData) -> Samples:
        class_codes = list(self._resolve_strategy(data))
        keep_mask = self._compute_keep_mask(data, class_codes)
        keep_mask = data.restore_emptied_classes(keep_mask)
        return Samples(np.flatnonzero(keep_mask))

    @abstractmethod
    def _compute_keep_mask(self, data: SamplerData, class_codes: list[int]) -> Bools:
        """Return the mask of the rows to keep. Only rows of `class_codes` may be removed."""
