"""Phrases that many sentences share: the names of scenarios, labels, baselines and units."""

from typing import NamedTuple

from costkit.io.cells.strings import FALSE_TOKENS, TRUE_TOKENS
from costkit.report.formats import (
    capitalize_first,
    format_count,
    format_estimate,
    format_number,
    join_alternatives,
    quote_name,
)
from costkit.report.messages import format_message
from costkit.results.evaluation import Evaluation
from costkit.results.record import Estimate
from costkit.results.scenarios import Recommendation, Scenario
from costkit.text import normalize_value

# The scale of counts in a reweighted table, whose own row count means nothing to the reader.
_POPULATION_ROW_COUNT = 10_000


class ReportingScale(NamedTuple):
    """The number of rows that counts and amounts refer to, and its phrase, such as "per week"."""

    row_count: float
    phrase: str

    def format_count(self, fraction: float) -> str:
        """Return the number of rows that `fraction` of all rows amounts to on this scale."""
        return format_count(self.row_count * fraction)


def get_reporting_scale(recommendation: Recommendation, evaluation: Evaluation) -> ReportingScale:
    setting = evaluation.setting
    volume = setting.volume
    if volume is not None and volume.period:
        phrase = format_message("scale.per_period", period=format_period(volume.period))
        return ReportingScale(volume.rows, phrase)

    row_count: float
    if volume is not None:
        key = "scale.per_rows"
        row_count = volume.rows
    elif setting.prevalence or setting.weight:
        key = "scale.per_population"
        row_count = _POPULATION_ROW_COUNT
    else:
        key = "scale.evaluated_rows"
        row_count = recommendation.counts.total
    return ReportingScale(row_count, format_message(key, row_count=format_count(row_count)))


def format_period(period: str | None) -> str:
    return format_message(f"period.{period}")


def format_scenario_name(scenario: Scenario, evaluation: Evaluation) -> str:
    """Return the cost ratio or the range of ratios, or "your costs" if the user gave costs."""
    if evaluation.setting.costs.is_explicit:
        return format_message("user_costs")
    low, high = _split_ratio_range(scenario)
    return format_message("range", low=low, high=high) if high else low


def format_unconstrained_scenario_name(evaluation: Evaluation) -> str:
    """Return the name of the first scenario for a small model, which ignores any constraints."""
    name = format_scenario_name(evaluation.scenarios[0], evaluation)
    if evaluation.setting.constraints:
        return format_message("dependence.unconstrained", scenario=name)
    return name


def format_false_negative_cost(scenario: Scenario) -> str:
    """Return the cost of a miss in false alarms: "10" for 1:10, or a range such as "5 to 50"."""
    low, high = _split_ratio_range(scenario)
    if not high:
        return format_number(scenario.ratio, 6)
    return format_message("range", low=low.removeprefix("1:"), high=high.removeprefix("1:"))


def _split_ratio_range(scenario: Scenario) -> tuple[str, str]:
    """Return both ends of a name such as "1:5 to 1:50". The second is "" for a single ratio."""
    low, _, high = scenario.name.partition(" to ")
    return low, high


def prefix_with_scenario(text: str, scenario: Scenario, evaluation: Evaluation) -> str:
    """Return `text` as a sentence, which starts with "At <ratio>," if there are several ratios."""
    if len(evaluation.scenarios) == 1:
        return capitalize_first(text)
    return format_message(
        "scenario_prefix", scenario=format_scenario_name(scenario, evaluation), text=text
    )


def format_labels(evaluation: Evaluation) -> list[str]:
    """Return the quoted class labels, the negative one first.

    Labels such as 1 or "yes" mean nothing alone, so they get the name of the target column.
    """
    data = evaluation.data
    are_generic = all(
        normalize_value(label) in TRUE_TOKENS | FALSE_TOKENS or label.isdigit()
        for label in data.labels
    )
    prefix = f"{data.target} = " if are_generic else ""
    return [quote_name(prefix + label) for label in data.labels]


def format_positive_rows(evaluation: Evaluation) -> str:
    """Return a phrase such as "“fraud” rows"."""
    positive_labels = format_labels(evaluation)[1:]
    return format_message("positive_rows", labels=join_alternatives(positive_labels))


def get_action_verb(evaluation: Evaluation) -> str:
    """Return the last part of the key for messages that say "flags" or "acts on"."""
    return "flags" if evaluation.setting.costs.is_binary else "acts"


def format_baseline(strategy: str) -> str:
    """Return a phrase, such as "flagging nobody", for a strategy that needs no model."""
    kind, _, action = strategy.partition("-")
    if kind == "flag":
        return format_message(f"baseline.{strategy}")
    return format_message(f"baseline.{kind}", action=quote_name(action))


def get_cost_unit(evaluation: Evaluation) -> str:
    """Return the unit of costs: the named one, a false alarm for ratios, or else ""."""
    setting = evaluation.setting
    if setting.volume and setting.volume.unit:
        return setting.volume.unit
    return "" if setting.costs.is_explicit else format_message("default_unit")


def format_amount(amount: Estimate, evaluation: Evaluation) -> str:
    """Return a cost or a saving with its unit and its interval."""
    return format_estimate(amount, get_cost_unit(evaluation))
