"""Accuracy rewards always predicting the majority class. Seven models are compared with that."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from costkit import Confusion, best_threshold
from costkit.sampling import SMOTE, RandomOverSampler, RandomUnderSampler

from toy import make_blobs

METRICS = ["accuracy", "precision", "recall", "f1", "mcc"]

X_train, y_train = make_blobs(seed=0)
X_validation, y_validation = make_blobs(seed=1)
X_test, y_test = make_blobs(seed=2, negative_count=19_000, positive_count=1000)


def predict_test_labels(sampler=None, class_weight=None, *, tune_threshold=False):
    """Fit a logistic regression with these treatments, and return its test predictions."""
    model = LogisticRegression(class_weight=class_weight)
    if sampler is None:
        model.fit(X_train, y_train)
    else:
        model.fit(*sampler.fit_resample(X_train, y_train))

    threshold = 0.5
    if tune_threshold:
        validation_probabilities = model.predict_proba(X_validation)[:, 1]
        threshold = best_threshold(y_validation, validation_probabilities, "f1")
    return model.predict_proba(X_test)[:, 1] >= threshold


predictions_by_method = {
    "always negative": np.zeros(len(y_test)),
    "baseline": predict_test_labels(),
    "oversampling": predict_test_labels(RandomOverSampler(random_state=0)),
    "undersampling": predict_test_labels(RandomUnderSampler(random_state=0)),
    "SMOTE": predict_test_labels(SMOTE(random_state=0)),
    "class weights": predict_test_labels(class_weight="balanced"),
    "tuned threshold": predict_test_labels(tune_threshold=True),
    "SMOTE + weights + threshold": predict_test_labels(
        SMOTE(random_state=0), class_weight="balanced", tune_threshold=True
    ),
}

scores_by_method = {}
for method, predictions in predictions_by_method.items():
    confusion = Confusion.of(y_test, predictions)
    scores_by_method[method] = [getattr(confusion, metric) for metric in METRICS]
scores = pd.DataFrame.from_dict(scores_by_method, orient="index", columns=METRICS)
print(scores.round(3).to_string())

constant_scores = scores.loc["always negative"]
print(
    f"\nConclusion: always predicting negative has an accuracy of {constant_scores.accuracy:.0%} "
    f"and a recall of {constant_scores.recall:.0%}. The highest recall comes from "
    f"{scores.recall.idxmax()} ({scores.recall.max():.2f}), and the highest F1 from "
    f"{scores.f1.idxmax()} ({scores.f1.max():.2f})."
)
