"""Weights that correct a sample with enriched positives to the population's prevalence."""

import math

import numpy as np

from costkit.decision.arrays import Floats, Ints
from costkit.decision.log_odds import logit
from costkit.errors import InputError
from costkit.policy.reference_metrics import ReferenceMetrics, Reweighting

# Two rates match within this factor in the odds, or within this many standard errors.
_ODDS_TOLERANCE = 1.5
_Z_TOLERANCE = 3.0


def find_reweighting(
    y: Ints, weights: Floats, prevalence: float | None, reference: ReferenceMetrics | None
) -> Reweighting | None:
    """Return the correction for these labelled rows, or None to use them unchanged.

    `prevalence` is the argument of `monitor`. Without it, that of the evaluation applies if the
    rows are sampled as the evaluated table was.
    """
    class_weights = np.bincount(y > 0, weights, minlength=2)
    if not class_weights.all():
        return None
    sample_prevalence = float(class_weights[1] / class_weights.sum())
    if prevalence is None and reference is not None and reference.reweighting is not None:
        # The standard error of the sample's log-odds.
        standard_error = math.sqrt(np.sum(1 / np.bincount(y > 0)))
        prevalence = _infer_prevalence(sample_prevalence, standard_error, reference.reweighting)
    return None if prevalence is None else Reweighting(sample_prevalence, prevalence)


def compute_row_weights(y: Ints, reweighting: Reweighting) -> Floats:
    """Return the factor for each row's weight. It is 1 for an unlabelled row."""
    positive_weight = reweighting.prevalence / reweighting.sample_prevalence
    negative_weight = (1 - reweighting.prevalence) / (1 - reweighting.sample_prevalence)
    return np.select([y > 0, y == 0], [positive_weight, negative_weight], 1.0)


def _infer_prevalence(rate: float, standard_error: float, evaluated: Reweighting) -> float | None:
    """Return the evaluation's prevalence if `rate` matches its sample, and not its population.

    Sampling by label is indistinguishable from a change of the base rate. So a rate that matches
    neither raises, unless it differs from the population's in the direction opposite to the sample.
    """
    observed_log_odds = logit(rate)
    population_log_odds = logit(evaluated.prevalence)
    sample_log_odds = logit(evaluated.sample_prevalence)
    enrichment = sample_log_odds - population_log_odds
    if abs(enrichment) < math.log(_ODDS_TOLERANCE):
        return None

    tolerance = max(math.log(_ODDS_TOLERANCE), _Z_TOLERANCE * standard_error)
    shift_toward_sample = (observed_log_odds - population_log_odds) * np.sign(enrichment)
    distance_to_sample = abs(observed_log_odds - sample_log_odds)
    if shift_toward_sample <= min(tolerance, distance_to_sample):
        return None
    if distance_to_sample <= tolerance:
        return evaluated.prevalence
    raise InputError(
        f"{rate:.1%} of the labelled rows are positive. The policy was evaluated for a prevalence "
        f"of {evaluated.prevalence:.1%} on a table with {evaluated.sample_prevalence:.1%}, so this "
        "is either another enriched sample or a new base rate. For a sample, give the "
        f"population's rate: `prevalence={_format_rate(evaluated.prevalence)}`. Otherwise give "
        f"`prevalence={_format_rate(rate)}`."
    )


def _format_rate(rate: float) -> str:
    return np.format_float_positional(rate, precision=3, fractional=False, trim="-")
