"""Which models are fitted under which treatments, and which of them only on a subsample."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from costkit.decision.arrays import Ints
from costkit.decision.strategy_id import ModelId, SourceKind
from costkit.errors import build_unknown_name_error
from costkit.models.model import DEFAULT_MODELS, MODELS, SCREENING_MODELS, Learner
from costkit.models.training_set import TrainingSet
from costkit.models.treatments import DEFAULT_TREATMENTS, TREATMENTS
from costkit.seeds import create_row_rng

# The screening sample has at least this many rows, and this many of the smallest class.
_MIN_SCREENING_ROWS = 3000
_MIN_SCREENING_MINORITY_ROWS = 100

type LearnersByModel = dict[str, tuple[Learner, ...]]


class GridEntry(NamedTuple):
    """The `models` that share one treated training set. If `is_screening`, that is a subsample."""

    treatment: str
    models: LearnersByModel
    is_screening: bool = False
    source: SourceKind = SourceKind.BUILT_IN

    @property
    def model_ids(self) -> list[ModelId]:
        return [ModelId(self.source, name, self.treatment) for name in self.models]

    def apply_treatment(
        self, training_set: TrainingSet, seed: int
    ) -> tuple[list[TrainingSet], tuple[str, ...]]:
        """Return the training sets, of which bagging makes several, and the treatment's notes."""
        if self.is_screening:
            training_set = draw_screening_sample(training_set, seed)
        return TREATMENTS[self.treatment](training_set, seed)


def build_grid(model_names: Sequence[str], treatment_names: Sequence[str]) -> list[GridEntry]:
    """Return the grid, simplest treatment first.

    Named models run at full size under every treatment. Otherwise only the blend does, under the
    first treatment, and all treatments are screened on small models.
    """
    treatments = _select_names("treatment", treatment_names or DEFAULT_TREATMENTS, list(TREATMENTS))
    if model_names or len(treatments) == 1:
        names = _select_names("model", model_names or DEFAULT_MODELS, list(MODELS))
        models = {name: MODELS[name] for name in names}
        return [GridEntry(treatment, models) for treatment in treatments]

    blend = GridEntry(treatments[0], {"blend": MODELS["blend"]})
    screened = [
        GridEntry(treatment, SCREENING_MODELS, is_screening=True) for treatment in treatments
    ]
    return [blend, *screened]


def choose_proxy_learner(
    grid: list[GridEntry], models: Mapping[str, tuple[Learner, ...]] = SCREENING_MODELS
) -> Learner:
    """Return the learner of `models` that represents the grid in preliminary tests.

    A linear grid gains from other derived columns than trees do, and should not import LightGBM.
    """
    is_linear = all(entry.models.keys() <= {"logistic", "points"} for entry in grid)
    return models["logistic" if is_linear else "boosting"][0]


def compute_screening_size(y: Ints) -> int:
    """Return the number of rows in the screening sample of the labels `y`."""
    size_for_minority = _MIN_SCREENING_MINORITY_ROWS * len(y) / np.bincount(y).min()
    size = max(_MIN_SCREENING_ROWS, size_for_minority)
    return round(min(len(y), size))


def draw_screening_sample(training_set: TrainingSet, seed: int) -> TrainingSet:
    """Return a stratified sample, which keeps the imbalance that the treatments address."""
    y = training_set.y
    fraction = compute_screening_size(y) / len(y)
    rng = create_row_rng(seed)
    sampled_indices = []
    for label in np.unique(y):
        class_indices = rng.permutation(np.flatnonzero(y == label))
        sample_size = round(fraction * len(class_indices))
        sampled_indices.append(class_indices[:sample_size])
    return training_set.take(np.sort(np.concatenate(sampled_indices)))


def _select_names(kind: str, requested: Sequence[str], known: list[str]) -> list[str]:
    """Return the `requested` names in the order of `known`. "all" requests every one."""
    for name in requested:
        if name != "all" and name not in known:
            raise build_unknown_name_error(kind, name, known)
    if "all" in requested:
        return known
    return [name for name in known if name in requested]
