"""Save policies and results of simulated tables, with the outputs that this version gives.

    python tests/released/pin.py tests/released/format-N

Run it once, with the release that introduces format N. Existing cases are never overwritten.
The script runs against installed releases, so it imports no test helper.
"""

import json
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.special import expit, logit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import costkit
from costkit.decision.rules import MostProbable

RATIOS = (0.01, 3, 10, 37, 100, 1000, 50_000)
RATIO_REQUESTS = ({}, *({"ratio": ratio} for ratio in RATIOS))
DEFAULT_REQUESTS = (*RATIO_REQUESTS, {"capacity": 4}, {"prevalence": 0.2}, {"reasons": 2})


def make_payments(row_count, seed):
    """Return a table with a column of every type."""
    rng = np.random.default_rng(seed)
    speed = rng.normal(size=row_count).round(3)
    shop = rng.integers(60, size=row_count)
    channel = rng.choice(["web", "shop", "phone"], row_count)
    is_urgent = rng.random(row_count) < 0.25
    day = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(90, size=row_count), "D")
    risk = expit(-4 + 1.3 * speed + (channel == "web") + 1.5 * is_urgent + (shop % 5 == 0))
    words = np.char.add("w", rng.integers(40, size=(row_count, 5)).astype(str))
    notes = pd.Series(map(" ".join, words)) + np.where(is_urgent, " urgent", "")
    return pd.DataFrame(
        {
            "speed": np.where(rng.random(row_count) < 0.1, np.nan, speed),
            "amount": rng.lognormal(4, 1, row_count).round(2),
            "fee": [f"{rate:.1f}%" for rate in rng.uniform(0, 9, row_count)],
            "channel": channel,
            "shop": np.char.add("S", shop.astype(str)),
            "branch": np.char.add("B", rng.integers(45, size=row_count).astype(str)),
            "note": notes,
            "day": day.strftime("%d/%m/%Y"),
            "checked": np.where(speed > 1, "yes", "no"),
            "risk": risk.round(4),
            "points": (600 - 40 * logit(risk)).round(),
            "label": np.where(rng.random(row_count) < risk, "fraud", "ok"),
        }
    )


def make_features(row_count, seed):
    """Return the payments without the true risk and the current rule."""
    return make_payments(row_count, seed).drop(columns=["risk", "points", "checked"])


def make_narrow(row_count, seed):
    """Return the payments with only four features."""
    return make_payments(row_count, seed)[["speed", "amount", "channel", "day", "label"]]


def make_numeric_labels(row_count, seed):
    table = make_narrow(row_count, seed)
    return table.assign(label=(table["label"] == "fraud").astype(int))


