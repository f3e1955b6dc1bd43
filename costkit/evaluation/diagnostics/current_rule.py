"""The comparison of the recommended decisions with those in the `current` column."""

from costkit.decision.arrays import Ints
from costkit.evaluation.estimation import (
    count_outcomes,
    estimate_relative_savings,
    estimate_savings_per_row,
    find_flagged_rows,
)
from costkit.evaluation.ratio_costs import RatioCosts
from costkit.results.approval import CurrentRule, Swaps


def compare_with_current_rule(
    costs: RatioCosts, actions: Ints, current_actions: Ints
) -> CurrentRule:
    """Return the savings of `actions` over `current_actions`, and the rows on which they differ."""
    targets = costs.targets
    is_flagged = find_flagged_rows(targets, actions)
    was_flagged = find_flagged_rows(targets, current_actions)
    is_added = is_flagged & ~was_flagged
    is_removed = was_flagged & ~is_flagged
    swaps = Swaps(
        true_positives_gained=targets.compute_mean(is_added & targets.is_positive),
        true_positives_lost=targets.compute_mean(is_removed & targets.is_positive),
        false_positives_removed=targets.compute_mean(is_removed & ~targets.is_positive),
        false_positives_added=targets.compute_mean(is_added & ~targets.is_positive),
    )

    savings = estimate_relative_savings(costs, actions, current_actions)
    current_counts = count_outcomes(targets, current_actions)
    return CurrentRule(
        cost_per_row=targets.compute_mean_cost(current_actions, costs.ratio),
        savings_value=savings.value,
        savings_interval=savings.interval,
        saved_per_row=estimate_savings_per_row(costs, actions, current_actions),
        flag_rate=float(current_counts.flag_rate),
        recall=float(current_counts.recall),
        swaps=swaps,
    )
