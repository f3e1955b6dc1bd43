"""The decisions of the rule in use (the `current` column), which a policy is compared with."""

from typing import Literal, NamedTuple

import numpy as np
lazy import pandas as pd

from costkit.decision.arrays import Bools, Ints
from costkit.decision.costs import CostMatrix
from costkit.errors import InputError
from costkit.io.cells.strings import FALSE_TOKENS, TRUE_TOKENS
from costkit.text import format_quoted_list, normalize_value

_FLAG_WORDS = (
    "flag flagged alert review reviewed block blocked decline declined reject rejected deny stop"
)
_PASS_WORDS = "pass passed approve approved accept accepted allow allowed ok none clear cleared"
_MISSING_ACTION = -1

# Labels depend on the decision if the labelled fractions of flagged and passed rows differ by more.
_MAX_LABELLING_RATE_GAP = 0.2
# With this many positives, a rule that flags every one of them is suspicious.
_MIN_POSITIVES = 20
# A rule that flags no positive is suspicious if random flags would have hit this many.
_MIN_EXPECTED_HITS = 3

SelectionBias = Literal["unlabelled", "one decision", "only flagged", "none flagged"]


class CurrentDecisions(NamedTuple):
    """Each labelled row's action, and any evidence that the actions determined the labels."""

    actions: Ints
    selection_bias: SelectionBias | None


def read_current_decisions(
    column: pd.Series, is_labelled: Bools, y: Ints, costs: CostMatrix, pass_action: int
) -> CurrentDecisions:
    """Parse the `current` column, and test it for selection bias.

    `column` and `is_labelled` include the unlabelled rows, and `y` does not. `pass_action` is the
    correct action for class 0.
    """
    actions = _parse_actions(column, costs)
    labelled_actions = actions[is_labelled]
    missing_count = np.count_nonzero(labelled_actions == _MISSING_ACTION)
    if missing_count:
        raise InputError(
            f"The `current` column {column.name!r} is missing in {missing_count:,} rows. "
            "Fill or remove them."
        )
    selection_bias = _detect_selection_bias(actions, is_labelled, y, pass_action)
    return CurrentDecisions(labelled_actions, selection_bias)


def _detect_selection_bias(
    actions: Ints, is_labelled: Bools, y: Ints, pass_action: int
) -> SelectionBias | None:
    """Return the first sign that `actions` determined which labels were observed, if any."""
    is_flagged = actions != pass_action
    has_action = actions != _MISSING_ACTION
    row_masks = (is_flagged & has_action, ~is_flagged & has_action)
    labelling_rates = [is_labelled[row_mask].mean() for row_mask in row_masks if row_mask.any()]
    if np.ptp(labelling_rates) > _MAX_LABELLING_RATE_GAP:
        return "unlabelled"

    labelled_flags = is_flagged[is_labelled]
    if labelled_flags.all() or not labelled_flags.any():
        return "one decision"

    positive_flags = labelled_flags[y > 0]
    if len(positive_flags) >= _MIN_POSITIVES and positive_flags.all():
        return "only flagged"

    expected_hits = len(positive_flags) * labelled_flags.mean()
    if not positive_flags.any() and expected_hits >= _MIN_EXPECTED_HITS:
        return "none flagged"
    return None


def _parse_actions(column: pd.Series, costs: CostMatrix) -> Ints:
    """Return each row's action index. Binary costs also accept synonyms of flag and pass."""
    codes, values = pd.factorize(column)
    keys = [normalize_value(str(value)) for value in values]
    action_by_key = {normalize_value(name): index for index, name in enumerate(costs.actions)}

    accepts_synonyms = costs.is_binary
    if accepts_synonyms:
        _reject_ambiguous_keys(keys, action_by_key, column.name)
        synonyms = dict.fromkeys([*FALSE_TOKENS, *_PASS_WORDS.split()], 0)
        synonyms |= dict.fromkeys([*TRUE_TOKENS, *_FLAG_WORDS.split()], 1)
        action_by_key = synonyms | action_by_key

    unknown_values = [
        str(value) for value, key in zip(values, keys, strict=True) if key not in action_by_key
    ]
    if unknown_values:
        synonym_hint = "1 and 0, yes and no, or " if accepts_synonyms else ""
        raise InputError(
            f"`current` needs a column of decisions, but {column.name!r} holds "
            f"{format_quoted_list(unknown_values)}. Write them as {synonym_hint}the actions "
            f"{format_quoted_list(costs.actions)}."
        )

    action_by_code = [action_by_key[key] for key in keys]
    # In a column that marks the flagged rows only, a missing value means pass.
    marks_flags_only = accepts_synonyms and set(action_by_code) == {1}
    # The code of a missing value is -1, which selects the last entry.
    action_by_code.append(0 if marks_flags_only else _MISSING_ACTION)
    return np.array(action_by_code)[codes]


def _reject_ambiguous_keys(
    keys: list[str], action_by_key: dict[str, int], column_name: object
) -> None:
    """Raise if a value such as "yes" is both a synonym of flag and the name of the pass action."""
    for key in keys:
        if key in TRUE_TOKENS and action_by_key.get(key) == 0:
            raise InputError(
                f"In {column_name!r}, {key!r} could mean flagged, or the negative label of that "
                "name. Write the `current` decisions as flag and pass."
            )
