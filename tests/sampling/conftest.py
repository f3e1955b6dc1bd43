import numpy as np
import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module", autouse=True)
def single_thread_limit():
    """Use one thread, because OpenMP's synchronisation overhead dominates on small tables."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def gaussian_factory():
    """A function that returns X and y for two Gaussian classes, `shift` apart in each column."""

    def make_gaussians(negative_count, positive_count, shift, column_count=2, seed=0):
        y = np.repeat([0, 1], [negative_count, positive_count])
        noise = np.random.default_rng(seed).normal(size=(len(y), column_count))
        return noise + shift * y[:, None], y

    return make_gaussians
