"""The toy dataset and the plotting helpers that the examples share."""

from pathlib import Path

import numpy as np
from matplotlib import cycler, rcParams
from matplotlib.figure import Figure

rcParams["axes.prop_cycle"] = cycler(color=["#0072B2", "#D55E00", "#009E73", "#CC79A7"])


def make_blobs(seed, negative_count=950, positive_count=50, centre=2.5):
    """Return X and y: negatives from N((0, 0), 1), and positives from N((centre, centre), 0.8²)."""
    rng = np.random.default_rng(seed)
    negatives = rng.normal(0, 1, (negative_count, 2))
    positives = rng.normal(centre, 0.8, (positive_count, 2))
    X = np.vstack([negatives, positives])
    y = np.repeat([0, 1], [negative_count, positive_count])
    return X, y


def create_subplots(column_count):
    """Return a new figure and its row of axes, or its only axes if `column_count` is 1."""
    figure = Figure(figsize=(5 * column_count, 4), layout="constrained")
    return figure, figure.subplots(1, column_count)


def save_figure(figure, file_name):
    """Save the figure under outputs/examples, and print its path."""
    path = Path("outputs/examples", file_name)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=120)
    print(f"Figure: {path}")
