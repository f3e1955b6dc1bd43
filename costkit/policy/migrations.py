"""Migration of saved files to the current format, as plain JSON.

No other module handles earlier formats. Formats 2 and 3 were never released, and are not read.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

lazy from costkit.features.hashing import hash_texts
lazy from costkit.io.cells.categories import find_boolean_tokens

FORMAT = 5
READABLE_FORMATS = (1, 4, FORMAT)

Document = dict[str, Any]


def migrate(document: Document) -> Document:
    """Return `document` with the structure of the current format. The input is not modified."""
    source_format = document["format"]
    if source_format not in READABLE_FORMATS:
        raise ValueError(f"format {source_format!r} is not one of {READABLE_FORMATS}")
    for step_format, migrate_step in _MIGRATION_BY_SOURCE_FORMAT.items():
        if step_format >= source_format:
            document = migrate_step(document)
    return document


def _build_array(dtype: str, shape: list[int], values: list[Any]) -> Document:
    return {"dtype": dtype, "shape": shape, "values": values}


# Format 1 to format 4

# Format 1 tagged every record with the name of its class.
_TAG_BY_CLASS_NAME = {
    "Number": "quantile",
    "Category": "ordinal",
    "Date": "datetime",
    "TokenRisk": "target",
    "Probability": "probability",
    "Score": "score",
    "Forest": "trees",
    "Linear": "linear",
    "Average": "bagging",
    "Given": "column",
    "Constant": "constant",
    "LeastExpectedCost": "expected-cost",
    "Cut": "threshold",
    "Likeliest": "most-probable",
}
_RENAMED_RECORD_FIELDS = {"sharpness": "gamma", "least_gain": "min_gain"}
_RENAMED_POLICY_FIELDS = {"prices": "costs", "price_ratio": "cost_ratio"}
# The fields that format 4 added, with the values that preserve the behaviour of format 1.
_ADDED_FIELDS_BY_CLASS_NAME: dict[str, Document] = {
    "Category": {"spellings": []},
    "Date": {"has_seasons": True},
    "Probability": {"tilt": 0.0},
    "Score": {"tilt": 0.0},
    "Forest": {"steps": None},
    "Linear": {"curved": [], "means": None},
}
_FORMAT_1_LEAVES_PER_TREE = 16
_FORMAT_1_MAX_TEXT_CHARACTERS = 500
# JSON has no infinity.
_INFINITY = 1e300


def _migrate_1_to_4(document: Document) -> Document:
    if document["kind"] == "results":
        return document | {"schedule": _convert_value(document["schedule"])}

    policy = {
        _RENAMED_POLICY_FIELDS.get(name, name): _convert_value(value)
        for name, value in document.items()
    }
    column_types = policy["types"]
    encoder_columns = []
    for name, encoder in policy["encoder"]["columns"]:
        if encoder["type"] == "target":
            encoder_columns.append(_convert_token_encoder(name, encoder, column_types[name]))
        else:
            encoder_columns.append([name, encoder])
        if encoder["type"] == "ordinal":
            # Format 1 stored a column's boolean tokens only among the levels of its encoder.
            column_types[name]["truth"] = find_boolean_tokens(encoder["names"])
    return policy | {"encoder": {"columns": encoder_columns}}


def _convert_value(value: Any) -> Any:
    """Convert a JSON value of format 1 recursively."""
    match value:
        case list():
            return [_convert_value(item) for item in value]
        case {"type": "array"}:
            return _build_array(value["of"], value["shape"], value["values"])
        case {"type": "map"}:
            return dict(_convert_value(value["items"]))
        case {"type": "infinity"}:
            return value["sign"] * _INFINITY
        case {"type": "Encoder"}:
            return {"columns": _convert_value(value["recipes"]["items"])}
        case {"type": "Prices"}:
            formulas = [[cell["text"] for cell in row] for row in value["cells"]]
            return {"labels": value["labels"], "actions": value["actions"], "formulas": formulas}
        case {"type": class_name, **fields}:
            return _convert_record(class_name, fields)
        case _:
            return value


def _convert_record(class_name: str, fields: dict[Any, Any]) -> Document:
    record = {
        _RENAMED_RECORD_FIELDS.get(name, name): _convert_value(value)
        for name, value in fields.items()
    }
    record |= _ADDED_FIELDS_BY_CLASS_NAME.get(class_name, {})
    if class_name == "Forest":
        record = _reorder_leaves(record)
    if class_name in _TAG_BY_CLASS_NAME:
        record["type"] = _TAG_BY_CLASS_NAME[class_name]
    return record


def _reorder_leaves(trees: Document) -> Document:
    """Number the leaves of boosted trees from left to right.

    Format 1 kept LightGBM's numbering, and had the leaves on each side of a split as a bit mask.
    """
    tree_indices = trees["tree"]["values"]
    splits = list(zip(tree_indices, trees["left"]["values"], trees["right"]["values"], strict=True))

    # A node is identified by its tree and by the mask of the leaves under it.
    child_masks_by_node = {}
    root_mask_by_tree: dict[int, int] = {}
    for tree, left_mask, right_mask in splits:
        child_masks_by_node[tree, left_mask | right_mask] = (left_mask, right_mask)
        root_mask_by_tree[tree] = root_mask_by_tree.get(tree, 0) | left_mask | right_mask

    def iter_leaves(tree: int, mask: int) -> Iterator[int]:
        if mask.bit_count() == 1:
            yield mask.bit_length() - 1
            return
        for child_mask in child_masks_by_node[tree, mask]:
            yield from iter_leaves(tree, child_mask)

    tree_count = trees["values"]["shape"][0]
    old_values = trees["values"]["values"]
    values = []
    leaf_orders = []
    for tree in range(tree_count):
        # A tree without splits consists of leaf 0.
        leaf_order = list(iter_leaves(tree, root_mask_by_tree.get(tree, 0b1)))
        leaf_orders.append(leaf_order)
        values += [old_values[tree * _FORMAT_1_LEAVES_PER_TREE + leaf] for leaf in leaf_order]
        values += [0.0] * (_FORMAT_1_LEAVES_PER_TREE - len(leaf_order))

    leaf_bounds = []
    for tree, left_mask, right_mask in splits:
        leftmost_leaf = next(iter_leaves(tree, left_mask))
        start = leaf_orders[tree].index(leftmost_leaf)
        middle = start + left_mask.bit_count()
        leaf_bounds += [start, middle, middle + right_mask.bit_count()]

    return trees | {
        "values": trees["values"] | {"values": values},
        "leaves": _build_array("i", [len(splits), 3], leaf_bounds),
    }


def _convert_token_encoder(name: str, encoder: Document, column_type: Document) -> list[Any]:
    """Return the source and the encoder that replace a `TokenRisk`.

    That class encoded both levels and words. It stored them in clear text, each with half of its
    encoded value.
    """
    token_keys = hash_texts(encoder["names"]).tolist()
    risk_by_key = dict(zip(token_keys, encoder["risks"]["values"], strict=True))
    keys = sorted(risk_by_key)
    key_array = _build_array("i", [len(keys)], keys)
    # The last value is for unknown tokens.
    values = [*(2 * risk_by_key[key] for key in keys), 0]

    if column_type["kind"] == "text":
        text_encoder = {
            "type": "text",
            "coefficients": {"keys": key_array, "values": _build_array("f", [len(values)], values)},
            "characters": _FORMAT_1_MAX_TEXT_CHARACTERS,
            "ngrams": [],
        }
        return [name, text_encoder]

    lookup = {"keys": key_array, "values": _build_array("f", [len(values), 1], values)}
    return [{"type": "code", "columns": [name]}, {"type": "target", "lookup": lookup}]


# Format 4 to format 5

# An evaluation that corrected the base rate and had more rows than this was sampled by `max_rows`.
_MAX_UNSAMPLED_ROWS = 100_000


def _migrate_4_to_5(document: Document) -> Document:
    if document["kind"] == "results":
        return _fill_baseline_costs(document)
    if document["kind"] == "policy":
        return _infer_reweighting(_fill_empty_fields(document))
    return document


def _fill_baseline_costs(results: Document) -> Document:
    """Store each constrained recommendation's baseline, which in format 1 was always a constant."""
    constants = {entry["strategy"]: entry for entry in results["schedule"]["constants"]}

    def fill_baseline(recommendation: Document) -> Document:
        constraints = recommendation.get("limits")
        if constraints is None or "baseline" in constraints:
            return recommendation
        baseline = constants[recommendation["baseline"]]
        return recommendation | {"limits": constraints | {"baseline": baseline}}

    scenarios = [
        scenario | {"recommended": fill_baseline(scenario["recommended"])}
        for scenario in results["scenarios"]
    ]
    sweep = [fill_baseline(recommendation) for recommendation in results["sweep"]]
    return results | {"scenarios": scenarios, "sweep": sweep}


