"""The figure of the monitoring page: each slice against the policy's reference metrics."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from costkit.decision.arrays import Floats
from costkit.report.formats import format_number, format_percent, replace_control_characters
from costkit.report.messages import format_message
from costkit.report.plot_style import BLUE, GREEN, configure_axis, render_svg
from costkit.results.monitoring import MonitoringFindings, Slice
from costkit.results.record import Estimate

_MAX_TICKS = 4
_MAX_TICK_LABEL_LENGTH = 12


class MonitoringFigure(NamedTuple):
    svg: str
    title: str
    caption: str


def render_monitoring_figure(findings: MonitoringFindings) -> MonitoringFigure:
    """Return a figure of each slice's cost or, if no cost is known, of its flag rate."""
    slices = findings.slices or [findings.overall]
    if any(_get_cost(data_slice) for data_slice in slices):
        svg = render_svg(partial(_draw_costs, findings, slices))
        return MonitoringFigure(
            svg, format_message("monitor.cost_title"), format_message("monitor.cost_caption")
        )

    svg = render_svg(partial(_draw_flag_rates, findings, slices))
    return MonitoringFigure(
        svg, format_message("monitor.flag_rate_title"), format_message("monitor.flag_rate_caption")
    )


def _get_cost(data_slice: Slice) -> Estimate | None:
    return data_slice.outcomes.cost_per_row if data_slice.outcomes else None


def _draw_costs(findings: MonitoringFindings, slices: list[Slice], axes: Axes) -> None:
    # A slice without a cost stays NaN, which matplotlib does not draw.
    estimates = np.full((len(slices), 3), np.nan)
    for index, data_slice in enumerate(slices):
        cost = _get_cost(data_slice)
        if cost:
            estimates[index] = (cost.value, cost.low, cost.high)
    costs, low, high = estimates.T

    axes.vlines(np.arange(len(slices)), low, high, color=BLUE, linewidth=1)
    _draw_observed_values(findings, costs, axes)
    if findings.reference:
        reference_low, reference_high = findings.reference.ratio_metrics.interval
        label = format_message("monitor.reference")
        axes.axhspan(
            reference_low, reference_high, color=GREEN, alpha=0.2, linewidth=0, label=label
        )

    _configure_slice_axes(findings, slices, axes)
    configure_axis(axes.yaxis, format_message("monitor.cost_axis"), format_number)


def _draw_flag_rates(findings: MonitoringFindings, slices: list[Slice], axes: Axes) -> None:
    flag_rates = np.array([data_slice.flag_rate for data_slice in slices])
    _draw_observed_values(findings, flag_rates, axes)
    if findings.reference:
        reference_rate = findings.reference.ratio_metrics.flag_rate
        axes.axhline(
            reference_rate, color=GREEN, linestyle="--", label=format_message("monitor.reference")
        )

    _configure_slice_axes(findings, slices, axes)
    configure_axis(axes.yaxis, format_message("monitor.flag_rate_axis"), format_percent)


def _draw_observed_values(findings: MonitoringFindings, values: Floats, axes: Axes) -> None:
    # Periods are ordered, so a line connects them. Segments are not.
    line_format = "o-" if findings.period else "o"
    positions = np.arange(len(values))
    label = format_message("monitor.observed")
    axes.plot(positions, values, line_format, color=BLUE, markersize=4, label=label)


def _configure_slice_axes(findings: MonitoringFindings, slices: list[Slice], axes: Axes) -> None:
    """Name the slices on the x axis, and extend the y axis to include 0."""
    bottom, top = axes.get_ylim()
    axes.set(xlim=(-0.5, len(slices) - 0.5), ylim=(min(0, bottom), 1.05 * top))

    labels = [
        replace_control_characters(data_slice.name)[:_MAX_TICK_LABEL_LENGTH]
        for data_slice in slices
    ]
    tick_step = math.ceil(len(slices) / _MAX_TICKS)
    ticks = np.arange(0, len(slices), tick_step)
    axis_label = replace_control_characters(findings.slice_column or "")
    configure_axis(axes.xaxis, axis_label, lambda position: labels[int(position)], ticks)
