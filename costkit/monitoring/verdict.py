"""The rules that turn the monitoring results into one verdict."""

from costkit.decision.constraint_settings import ConstraintSettings
from costkit.monitoring.observations import Observations
from costkit.results.monitoring import Alternative, MonitoringVerdict, Outcomes, RefitTrial
from costkit.results.record import Estimate

# A refit is inconclusive if its expected savings exceed this fraction of the cost, and its
# log-likelihood gain is in this range: neither significant nor negligible.
_MIN_INCONCLUSIVE_SAVINGS = 0.05
_INCONCLUSIVE_GAIN_RANGE = (3.0, 8.0)


def select_verdict(
    observations: Observations,
    outcomes: Outcomes | None,
    trial: RefitTrial | None,
    *,
    has_invalid_columns: bool,
) -> tuple[MonitoringVerdict, str]:
    """Return the verdict and its cause, by the first rule that applies.

    `outcomes` are those of all rows. The cause is stored in `monitor.json`, and selects the
    report's message `monitor.cause.<cause>`.
    """
    choice = observations.predictor.choice
    constraints = observations.predictor.policy.limits
    if has_invalid_columns:
        return "fix-data", "broken"
    if observations.coverage.kind == "none":
        # Maturity is assessed only if the table has labels, so then all of them are immature.
        return "wait", "unlabelled" if observations.maturity is None else "immature"
    if not observations.coverage.is_representative:
        return "wait", "selective"
    if trial is None or outcomes is None:
        return "wait", "few"

    if trial.retraining.is_recommended:
        return "retrain", "retraining"
    if trial.has_ranking_collapsed and choice.uses_model:
        return "retrain", "collapse"
    if _is_minimum_violated(constraints, outcomes):
        # A minimum that was unattainable in the evaluation is no reason to retrain.
        return ("retrain", "floor") if choice.meets_minimums else ("wait", "doubt")
    if trial.recalibration.is_recommended:
        if constraints.allows_recalibration:
            return "recalibrate", "recalibration"
        return "recalibrate", "recalibration-under-limits"
    if _is_inconclusive(trial.recalibration) or _is_inconclusive(trial.retraining):
        return "wait", "doubt"
    return "keep", "cheapest"


def _is_minimum_violated(constraints: ConstraintSettings, outcomes: Outcomes) -> bool:
    is_recall_low = _is_significantly_below(outcomes.recall, constraints.min_recall)
    is_precision_low = _is_significantly_below(outcomes.precision, constraints.min_precision)
    return is_recall_low or is_precision_low


def _is_significantly_below(estimate: Estimate | None, minimum: float | None) -> bool:
    if estimate is None or not minimum:
        return False
    # Twice the interval's upper margin, because the test is repeated at every monitoring run.
    upper_bound = 2 * estimate.high - estimate.value
    return upper_bound < minimum


def _is_inconclusive(alternative: Alternative) -> bool:
    min_gain, max_gain = _INCONCLUSIVE_GAIN_RANGE
    has_large_savings = alternative.expected_savings > _MIN_INCONCLUSIVE_SAVINGS
    return has_large_savings and min_gain < alternative.log_likelihood_gain < max_gain
