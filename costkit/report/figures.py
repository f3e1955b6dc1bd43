"""The figures of an evaluation, each drawn from its result record alone."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib import rc_context, rcParams
from matplotlib.axes import Axes
lazy from matplotlib import pyplot

from costkit.decision.arrays import Floats
from costkit.decision.ratios import format_ratio
from costkit.errors import build_unknown_name_error
from costkit.report.ageing import select_backtest
from costkit.report.formats import (
    format_count,
    format_number,
    format_percent,
    quote_name,
    replace_control_characters,
)
from costkit.report.messages import format_message
from costkit.report.plot_style import (
    BLUE,
    CATEGORICAL_LAYOUT,
    DEFAULT_LAYOUT,
    GREY,
    ORANGE,
    configure_axis,
    get_series_style,
    has_legend_entries,
    render_svg,
)
from costkit.report.treatments import format_treatment_name
from costkit.results.evaluation import Evaluation
from costkit.results.record import Estimate

type DrawFunction = Callable[[Evaluation, Axes], None]

_RATE_TICKS = (0, 0.25, 0.5, 0.75, 1)
_RATE_LIMITS = (-0.03, 1.03)
_EXTRA_COST_TICKS = (-1, -0.2, 0, 0.2, 1, 5, 25)
_MAX_CATEGORY_LENGTH = 20
# A bin such as "0.0001234 to 0.0002345" would be wrong if truncated, so it gets a smaller font.
_MAX_BIN_LENGTH = 30
# How far the ageing figure extends beyond its estimates, so that no interval can flatten them.
_MAX_AGEING_MARGIN = 0.3
# One figure for each of the most important columns.
_EFFECT_FIGURE_NAMES = ("effect_1", "effect_2", "effect_3", "effect_4")


def _draw_savings(evaluation: Evaluation, axes: Axes) -> None:
    """Draw the savings over the baseline, and their interval, against the cost ratio."""
    sweep = evaluation.sweep
    ratios = np.array([recommendation.ratio for recommendation in sweep])
    savings = np.array([recommendation.savings.value for recommendation in sweep])
    low, high = np.array([recommendation.savings.interval for recommendation in sweep]).T
    axes.fill_between(ratios, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(ratios, savings, color=BLUE, linewidth=1.2)

    uses_model = np.array([recommendation.uses_model for recommendation in sweep])
    marker_series = [
        (uses_model, format_message("figure.model"), get_series_style(0)),
        (~uses_model, format_message("figure.no_model"), {"color": GREY, "marker": "x"}),
    ]
    for mask, label, style in marker_series:
        if mask.any():
            axes.plot(
                ratios[mask], savings[mask], linestyle="", markersize=4.5, label=label, **style
            )

    bottom = np.clip(low.min(), -0.5, 0) - 0.03
    top = max(high.max(), 0.1) + 0.03
    axes.set_ylim(bottom, top)
    _configure_ratio_axis(axes)
    configure_axis(axes.yaxis, format_message("figure.savings"), format_percent)


def _draw_tradeoff(evaluation: Evaluation, axes: Axes) -> None:
    """Draw the recall, the precision and the flag rate against the cost ratio."""
    sweep = evaluation.sweep
    ratios = np.array([recommendation.ratio for recommendation in sweep])
    flag_rates = np.array([recommendation.flag_rate for recommendation in sweep])
    recalls = np.array([recommendation.recall for recommendation in sweep])
    precisions = np.array([recommendation.precision for recommendation in sweep], dtype=float)
    precisions[flag_rates == 0] = np.nan

    axes.plot(ratios, recalls, color=BLUE, label=format_message("figure.recall"))
    axes.plot(
        ratios, precisions, color=ORANGE, linestyle="--", label=format_message("figure.precision")
    )
    axes.plot(
        ratios, flag_rates, color=GREY, linestyle=":", label=format_message("figure.flag_rate")
    )

    axes.set_ylim(*_RATE_LIMITS)
    _configure_ratio_axis(axes)
    configure_axis(axes.yaxis, format_message("figure.rate"), format_percent, _RATE_TICKS)


def _draw_precision_recall(evaluation: Evaluation, axes: Axes) -> None:
    """Draw the precision-recall curve, with a marker for each scenario's rule."""
    curve = evaluation.model.precision_recall
    prevalence = evaluation.model.prevalence
    axes.plot(
        curve.recall,
        curve.precision,
        color="black",
        linewidth=1.2,
        label=format_message("figure.model"),
    )
    _draw_reference_line(
        axes, [0, 1], [prevalence, prevalence], format_message("figure.random_guess")
    )
    for index, scenario in enumerate(evaluation.scenarios):
        axes.plot(
            scenario.recommended.recall,
            scenario.recommended.precision,
            linestyle="",
            label=scenario.name,
            **get_series_style(index),
        )

    axes.set(xlim=_RATE_LIMITS, ylim=_RATE_LIMITS)
    configure_axis(axes.xaxis, format_message("figure.recall"), format_percent, _RATE_TICKS)
    configure_axis(axes.yaxis, format_message("figure.precision"), format_percent, _RATE_TICKS)


