"""The scenarios: everything that is reported for each requested ratio."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from costkit.dataset.dataset import Dataset
from costkit.dataset.targets import Targets
from costkit.decision.costs import compute_savings
from costkit.decision.ratios import RatioRange, format_ratio
from costkit.evaluation.ageing import AgeingBacktest
from costkit.evaluation.comparison import Comparison
from costkit.evaluation.diagnostics.action_ranges import compute_action_ranges
from costkit.evaluation.diagnostics.current_rule import compare_with_current_rule
from costkit.evaluation.diagnostics.segments import compute_segments
from costkit.evaluation.diagnostics.treatments import compute_treatment_effects
from costkit.evaluation.estimation import estimate_relative_savings
from costkit.evaluation.ratio_costs import RatioCosts
from costkit.evaluation.ratio_sweep import RatioResult, evaluate_ratio
from costkit.evaluation.regret import RegretTable
from costkit.results.scenarios import Scenario, Sensitivity

# The sensitivity analysis multiplies each requested ratio by these.
SENSITIVITY_FACTORS = (0.5, 2)


class ScenarioRequest(NamedTuple):
    """A requested ratio. For a range, `ratio` is its minimax ratio by the `regret_table`."""

    name: str
    ratio: float
    regret_table: RegretTable | None = None


def resolve_requests(dataset: Dataset, comparison: Comparison) -> list[ScenarioRequest]:
    """Return one request for each ratio or range of ratios in the options."""
    requests = []
    for ratio in dataset.ratios:
        if isinstance(ratio, RatioRange):
            regret_table = RegretTable(comparison, ratio)
            name = f"{format_ratio(ratio.low)} to {format_ratio(ratio.high)}"
            requests.append(ScenarioRequest(name, regret_table.find_minimax_ratio(), regret_table))
        elif dataset.options.costs.has_explicit_costs:
            requests.append(ScenarioRequest("your costs", ratio))
        else:
            requests.append(ScenarioRequest(format_ratio(ratio), ratio))
    return requests


def build_scenario(
    request: ScenarioRequest,
    results: Mapping[float, RatioResult],
    dataset: Dataset,
    comparison: Comparison,
    unrestricted: Comparison | None,
    backtest: AgeingBacktest | None,
) -> Scenario:
    """Return one scenario. `unrestricted` holds the model without `monotone` or a scorecard."""
    ratio = request.ratio
    result = results[ratio]
    actions = result.selection.actions
    costs = RatioCosts(comparison, ratio)
    test_indices = comparison.plan.test_indices

    recommendation = result.recommendation
    if request.regret_table:
        max_regret = request.regret_table.compute_max_regret(actions)
        recommendation = replace(recommendation, worst_regret=max_regret)

    current_rule = None
    if dataset.current_decisions:
        current_actions = dataset.current_decisions.actions[test_indices]
        current_rule = compare_with_current_rule(costs, actions, current_actions)

    resolved_names = map(dataset.table.resolve_column, dataset.options.report.segment)
    segment_columns = list(dict.fromkeys(resolved_names))
    segment_frame = dataset.frame[segment_columns].iloc[test_indices]
    probabilities = result.candidate.probabilities.calibrated
    segments = compute_segments(costs, actions, probabilities, segment_frame)

    # The cost of `monotone` or of a scorecard, and not that of a capacity or a minimum.
    restriction_cost = None
    if unrestricted:
        reference = evaluate_ratio(unrestricted, ratio, is_requested=False).selection
        restriction_cost = estimate_relative_savings(costs, actions, reference.actions).scale_by(-1)

    # An empty tuple is a field's default, which `results.json` omits.
    return Scenario(
        name=request.name,
        ratio=ratio,
        recommended=recommendation,
        sensitivity=[
            compute_sensitivity(comparison.targets, result, results[ratio * factor])
            for factor in SENSITIVITY_FACTORS
        ],
        strategies=result.ranking,
        own_models=result.estimator_comparisons or (),
        current=current_rule,
        segments=segments or (),
        constraint_cost=restriction_cost,
        treatments=compute_treatment_effects(comparison, costs) or (),
        actions=compute_action_ranges(comparison, costs, result) or (),
        ageing=backtest.run(result) if backtest else None,
    )


def compute_sensitivity(targets: Targets, assumed: RatioResult, actual: RatioResult) -> Sensitivity:
    """Return the regret of the decisions for the `assumed` ratio if the `actual` one holds."""
    actual_ratio = actual.choice.ratio
    cost = targets.compute_mean_cost(assumed.selection.actions, actual_ratio)
    best_cost = targets.compute_mean_cost(actual.selection.actions, actual_ratio)
    origin = targets.compute_mean(targets.savings_origin)
    relative_regret = -float(compute_savings(cost, best_cost, origin))
    factor = actual_ratio / assumed.choice.ratio
    return Sensitivity(factor, cost, max(cost - best_cost, 0), max(relative_regret, 0))
