"""Random generators from `random_state` parameters, and seeded clones of estimators."""

from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import clone

type RandomStateLike = int | np.random.Generator | np.random.RandomState | None


def make_rng(random_state: RandomStateLike) -> np.random.Generator:
    """Return a Generator for `random_state`. A legacy RandomState supplies one seed for it."""
    if isinstance(random_state, np.random.RandomState):
        random_state = int(random_state.randint(2**31 - 1))
    return np.random.default_rng(random_state)


def make_seeded_clone(estimator: Any, rng: np.random.Generator) -> Any:
    """Clone `estimator`, drawing each `random_state` in it from `rng`."""
    return make_seeded_clones(estimator, 1, rng)[0]


def make_seeded_clones(estimator: Any, clone_count: int, rng: np.random.Generator) -> list[Any]:
    """Clone `estimator` repeatedly, drawing each `random_state`, nested ones too, from `rng`."""
    seed_names = [name for name in estimator.get_params() if name.split("__")[-1] == "random_state"]
    template = clone(estimator)

    # `clone` and `set_params` inspect the signature of `__init__`, so the loop avoids them where
    # it can: `deepcopy` is ten times as fast as `clone`.
    clones = []
    for _ in range(clone_count):
        seeded_clone = deepcopy(template)
        seeds = {name: int(rng.integers(2**31)) for name in seed_names}
        if seed_names == ["random_state"]:
            seeded_clone.random_state = seeds["random_state"]
        else:
            seeded_clone.set_params(**seeds)
        clones.append(seeded_clone)
    return clones