def make_graded(row_count, seed):
    """Return a score with five values, so that rows tie at a capacity's threshold."""
    table = make_payments(row_count, seed)
    return table.assign(grade=(table["points"] // 60).clip(10, 14))[["grade", "shop", "label"]]


def make_noise(row_count, seed):
    table = make_narrow(row_count, seed)
    is_positive = np.random.default_rng([seed, 1]).random(row_count) < 0.1
    return table.assign(label=np.where(is_positive, "fraud", "ok"))


def make_three_classes(row_count, seed):
    table = make_narrow(row_count, seed)
    is_disputed = (table["label"] == "ok") & (table["amount"] > 200) & (table["channel"] != "web")
    return table.assign(label=table["label"].mask(is_disputed, "disputed"))


def make_clusters(row_count, seed):
    """Return many small clusters of one label each, which the blend's forest fits best."""
    centres = np.random.default_rng(0).normal(size=(200, 6))
    rng = np.random.default_rng([seed, 1])
    cluster = rng.integers(len(centres), size=row_count)
    values = centres[cluster] + rng.normal(0, 0.2, (row_count, 6))
    table = pd.DataFrame(values.round(3)).add_prefix("x")
    return table.assign(label=np.where(cluster < 20, "fraud", "ok"))


def make_customers(row_count, seed):
    """Return five rows per customer, which share their label."""
    customers = make_narrow(row_count // 5, seed).drop(columns="day")
    customers["customer"] = [f"C{seed}-{index}" for index in customers.index]
    table = pd.concat([customers] * 5, ignore_index=True)
    table["amount"] = np.random.default_rng([seed, 1]).lognormal(4, 1, row_count).round(2)
    return table


def make_claims(row_count, seed):
    """Return a table whose risk depends on one relation per kind of derived column."""
    rng = np.random.default_rng(seed)
    billed = rng.normal(1000, 300, row_count).round(2)
    overpayment = rng.normal(0, 10, row_count).round(2)
    quantity = rng.lognormal(3, 1.5, row_count).round(2)
    log_unit_price = rng.normal(0, 0.2, row_count)
    width = rng.lognormal(3, 1.5, row_count).round(3)
    log_area = rng.normal(0, 0.2, row_count)
    item = rng.integers(25, size=row_count)
    log_markup = rng.normal(0, 0.2, row_count)
    insured = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=row_count), "D")
    waiting_days = rng.integers(60, size=row_count)
    home = rng.integers(20, size=row_count)
    site = np.where(rng.random(row_count) < 0.8, home, rng.integers(20, size=row_count))
    office = rng.integers(80, size=row_count)
    plan, region = rng.integers(8, size=(2, row_count))
    risk_factors = [
        overpayment > 10,
        log_unit_price > 0.2,
        log_area > 0.2,
        log_markup > 0.2,
        waiting_days < 10,
        home != site,
        office % 7 == 0,
        (plan + 3 * region) % 7 == 0,
    ]
    risk = expit(-5.5 + 2.5 * np.sum(risk_factors, axis=0))
    return pd.DataFrame(
        {
            "billed": billed,
            "paid": (billed + overpayment).round(2),
            "quantity": quantity,
            "price": (quantity * np.exp(log_unit_price)).round(3),
            "width": width,
            "height": (1000 * np.exp(log_area) / width).round(4),
            "item": np.char.add("i", item.astype(str)),
            "charge": np.exp(item / 4 + log_markup).round(3),
            "insured": insured.strftime("%Y-%m-%d"),
            "claimed": (insured + pd.to_timedelta(waiting_days, "D")).strftime("%Y-%m-%d"),
            "home": np.char.add("c", home.astype(str)),
            "site": np.char.add("c", site.astype(str)),
            "office": 1000 + 13 * office,
            "plan": np.char.add("p", plan.astype(str)),
            "region": np.char.add("r", region.astype(str)),
            "label": np.where(rng.random(row_count) < risk, "fraud", "ok"),
        }
    )


def make_circle(row_count, seed):
    """Return a ring of positives, on which a user estimator beats the logistic regression."""
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(2, row_count)).round(3)
    risk = expit(-6 + 1.5 * (x**2 + y**2))
    label = np.where(rng.random(row_count) < risk, "fraud", "ok")
    return pd.DataFrame({"x": x, "y": y, "label": label})


def make_user_estimator():
    quadratic_features = make_column_transformer((PolynomialFeatures(), ["x", "y"]))
    return make_pipeline(quadratic_features, LogisticRegression())


class Case(NamedTuple):
    """A table, its `options` for `evaluate`, and the `requests` (options) for `predict`."""

    make_table: Callable
    options: dict
    requests: tuple = DEFAULT_REQUESTS
    row_count: int = 900
    is_monitored: bool = False


LOGISTIC = {"models": "logistic", "treatments": "none"}
COST_PER_ROW = {"cost_fp": 5, "cost_tp": 5, "cost_fn": "0.75*amount+2"}
REVIEW_COSTS = {
    "ok": {"approve": 0, "review": 3, "block": 25},
    "fraud": {"approve": "amount", "review": 3, "block": 0},
}
THREE_CLASS_COSTS = {
    "ok": {"approve": 0, "call": 1, "block": 5},
    "disputed": {"approve": 8, "call": 0, "block": 3},
    "fraud": {"approve": 50, "call": 10, "block": 0},
}
REPORT_OPTIONS = {
    "current": "checked",
    "drop": ["risk", "points", "note"],
    "ratios": "10..40",
    "volume": "5000/month",
    "unit": "EUR",
    "segment": "channel",
    "monotone": "speed:up",
    "lang": "fa",
}
CASES = {
    "defaults": Case(make_features, {}, is_monitored=True),
    "forest": Case(make_clusters, {"treatments": "none", "ratios": 10}, row_count=800),
    "derived-columns": Case(
        make_claims, {"models": "boosting", "treatments": "none", "ratios": 3}, row_count=8000
    ),
    "bagging": Case(make_narrow, {"models": "boosting", "treatments": "bagging", "ratios": 10}),
    "scorecard": Case(make_payments, REPORT_OPTIONS | {"models": "points", "treatments": "none"}),
    "user-model": Case(
        make_circle,
        {
            "models": ["logistic", {"mine": make_user_estimator()}],
            "treatments": "none",
            "ratios": 10,
        },
    ),
    "scores": Case(make_payments, {"score": ["risk", "points"], "ratios": "5,50"}),
    "capacity": Case(make_narrow, LOGISTIC | COST_PER_ROW | {"capacity": "5%"}),
    "capacity-with-ties": Case(make_graded, {"score": "grade", "capacity": "10%", "ratios": 30}),
    "capacity-without-model": Case(
        make_noise, LOGISTIC | COST_PER_ROW | {"capacity": "5%"}, RATIO_REQUESTS
    ),
    "capacity-per-period": Case(
        make_narrow,
        LOGISTIC | {"capacity": "1/day", "time": "day", "label_delay": "2d", "ratios": 30},
        (*DEFAULT_REQUESTS, {"capacity": "1/week"}),
        is_monitored=True,
    ),
    "capacity-per-action": Case(
        make_narrow,
        LOGISTIC | {"costs": REVIEW_COSTS, "capacity": "review=5%,block=1%"},
        (*DEFAULT_REQUESTS, {"capacity": "review=2"}),
    ),
    "three-classes": Case(make_three_classes, LOGISTIC | {"costs": THREE_CLASS_COSTS}),
    "minimum-recall": Case(
        make_narrow, LOGISTIC | {"min_recall": 0.8, "min_precision": 0.05, "ratios": "3,30"}
    ),
    "cohort": Case(
        make_features,
        LOGISTIC | {"time": "day", "group": "shop", "weight": "amount", "prevalence": 0.03},
    ),
    "repeated-customers": Case(make_customers, LOGISTIC, row_count=2000),
    "enriched": Case(make_narrow, LOGISTIC | {"prevalence": 0.005, "ratios": 100}),
    "sampled": Case(make_numeric_labels, LOGISTIC | {"max_rows": 1000}, row_count=3000),
}


