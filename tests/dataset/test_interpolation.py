"""Files that were oversampled with SMOTE are rejected, and naturally collinear ones are not."""

import numpy as np
import pandas as pd
import pytest
from imblearn import over_sampling

from costkit import InputError

from samples import build_test_dataset, make_noise_table


def oversample(frame, sampler_name="SMOTE", sampling_strategy=0.5, decimals=2):
    """Return `frame` resampled by imbalanced-learn, then rounded and shuffled."""
    sampler_class = getattr(over_sampling, sampler_name)
    sampler = sampler_class(sampling_strategy=sampling_strategy, random_state=0)
    X, y = sampler.fit_resample(frame.drop(columns="label"), frame["label"])
    return X.round(decimals).assign(label=y).sample(frac=1, random_state=0)


def make_noise_with_mixed_scales():
    frame = make_noise_table(3000)
    return frame.assign(x0=np.exp(frame["x0"] + 8), x1=15 * frame["x1"])


def make_table_with_positives(positive_values):
    """Return 3,000 rows: `positive_values` labelled as fraud, followed by negative noise."""
    frame = make_noise_table(3000, prevalence=0, column_count=positive_values.shape[1])
    frame.iloc[: len(positive_values)] = pd.DataFrame(positive_values).assign(label="fraud")
    return frame


def make_collinear_tables():
    """Return tables, by name, in which many rows are collinear without any interpolation."""
    rng = np.random.default_rng(0)
    positives = {
        "line": rng.normal(size=(900, 1)) * [1, 2, -1, 3, 1],
        "plane": rng.normal(size=(900, 2)) @ rng.normal(size=(2, 5)),
        "three dimensions": rng.normal(size=(900, 3)) @ rng.normal(size=(3, 5)),
        "grid": rng.integers(5, size=(900, 4)).astype(float),
        "random walk": np.cumsum(rng.normal(size=(900, 5)), axis=0),
    }
    start_values = rng.normal(size=(150, 5))
    monthly_changes = rng.normal(0, 0.1, (150, 5))
    months = np.arange(6)[:, None, None]
    positives["monthly trends"] = (start_values + months * monthly_changes).reshape(-1, 5)

    tables = {name: make_table_with_positives(values) for name, values in positives.items()}
    tables["dense"] = make_noise_table(3000, prevalence=0.4, column_count=3)
    return tables


COLLINEAR_TABLES = make_collinear_tables()


@pytest.mark.parametrize(
    "frame",
    [
        oversample(make_noise_table(3000, column_count=6)),
        oversample(make_noise_table(3000, column_count=4), sampling_strategy=1),
        oversample(make_noise_table(3000, column_count=40), sampling_strategy=0.2),
        oversample(make_noise_table(3000, prevalence=0.01), sampling_strategy=1),
        oversample(make_noise_table(3000, column_count=15), decimals=1),
        oversample(make_noise_table(3000), "ADASYN"),
        oversample(make_noise_table(3000), "BorderlineSMOTE"),
        oversample(make_noise_with_mixed_scales()),
    ],
)
def test_dataset_rejects_interpolated_rows(frame):
    with pytest.raises(InputError, match=r"SMOTE.*'fraud' rows.*original file"):
        build_test_dataset(frame)


@pytest.mark.parametrize("table_name", COLLINEAR_TABLES)
def test_dataset_accepts_naturally_collinear_rows(table_name):
    dataset = build_test_dataset(COLLINEAR_TABLES[table_name])
    assert len(dataset.targets) == 3000
