"""Checks that say how to deploy the saved policy, what to monitor and when to retrain."""

from collections.abc import Iterator

from costkit.report.ageing import describe_backtest, recommend_retraining, select_backtest
from costkit.report.checks.registry import CheckMessages, CheckOutcome, register_check
from costkit.report.commands import format_predict_command
from costkit.report.formats import format_estimate, format_percent, join_items, quote_name
from costkit.report.history import describe_history_file
from costkit.report.messages import format_message
from costkit.report.phrases import prefix_with_scenario
from costkit.results.evaluation import Evaluation


@register_check("deploy", section="Deployment")
def check_deployment(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Report what the policy file holds, and any score columns or history that it needs."""
    message = messages.format("message")
    score_columns = [*columns for columns in evaluation.score_columns.values()]
    if score_columns:
        column_list = join_items(map(quote_name, score_columns))
        message += " " + messages.format("score_columns", columns=column_list)

    history = evaluation.history
    if history and history.is_used:
        message += " " + describe_history_file(history)
        message += " " + format_message("history.online")
    yield CheckOutcome("pass", message, command=format_predict_command(evaluation))


@register_check("monitor", section="Monitoring")
def check_monitoring(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Ask who will compare the flag rate and the cost in production with the estimates."""
    scenario = evaluation.scenarios[0]
    text = messages.format(
        "message",
        flag_rate=format_percent(scenario.recommended.flag_rate),
        cost=format_estimate(scenario.recommended.cost_per_row),
    )
    message = prefix_with_scenario(text, scenario, evaluation)
    yield CheckOutcome("ask", message, messages.format("fix"))


@register_check("retraining", section="Monitoring")
def check_retraining(evaluation: Evaluation, messages: CheckMessages) -> Iterator[CheckOutcome]:
    """Report how fast the policy aged in the backtest, and ask who will retrain it."""
    backtest = select_backtest(evaluation)
    if backtest is not None:
        fix = f"{recommend_retraining(backtest)} {messages.format('fix')}"
        yield CheckOutcome("ask", describe_backtest(backtest, evaluation), fix)
