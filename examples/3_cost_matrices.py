"""One calibrated model at three cost ratios: a higher ratio trades precision for recall."""

from costkit import Confusion, CostMatrix, CostSensitiveClassifier, threshold_table

from toy import create_subplots, make_blobs, save_figure

X_train, y_train = make_blobs(seed=0)
X_test, y_test = make_blobs(seed=1, negative_count=95_000, positive_count=5000)
model = CostSensitiveClassifier().fit(X_train, y_train)
probabilities = model.predict_proba(X_test)[:, 1]

# The first threshold flags no row, so its precision is undefined.
curve = threshold_table(y_test, probabilities)[1:]
figure, ax = create_subplots(1)
ax.plot(curve["recall"], curve["precision"], color="black", linewidth=1)

confusions = {}
for ratio in (10, 100, 1000):
    costs = CostMatrix(fp=1, fn=ratio)
    decisions = costs.decide(probabilities)
    confusion = Confusion.of(y_test, decisions)
    confusions[ratio] = confusion

    total_cost = costs.total(y_test, decisions)
    default_threshold_cost = costs.total(y_test, probabilities > 0.5)
    print(
        f"1:{ratio:<5} threshold {costs.threshold:.4f}  precision {confusion.precision:.2f}  "
        f"recall {confusion.recall:.3f}  cost {total_cost:,.0f}, "
        f"against {default_threshold_cost:,.0f} at 0.5"
    )
    ax.plot(confusion.recall, confusion.precision, "o", label=f"1:{ratio}")

ax.set(xlabel="Recall", ylabel="Precision", xlim=(0.8, 1.01))
ax.legend()
save_figure(figure, "cost_matrices.png")

print(
    f"Conclusion: from 1:10 to 1:1000, recall goes from {confusions[10].recall:.1%} to "
    f"{confusions[1000].recall:.1%} and precision from {confusions[10].precision:.0%} to "
    f"{confusions[1000].precision:.0%}, without refitting."
)