def _draw_cost_by_threshold(evaluation: Evaluation, axes: Axes) -> None:
    """Draw each scenario's cost relative to the baseline, marked at its recommended threshold."""
    curves = evaluation.model.cost_by_threshold
    for index, (scenario, curve) in enumerate(zip(evaluation.scenarios, curves, strict=True)):
        thresholds = np.array(curve.threshold)
        marker_indices = []
        if scenario.recommended.threshold is not None:
            distances = np.abs(thresholds - scenario.recommended.threshold)
            marker_indices.append(int(distances.argmin()))
        axes.plot(
            thresholds,
            curve.relative_cost,
            markevery=marker_indices,
            label=scenario.name,
            **get_series_style(index),
        )
    _draw_reference_line(axes, [1e-4, 1], [1, 1], format_message("figure.no_model"))

    min_cost = min(min(curve.relative_cost) for curve in curves)
    axes.set(xscale="log", xlim=(1e-4, 1), ylim=(min(min_cost - 0.05, 0), 1.5))
    configure_axis(
        axes.xaxis, format_message("figure.threshold"), format_percent, 10.0 ** np.arange(-4, 1)
    )
    configure_axis(axes.yaxis, format_message("figure.relative_cost"), format_percent)


def _draw_calibration(evaluation: Evaluation, axes: Axes) -> None:
    """Draw the reliability diagram on logarithmic axes, before and after calibration."""
    bins_by_stage = {
        stage: reliability.bins
        for stage, reliability in evaluation.model.reliability.items()
        if reliability.bins
    }
    min_predicted = min((bins[0].predicted_rate for bins in bins_by_stage.values()), default=0.01)
    # The axes start at a power of 10. Lower rates, including 0, are drawn at this value.
    min_rate = 10 ** np.floor(np.log10(np.clip(min_predicted, 1e-5, 0.05)))
    _draw_reference_line(axes, [min_rate, 1], [min_rate, 1], format_message("figure.ideal"))

    for stage, bins in bins_by_stage.items():
        rates = [
            (risk_bin.predicted_rate, risk_bin.observed_rate, *risk_bin.interval)
            for risk_bin in bins
        ]
        predicted, observed, low, high = np.array(rates).clip(min=min_rate).T
        label = format_message(f"figure.{stage}_calibration")
        if stage == "before":
            axes.plot(predicted, observed, "s", color=ORANGE, fillstyle="none", label=label)
            continue

        axes.vlines(predicted, low, high, color=BLUE, linewidth=1)
        axes.plot(predicted, observed, "o", color=BLUE, markersize=5, label=label)
        for x, y, risk_bin in zip(predicted, high * 1.2, bins, strict=True):
            axes.text(x, y, format_count(risk_bin.positive_count), ha="center", size=8, color=BLUE)

    axis_start = min_rate / 1.4
    axes.set(xscale="log", yscale="log", xlim=(axis_start, 1.3), ylim=(axis_start, 2))
    ticks = 10 ** np.arange(np.log10(min_rate), 0.5)
    configure_axis(axes.xaxis, format_message("figure.predicted"), format_percent, ticks)
    configure_axis(axes.yaxis, format_message("figure.observed"), format_percent, ticks)


