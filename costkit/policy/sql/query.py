"""The query that applies a policy at one cost ratio: its probability, then its decision rule."""

import numpy as np

from costkit.decision.calibration import Calibration
from costkit.decision.formulas import parse_formula
from costkit.decision.log_odds import logit
from costkit.decision.ratios import format_ratio
from costkit.decision.rules import Constant, LeastExpectedCost, MostProbable, Threshold
from costkit.decision.strategy_id import ModelId, SourceKind
from costkit.errors import InputError
from costkit.models.scorecard import Scorecard
from costkit.policy.policy import Policy
from costkit.policy.schedule import Choice
from costkit.policy.sql.features import FeatureWriter
from costkit.policy.sql.models import (
    compute_prior_shift,
    format_probability,
    format_scorecard_probability,
    format_total_points,
)
from costkit.policy.sql.syntax import (
    NotExportableError,
    format_case,
    format_float,
    format_sum,
    quote_identifier,
    quote_string,
)
from costkit.text import make_unique_name


def build_query(policy: Policy, table: str, ratio: float) -> str:
    """Return a query that adds the decisions of `policy` at `ratio` to the rows of `table`.

    The added columns come first. If `table` has a column of the same name, references to that
    name therefore resolve to the added one.
    """
    if policy.history is not None:
        raise InputError(
            f"This policy uses history features, such as {next(iter(policy.history.features))!r}, "
            "which cannot be exported to SQL. Decide by predict or OnlinePolicy, or evaluate "
            "without `entity`."
        )
    choice = policy.schedule.select_choice(ratio)
    try:
        query = _QueryWriter(policy, choice).format_query(table)
    except NotExportableError as unsupported_part:
        raise InputError(
            f"At {format_ratio(ratio)} the strategy {choice.strategy!r} uses {unsupported_part}, "
            f"which cannot be exported to SQL. {_suggest_fix(policy, choice)}"
        ) from None
    return f"-- Written by costkit: the decisions at {format_ratio(ratio)}.\n{query}"


def _suggest_fix(policy: Policy, choice: Choice) -> str:
    if policy.costs.n_classes > 2:
        return "Decide these rows with predict."
    if isinstance(choice.rule, LeastExpectedCost) and choice.rule.tie_fraction < 1:
        return (
            "For an exportable policy, evaluate without `capacity`, `min_recall` and "
            "`min_precision`."
        )
    if ModelId.parse(choice.model).source is SourceKind.SCORE_COLUMN:
        return "Apply the report's threshold to the score, or decide these rows with predict."
    return "For an exportable policy, evaluate with `models='points'`."


