"""Rows of coloured blocks, as in the diagram of cross-validation folds."""

import numpy as np

from simstat.charts import specs
from simstat.plotting.axes_painter import AxesPainter, LegendEntries
from simstat.plotting.faceted_data import build_row_scale
from simstat.plotting.layout import Panel, PanelGrid
from simstat.plotting.render_context import RenderContext
from simstat.plotting.scales import CategoricalScale
from simstat.plotting.style import AXIS_COLOUR, SERIES_COLOURS, SeriesStyle

# The first role is the most frequent, so its colour is subdued.
_ROLE_STYLES = (
    SeriesStyle(AXIS_COLOUR, alpha=0.35),
    SeriesStyle(SERIES_COLOURS[0]),
    SeriesStyle(SERIES_COLOURS[1]),
)


def build_blocks_grid(chart: specs.Blocks, context: RenderContext) -> PanelGrid | None:
    data = chart.data
    if data.empty:
        return None
    x_scale = CategoricalScale((None,), ())  # one category, from −0.5 to 0.5, with no ticks
    y_scale, _, label_height = build_row_scale(
        [(("panel", row),) for row in data["row"].unique()], context
    )
    styles = dict(zip(data["role"].unique(), _ROLE_STYLES, strict=False))

    def draw_panel(painter: AxesPainter) -> None:
        for row, left, right, role in data[["row", "left", "right", "role"]].to_numpy():
            x = x_scale.from_fraction([left, right, right, left])
            y = y_scale.to_coordinates([(("panel", row),)]) + 0.38 * np.array([-1, -1, 1, 1])
            painter.fill_polygon(x, y, styles[role].colour, styles[role].alpha)

    legend: LegendEntries = {role: ("area", style) for role, style in styles.items()}
    height = len(y_scale.levels) * (label_height + 4)
    return PanelGrid(
        [Panel((), x_scale, y_scale, draw_panel)],
        1,
        chart.label,
        "",
        legend,
        height,
        has_grid_lines=False,
    )
