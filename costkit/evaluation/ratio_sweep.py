"""Selects a strategy at each of many cost ratios, from the same out-of-fold probabilities."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from costkit.evaluation.calibration import Candidate
from costkit.evaluation.comparison import Comparison
from costkit.evaluation.decisions import Decisions
from costkit.evaluation.recommendation import (
    build_recommendation,
    compare_user_estimator,
    rank_strategies,
)
from costkit.evaluation.selection import StrategySelection, StrategySelector
from costkit.parallel import ParallelMap
from costkit.policy.schedule import Choice
from costkit.results.scenarios import PairedComparison, RankedStrategy, Recommendation


class RatioResult(NamedTuple):
    """The outcome at one ratio. The last two lists are empty unless the ratio was requested.

    `choice` has its rule before any constraint, which needs the refitted model. `candidate`
    supplies the probabilities, also when a baseline is selected.
    """

    choice: Choice
    candidate: Candidate
    selection: StrategySelection
    recommendation: Recommendation
    ranking: list[RankedStrategy]
    estimator_comparisons: list[PairedComparison]


def evaluate_ratios(
    comparison: Comparison,
    ratios: list[float],
    requested_ratios: Collection[float],
    parallel_map: ParallelMap = map,
) -> list[RatioResult]:
    """Evaluate the ascending `ratios`, outward from the one at which a model helps most.

    Each selection depends on the one before it, so that the flag rate never falls as the ratio
    rises.
    """
    prevalence = comparison.targets.prevalence
    odds = prevalence / (1 - prevalence)
    # A model saves most near the ratio 1 / odds, at which flag-all and flag-none cost the same.
    middle_index = int(np.abs(np.log(np.multiply(ratios, odds))).argmin())
    middle_ratio = ratios[middle_index]
    middle = evaluate_ratio(comparison, middle_ratio, is_requested=middle_ratio in requested_ratios)

    def evaluate_outward(side_ratios: list[float]) -> list[RatioResult]:
        results = []
        neighbor = middle.selection
        for ratio in side_ratios:
            is_requested = ratio in requested_ratios
            result = evaluate_ratio(comparison, ratio, is_requested=is_requested, neighbor=neighbor)
            results.append(result)
            neighbor = result.selection
        return results

    sides = [ratios[:middle_index][::-1], ratios[middle_index + 1 :]]
    descending, ascending = parallel_map(evaluate_outward, sides)
    return [*reversed(descending), middle, *ascending]


def evaluate_ratio(
    comparison: Comparison,
    ratio: float,
    *,
    is_requested: bool,
    neighbor: StrategySelection | None = None,
) -> RatioResult:
    """Select a strategy at `ratio`, and describe it."""
    candidates = comparison.candidates
    if not is_requested:
        candidates = _shortlist_candidates(comparison, neighbor)
    decisions = Decisions(comparison, ratio, candidates)
    selector = StrategySelector(decisions)
    selection = selector.select(neighbor, is_requested=is_requested)
    statuses = selector.compute_statuses(selection.strategy_index)

    strategy = decisions.strategies[selection.strategy_index]
    candidate = strategy.candidate or comparison.final_default
    if strategy.candidate is None:
        rule = decisions.baselines[selection.strategy_index].rule
        assert rule is not None  # A baseline without a rule is not selectable.
    else:
        rule = candidate.final_fit.tune_rule(strategy.id.rule, ratio)
    meets_minimums = comparison.can_meet_minimums(ratio)
    choice = Choice(ratio, str(strategy.id), str(candidate.id), rule, meets_minimums)

    recommendation = build_recommendation(decisions, selection, statuses)
    if not is_requested:
        return RatioResult(choice, candidate, selection, recommendation, [], [])
    ranking = rank_strategies(decisions, statuses)
    estimator_comparisons = [
        compare_user_estimator(
            decisions, selector.paired_costs, user_candidate, selection.strategy_index
        )
        for user_candidate in comparison.user_candidates
    ]
    return RatioResult(choice, candidate, selection, recommendation, ranking, estimator_comparisons)


def _shortlist_candidates(
    comparison: Comparison, neighbor: StrategySelection | None
) -> list[Candidate]:
    """Return the candidates for a ratio that was not requested.

    Screening models are skipped. A constraint costs one sort per candidate, so under one only the
    defaults, the user estimators and the neighbour's selections remain.
    """
    is_constrained = bool(comparison.plan.constraints)
    optional = comparison.candidates if is_constrained else comparison.screening_candidates
    required: list[Candidate | None] = [*comparison.defaults, *comparison.user_candidates]
    if neighbor:
        required += [selection.strategy.candidate for selection in neighbor.fold_selections]
    return [
        candidate
        for candidate in comparison.candidates
        if candidate in required or candidate not in optional
    ]