class _QueryWriter:
    """Writes the query for one strategy of a policy. Each subquery's input has the alias `t`."""

    def __init__(self, policy: Policy, choice: Choice) -> None:
        if choice.model in policy.own_models:
            raise NotExportableError("your own model")
        if policy.costs.n_classes > 2:
            raise NotExportableError("more than two labels")
        self._policy = policy
        self._choice = choice
        self._calibration = policy.calibrations[choice.model]
        self._feature_writer = FeatureWriter(policy)
        self._actions = [quote_string(action) for action in policy.costs.actions]

    def format_query(self, table: str) -> str:
        source = ".".join(quote_identifier(part) for part in table.split("."))
        probability_column = self._quote_output_column("probability")
        decision_column = self._quote_output_column("decision")

        (members,) = self._policy.models[self._choice.model].scorers
        if isinstance(members[0], Scorecard):
            scorecard = members[0]
            points_column = self._quote_output_column("points")
            total_points = format_total_points(self._feature_writer, scorecard)
            source = f"(SELECT\n{total_points}\nAS {points_column}, t.* FROM {source} AS t)"
            probability = format_scorecard_probability(
                scorecard, self._calibration, f"t.{points_column}"
            )
        else:
            probability = format_probability(self._feature_writer, members, self._calibration)

        decision = self._format_decision(f"t.{probability_column}")
        return (
            f"SELECT\n{decision}\nAS {decision_column}, t.* FROM (\n"
            f"SELECT\n{probability}\nAS {probability_column}, t.* FROM {source} AS t\n"
            ") AS t\n"
        )

    def _quote_output_column(self, name: str) -> str:
        """Return the identifier of an added column, renamed if the policy reads such a column."""
        return quote_identifier(make_unique_name(name, self._policy.types))

    def _format_decision(self, probability: str) -> str:
        """Return the action for a row whose calibrated probability is in `probability`."""
        rule = self._choice.rule
        match rule:
            case Constant():
                return self._actions[rule.action]
            case Threshold():
                return self._format_threshold_rule(probability, rule.threshold, (0, 1))
            case MostProbable():
                return self._format_threshold_rule(probability, 0.5, rule.actions)
            case LeastExpectedCost():
                return self._format_expected_cost_rule(probability, rule)

    def _format_threshold_rule(
        self, probability: str, raw_threshold: float, action_indices: tuple[int, ...]
    ) -> str:
        action_below, action_above = (self._actions[index] for index in action_indices)
        threshold = _calibrate_threshold(self._calibration, raw_threshold)
        is_above = f"{probability} >= {format_float(threshold)}"
        return format_case([(is_above, action_above)], default=action_below)

    def _format_expected_cost_rule(self, probability: str, rule: LeastExpectedCost) -> str:
        """Return the action of least expected cost.

        It is NULL for a row with a missing cost, for which `predict` raises an error.
        """
        if rule.tie_fraction < 1:
            raise NotExportableError("random tie-breaking at its threshold")
        if rule.base_rate is not None:
            probability = format_float(rule.base_rate)
        expected_costs = self._format_expected_costs(probability)

        if rule.min_gain is not None:
            gain = f"({expected_costs[0]}) - ({expected_costs[1]})"
            flagged_branch = (f"{gain} >= {format_float(rule.min_gain)}", self._actions[1])
            unflagged_branch = (f"{gain} IS NOT NULL", self._actions[0])
            return format_case([flagged_branch, unflagged_branch])

        for action_index, shadow_price in enumerate(rule.prices):
            if shadow_price:
                expected_costs[action_index] += f" + {format_float(shadow_price)}"
        return _format_argmin(expected_costs, self._actions)

    def _format_expected_costs(self, probability: str) -> list[str]:
        """Return the expected cost of each action, at the cost ratio of the strategy."""
        negative_formulas, positive_formulas = self._policy.costs.formulas
        negative_costs = [self._format_cost(formula) for formula in negative_formulas]
        positive_costs = [self._format_cost(formula) for formula in positive_formulas]

        # `ratio_factor` scales each action's excess cost over the correct one on a positive row.
        ratio_factor = self._choice.ratio / self._policy.cost_ratio
        if ratio_factor != 1:
            correct_cost = positive_costs[self._policy.right_actions[1]]
            positive_costs = [
                f"({cost} + {format_float(ratio_factor - 1)} * ({cost} - {correct_cost}))"
                for cost in positive_costs
            ]

        return [
            f"(1 - {probability}) * {negative_cost} + {probability} * {positive_cost}"
            for negative_cost, positive_cost in zip(negative_costs, positive_costs, strict=True)
        ]

    def _format_cost(self, formula: str) -> str:
        products = []
        for coefficient, names in parse_formula(formula, self._policy.types):
            columns = [self._feature_writer.format_numeric_column(name) for name in names]
            products.append(" * ".join([format_float(coefficient), *columns]))
        return format_sum(products)


def _format_argmin(costs: list[str], results: list[str]) -> str:
    """Return the result with the lowest cost, and the first of them in a tie."""
    branches = []
    for index, cost in enumerate(costs[:-1]):
        comparisons = [f"{cost} <= {later_cost}" for later_cost in costs[index + 1 :]]
        branches.append((" AND ".join(comparisons), results[index]))
    branches.append((f"{format_sum(costs)} IS NOT NULL", results[-1]))
    return format_case(branches)


def _calibrate_threshold(calibration: Calibration, raw_threshold: float) -> float:
    """Convert a threshold on the raw probability into one on the calibrated probability.

    The two are equivalent because calibration is monotone.
    """
    # The extreme thresholds map to values that no probability, or every probability, reaches.
    if raw_threshold >= 1:
        return 2.0
    if raw_threshold <= 0:
        return -1.0
    sample_log_odds = logit(raw_threshold) - compute_prior_shift(calibration)
    member_count = len(calibration.blend_weights[0])
    member_log_odds = np.full((1, member_count, 1), sample_log_odds)
    return float(calibration.predict_calibrated(member_log_odds)[0])