def _draw_decision_curve(evaluation: Evaluation, axes: Axes) -> None:
    """Draw the net benefit of the model, of treating all rows and of treating none."""
    curve = evaluation.model.decision_curve
    thresholds = curve.threshold
    axes.fill_between(thresholds, curve.low, curve.high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(thresholds, curve.model, color=BLUE, label=format_message("figure.model"))
    axes.plot(
        thresholds,
        curve.flag_all,
        color=ORANGE,
        linestyle="--",
        label=format_message("figure.treat_all"),
    )
    _draw_reference_line(axes, [0, thresholds[-1]], [0, 0], format_message("figure.treat_none"))

    max_benefit = max(*curve.high, *curve.flag_all, 1e-4)
    axes.set(xlim=(0, thresholds[-1]), ylim=(-0.15 * max_benefit, 1.05 * max_benefit))
    configure_axis(axes.xaxis, format_message("figure.action_threshold"), format_percent)
    configure_axis(
        axes.yaxis, format_message("figure.net_benefit"), lambda value: format_number(100 * value)
    )


def _draw_capacity_curve(evaluation: Evaluation, axes: Axes) -> None:
    """Draw the savings against the fraction of rows that are reviewed."""
    curve = evaluation.model.capacity_curve
    capacity = evaluation.setting.constraints.capacity
    assert curve and capacity

    axes.plot(
        curve.capacity, curve.savings, color=BLUE, label=format_message("figure.by_expected_saving")
    )
    axes.axvline(capacity, color=ORANGE, linestyle="--", label=format_message("figure.capacity"))
    configure_axis(axes.xaxis, format_message("figure.reviewed"), format_percent)
    configure_axis(axes.yaxis, format_message("figure.savings_over_baseline"), format_percent)


def _draw_ageing(evaluation: Evaluation, axes: Axes) -> None:
    """Draw the savings of the kept and of the retrained policy at the middle of each period."""
    backtest = select_backtest(evaluation)
    assert backtest
    periods = backtest.ageing.periods
    unit = backtest.age_unit
    ages = np.mean(backtest.age_ranges, axis=1) / unit.length
    max_age = periods[-1].end_age / unit.length

    kept = [period.savings for period in periods]
    retrained = [period.retrained_savings for period in periods]
    # The offset keeps the intervals of one period from hiding each other.
    offset = 0.008 * max_age
    _draw_estimates(axes, ages - offset, kept, 0, "-", format_message("figure.kept"))
    _draw_estimates(axes, ages + offset, retrained, 1, "--", format_message("figure.retrained"))
    axes.axhline(0, color="black", linewidth=1)

    estimates = [*kept, *retrained]
    values = [estimate.value for estimate in estimates]
    low, high = np.array([estimate.interval for estimate in estimates]).T
    bottom = min(max(low.min(), min(values) - _MAX_AGEING_MARGIN), *values, 0)
    top = max(min(high.max(), max(values) + _MAX_AGEING_MARGIN), *values, 0.1)
    padding = 0.04 * (top - bottom)
    axes.set(xlim=(0, max_age), ylim=(bottom - padding, top + padding))

    column = quote_name(_shorten_category(unit.column))
    age_label = format_message(f"figure.age.{unit.name}", column=column)
    configure_axis(axes.xaxis, age_label, format_number)
    configure_axis(axes.yaxis, format_message("figure.savings"), format_percent)


def _draw_estimates(
    axes: Axes, x: Floats, estimates: list[Estimate], series_index: int, linestyle: str, label: str
) -> None:
    """Draw a line through `estimates`, with a vertical bar for each interval."""
    style = get_series_style(series_index)
    values = [estimate.value for estimate in estimates]
    low, high = np.array([estimate.interval for estimate in estimates]).T
    axes.vlines(x, low, high, color=style["color"], linewidth=1)
    axes.plot(x, values, linestyle=linestyle, markersize=4.5, label=label, **style)


def _draw_treatments(evaluation: Evaluation, axes: Axes) -> None:
    """Draw each treatment's extra cost over no treatment, with and without calibration."""
    effects = evaluation.scenarios[0].treatments
    calibrated = [effect.savings for effect in effects]
    uncalibrated = [effect.uncalibrated for effect in effects]
    _draw_extra_costs(axes, calibrated, -0.15, "o", BLUE, format_message("figure.calibrated"))
    _draw_extra_costs(axes, uncalibrated, 0.15, "s", ORANGE, format_message("figure.uncalibrated"))
    axes.axvline(0, color="black", linewidth=1)

    # The calibrated differences are small beside the uncalibrated ones, so the scale is linear
    # near 0 and logarithmic beyond.
    axes.set_xscale("symlog", linthresh=0.2, linscale=1)
    left, right = axes.get_xlim()
    ticks = [tick for tick in _EXTRA_COST_TICKS if min(left, -0.05) <= tick <= max(right, 0.2)]
    _configure_category_axis(axes, [format_treatment_name(effect.treatment) for effect in effects])
    configure_axis(axes.xaxis, format_message("figure.extra_cost"), _format_signed_percent, ticks)


def _draw_extra_costs(
    axes: Axes, savings: list[Estimate], y_offset: float, marker: str, color: str, label: str
) -> None:
    """Draw the negative of each of `savings`, with its interval, in a row of its own."""
    extra_costs = [estimate.scale_by(-1) for estimate in savings]
    values = [extra_cost.value for extra_cost in extra_costs]
    low, high = np.array([extra_cost.interval for extra_cost in extra_costs]).T
    positions = np.arange(len(savings)) + y_offset
    axes.hlines(positions, low, high, color=color, linewidth=1)
    axes.plot(values, positions, marker, markersize=4.5, color=color, label=label)


def _draw_column_effect(rank: int, evaluation: Evaluation, axes: Axes) -> None:
    """Draw the odds ratio at each value of the column with importance `rank`, counted from 0."""
    curves = list(evaluation.effects.values())
    curve = curves[rank]
    positions = np.arange(len(curve.values))
    order = positions if curve.is_ordered else np.argsort(curve.log_odds)[::-1]
    categories = np.take(curve.values, order)
    odds_ratios = np.exp(curve.log_odds)[order]

    is_connected = curve.is_ordered & ~np.isin(categories, ["(missing)", "(other)"])
    axes.plot(odds_ratios, positions, "o", markersize=4.5, color=BLUE)
    axes.plot(odds_ratios[is_connected], positions[is_connected], color=BLUE, linewidth=1.2)
    axes.axvline(1, color="black", linewidth=1)

    # All columns share one scale, so that a weak effect looks weak.
    max_log_odds = max(1, *(np.abs(other.log_odds).max(initial=0) for other in curves))
    log_limit = 1.15 * max_log_odds
    axes.set(xscale="log", xlim=np.exp([-log_limit, log_limit]))

    # Up to two ticks on each side of 1, at powers of 2.
    tick_factor = 2 ** np.ceil(max_log_odds / np.log(2) / 2.5)
    ticks = [tick for tick in tick_factor ** np.arange(-2.0, 3) if abs(np.log(tick)) < log_limit]
    max_length = _MAX_BIN_LENGTH if curve.is_ordered else _MAX_CATEGORY_LENGTH
    _configure_category_axis(axes, categories.tolist(), max_length)
    configure_axis(axes.xaxis, format_message("figure.odds_ratio"), _format_odds_ratio, ticks)


_CATEGORICAL_FIGURES: dict[str, DrawFunction] = {
    "treatments": _draw_treatments,
    **{name: partial(_draw_column_effect, rank) for rank, name in enumerate(_EFFECT_FIGURE_NAMES)},
}
# By the name that `Result.plot` takes, which is also the stem of the SVG file.
FIGURES: dict[str, DrawFunction] = {
    "savings": _draw_savings,
    "tradeoff": _draw_tradeoff,
    "precision_recall": _draw_precision_recall,
    "cost_by_threshold": _draw_cost_by_threshold,
    "calibration": _draw_calibration,
    "decision_curve": _draw_decision_curve,
    "capacity_curve": _draw_capacity_curve,
    "ageing": _draw_ageing,
    **_CATEGORICAL_FIGURES,
}


def render_figures(evaluation: Evaluation) -> dict[str, str]:
    """Return the SVG of each figure that is available for `evaluation`, by name."""
    svgs = {}
    for name in _list_available_figures(evaluation):
        layout = CATEGORICAL_LAYOUT if name in _CATEGORICAL_FIGURES else DEFAULT_LAYOUT
        svgs[name] = render_svg(partial(FIGURES[name], evaluation), layout)
    return svgs


def plot_figure(evaluation: Evaluation, kind: str, axes: Axes | None) -> Axes:
    """Draw the figure `kind` on `axes`, or on new ones, in the user's matplotlib style."""
    available_figures = _list_available_figures(evaluation)
    if kind not in available_figures:
        raise build_unknown_name_error("figure in this result called", kind, available_figures)

    if axes is None:
        axes = pyplot.figure(layout="constrained").add_subplot()
    with rc_context({"text.parse_math": False}):
        FIGURES[kind](evaluation, axes)
        if has_legend_entries(axes):
            axes.legend(fontsize="small")
    return axes


def _list_available_figures(evaluation: Evaluation) -> list[str]:
    """Return the names of the figures for which `evaluation` has data."""
    model = evaluation.model
    setting = evaluation.setting
    # With constraints or per-row costs, the rule is not one threshold on the probability.
    has_single_threshold = not (setting.constraints or setting.costs.is_per_row)
    is_available = {
        "ageing": select_backtest(evaluation) is not None,
        "capacity_curve": bool(model.capacity_curve),
        "cost_by_threshold": bool(model.cost_by_threshold) and has_single_threshold,
        "treatments": bool(evaluation.scenarios[0].treatments),
    }

    curves = list(evaluation.effects.values())
    for rank, name in enumerate(_EFFECT_FIGURE_NAMES):
        is_available[name] = rank < len(curves) and len(curves[rank].values) > 1
    return [name for name in FIGURES if is_available.get(name, True)]


def _draw_reference_line(axes: Axes, x: list[float], y: list[float], label: str) -> None:
    axes.plot(x, y, color=GREY, linestyle=":", label=label)


def _configure_ratio_axis(axes: Axes) -> None:
    axes.set_xscale("log")
    configure_axis(
        axes.xaxis, format_message("figure.ratio"), format_ratio, 10.0 ** np.arange(-1, 5)
    )


def _configure_category_axis(
    axes: Axes, categories: list[str], max_length: int = _MAX_CATEGORY_LENGTH
) -> None:
    """Label the y axis with `categories`, from top to bottom."""
    labels = [_shorten_category(category, max_length) for category in categories]
    configure_axis(axes.yaxis, "", lambda position: labels[round(position)], range(len(labels)))
    axes.set_ylim(len(labels) - 0.4, -0.6)

    label_length = max(map(len, labels))
    if label_length > _MAX_CATEGORY_LENGTH:
        # Digits are wider than the average letter.
        font_scale = (_MAX_CATEGORY_LENGTH - 1) / label_length
        axes.tick_params(axis="y", labelsize=font_scale * rcParams["font.size"])


def _shorten_category(category: str, max_length: int = _MAX_CATEGORY_LENGTH) -> str:
    text = replace_control_characters(category)
    if len(text) <= max_length:
        return text
    return text[: max_length - 1] + "…"


def _format_signed_percent(fraction: float) -> str:
    sign = "+" if fraction > 1e-9 else ""
    return sign + format_percent(fraction)


def _format_odds_ratio(odds_ratio: float) -> str:
    return f"×{odds_ratio:g}" if odds_ratio >= 1 else f"÷{1 / odds_ratio:g}"
