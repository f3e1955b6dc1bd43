"""F1 with SMOTE, without it and with a tuned threshold, as the class imbalance grows."""

import pandas as pd
from sklearn.linear_model import LogisticRegression

from costkit import Confusion, best_threshold
from costkit.sampling import SMOTE

from toy import create_subplots, make_blobs, save_figure

CENTRES = {"Well separated": 2.5, "Overlapping": 1.0}
POSITIVE_PERCENTAGES = (50, 30, 10, 5, 1)
SEED_COUNT = 15
# Smaller differences in F1 count as none.
MIN_F1_DIFFERENCE = 0.02


def compute_f1_scores(positive_percentage, centre, seed):
    """Return each method's test F1, after training on 1,000 rows."""
    positive_count = 10 * positive_percentage
    negative_count = 1000 - positive_count
    X_train, y_train = make_blobs(seed, negative_count, positive_count, centre)
    X_test, y_test = make_blobs(1000 + seed, 10 * negative_count, 10 * positive_count, centre)

    plain_model = LogisticRegression().fit(X_train, y_train)
    X_resampled, y_resampled = SMOTE(random_state=seed).fit_resample(X_train, y_train)
    smote_model = LogisticRegression().fit(X_resampled, y_resampled)
    # Three coefficients hardly overfit, so the threshold can be tuned on the training rows.
    threshold = best_threshold(y_train, plain_model.decision_function(X_train), "f1")

    predictions = {
        "plain": plain_model.predict(X_test),
        "SMOTE": smote_model.predict(X_test),
        "tuned threshold": plain_model.decision_function(X_test) >= threshold,
    }
    return {method: Confusion.of(y_test, labels).f1 for method, labels in predictions.items()}


def compute_mean_f1_table(centre):
    """Return the mean F1 over the seeds, with a row per class balance and a column per method."""
    mean_scores = {}
    for percentage in POSITIVE_PERCENTAGES:
        scores = [compute_f1_scores(percentage, centre, seed) for seed in range(SEED_COUNT)]
        mean_scores[f"{100 - percentage}/{percentage}"] = pd.DataFrame(scores).mean()
    return pd.DataFrame(mean_scores).T


def format_conclusion(f1_table):
    smote_gains = f1_table["SMOTE"] - f1_table["plain"]
    large_gains = smote_gains[smote_gains.abs() > MIN_F1_DIFFERENCE]
    if large_gains.empty:
        smote_effect = "has little effect"
    else:
        smote_effect = f"first changes F1 at {large_gains.index[0]}, by {large_gains.iloc[0]:+.2f}"

    is_threshold_as_good = f1_table["tuned threshold"] > f1_table["SMOTE"] - MIN_F1_DIFFERENCE
    return (
        f"Conclusion: SMOTE {smote_effect}. A tuned threshold does as well at "
        f"{is_threshold_as_good.sum()} of {len(f1_table)} class balances."
    )


figure, axes = create_subplots(len(CENTRES))
for ax, (title, centre) in zip(axes, CENTRES.items(), strict=True):
    f1_table = compute_mean_f1_table(centre)
    f1_table.plot(ax=ax, marker="o", title=title)
    ax.set(xlabel="Majority / minority", ylabel="F1", ylim=(0, 1.02))
    print(f"{title}\n{f1_table.round(3).to_string()}")
    print(format_conclusion(f1_table), end="\n\n")
save_figure(figure, "when_smote_matters.png")
