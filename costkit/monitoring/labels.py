"""Decoding of a monitored table's label column and `decision` column."""

import numpy as np
lazy import pandas as pd

from costkit.dataset.labels import LabelDecoder
from costkit.decision.arrays import Bools
from costkit.policy.data import PolicyData
from costkit.text import normalize_value


def build_label_decoder(policy: PolicyData, column: str) -> LabelDecoder:
    """Return a decoder for every spelling of a label that the policy knows."""
    classes = {normalize_value(label): index for index, label in enumerate(policy.costs.labels)}
    if policy.promise is not None:
        classes |= policy.promise.classes
    return LabelDecoder(column, classes)


def parse_logged_flags(policy: PolicyData, decisions: pd.Series) -> Bools | None:
    """Return the mask of rows that a `decision` column flags.

    Return None if `predict` cannot have written it, because a value is missing or unknown.
    """
    action_names = [normalize_value(action) for action in policy.costs.actions]
    codes, levels = pd.factorize(decisions)
    level_names = [normalize_value(level) for level in levels]
    if codes.min() < 0 or not set(level_names) <= set(action_names):
        return None
    unflagged_action_name = action_names[policy.right_actions[0]]
    return np.array(level_names)[codes] != unflagged_action_name
