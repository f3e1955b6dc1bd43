"""Cost-sensitive decisions on imbalanced data: evaluation, deployment and monitoring."""

# Each name is imported on first use, so that `costkit --help` does not import pandas.
lazy import costkit.sampling as sampling
lazy from costkit.api.evaluate import evaluate
lazy from costkit.api.export import export
lazy from costkit.api.monitor import Monitoring, monitor
lazy from costkit.api.predict import predict
lazy from costkit.api.resample import resample
lazy from costkit.api.result import Result
lazy from costkit.api.saved import checklist, load_results, pick
lazy from costkit.dataset.simulated import make_card_log, make_fraud
lazy from costkit.dataset.targets import balanced_weights
lazy from costkit.decision.calibration import correct_prior
lazy from costkit.decision.calibrators import Isotonic, Platt
lazy from costkit.decision.costs import CostMatrix
lazy from costkit.decision.metrics import Confusion, auprc, brier_score, log_loss, roc_auc
lazy from costkit.decision.thresholds import best_threshold, threshold_table
lazy from costkit.errors import CostkitWarning, InputError
lazy from costkit.estimators.balanced_bagging import (
    BalancedBaggingClassifier,
    EasyEnsembleClassifier,
)
lazy from costkit.estimators.balanced_forest import BalancedRandomForestClassifier
lazy from costkit.estimators.cost_sensitive import CostSensitiveClassifier
lazy from costkit.estimators.rusboost import RUSBoostClassifier
lazy from costkit.estimators.scoring import cost_scorer
lazy from costkit.io.loading import read_table
lazy from costkit.policy.online import OnlinePolicy
lazy from costkit.policy.policy import Policy
lazy from costkit.progress import Progress

__version__ = "0.3.0.dev0"
__all__ = [
    "BalancedBaggingClassifier",
    "BalancedRandomForestClassifier",
    "Confusion",
    "CostMatrix",
    "CostSensitiveClassifier",
    "CostkitWarning",
    "EasyEnsembleClassifier",
    "InputError",
    "Isotonic",
    "Monitoring",
    "OnlinePolicy",
    "Platt",
    "Policy",
    "Progress",
    "RUSBoostClassifier",
    "Result",
    "auprc",
    "balanced_weights",
    "best_threshold",
    "brier_score",
    "checklist",
    "correct_prior",
    "cost_scorer",
    "evaluate",
    "export",
    "load_results",
    "log_loss",
    "make_card_log",
    "make_fraud",
    "monitor",
    "pick",
    "predict",
    "read_table",
    "resample",
    "roc_auc",
    "sampling",
    "threshold_table",
]