def _fill_empty_fields(policy: Document) -> Document:
    """Fill the fields that format 4 leaves empty in a policy that was first saved in format 1."""
    encoder_columns = []
    for source, encoder in policy["encoder"]["columns"]:
        if encoder["type"] == "ordinal" and not encoder["spellings"]:
            encoder_columns.append([source, encoder | {"spellings": encoder["names"]}])
        else:
            encoder_columns.append([source, encoder])

    models = {}
    for name, model in policy["models"].items():
        scorers = [list(map(_fill_scorer_statistics, members)) for members in model["scorers"]]
        models[name] = model | {"scorers": scorers}
    return policy | {"encoder": {"columns": encoder_columns}, "models": models}


def _fill_scorer_statistics(scorer: Document) -> Document:
    """Replace null training statistics with empty arrays, which disable contributions."""
    match scorer:
        case {"type": "bagging", "members": members}:
            return scorer | {"members": [_fill_scorer_statistics(member) for member in members]}
        case {"type": "trees", "steps": None}:
            return scorer | {"steps": _build_array("f", [0, 2], [])}
        case {"type": "linear", "means": None}:
            return scorer | {"means": _build_array("f", [0], [])}
        case _:
            return scorer


def _infer_reweighting(policy: Document) -> Document:
    """Infer whether the evaluation had a `prevalence`, which format 4 did not record."""
    reference_metrics = policy.get("promise")
    if reference_metrics is None or reference_metrics["weight"] is not None:
        return policy
    if len(policy["costs"]["labels"]) > 2:
        return policy

    calibration = next(iter(policy["calibrations"].values()))
    sample_prevalence = calibration["sample_prior"]["values"][1]
    prevalence = calibration["prior"]["values"][1]
    if math.isclose(sample_prevalence, prevalence):
        return policy
    row_count = reference_metrics["positives"] / sample_prevalence
    if row_count > _MAX_UNSAMPLED_ROWS:
        return policy

    reweighting = {"sample_prevalence": sample_prevalence, "prevalence": prevalence}
    return policy | {"promise": reference_metrics | {"reweighting": reweighting}}


# In ascending order. Each step produces the next of `READABLE_FORMATS`.
_MIGRATION_BY_SOURCE_FORMAT: dict[int, Callable[[Document], Document]] = {
    1: _migrate_1_to_4,
    4: _migrate_4_to_5,
}
