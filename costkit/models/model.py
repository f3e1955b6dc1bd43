"""The built-in models: the learners that each one blends, and how they are fitted and stored.

A learner is a function that fits a scorer. A scorer maps a feature matrix to log-odds.
"""

from collections.abc import Mapping
from functools import partial
from itertools import product
from typing import Any, Protocol

import numpy as np
from msgspec import Struct

from costkit.decision.arrays import Floats
from costkit.decision.calibration import get_scored_classes
from costkit.decision.log_odds import logit, sigmoid
from costkit.models.bagging import compute_soft_vote
from costkit.models.boosted_trees import BoostedTrees
from costkit.models.boosting import (
    Booster,
    convert_lightgbm_model,
    fit_boosting,
    fit_extra_boosting,
    fit_small_boosting,
)
from costkit.models.forest import Forest, fit_small_forest
from costkit.models.linear import LinearScorer, fit_additive, fit_kernel, fit_logistic
from costkit.models.scorecard import Scorecard, fit_scorecard
from costkit.models.training_set import TrainingSet
from costkit.parallel import ParallelMap


class BaggedScorer(Struct, frozen=True, eq=False, tag="bagging"):
    """The log-odds of the mean probability of `members`, each fitted to one bag."""

    members: list[Scorer]

    def __call__(self, X: Floats) -> Floats:
        probabilities = (sigmoid(member(X)) for member in self.members)
        return logit(compute_soft_vote(probabilities, np.ones(len(self.members))))

    @property
    def supports_contributions(self) -> bool:
        return all(member.supports_contributions for member in self.members)

    def compute_contributions(self, X: Floats) -> Floats:
        """Return the contributions to the members' mean log-odds, which approximate the vote."""
        total = np.zeros(X.shape)
        for member in self.members:
            total += member.compute_contributions(X)
        return total / len(self.members)


class Passthrough(Struct, frozen=True, tag="column"):
    """Reads the log-odds from the feature at index `column`, which encodes a user's score."""

    column: int
    offset: float = 0.0

    def __call__(self, X: Floats) -> Floats:
        return X[:, self.column].astype(float) + self.offset

    @property
    def supports_contributions(self) -> bool:
        return True

    def compute_contributions(self, X: Floats) -> Floats:
        """Return `X` with 0 in every feature other than the score."""
        is_score_feature = np.arange(X.shape[1]) == self.column
        return X * is_score_feature

    def fit(self, training_set: TrainingSet, *, seed: int, is_bag_member: bool) -> Passthrough:
        """Return this scorer unchanged. The bound method is a `Learner`."""
        return self


# A fitted, serialisable learner. Calling it maps a feature matrix to log-odds. If its
# `supports_contributions` is true, it can also attribute those log-odds to the features.
Scorer = BoostedTrees | Forest | LinearScorer | BaggedScorer | Passthrough | Scorecard


class Learner(Protocol):
    """Fits a scorer to a training set with 0/1 labels. A member of a bag gets a cheaper fit."""

    def __call__(
        self, training_set: TrainingSet, *, seed: int, is_bag_member: bool
    ) -> Scorer | Booster: ...


# Each model blends the log-odds of its learners. The most robust model is first, and wins ties.
MODELS: dict[str, tuple[Learner, ...]] = {
    "blend": (fit_extra_boosting, fit_boosting, fit_small_forest, fit_kernel, fit_additive),
    "boosting": (fit_boosting,),
    "logistic": (fit_logistic,),
    "points": (fit_scorecard,),
}
DEFAULT_MODELS = ("blend", "boosting", "logistic")

# The cheaper models with which treatments are screened.
SCREENING_MODELS: dict[str, tuple[Learner, ...]] = {
    "boosting": (fit_small_boosting,),
    "logistic": (fit_logistic,),
}


class Model(Struct, frozen=True, eq=False):
    """A fitted model. `scorers[i][j]` is the scorer of member j for scored class i.

    With two classes only the positive one is scored. With more, each is scored against the rest.
    """

    scorers: list[list[Scorer]]

    def __call__(self, X: Floats, blend_weights: list[Floats] | None = None) -> Floats:
        """Return log-odds of shape (scored classes, members, rows).

        A member whose entry in `blend_weights` is 0 is not evaluated, and gets log-odds of 0.
        """
        log_odds = np.zeros((len(self.scorers), len(self.scorers[0]), len(X)))
        for class_index, members in enumerate(self.scorers):
            for member_index, member in enumerate(members):
                if blend_weights is None or blend_weights[class_index][member_index]:
                    log_odds[class_index, member_index] = member(X)
        return log_odds

    @property
    def supports_contributions(self) -> bool:
        """Whether every scorer has the training statistics that contributions need."""
        return all(member.supports_contributions for members in self.scorers for member in members)

    def to_serializable(self) -> Model:
        """Return the model with every LightGBM object converted to arrays, as a policy requires."""
        return Model([list(map(convert_boosters, members)) for members in self.scorers])


def convert_boosters(scorer: Scorer | Booster) -> Scorer:
    """Return `scorer` with each LightGBM model in it converted to plain data."""
    if isinstance(scorer, Booster):
        return convert_lightgbm_model(scorer.lightgbm_model.dump_model())
    if isinstance(scorer, BaggedScorer):
        return BaggedScorer([convert_boosters(member) for member in scorer.members])
    return scorer


def fit_models(
    models: Mapping[str, tuple[Learner, ...]],
    training_sets: list[TrainingSet],
    seed: int,
    parallel_map: ParallelMap = map,
) -> dict[str, Model]:
    """Fit each of `models`, which maps names to learners. Several training sets are bags.

    A learner that several models share is fitted once.
    """
    class_count = int(training_sets[0].y.max()) + 1
    labels = get_scored_classes(class_count)
    size_fraction = 1 / len(training_sets) / len(labels)
    bags = [training_set._replace(size_fraction=size_fraction) for training_set in training_sets]

    distinct_learners = dict.fromkeys(learner for members in models.values() for learner in members)
    tasks = list(product(distinct_learners, labels))
    fitted_scorers = parallel_map(partial(_fit_scorer, bags, seed), tasks)
    scorer_by_task = dict(zip(tasks, fitted_scorers, strict=True))

    fitted_models = {}
    for name, learners in models.items():
        scorers = [[scorer_by_task[learner, label] for learner in learners] for label in labels]
        fitted_models[name] = Model(scorers)
    return fitted_models


def _fit_scorer(bags: list[TrainingSet], seed: int, task: tuple[Learner, int]) -> Any:
    """Fit the learner of `task` to each bag, with the label of `task` against all others."""
    learner, label = task
    is_bagged = len(bags) > 1
    members: list[Any] = []
    for bag_index, bag in enumerate(bags):
        binary_bag = bag._replace(y=(bag.y == label).astype(int))
        members.append(learner(binary_bag, seed=seed + bag_index, is_bag_member=is_bagged))
    return BaggedScorer(members) if is_bagged else members[0]
