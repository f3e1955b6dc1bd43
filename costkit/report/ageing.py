"""How fast the policy ages: the horizon of the estimates, the backtest, and when to retrain."""

from itertools import pairwise
from typing import NamedTuple

from costkit.report.durations import (
    MIN_UNIT_COUNT,
    DurationUnit,
    format_duration,
    select_duration_unit,
)
from costkit.report.formats import TextTable, format_savings, format_whole_percent
from costkit.report.messages import format_message, get_table_header
from costkit.report.phrases import prefix_with_scenario
from costkit.results.evaluation import Evaluation
from costkit.results.scenarios import Scenario
from costkit.results.temporal import Ageing, TemporalSummary


class Backtest(NamedTuple):
    """The `ageing` of one `scenario`, and the `temporal` summary that gives its ages a unit."""

    scenario: Scenario
    ageing: Ageing
    temporal: TemporalSummary

    @property
    def age_ranges(self) -> list[tuple[float, float]]:
        """The policy's age at the start and at the end of each period."""
        end_ages = [period.end_age for period in self.ageing.periods]
        return list(pairwise([0, *end_ages]))

    @property
    def max_retraining_age(self) -> float:
        """The recommended age, or else the end of the backtest, beyond which nothing is known."""
        return self.ageing.retraining_age or self.ageing.periods[-1].end_age

    @property
    def age_unit(self) -> DurationUnit:
        """One unit for all periods. It is no longer than any, so their rounded ends differ."""
        lengths = [end - start for start, end in self.age_ranges]
        mean_length = sum(lengths) / len(lengths)
        return select_duration_unit(min(mean_length, MIN_UNIT_COUNT * min(lengths)), self.temporal)


def select_backtest(evaluation: Evaluation) -> Backtest | None:
    """Return the backtest of the scenario that needs retraining soonest, if any has one."""
    temporal = evaluation.temporal
    if temporal is None:
        return None
    backtests = [
        Backtest(scenario, scenario.ageing, temporal)
        for scenario in evaluation.scenarios
        if scenario.ageing
    ]
    return min(backtests, key=lambda backtest: backtest.max_retraining_age, default=None)


def describe_horizon(evaluation: Evaluation) -> list[str]:
    """Return one sentence on the time that a temporal run's headline covers, or none."""
    temporal = evaluation.temporal
    if temporal is None or not evaluation.scenarios[0].recommended.uses_model:
        return []
    return [format_message("ageing.horizon", duration=format_duration(temporal.horizon, temporal))]


def describe_ageing(evaluation: Evaluation) -> list[str]:
    """Return one paragraph with the result of the backtest and the recommendation, or none."""
    backtest = select_backtest(evaluation)
    if backtest is None:
        return []
    return [f"{describe_backtest(backtest, evaluation)} {recommend_retraining(backtest)}"]


def describe_backtest(backtest: Backtest, evaluation: Evaluation) -> str:
    """Return the kept policy's savings in the first and the last period, and their caveats."""
    first, *middle, last = backtest.ageing.periods
    text = format_message(
        "ageing.backtest",
        duration=format_duration(last.end_age, backtest.temporal),
        first_savings=format_whole_percent(first.savings.value),
        last_savings=format_whole_percent(last.savings.value),
        retrained_savings=format_whole_percent(last.retrained_savings.value),
    )
    sentences = [prefix_with_scenario(text, backtest.scenario, evaluation)]

    if backtest.ageing.retraining_age is None:
        sentences.append(format_message("ageing.no_preventable_loss"))
    elif middle and last.savings.value >= first.savings.value:
        # The savings recovered, so the first and last period alone would contradict the advice.
        min_savings = min(period.savings.value for period in middle)
        sentences.append(format_message("ageing.dip", savings=format_whole_percent(min_savings)))
    if evaluation.data.scores:
        sentences.append(format_message("ageing.score_columns"))
    return " ".join(sentences)


def recommend_retraining(backtest: Backtest) -> str:
    key = "ageing.monitor" if backtest.ageing.retraining_age is None else "ageing.retrain"
    duration = format_duration(backtest.max_retraining_age, backtest.temporal)
    return format_message(key, duration=duration)


def build_ageing_table(backtest: Backtest) -> TextTable:
    """Return the savings of the kept and of the retrained policy in each period."""
    unit = backtest.age_unit
    table = [get_table_header("table.ageing")]
    for (start, end), period in zip(backtest.age_ranges, backtest.ageing.periods, strict=True):
        ages = format_message("range", low=unit.format_number(start), high=unit.format_number(end))
        row = [
            unit.append_name(ages),
            format_savings(period.savings),
            format_savings(period.retrained_savings),
        ]
        table.append(row)
    return table
