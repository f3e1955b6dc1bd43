"""The options of `evaluate` to test in pairs, and a covering array of those pairs."""

from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

ROWS_PER_DAY = 40
TRAINING_DAY_COUNT = 60
TRAINING_ROW_COUNT = TRAINING_DAY_COUNT * ROWS_PER_DAY
MAX_OPTIONS_PER_RUN = 7

THREE_ACTIONS = {
    "ok": {"approve": 0, "review": 3, "block": 25},
    "fraud": {"approve": "amount", "review": 3, "block": 0},
}
THREE_CLASSES = {
    "ok": {"approve": 0, "review": 1, "block": 5},
    "disputed": {"approve": 8, "review": 0, "block": 3},
    "fraud": {"approve": 30, "review": 10, "block": 0},
}
USER_ESTIMATOR = make_pipeline(
    make_column_transformer(("passthrough", ["a", "b"])), LogisticRegression()
)

# The keyword arguments of each option, including those that it requires. Every option of
# `evaluate` needs an entry.
OPTIONS = {
    "positive": {"positive": "fraud"},
    "negative": {"negative": "ok"},
    "drop": {"drop": "channel"},
    "keep": {"keep": "customer"},
    "ratios": {"ratios": "1:25,1:3"},
    "ratio-range": {"ratios": "5..40"},
    "costs-per-row": {"cost_fp": 5, "cost_tp": 5, "cost_fn": "amount"},
    "gains": {"cost_fp": 2, "cost_fn": 0, "cost_tp": -20, "cost_tn": 0},
    "three-actions": {"costs": THREE_ACTIONS},
    "three-classes": {"costs": THREE_CLASSES},
    "capacity-rate": {"capacity": "5%"},
    "capacity-count": {"capacity": 200},
    "capacity-per-day": {"capacity": "3/day", "time": "day"},
    "capacity-per-action": {"capacity": "review=10%", "costs": THREE_ACTIONS},
    "min-recall": {"min_recall": 0.8},
    "min-precision": {"min_precision": 0.3},
    "group": {"group": "customer"},
    "time": {"time": "day"},
    "label-delay": {"label_delay": "3d", "time": "day"},
    "entity": {"entity": "customer", "time": "day"},
    "weight": {"weight": "weight"},
    "prevalence": {"prevalence": 0.02},
    "score": {"score": "rating"},
    "scorecard": {"models": "points"},
    "models": {"models": "logistic,boosting"},
    "user-estimator": {"models": {"mine": USER_ESTIMATOR}},
    "treatments": {"treatments": "weights,smote"},
    "current": {"current": "decision_today"},
    "volume": {"volume": "1200/month", "unit": "EUR"},
    "segment": {"segment": "channel"},
    "monotone": {"monotone": "a:up"},
    "lang": {"lang": "fa"},
    "max-rows": {"max_rows": 1000},
    "seed": {"seed": 7},
}

_RATIOS = ["ratios", "ratio-range"]
_COST_CELLS = ["costs-per-row", "gains"]
_COST_TABLES = ["three-actions", "three-classes", "capacity-per-action"]
_CAPACITIES = ["capacity-rate", "capacity-count", "capacity-per-day"]
_MODEL_CHOICES = ["scorecard", "models", "user-estimator", "treatments"]

# The pairs for which `evaluate` raises an `InputError`.
REFUSED_PAIRS = {
    frozenset(pair)
    for first_names, second_names in [
        (_RATIOS, _COST_CELLS + _COST_TABLES),
        (_COST_CELLS, _COST_TABLES),
        (_COST_TABLES, ["negative", "min-recall", "min-precision"]),
        (["three-actions", "three-classes"], _CAPACITIES),
        (["three-classes"], ["positive", "prevalence", "score", "monotone"]),
        (["score"], [*_MODEL_CHOICES, "monotone"]),
        (["user-estimator"], ["monotone"]),
        (["capacity-per-day"], ["weight", "prevalence"]),
        (["keep"], ["group"]),
        (["entity"], ["score", "user-estimator", "prevalence"]),
    ]
    for pair in product(first_names, second_names)
}


