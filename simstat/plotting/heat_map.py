"""Heat maps of a measure over two sets of settings."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colorizer import Colorizer, ColorizingArtist
from matplotlib.colors import ListedColormap, LogNorm, Normalize

from simstat.charts import facets, specs
from simstat.charts.facets import GroupKey
from simstat.core import number_format
from simstat.core.cell import Array
from simstat.plotting import marks
from simstat.plotting.axes_painter import AxesPainter
from simstat.plotting.faceted_data import (
    FacetedData,
    build_row_scale,
    get_float_column,
    get_verdicts,
)
from simstat.plotting.fonts import Font, escape_text
from simstat.plotting.layout import Panel, PanelGrid, choose_column_count, get_figure_width
from simstat.plotting.limits import AxisExtent, fit_scale
from simstat.plotting.render_context import RenderContext
from simstat.plotting.scales import CategoricalScale, NumericScale
from simstat.plotting.ticks import choose_ticks

MAX_AXIS_LEVELS = 60
MAX_ANNOTATED_TILES = 600  # tiles in a figure
COLOUR_COUNT = 41


def build_heat_map_grid(chart: specs.HeatMap, context: RenderContext) -> PanelGrid | None:
    value_column = chart.value.column
    if not (faceted := FacetedData.from_frame(chart.data, value_column, (), chart.facets, context)):
        return None
    (x_columns, x_keys), (y_columns, y_keys) = (
        _select_axis_keys(faceted.data, c, context) for c in (chart.x, chart.y)
    )
    x_scale, x_label = _build_x_scale(x_keys, x_columns, context)
    y_scale, y_label, label_height = build_row_scale(
        y_keys, context, levels_only=len(faceted.panels) > 1
    )
    values = get_float_column(faceted.data, value_column)
    targets = np.unique(get_float_column(faceted.data, specs.TARGET))
    target = float(targets[0]) if len(targets) == 1 and np.isfinite(targets[0]) else None
    is_stable = get_verdicts(faceted.data) != "unstable"
    stable_values = values[is_stable] if is_stable.any() else values
    scale, colorizer = build_colour_scale(
        chart.value, stable_values, target, context.theme.style.greyscale
    )
    if (np.abs(scale.to_fraction(values) - 0.5) > 0.501).any():
        context.notes.append("Values past the ends of the colour scale have the colour of the end.")
    if not is_stable.all():
        context.notes.append("A question mark follows an unstable estimate.")

    def draw_panel(frame: pd.DataFrame, painter: AxesPainter) -> None:
        x = x_scale.to_coordinates(facets.compute_row_keys(frame, x_columns))
        y = y_scale.to_coordinates(facets.compute_row_keys(frame, y_columns))
        frame, x, y = (item[np.isfinite(x + y)] for item in (frame, x, y))
        marks.record_estimates(context, painter, x, y, frame, value_column)
        tiles = np.full((len(y_keys), len(x_keys)), np.nan)
        clipped = np.clip(get_float_column(frame, value_column), *scale.from_fraction([0, 1]))
        tiles[y.astype(int), x.astype(int)] = clipped
        edges = np.arange(len(x_keys) + 1) - 0.5, np.arange(len(y_keys) + 1) - 0.5
        painter.ax.pcolormesh(*edges, tiles, colorizer=colorizer, clip_on=False)
        max_text_width = (
            painter.width / len(x_keys) - 2 if len(values) <= MAX_ANNOTATED_TILES else 0
        )
        texts = _format_tile_labels(
            frame, get_float_column(frame, value_column), scale, painter.font, max_text_width
        )
        for tile_x, tile_y, text, fill in zip(x, y, texts, colorizer.to_rgba(clipped), strict=True):
            # Not theme colours, because the fill under the text is the same in both themes.
            colour = "#111111" if fill[:3] @ [0.3, 0.59, 0.11] > 0.5 else "#fefefe"
            if text:
                painter.draw_text(text, tile_x, tile_y, ha="center", color=colour)

    panels = [
        Panel(key, x_scale, y_scale, partial(draw_panel, frames[()]))
        for key, frames in zip(faceted.panels, faceted.panel_frames, strict=True)
    ]
    em = context.theme.style.font_size
    tile_width = 1.4 if len(values) > MAX_ANNOTATED_TILES else 2.5 if scale.percent else 3.6
    max_columns = int((get_figure_width(context) - 10 * em) / (tile_width * em * len(x_keys) + em))
    return PanelGrid(
        panels, choose_column_count(faceted.panels, max(1, min(3, max_columns))), x_label, y_label,
        height=len(y_keys) * max(label_height + 3, 2.2 * em if len(y_keys) <= 10 else 0),
        is_wide=len(x_keys) > 6, has_grid_lines=False,
        draw_colour_bar=partial(
            _draw_colour_bar, context.format_axis_label(chart.value), scale, colorizer, Font(em)
        ),
    )  # fmt: skip


def build_colour_scale(
    axis: specs.Axis, values: Array, target: float | None, is_greyscale: bool
) -> tuple[NumericScale, Colorizer]:
    """Return the scale and colorizer for `values`.

    With a `target`, equal distances on either side of it have equal intensity.
    """
    is_diverging = target is not None and axis.scale != "log"
    required = [target] if is_diverging else []
    scale = fit_scale(
        replace(axis, scale="linear") if is_diverging else axis, AxisExtent(required, [values])
    )
    scale = _clamp_to_unit_interval(scale, np.r_[values, required])
    fractions = np.linspace(0, 1, COLOUR_COUNT)
    colormap_name, intensity = "viridis", fractions
    if is_diverging:
        offset = fractions - scale.to_fraction(target)
        offset /= np.abs(offset).max()
        colormap_name, fractions, intensity = "RdBu_r", 0.5 + 0.45 * offset, np.abs(offset)
    odd_greys = (247 - 2 * np.round(95 * intensity)) / 255
    palette = (
        np.c_[odd_greys, odd_greys, odd_greys]
        if is_greyscale
        else colormaps[colormap_name](fractions)
    )
    norm = (LogNorm if scale.is_log else Normalize)(*scale.from_fraction([0, 1]))
    return scale, Colorizer(ListedColormap(palette), norm)


def _clamp_to_unit_interval(scale: NumericScale, values: Array) -> NumericScale:
    """Limit the margins of `scale` to 0 and 1 if `values` stay within them, as rates do."""
    low = scale.low if scale.is_log or (values < 0).any() else max(scale.low, 0.0)
    high = scale.high if (values > 1).any() else min(scale.high, 0.0 if scale.is_log else 1.0)
    return replace(scale, low=low, high=high)


def _draw_colour_bar(
    label: str, scale: NumericScale, colorizer: Colorizer, font: Font, ax: Axes
) -> None:
    bar = ax.figure.colorbar(ColorizingArtist(colorizer), ax, orientation="horizontal")
    bar.outline.set_visible(False)
    choose_ticks(scale, 18 * font.size, font, is_horizontal=True).apply_to_axes(ax, "x")
    ax.tick_params(bottom=True, length=2, pad=2)
    ax.set_title(escape_text(label), x=0, ha="left", weight="normal", pad=4)


def _select_axis_keys(
    data: pd.DataFrame, columns: Sequence[str], context: RenderContext
) -> tuple[list[str], list[GroupKey]]:
    key_columns = facets.find_varying_columns([data], columns) or list(columns[:1])
    return key_columns, context.select_keys(
        facets.compute_row_keys(data, key_columns), key_columns, MAX_AXIS_LEVELS
    )


def _build_x_scale(
    keys: Sequence[GroupKey], columns: Sequence[str], context: RenderContext
) -> tuple[CategoricalScale, str]:
    if "method" in columns:
        return CategoricalScale(tuple(keys), tuple(map(context.format_key, keys))), ""
    labels = context.theme.labels
    label = (
        labels.format_axis_label(columns[0])
        if len(columns) == 1
        else ", ".join(map(labels.format_setting, columns))
    )
    return CategoricalScale(tuple(keys), tuple(map(context.format_levels, keys))), label


def _format_tile_labels(
    frame: pd.DataFrame, values: Array, scale: NumericScale, font: Font, max_width: float
) -> list[str]:
    """Return each tile's value and flag, or only the flags if the values do not fit."""
    conditions = [get_verdicts(frame) == "unstable", get_float_column(frame, specs.DEPARTURE) == 1]
    flags: list[str] = np.select(conditions, ["?", "*"], "").tolist()
    for dropped_decimals in (0, 1):
        texts = [
            _format_tile_value(v, scale, dropped_decimals) + flag
            for v, flag in zip(values, flags, strict=True)
        ]
        if all(font.measure_width(text) <= max_width for text in texts):
            return texts
    return flags


def _format_tile_value(value: float, scale: NumericScale, dropped_decimals: int) -> str:
    """Format `value` to resolve 1% of the colour scale. The colour bar shows any % sign."""
    multiplier = 100 if scale.percent else 1
    decimals = 1 - int(np.floor(np.log10(multiplier * (scale.high - scale.low) / 2)))
    is_outlier = abs(value) >= 100 * (scale.high - scale.low) + abs(scale.high)
    if scale.is_log or is_outlier or not 0 <= decimals <= 5:
        return number_format.format_number(multiplier * value, 2)
    return number_format.format_fixed(multiplier * value, max(decimals - dropped_decimals, 0))
