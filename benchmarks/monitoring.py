"""The accuracy of `monitor` on simulated streams, and the latency of `decide_one`.

Each stream has its own coefficients, training table and monthly row count. The peers pin their
dependencies, so each needs its own interpreter: --peer evidently=PYTHON --peer nannyml=PYTHON.
"""

import argparse
import subprocess
import sys
import tempfile
import timeit
import warnings
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

import costkit

RATIO = 20
# A scenario that needs no action runs for this many months, and any other for one.
MONTH_COUNT = 12
EXPECTED_VERDICTS = {
    "no change": "keep",
    "covariate shift": "keep",
    "base rate": "recalibrate",
    "concept drift": "retrain",
    "corrupted column": "fix-data",
}
ALARM_VERDICTS = ("recalibrate", "retrain", "fix-data")
PEER_SCRIPT = Path(__file__).with_name("monitoring_peers.py")


def draw_month(stream_seed, row_count, rng, scenario="no change"):
    """Draw labelled rows. `stream_seed` sets the coefficients and the variant of the scenario."""
    stream_rng = np.random.default_rng(stream_seed)
    coefficients = stream_rng.uniform(0.5, 1.2, 4)
    intercept = stream_rng.uniform(-5.4, -4.4)

    shift = 0.3 if scenario == "covariate shift" else 0.0
    signal_columns = rng.normal(shift, size=(2, row_count))
    noise_columns = rng.normal(shift, size=(4, row_count))
    amounts = rng.lognormal(4 + shift, 1, row_count).round(2)
    channel_probabilities = [0.4 + shift / 2, 0.4 - shift / 2, 0.2]
    channels = rng.choice(["web", "shop", "app"], row_count, p=channel_probabilities)
    regions = rng.choice(list("abcdefghij"), row_count)

    log_odds = intercept + coefficients[:2] @ signal_columns
    log_odds += coefficients[2] * (np.log(amounts) - 4)
    log_odds += 2 * coefficients[3] * (channels == "web") * (signal_columns[0] > 0)
    is_odd_stream = stream_seed % 2 == 1
    if scenario == "base rate":
        log_odds += np.log(3) if is_odd_stream else -np.log(4)
    elif scenario == "concept drift":
        # Either condition holds for a tenth of the rows.
        is_affected = regions == "c" if is_odd_stream else noise_columns[0] > 1.28
        log_odds += np.log(8) * is_affected
    probabilities = 1 / (1 + np.exp(-log_odds))

    numeric_columns = np.vstack([signal_columns, noise_columns]).T.round(3)
    table = pd.DataFrame(numeric_columns).add_prefix("x")
    table = table.assign(amount=amounts, channel=channels, region=regions)
    table["y"] = (rng.random(row_count) < probabilities).astype(int)
    if scenario == "corrupted column":
        corruptions = (
            {"amount": amounts * 100},
            {"x0": np.nan},
            {"channel": np.char.add(channels, "_v2")},
        )
        table = table.assign(**corruptions[stream_seed % 3])
    return table


def write_predictions(policy: costkit.Policy, months, path):
    """Write the months with their predictions, for the peers. Input validation is disabled."""
    predicted_months = []
    for month in months:
        predictions = policy.predict(month, accept_change=list(policy.types))
        predicted_months.append(month.join(predictions))
    pd.concat(predicted_months, keys=range(len(months)), names=["month"]).to_csv(path)


def monitor_stream(stream_seed, directory):
    """Yield costkit's record for each scenario, and write the rows to `directory` for the peers."""
    rng = np.random.default_rng([stream_seed, 1])
    train_row_count = rng.choice([5000, 10_000, 20_000])
    monthly_row_count = rng.choice([3000, 5000, 8000])
    train_table = draw_month(stream_seed, train_row_count, rng)
    result = costkit.evaluate(train_table, "y", ratios=RATIO, models="blend", treatments="none")
    reference = train_table.join(result.out_of_fold()[["probability", "decision"]])
    reference.to_csv(directory / f"{stream_seed}.csv", index=False)

    for scenario, expected_verdict in EXPECTED_VERDICTS.items():
        month_count = MONTH_COUNT if expected_verdict == "keep" else 1
        months = [
            draw_month(stream_seed, monthly_row_count, rng, scenario) for _ in range(month_count)
        ]
        verdicts = [costkit.monitor(result.policy, month).verdict for month in months]
        print(stream_seed, scenario, *verdicts, file=sys.stderr)
        write_predictions(result.policy, months, directory / f"{stream_seed}-{scenario}.csv")
        yield {
            "monitor": "costkit",
            "scenario": scenario,
            "any alarm": any(verdict in ALARM_VERDICTS for verdict in verdicts),
            "correct in first month": verdicts[0] == expected_verdict,
        }


def run_peer(peer_name, python_path, directory):
    """Yield a peer's record for each stream and scenario in `directory`."""
    output = subprocess.check_output([python_path, PEER_SCRIPT, peer_name, directory], text=True)
    for line in output.splitlines():
        scenario, monitor_name, alarm_text = line.split(";")
        yield {"monitor": monitor_name, "scenario": scenario, "any alarm": alarm_text == "True"}


def measure_milliseconds(function):
    """Return the best mean time of one call."""
    call_count = 50
    seconds = min(timeit.repeat(function, number=call_count, repeat=20))
    return 1000 * seconds / call_count


def compare_single_row_latency():
    """Print the latency of `decide_one` and of LightGBM's `predict_proba`, for three tables."""
    mixed_table = draw_month(0, 20_000, np.random.default_rng(0))
    numeric_table = mixed_table.drop(columns=["channel", "region"])
    noise = np.random.default_rng(0).normal(size=(len(mixed_table), 23))
    wide_table = numeric_table.join(pd.DataFrame(noise).add_prefix("n"))

    for table in (mixed_table, numeric_table, wide_table):
        policy = costkit.evaluate(table, "y", models="blend", treatments="none").policy
        X = table.drop(columns="y")
        row = X.iloc[0].to_dict()
        X = X.astype(dict.fromkeys(X.select_dtypes("str"), "category"))
        peer = lightgbm.LGBMClassifier(verbose=-1).fit(X, table["y"])

        latency = measure_milliseconds(partial(policy.decide_one, row))
        peer_latency = measure_milliseconds(partial(peer.predict_proba, X[:1]))
        print(
            f"{len(row)} columns: {latency:.2f} ms against {peer_latency:.2f} ms, "
            f"{peer_latency / latency:.1f}×"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=30)
    parser.add_argument(
        "--first-seed", type=int, default=200, help="lower seeds were used to set the thresholds"
    )
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=PYTHON")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", costkit.CostkitWarning)

    records = []
    with tempfile.TemporaryDirectory() as directory:
        for stream_seed in range(arguments.first_seed, arguments.first_seed + arguments.streams):
            records.extend(monitor_stream(stream_seed, Path(directory)))
        for peer in arguments.peer:
            peer_name, python_path = peer.split("=")
            records.extend(run_peer(peer_name, python_path, directory))

    rates = pd.DataFrame(records).groupby(["monitor", "scenario"]).mean()
    print(rates.astype(float).round(2).to_string())
    compare_single_row_latency()


if __name__ == "__main__":
    main()
