"""Where SMOTE and Borderline-SMOTE put their synthetic points when the classes overlap."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from costkit import Confusion, auprc
from costkit.sampling import SMOTE, BorderlineSMOTE

from toy import create_subplots, make_blobs, save_figure

X_train, y_train = make_blobs(seed=0, centre=1.8)
X_test, y_test = make_blobs(seed=1, negative_count=19_000, positive_count=1000, centre=1.8)
samplers = {"SMOTE": SMOTE(random_state=0), "Borderline-SMOTE": BorderlineSMOTE(random_state=0)}

f1_scores = {}
# The root mean square distance of the synthetic points from the majority class's centre, (0, 0).
distances = {}
figure, axes = create_subplots(2)
for ax, (name, sampler) in zip(axes, samplers.items(), strict=True):
    X_resampled, y_resampled = sampler.fit_resample(X_train, y_train)
    X_synthetic = X_resampled[sampler.synthetic_]
    distances[name] = np.sqrt((X_synthetic**2).sum(axis=1).mean())

    model = LogisticRegression().fit(X_resampled, y_resampled)
    probabilities = model.predict_proba(X_test)[:, 1]
    f1_scores[name] = Confusion.of(y_test, probabilities > 0.5).f1
    print(f"{name}: F1 {f1_scores[name]:.3f}, AUPRC {auprc(y_test, probabilities):.3f}")

    ax.scatter(*X_train[y_train == 0].T, s=6, color="silver", label="majority")
    ax.scatter(*X_synthetic.T, s=5, color="C1", label="synthetic")
    ax.scatter(*X_train[y_train == 1].T, s=22, color="C0", marker="^", label="minority")
    ax.set_title(name)
    ax.legend(loc="lower left")
save_figure(figure, "borderline_smote.png")

nearest_sampler = min(distances, key=distances.get)
best_sampler = max(f1_scores, key=f1_scores.get)
print(
    f"Conclusion: {nearest_sampler} puts its points nearer the majority class "
    f"({distances[nearest_sampler]:.2f} from its centre, against {max(distances.values()):.2f}). "
    f"At the threshold 0.5, {best_sampler} has the higher F1."
)
