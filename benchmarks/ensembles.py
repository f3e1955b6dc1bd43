"""Timings of each balanced ensemble against imbalanced-learn's, for speed.py."""

from contextlib import suppress
from functools import partial

from imblearn import ensemble as peer_ensembles
from sklearn.metrics import roc_auc_score

import costkit

from samplers import make_benchmark_data
from timing import measure_call, report_speed_up

# Each shape is (row count, column count).
SHAPES = [(1_000, 5), (50_000, 30), (20_000, 200)]
ENSEMBLES = {
    "Balanced bagging": (costkit.BalancedBaggingClassifier, SHAPES),
    "Balanced forest": (costkit.BalancedRandomForestClassifier, SHAPES),
    "EasyEnsemble": (costkit.EasyEnsembleClassifier, SHAPES[:2]),
    "RUSBoost": (costkit.RUSBoostClassifier, [(5_000, 10), (50_000, 30)]),
}

# The peer's RUSBoost stops early at the default learning rate. All other options are defaults.
RUSBOOST_LEARNING_RATE = 0.1
MAX_RUSBOOST_SEED = 30


def find_rusboost_seed(X, y):
    """Return the first seed with which the peer's RUSBoost fits more than one member.

    Beyond MAX_RUSBOOST_SEED, accept any seed with which it fits at all.
    """
    seed = 0
    while True:
        peer = peer_ensembles.RUSBoostClassifier(
            random_state=seed, learning_rate=RUSBOOST_LEARNING_RATE
        )
        # The peer raises ValueError if its first member is no better than chance.
        with suppress(ValueError):
            peer.fit(X, y)
            if len(peer.estimators_) > 1 or seed > MAX_RUSBOOST_SEED:
                return seed
        seed += 1


def build_models(name, X, y):
    """Return costkit's ensemble and the peer's, with the same parameters."""
    model_class, _ = ENSEMBLES[name]
    peer_class = getattr(peer_ensembles, model_class.__name__)

    parameters = {"random_state": 0}
    if name == "RUSBoost":
        parameters["random_state"] = find_rusboost_seed(X, y)
        parameters["learning_rate"] = RUSBOOST_LEARNING_RATE
    return model_class(**parameters), peer_class(**parameters)


def benchmark_ensemble(name, shape):
    """Print the table rows for `fit` and `predict_proba`, and return their two speed-ups."""
    row_count, column_count = shape
    X, y = make_benchmark_data(2 * row_count, column_count)
    X_train = X[::2].copy()
    y_train = y[::2].copy()
    X_test = X[1::2].copy()
    y_test = y[1::2].copy()
    model, peer = build_models(name, X_train, y_train)

    fit_measurement = measure_call(partial(model.fit, X_train, y_train))
    peer_fit_measurement = measure_call(partial(peer.fit, X_train, y_train))
    predict_measurement = measure_call(partial(model.predict_proba, X_test))
    peer_predict_measurement = measure_call(partial(peer.predict_proba, X_test))

    # The peer's RUSBoost may stop early, so its times are scaled to the same member count.
    member_ratio = len(model.estimators_) / len(peer.estimators_)
    peer_fit_measurement = peer_fit_measurement.scale_time(member_ratio)
    peer_predict_measurement = peer_predict_measurement.scale_time(member_ratio)

    auc = roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
    peer_auc = roc_auc_score(y_test, peer.predict_proba(X_test)[:, 1])
    fit_label = f"{name}, fit (ROC AUC {auc:.3f} and {peer_auc:.3f})"

    fit_speed_up = report_speed_up(fit_label, shape, fit_measurement, peer_fit_measurement)
    predict_speed_up = report_speed_up(
        f"{name}, predict", shape, predict_measurement, peer_predict_measurement
    )
    return fit_speed_up, predict_speed_up
