"""Small seeded tables, and builders of the objects that the tests need."""

from dataclasses import fields, is_dataclass
from typing import get_type_hints

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.special import expit

import costkit
from costkit.dataset.dataset import Dataset
from costkit.dataset.targets import Targets
from costkit.dataset.timeline import Timeline
from costkit.decision.constraint_settings import ConstraintSettings
from costkit.decision.strategy_id import ModelId
from costkit.evaluation.comparison import Comparison, calibrate_models
from costkit.evaluation.fold_plan import build_fold_plan
from costkit.evaluation.training.score_source import CrossValidatedModel
from costkit.io.loading import load_table
from costkit.options import Options


def make_gaussians(negative_count, positive_count, shift, seed=0):
    """Return `X` and `y` of two standard normal classes, `shift` apart on both features."""
    y = np.repeat([0, 1], [negative_count, positive_count])
    X = np.random.default_rng(seed).normal(size=(len(y), 2))
    return X + shift * y[:, None], y


def make_rare_events(row_count=20_000, seed=0):
    """Return true probabilities with a mean of about 3%, and 0/1 labels drawn from them."""
    rng = np.random.default_rng(seed)
    probabilities = expit(rng.normal(-5, 2, row_count))
    y = (rng.random(row_count) < probabilities).astype(int)
    return probabilities, y


def make_payments(row_count=2000, seed=0, intercept=-3.5):
    """Return a table of payments and each row's true probability of fraud.

    The log-odds are linear in `a`, `b` and `channel`. The `amount` is independent of the label.
    """
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, row_count)).round(4)
    channel = rng.choice(["web", "shop", "phone"], row_count)
    amount = rng.lognormal(4, 1, row_count).round(2)

    probabilities = expit(intercept + 1.4 * a - 0.8 * b + (channel == "web"))
    label = np.where(rng.random(row_count) < probabilities, "fraud", "ok")

    table = pd.DataFrame({"a": a, "b": b, "channel": channel, "amount": amount, "label": label})
    return table, probabilities


def make_timestamped_payments():
    """Return 3,000 payments with a timestamp in `day`: 60 per day, 24 minutes apart."""
    table, _ = make_payments(3000)
    offsets = pd.to_timedelta(table.index * 24, "min")
    return table.assign(day=pd.Timestamp("2024-01-01") + offsets)


def make_noise_table(row_count=1500, prevalence=0.08, column_count=5, seed=0):
    """Return a table of normal features `x0`, `x1`, ... that are independent of the label."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(row_count, column_count))).add_prefix("x")
    return table.assign(label=np.where(rng.random(row_count) < prevalence, "fraud", "ok"))


def make_three_class_problem(row_count=1500, seed=0):
    """Return a table of three classes, and the cost of each of three actions for each class."""
    rng = np.random.default_rng(seed)
    class_indices = rng.choice(3, row_count, p=[0.8, 0.14, 0.06])
    class_means = np.array([[0, 0], [2, 0], [2, 2.5]])
    X = rng.normal(size=(row_count, 2)) + class_means[class_indices]

    label = np.take(["well", "unsure", "ill"], class_indices)
    table = pd.DataFrame(X).add_prefix("x").assign(label=label)
    costs = {
        "ill": {"home": 50, "watch": 10, "treat": 0},
        "well": {"home": 0, "watch": 1, "treat": 5},
        "unsure": {"home": 8, "watch": 0, "treat": 3},
    }
    return table, costs


def make_mixed_type_table(row_count=500, seed=0):
    """Return a table of payments with a column for each encoder, most of them informative."""
    table, probabilities = make_payments(row_count, seed, intercept=-2.5)
    is_high_risk = probabilities > 0.2

    rng = np.random.default_rng(seed + 1)
    words = np.char.add("w", rng.integers(30, size=(row_count, 4)).astype(str))
    is_missing = rng.random(row_count) < 0.1
    shop_numbers = rng.integers(30, size=row_count) + 20 * is_high_risk
    branch_numbers = rng.integers(35, size=row_count) + 10 * is_high_risk
    day_offsets = pd.to_timedelta(rng.integers(300, size=row_count), "D")

    notes = [
        " ".join([*row_words, "urgent"] if is_urgent else row_words)
        for row_words, is_urgent in zip(words, is_high_risk, strict=True)
    ]
    return table.assign(
        a=table["a"].mask(is_missing),
        shop=[f"s{number}" for number in shop_numbers],
        branch=[f"b{number}" for number in branch_numbers],
        note=notes,
        day=pd.Timestamp("2024-01-01") + day_offsets,
        risk=probabilities,
        points=(600 - 40 * np.log(probabilities)).round(),
    )


def evaluate_table(table, **options):
    """Evaluate a table whose target is `label`. For speed, `treatments` defaults to "none"."""
    if "score" not in options:
        options.setdefault("treatments", "none")
    return costkit.evaluate(table, "label", **options)


def get_check(result, name):
    """Return the checklist entry of `result` with this name."""
    return next(entry for entry in result.evaluation.checks if entry.name == name)


def build_test_dataset(table, **options):
    """Return the `Dataset` that `evaluate` would build from these keyword arguments."""
    arguments = {"target": "label", "positive": "fraud"} | options

    # Move each argument into the nested record of `Options` that has a field of its name.
    records = {}
    for record_name, record_type in get_type_hints(Options).items():
        if is_dataclass(record_type):
            names = [field.name for field in fields(record_type) if field.name in arguments]
            values = {name: arguments.pop(name) for name in names}
            records[record_name] = record_type.from_arguments(**values)

    return Dataset.from_table(load_table(table, target="label"), Options(**records, **arguments))


def build_test_targets(y, costs=None, weights=None, groups=None):
    """Return `Targets`, by default with unit costs, unit weights and one group per row."""
    if costs is None:
        costs = costkit.CostMatrix({"ok": {"ok": 0, "x": 1}, "x": {"ok": 1, "x": 0}})
    if weights is None:
        weights = np.ones(len(y))
    if groups is None:
        groups = np.arange(len(y))
    return Targets.from_labels(np.asarray(y), np.asarray(weights, float), groups, costs)


def build_test_comparison(
    targets, log_odds_by_model, constraints=None, is_temporal=False, screened_models=()
):
    """Return the comparison of given out-of-fold log-odds, in five folds of consecutive rows."""
    row_indices = np.arange(len(targets))
    folds = row_indices * 5 // len(targets)
    timeline = Timeline("time", row_indices.astype(float)) if is_temporal else None
    plan = build_fold_plan(
        row_indices, folds, targets, constraints or ConstraintSettings(), timeline
    )

    models = [
        CrossValidatedModel(
            ModelId.parse(name), log_odds[None, None], None, None, name in screened_models
        )
        for name, log_odds in log_odds_by_model.items()
    ]
    return Comparison(plan, calibrate_models(plan, models))


def replace_rule(policy, rule, strategy="test"):
    """Return a copy of `policy` that uses `rule` at every ratio."""
    choices = [replace(choice, strategy=strategy, rule=rule) for choice in policy.schedule.choices]
    return replace(policy, schedule=replace(policy.schedule, choices=choices))
