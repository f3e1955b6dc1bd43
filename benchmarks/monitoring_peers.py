"""The alarms of Evidently or NannyML on the streams that monitoring.py wrote.

monitoring.py runs this script in the peer's own Python environment, so it must not import costkit.
It prints one line of SCENARIO;MONITOR;ALARM per stream, scenario and monitor.
"""

import argparse
import os
import sys
from pathlib import Path

import pandas as pd

# Both libraries send usage data unless these variables are set before they are imported.
TELEMETRY_OPT_OUTS = ("NML_DISABLE_USAGE_LOGGING", "NML_DISABLE_USER_ANALYTICS", "DO_NOT_TRACK")


def find_evidently_alarms(reference, months):
    """Return whether the drift preset fails in any month, for the table and for any column."""
    from evidently import Report
    from evidently.presets import DataDriftPreset

    has_table_alarm = False
    has_column_alarm = False
    for month in months:
        report = Report([DataDriftPreset()], include_tests=True)
        tests = report.run(month, reference).dict()["tests"]
        failures = [test["status"] == "FAIL" for test in tests]
        # The first test is that of the whole table.
        has_table_alarm |= failures[0]
        has_column_alarm |= any(failures)
    return {"Evidently, the table": has_table_alarm, "Evidently, any column": has_column_alarm}


def find_nannyml_alarms(reference, months):
    """Return whether any month raises an alert, for the ROC AUC and for drift in any column."""
    import nannyml

    feature_columns = [name for name in reference if name not in ("y", "probability", "decision")]
    calculators = {
        "NannyML, ROC AUC": nannyml.PerformanceCalculator(
            ["roc_auc"],
            problem_type="classification_binary",
            y_pred_proba="probability",
            y_pred="decision",
            y_true="y",
        ),
        "NannyML, any column": nannyml.UnivariateDriftCalculator(feature_columns),
    }
    all_months = pd.concat(months, ignore_index=True)

    alarms = {}
    for name, calculator in calculators.items():
        # The default of ten reference chunks sets the thresholds. Each month is then one chunk.
        calculator.fit(reference)
        calculator.chunker = nannyml.SizeBasedChunker(len(months[0]))
        results = calculator.calculate(all_months).filter(period="analysis").to_df()
        alarms[name] = results.xs("alert", axis=1, level=-1).any(axis=None)
    return alarms


PEERS = {"evidently": find_evidently_alarms, "nannyml": find_nannyml_alarms}


def read_stream_file(path):
    return pd.read_csv(path).astype({"channel": object, "region": object})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=list(PEERS))
    parser.add_argument("directory", type=Path)
    arguments = parser.parse_args()
    os.environ.update(dict.fromkeys(TELEMETRY_OPT_OUTS, "1"))

    for path in sorted(arguments.directory.glob("*-*.csv")):
        stream_seed, scenario = path.stem.split("-")
        reference = read_stream_file(arguments.directory / f"{stream_seed}.csv")
        months = [month[list(reference)] for _, month in read_stream_file(path).groupby("month")]
        try:
            alarms = PEERS[arguments.peer](reference, months)
        except Exception as error:
            # A crash, such as on an empty column, is neither an alarm nor a miss.
            print(arguments.peer, path.stem, repr(error)[:200], file=sys.stderr)
            continue
        for monitor_name, has_alarm in alarms.items():
            print(f"{scenario};{monitor_name};{bool(has_alarm)}")


if __name__ == "__main__":
    main()
