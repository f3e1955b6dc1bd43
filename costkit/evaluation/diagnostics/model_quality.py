"""How well each model ranks the rows, and how well its probabilities are calibrated."""

from msgspec.structs import asdict

from costkit.decision.calibration import compute_positive_probability
from costkit.decision.metrics import Confusion, auprc, brier_score, compute_row_log_losses, roc_auc
from costkit.evaluation.calibration import LOG_LOSS_Z_THRESHOLD, Candidate, compute_log_loss_z_score
from costkit.evaluation.comparison import Comparison
from costkit.evaluation.diagnostics.curves import (
    compute_capacity_curve,
    compute_cost_curve,
    compute_decision_curve,
    compute_precision_recall_curve,
)
from costkit.evaluation.diagnostics.reliability import compute_reliability
from costkit.evaluation.diagnostics.treatments import find_untreated
from costkit.results.diagnostics import DefaultThreshold, Effect, ModelDiagnostics, ModelQuality

# Calibration has two or three parameters, so by chance it gains fewer nats than this in total.
_MAX_CHANCE_GAIN = 4


def compute_model_quality(comparison: Comparison, candidate: Candidate) -> ModelQuality:
    """Return the candidate's metrics on the test rows."""
    targets = comparison.targets
    weights = targets.weights
    probabilities = candidate.probabilities
    raw_risks = compute_positive_probability(probabilities.raw)
    risks = compute_positive_probability(probabilities.calibrated)
    losses = compute_row_log_losses(targets.y, probabilities.calibrated)
    raw_losses = compute_row_log_losses(targets.y, probabilities.raw)
    calibration_gain = (raw_losses - losses) @ weights / weights.mean()
    return ModelQuality(
        model=candidate.id.display_name,
        treatment=candidate.id.treatment,
        auprc=auprc(targets.is_positive, raw_risks, weights),
        roc_auc=roc_auc(targets.is_positive, raw_risks, weights),
        log_loss=targets.compute_mean(losses),
        brier=brier_score(targets.is_positive, risks, weights),
        mean_raw=targets.compute_mean(raw_risks),
        mean_calibrated=targets.compute_mean(risks),
        raw_is_calibrated=bool(calibration_gain < _MAX_CHANCE_GAIN),
        is_informative=candidate.final_fit.calibration.is_informative,
        effect=_classify_treatment_effect(comparison, candidate),
    )


def compute_model_diagnostics(
    comparison: Comparison, candidate: Candidate, ratios: list[float], has_raw_probability: bool
) -> ModelDiagnostics:
    """Return the quality and the curves of the main model, at the requested `ratios`."""
    targets = comparison.targets
    raw_risks = compute_positive_probability(candidate.probabilities.raw)
    risks = compute_positive_probability(candidate.probabilities.calibrated)

    # A classifier's `predict` flags the rows whose uncalibrated probability is above 0.5.
    default_risks = raw_risks if has_raw_probability else risks
    default_counts = Confusion.of(targets.is_positive, default_risks > 0.5, targets.weights)
    default_metrics = DefaultThreshold(float(default_counts.accuracy), float(default_counts.recall))

    cost_curves = []
    if targets.costs.is_binary:
        cost_curves = [compute_cost_curve(targets, risks, ratio) for ratio in ratios]

    capacity = comparison.plan.constraints.capacity
    capacity_curve = None
    if capacity:
        capacity_curve = compute_capacity_curve(targets, risks, ratios[0], capacity)

    return ModelDiagnostics(
        **asdict(compute_model_quality(comparison, candidate)),
        candidate_name=str(candidate.id),
        test_row_count=len(targets),
        test_positive_count=targets.effective_positive_count,
        prevalence=targets.prevalence,
        default_threshold_metrics=default_metrics,
        before_calibration=compute_reliability(targets, raw_risks) if has_raw_probability else None,
        after_calibration=compute_reliability(targets, risks),
        precision_recall=compute_precision_recall_curve(targets, raw_risks),
        decision_curve=compute_decision_curve(targets, risks),
        cost_by_threshold=cost_curves,
        capacity_curve=capacity_curve,
    )


def _classify_treatment_effect(comparison: Comparison, candidate: Candidate) -> Effect | None:
    untreated = find_untreated(comparison, candidate)
    if untreated is None:
        return None
    z_score = compute_log_loss_z_score(comparison.targets, candidate, untreated)
    if abs(z_score) <= LOG_LOSS_Z_THRESHOLD:
        return "no clear difference"
    return "better" if z_score > 0 else "worse"