def save_case(case, directory):
    """Save the evaluation's files and some unlabelled rows to decide."""
    result = costkit.evaluate(case.make_table(case.row_count, seed=0), "label", **case.options)
    directory.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as output_directory:
        result.write(output_directory)
        for name in ("policy.json", "results.json", "config.toml"):
            shutil.copy(Path(output_directory, name), directory)

    new_table = case.make_table(30, seed=1).drop(columns="label")
    for name in new_table.columns.intersection(["channel", "shop", "note"]):
        new_table.loc[0, name] = "unseen value"
    user_estimator_scores = result.policy.own_scores(new_table)
    new_table.join(user_estimator_scores).to_csv(directory / "rows.csv", index=False)


def save_monitoring(case, directory):
    """Monitor rows with a doubled base rate, and save the recalibrated policy as a case too."""
    table = case.make_table(1400, seed=2)
    is_sampled = (table["label"] == "fraud") | (table.index % 2 == 0)
    table[is_sampled].to_csv(directory / "labelled.csv.gz", index=False)

    monitoring = costkit.monitor(directory, directory / "labelled.csv.gz")
    with tempfile.TemporaryDirectory() as output_directory:
        shutil.copy(monitoring.write(output_directory) / "monitor.json", directory)

    updated_directory = directory.with_name(f"{directory.name}-updated")
    monitoring.policy.save(updated_directory / "policy.json")
    shutil.copy(directory / "rows.csv", updated_directory)
    save_answers(case.requests, updated_directory)


def compute_answer(policy, table, request):
    """Return the predictions as JSON columns, or None if the policy rejects `request`."""
    try:
        predictions = policy.predict(table, **request).round(9)
    except costkit.InputError:
        return None
    return predictions.astype(object).where(predictions.notna(), None).to_dict("list")


def save_answers(requests, directory):
    """Save the predictions for each request and the recommendation at each ratio."""
    policy = costkit.Policy.load(directory)
    table = pd.read_csv(directory / "rows.csv")

    answers = {"predict": []}
    for request in requests:
        answer = compute_answer(policy, table, request)
        answers["predict"].append({"request": request, "answer": answer})
    if (directory / "results.json").exists():
        answers["pick"] = [costkit.pick(directory, ratio) for ratio in RATIOS]
    text = json.dumps(answers, ensure_ascii=False) + "\n"
    (directory / "answers.json").write_text(text, "utf-8")


def save_most_probable_rule(source_directory, directory):
    """Save a policy with the `most-probable` rule, which evaluations seldom select."""
    policy = costkit.Policy.load(source_directory)
    rule = MostProbable(tuple(policy.right_actions.tolist()))
    choices = [
        replace(choice, strategy=f"{choice.model}/likeliest", rule=rule)
        for choice in policy.schedule.choices
    ]
    policy = replace(policy, schedule=replace(policy.schedule, choices=choices))
    policy.save(directory / "policy.json")
    shutil.copy(source_directory / "rows.csv", directory)
    save_answers(DEFAULT_REQUESTS, directory)


def main(root):
    warnings.simplefilter("ignore", costkit.CostkitWarning)
    for name, case in CASES.items():
        directory = root / name
        if directory.exists():
            continue
        save_case(case, directory)
        save_answers(case.requests, directory)
        if case.is_monitored:
            save_monitoring(case, directory)
    if not (root / "most-probable").exists():
        save_most_probable_rule(root / "three-classes", root / "most-probable")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
