"""Platt scaling corrects the probabilities, and preserves the ranking and its metrics."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from costkit import Platt, auprc, brier_score, log_loss, roc_auc, threshold_table

from toy import create_subplots, make_blobs, save_figure

METRICS = (roc_auc, auprc, log_loss, brier_score)
LINE_STYLES = {"raw": "-", "Platt": "--"}

X_train, y_train = make_blobs(seed=0)
X_calibration, y_calibration = make_blobs(seed=1)
X_test, y_test = make_blobs(seed=2, negative_count=47_500, positive_count=2500)

# Balanced class weights inflate the probabilities of the minority class.
model = LogisticRegression(class_weight="balanced").fit(X_train, y_train)
calibrator = Platt().fit(model.predict_proba(X_calibration)[:, 1], y_calibration)
raw_probabilities = model.predict_proba(X_test)[:, 1]
probabilities_by_method = {"raw": raw_probabilities, "Platt": calibrator.predict(raw_probabilities)}

scores = pd.DataFrame(index=[metric.__name__ for metric in METRICS])
for method, probabilities in probabilities_by_method.items():
    scores[method] = [metric(y_test, probabilities) for metric in METRICS]
print(scores.round(4).to_string())

figure, (precision_recall_ax, reliability_ax) = create_subplots(2)
reliability_ax.plot([0, 1], [0, 1], ":", color="grey")
for method, probabilities in probabilities_by_method.items():
    line_style = LINE_STYLES[method]
    # The first threshold flags no row, so its precision is undefined.
    curve = threshold_table(y_test, probabilities)[1:]
    precision_recall_ax.plot(curve["recall"], curve["precision"], line_style, label=method)

    outcomes = pd.DataFrame({"predicted": probabilities, "observed": y_test})
    bin_means = outcomes.groupby(np.floor(probabilities * 10)).mean()
    reliability_ax.plot(bin_means["predicted"], bin_means["observed"], line_style, marker="o")

precision_recall_ax.set(xlabel="Recall", ylabel="Precision")
precision_recall_ax.legend()
reliability_ax.set(xlabel="Predicted probability", ylabel="Observed positive rate")
save_figure(figure, "platt_scaling.png")

raw_scores = scores["raw"]
platt_scores = scores["Platt"]
print(
    f"Conclusion: Platt scaling moves AUPRC from {raw_scores['auprc']:.4f} to "
    f"{platt_scores['auprc']:.4f}, and log loss from {raw_scores['log_loss']:.3f} to "
    f"{platt_scores['log_loss']:.3f}."
)