def can_merge(first_name, second_name):
    """Return whether the two entries of `OPTIONS` agree on every argument that they share."""
    first = OPTIONS[first_name]
    second = OPTIONS[second_name]
    return all(first[key] == second[key] for key in first.keys() & second.keys())


ALL_PAIRS = [pair for pair in combinations(OPTIONS, 2) if can_merge(*pair)]
VALID_PAIRS = [pair for pair in ALL_PAIRS if frozenset(pair) not in REFUSED_PAIRS]


def merge_options(names):
    """Return the keyword arguments of the named entries of `OPTIONS`."""
    return {key: value for name in names for key, value in OPTIONS[name].items()}


def build_covering_array():
    """Return tuples of compatible options, such that every valid pair is in at least one.

    Every option also runs at least once with the default models and treatments. The placeholder
    "default" ensures this: it is compatible with every option that leaves the models unchanged.
    """
    model_options = {*_MODEL_CHOICES, "score"}
    compatible_pairs = {frozenset(pair) for pair in VALID_PAIRS}
    compatible_pairs |= {frozenset([name, "default"]) for name in OPTIONS.keys() - model_options}

    uncovered_pairs = set(compatible_pairs)
    runs = []
    while uncovered_pairs:
        run = _build_greedy_run(compatible_pairs, uncovered_pairs)
        uncovered_pairs -= {frozenset(pair) for pair in combinations(run, 2)}
        runs.append(tuple(name for name in OPTIONS if name in run))
    return runs


def _build_greedy_run(compatible_pairs, uncovered_pairs):
    """Extend the first uncovered pair, each time by the option that covers the most new pairs."""
    run = min(sorted(pair) for pair in uncovered_pairs)
    while len(run) < MAX_OPTIONS_PER_RUN:
        new_pair_counts = {}
        for name in [*OPTIONS, "default"]:
            added_pairs = {frozenset([name, other_name]) for other_name in run}
            if added_pairs <= compatible_pairs:
                new_pair_counts[name] = len(added_pairs & uncovered_pairs)

        if not any(new_pair_counts.values()):
            break
        run.append(max(new_pair_counts, key=new_pair_counts.get))
    return run


def make_table(options, day_count=TRAINING_DAY_COUNT, seed=0):
    """Return a table with a column for every option, and the labels that `options` need."""
    rng = np.random.default_rng(seed)
    row_count = day_count * ROWS_PER_DAY
    a, b, rating_error = rng.normal(size=(3, row_count)).round(3)
    channel = rng.choice(["web", "shop", "phone"], row_count)

    log_odds = -3.8 + 1.5 * a - 0.9 * b + (channel == "web")
    label = np.where(rng.random(row_count) < expit(log_odds), "fraud", "ok")
    if options.get("costs") == THREE_CLASSES:
        is_disputed = (label == "ok") & (rng.random(row_count) < expit(-3 + 1.5 * b))
        label = np.where(is_disputed, "disputed", label)

    days = pd.to_timedelta(np.arange(row_count) // ROWS_PER_DAY, "D")
    table = pd.DataFrame(
        {
            "a": a,
            "b": b,
            "channel": channel,
            "amount": rng.lognormal(3.5, 0.7, row_count).round(2),
            "day": (pd.Timestamp("2025-01-06") + days).strftime("%Y-%m-%d"),
            "customer": np.char.add("c", rng.integers(800, size=row_count).astype(str)),
            "weight": np.where(channel == "shop", 3, 1),
            "rating": (600 - 40 * (log_odds + rating_error)).round(),
            "decision_today": np.where(a > 1.5, "review", "approve"),
            "label": label,
        }
    )
    if "entity" in options:
        # Only the history reveals these positives: their customer had a row 1 to 3 days earlier.
        intervals = pd.Series(days.days).groupby(table["customer"]).diff()
        table.loc[intervals.between(1, 3) & (rng.random(row_count) < 0.5), "label"] = "fraud"
    return table
