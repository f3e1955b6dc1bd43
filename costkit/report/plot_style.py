"""The style of all figures, and their deterministic rendering as SVG without a layout pass."""

import io
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from numpy.typing import ArrayLike

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072B2"
ORANGE = "#D55E00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
SKY_BLUE = "#56B4E9"
GREY = "#6B6B6B"

_SERIES_COLORS = (BLUE, ORANGE, GREEN, PURPLE, SKY_BLUE)
_SERIES_MARKERS = ("o", "s", "^", "D", "v")

_RC_PARAMS: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "costkit",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 10,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "xtick.bottom": False,
    "ytick.left": False,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
}


class FigureLayout(NamedTuple):
    """Fixed positions, which spare matplotlib from measuring every tick label."""

    size: tuple[float, float]  # Width and height, in inches.
    axes_bounds: tuple[float, float, float, float]  # Left, bottom, width, height, as fractions.
    x_label_offset: float  # The y coordinate of the x label, as a fraction of the axes' height.


DEFAULT_LAYOUT = FigureLayout((5.2, 3.7), (0.15, 0.14, 0.8, 0.72), -0.115)
# Less high, and with a wide left margin for the names on a categorical y axis.
CATEGORICAL_LAYOUT = FigureLayout((5.2, 2.8), (0.32, 0.18, 0.63, 0.7), -0.15)


def render_svg(draw_figure: Callable[[Axes], None], layout: FigureLayout = DEFAULT_LAYOUT) -> str:
    """Call `draw_figure` on new axes in the report's style, and return the figure as SVG."""
    with matplotlib.rc_context(_RC_PARAMS), warnings.catch_warnings():
        # Missing glyphs are harmless: the viewer's fonts draw the text, and matplotlib's fonts
        # only measure it.
        warnings.filterwarnings("ignore", "(Glyph .* missing|Matplotlib currently does not)")
        figure = Figure(figsize=layout.size)
        axes = figure.add_axes(layout.axes_bounds)
        draw_figure(axes)

        # Explicit coordinates turn off the automatic placement of the labels and the title.
        axes.xaxis.set_label_coords(0.5, layout.x_label_offset)
        axes.yaxis.set_label_coords(-0.135, 0.5)
        axes.set_title("", y=1)
        if has_legend_entries(axes):
            figure.legend(loc="upper center", ncols=3, columnspacing=1.2, handlelength=1.6)

        svg = io.StringIO()
        empty_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        FigureCanvasSVG(figure).print_svg(svg, metadata=empty_metadata)
    return svg.getvalue()


def has_legend_entries(axes: Axes) -> bool:
    handles, _ = axes.get_legend_handles_labels()
    return bool(handles)


def configure_axis(
    axis: Axis, label: str, format_tick: Callable[[float], str], ticks: ArrayLike | None = None
) -> None:
    """Set the label and the ticks of `axis`. Without `ticks`, round values are chosen."""
    axis.set_label_text(label)
    if ticks is None:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        axis.set_ticks(ticks)
    axis.set_major_formatter(lambda value, _: format_tick(value))
    axis.set_minor_locator(NullLocator())


def get_series_style(index: int) -> dict[str, Any]:
    """Return the colour and the marker of the series at `index`, as arguments of `Axes.plot`."""
    cycle, color_index = divmod(index, len(_SERIES_COLORS))
    # Shift the markers in each cycle of the colours, so that the pairs stay distinct.
    marker_index = (index + cycle) % len(_SERIES_MARKERS)
    return {"color": _SERIES_COLORS[color_index], "marker": _SERIES_MARKERS[marker_index]}
