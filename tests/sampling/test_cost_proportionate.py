"""The samplers that draw rows in proportion to their misclassification cost."""

import numpy as np
import pytest
from imblearn.pipeline import Pipeline
from sklearn import config_context
from sklearn.dummy import DummyClassifier

from costkit.errors import CostkitWarning, InputError
from costkit.sampling import CostProportionateOverSampler, CostProportionateRejectionSampler

X = np.arange(4.0)[:, None]
Y = np.array([0, 0, 0, 1])


def test_rejection_sampler_keeps_rows_with_probability_cost_over_maximum():
    repeat_count = 5000
    y = np.tile(Y, repeat_count)
    costs = np.tile([0, 1, 4, 8], repeat_count)

    sampler = CostProportionateRejectionSampler(random_state=0)
    source_indices = sampler.resample(np.zeros((len(y), 1)), y, cost=costs).source
    acceptance_rates = np.bincount(source_indices % 4) / repeat_count
    np.testing.assert_allclose(acceptance_rates, [0, 1 / 8, 1 / 2, 1], atol=0.02)


@pytest.mark.parametrize(
    ("class_costs", "row_costs", "expected_copy_counts"),
    [
        (None, None, [1, 1, 1, 3]),
        ({0: 2, 1: 10}, None, [1, 1, 1, 5]),
        ({0: 2, 1: 10}, [0, 5, 10, 20], [0, 1, 2, 4]),
    ],
)
def test_oversampler_repeats_rows_in_proportion_to_cost(
    class_costs, row_costs, expected_copy_counts
):
    sampler = CostProportionateOverSampler(class_costs=class_costs, random_state=0)
    sampler.fit_resample(X, Y, cost=row_costs)
    assert np.bincount(sampler.sample_indices_).tolist() == expected_copy_counts


def test_oversampler_limits_growth_and_keeps_every_class_with_extreme_costs():
    sampler = CostProportionateOverSampler(random_state=0)
    with pytest.warns(CostkitWarning) as warning_records:
        _, y_resampled = sampler.fit_resample(X, Y, cost=[1, 1, 1, 1e12])
    assert np.bincount(y_resampled).tolist() == [1, 80]
    assert len(warning_records) == 2


def test_pipeline_routes_row_costs_to_the_sampler():
    with config_context(enable_metadata_routing=True):
        sampler = CostProportionateOverSampler()
        pipeline = Pipeline([("sampler", sampler), ("model", DummyClassifier())])
        pipeline.fit(X, Y, cost=[1, 1, 2, 6])
        assert pipeline.predict_proba(X)[0].tolist() == [0.4, 0.6]


@pytest.mark.parametrize("costs", [[1, 2], [1, 1, 1, -1], [0] * 4, [1, 1, 1, np.nan], list("abcd")])
def test_invalid_costs_raise_input_error(costs):
    with pytest.raises(InputError, match=r"[Cc]osts"):
        CostProportionateRejectionSampler().fit_resample(X, Y, cost=costs)
