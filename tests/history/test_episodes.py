"""Monitoring treats the positives of one card or terminal as one episode."""

import numpy as np
import pandas as pd

import costkit
from costkit.dataset.groupings import find_episode_groups


def test_find_episode_groups_assigns_a_row_to_its_entity_with_most_positives():
    entities = pd.DataFrame({"card": np.arange(100), "terminal": np.arange(100)})
    entities.loc[:2, "card"] = 0  # Three positives of one card.
    entities.loc[2:7, "terminal"] = 2  # Five positives and a negative of one terminal.
    entities.loc[10:11, "card"] = 10  # One positive and a negative.
    is_positive = entities.index.isin([0, 1, 2, 3, 4, 5, 6, 10])

    groups = find_episode_groups(entities, is_positive)

    assert groups[:12].tolist() == [0, 0, 1, 1, 1, 1, 1, 1, 2, 3, 4, 5]
    assert len(np.unique(groups)) == 94


def test_monitor_keeps_a_policy_on_a_stationary_log_with_bursts():
    log = costkit.make_card_log(142, seed=2)
    is_past = log["time"] < "2026-04-01"
    options = {"time": "time", "label_delay": "7d", "entity": ["card", "terminal"]}
    result = costkit.evaluate(
        log[is_past], "outcome", models="blend", treatments="none", ratios=20, **options
    )
    new_rows = log[log["time"] >= "2026-04-08"]
    assert costkit.monitor(result.policy, new_rows, history=log).verdict == "keep"
