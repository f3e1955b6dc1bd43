"""Balanced bagging against one tree with SMOTE, over thirty independent training sets."""

import pandas as pd
from sklearn.tree import DecisionTreeClassifier

from costkit import BalancedBaggingClassifier, Confusion, auprc
from costkit.sampling import SMOTE

from toy import make_blobs

X_test, y_test = make_blobs(seed=99, negative_count=9500, positive_count=500)

records = []
for seed in range(30):
    X_train, y_train = make_blobs(seed)
    X_resampled, y_resampled = SMOTE(random_state=seed).fit_resample(X_train, y_train)
    bagging = BalancedBaggingClassifier(
        DecisionTreeClassifier(random_state=seed), random_state=seed
    )
    smote_tree = DecisionTreeClassifier(random_state=seed)
    models = {
        "balanced bagging": bagging.fit(X_train, y_train),
        "one SMOTE model": smote_tree.fit(X_resampled, y_resampled),
    }

    for name, model in models.items():
        probabilities = model.predict_proba(X_test)[:, 1]
        confusion = Confusion.of(y_test, probabilities > 0.5)
        records.append((name, confusion.recall, confusion.f1, auprc(y_test, probabilities)))

scores = pd.DataFrame(records, columns=["model", "recall", "F1", "AUPRC"])
scores_by_model = scores.groupby("model")
print(scores_by_model.agg(["mean", "var"]).round(5).to_string(), end="\n\n")

means = scores_by_model.mean()
variances = scores_by_model.var()
print("Conclusion: by metric, the higher mean and the lower variance belong to")
for metric in means:
    print(f"  {metric}: {means[metric].idxmax()}; {variances[metric].idxmin()}")
