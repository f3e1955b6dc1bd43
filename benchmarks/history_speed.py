"""The speed of history features against pandas' rolling windows, and of online decisions.

Each library builds the same features of a simulated card log in its own process: per card and per
terminal, over three windows, the number of events and the amount against its mean.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import costkit
from costkit.features.history.definitions import AmountRatio, EventCount
from costkit.features.history.events import EventSchema
from costkit.features.history.index import EventIndex
from costkit.io.cells.column import ColumnType

ENTITIES = ["card", "terminal"]
WINDOW_DAYS = [1, 7, 30]
EVENTS_PER_CARD = 100
ONLINE_ROW_COUNT = 5000


def simulate_log(event_count):
    card_count = event_count // EVENTS_PER_CARD
    log = costkit.make_card_log(cards=card_count, terminals=card_count)
    return log.astype(dict.fromkeys([*ENTITIES, "outcome"], "category"))


def build_with_costkit(log):
    types = {"time": ColumnType("date"), "amount": ColumnType("number")}
    types |= dict.fromkeys(ENTITIES, ColumnType("category"))
    schema = EventSchema("time", types, resolutions={"amount": 0.01})
    features = {}
    for entity in ENTITIES:
        for days in WINDOW_DAYS:
            features[f"count {entity} {days}"] = EventCount((entity,), days, "all")
            features[f"ratio {entity} {days}"] = AmountRatio((entity,), days, "amount", "all")
    events = schema.convert_frame(log)
    return EventIndex(schema, events).compute_features(features, events)


def build_with_pandas(log):
    columns = {}
    for entity in ENTITIES:
        groups = log.groupby(entity)
        # The results come in the order of the groups.
        row_positions = np.argsort(np.argsort(log[entity].cat.codes, kind="stable"))
        for days in WINDOW_DAYS:
            windows = groups.rolling(f"{days}D", on="time", closed="left")["amount"]
            counts = windows.count().fillna(0).to_numpy()[row_positions]
            means = windows.mean().to_numpy()[row_positions]
            columns[f"count {entity} {days}"] = counts
            columns[f"ratio {entity} {days}"] = log["amount"].to_numpy() / means
    return columns


def measure_build(build, event_count):
    """Return the seconds, the process's peak memory in GB, and the median of each feature."""
    log = simulate_log(event_count)
    start = time.perf_counter()
    columns = build(log)
    seconds = time.perf_counter() - start
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2
    return seconds, gigabytes, [np.nanmedian(values) for values in columns.values()]


def compare_builds(event_count):
    medians = []
    for build in (build_with_costkit, build_with_pandas):
        with ProcessPoolExecutor(1) as executor:
            seconds, gigabytes, build_medians = executor.submit(
                measure_build, build, event_count
            ).result()
        medians.append(build_medians)
        print(f"{event_count:>12,} events, {build.__name__}: {seconds:.1f} s, {gigabytes:.1f} GB")
    np.testing.assert_allclose(*medians, rtol=1e-3)


def compare_decisions():
    """Time both policies on each row in turn, so that the machine's load affects them alike."""
    log = costkit.make_card_log()
    past = log.iloc[:-ONLINE_ROW_COUNT]
    options = {"time": "time", "label_delay": "7d", "treatments": "none"}
    plain_policy = costkit.evaluate(past, "outcome", **options).policy
    policy = costkit.evaluate(past, "outcome", entity=ENTITIES, **options).policy
    deciders = {"Policy": plain_policy, "OnlinePolicy": costkit.OnlinePolicy(policy, past)}

    durations = {name: [] for name in deciders}
    rows = log.iloc[-ONLINE_ROW_COUNT:].astype({"time": str}).to_dict("records")
    for row in rows:
        for name, decider in deciders.items():
            start = time.perf_counter()
            decider.decide_one(row)
            durations[name].append(time.perf_counter() - start)
    print(f"{len(policy.history.features)} history features")
    for name, seconds in durations.items():
        print(f"{name}.decide_one: median {np.median(seconds) * 1e6:.0f} µs")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="*", default=[1_000_000, 10_000_000])
    for event_count in parser.parse_args().events:
        compare_builds(event_count)
    compare_decisions()


if __name__ == "__main__":
    main()
