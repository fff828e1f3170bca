"""Conversion of a `Plot` to a panel grid with scales and a legend."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from simstat.charts import facets, specs
from simstat.charts.facets import GroupKey
from simstat.plotting import layers, marks
from simstat.plotting.axes_painter import AxesPainter, LegendEntries, Symbol
from simstat.plotting.layer_split import LayerPart, fit_x_scales, split_layer, use_series_as_x
from simstat.plotting.layout import Panel, PanelGrid, choose_column_count, estimate_panel_width
from simstat.plotting.limits import AxisExtent, fit_panel_scales
from simstat.plotting.paths import assign_path_styles
from simstat.plotting.render_context import MAX_SERIES, RenderContext
from simstat.plotting.scales import CategoricalScale
from simstat.plotting.style import (
    AXIS_COLOUR,
    DASH_DOT,
    DASHED,
    DOTTED,
    MUTED_COLOUR,
    TARGET_LINE,
    TEXT_COLOUR,
    SeriesStyle,
)

# A series' legend symbol is that of the first of these layer types that it has.
_LEGEND_SYMBOLS: dict[Any, Symbol] = {
    specs.ErrorBars: "both",
    specs.Scatter: "marker",
    specs.Histogram: "line",
    specs.Stems: "both",
    specs.Lines: "line",
    specs.BackgroundLines: "line",
    specs.Band: "area",
}
_DODGED_LAYERS = (specs.ErrorBars, specs.HighlightedPoints)


def build_plot_grid(plot: specs.Plot, context: RenderContext) -> PanelGrid | None:
    """Return the panel grid of `plot`, or None if it has no finite value."""
    frames = [layer.data for layer in _get_data_layers(plot)]
    series_columns = facets.find_series_columns(frames, plot.series)
    panel_columns = facets.find_varying_columns(frames, plot.facets)
    parts = [
        part
        for layer in _get_data_layers(plot)
        for part in split_layer(layer, plot, panel_columns, series_columns)
    ]
    if not (data_parts := [part for part in parts if part.has_values]):
        return None
    if all(pd.isna(values).all() for part in data_parts for values in part.x_values):
        parts = use_series_as_x(data_parts, context)
        plot = replace(plot, x=replace(plot.x, label=""))
    series = context.select_keys(
        (part.series for part in data_parts if part.series), series_columns, MAX_SERIES
    )
    parts = [part for part in parts if part.series in (*series, ()) or not series]
    panel_keys = context.select_panels(
        (p.panel for p in data_parts if p.series in (*series, ())), panel_columns
    )
    parts_by_panel = [
        [part for part in parts if facets.matches_panel(part.panel, key)] for key in panel_keys
    ]
    guide_extent = AxisExtent(required=[guide.y for guide in _get_guides(plot)])
    extents = [
        sum((part.y_extent for part in panel_parts), guide_extent) for panel_parts in parts_by_panel
    ]
    x_scales = fit_x_scales(
        plot, parts_by_panel, context, estimate_panel_width(context, panel_keys)
    )
    y_scales = fit_panel_scales(
        _resolve_y_axis(plot), panel_keys, extents, plot.free_y, context.notes
    )
    styles = context.theme.assign_series_styles([*series, ()])
    series_labels = {key: context.format_key(key) for key in styles}
    draw = partial(
        _draw_panel, plot, context, styles, series_labels, assign_path_styles(parts, context.theme)
    )
    panels = [
        Panel(key, x, y, partial(draw, panel_parts))
        for key, x, y, panel_parts in zip(
            panel_keys, x_scales, y_scales, parts_by_panel, strict=True
        )
    ]
    legend_keys = [key for key in series if not dict(key).keys() <= {*panel_columns, plot.x.column}]
    legend = _build_legend(parts, {key: styles[key] for key in legend_keys}, series_labels)
    return PanelGrid(
        panels,
        choose_column_count(panel_keys),
        context.format_axis_label(plot.x),
        context.format_axis_label(plot.y),
        legend,
    )


def _get_data_layers(plot: specs.Plot) -> list[specs.Layer]:
    return [layer for layer in plot.layers if isinstance(layer, specs.Layer) and len(layer.data)]


def _resolve_y_axis(plot: specs.Plot) -> specs.Axis:
    """Return the y axis. Densities, paths and scatter plots default to a linear scale."""
    layer_types, axis = {type(layer) for layer in _get_data_layers(plot)}, plot.y
    if axis.scale == "auto" and layer_types & {specs.Histogram, specs.Paths, specs.Scatter}:
        axis = replace(axis, scale="linear")
    starts_at_zero = layer_types & {specs.Histogram, specs.Stems}
    return replace(axis, limits=(0, axis.limits[1])) if starts_at_zero else axis


def _get_guides(plot: specs.Plot) -> list[specs.Guide]:
    return [layer for layer in plot.layers if isinstance(layer, specs.Guide)]


def _build_legend(
    parts: Sequence[LayerPart],
    styles: Mapping[GroupKey, SeriesStyle],
    series_labels: Mapping[GroupKey, str],
) -> LegendEntries:
    """Return an entry for each series whose points are not labelled directly."""
    legend: LegendEntries = {}
    for key, style in styles.items():
        layers_by_type = {
            type(part.layer): part.layer for part in reversed(parts) if part.series == key
        }
        layer = next(
            (
                layers_by_type[layer_type]
                for layer_type in _LEGEND_SYMBOLS
                if layer_type in layers_by_type
            ),
            None,
        )
        if layer is None or specs.LabelledPoints in layers_by_type:
            continue
        symbol = _LEGEND_SYMBOLS[type(layer)]
        if isinstance(layer, specs.Lines):
            symbol = "both" if layer.markers else "line"
            style = layers.make_line_style(layer, style)
        if specs.AxisMarkers in layers_by_type:
            symbol = "both"
        legend[series_labels[key]] = (
            symbol,
            style.copy_with(alpha=0.55) if symbol == "area" else style,
        )
    return legend


def _draw_panel(
    plot: specs.Plot,
    context: RenderContext,
    styles: Mapping[GroupKey, SeriesStyle],
    series_labels: Mapping[GroupKey, str],
    path_styles: Mapping[Any, SeriesStyle],
    parts: Sequence[LayerPart],
    painter: AxesPainter,
) -> None:
    layer_painter = layers.LayerPainter(painter, parts, series_labels, path_styles)
    get_offset = _compute_dodge(painter, parts, list(styles))
    is_dodged = any(get_offset(part.series) for part in parts)
    for i, part in enumerate(parts):
        style = _choose_part_style(plot, part, styles)
        if not is_dodged and _is_occluded(painter, part, parts[i + 1 :]):
            style = style.copy_with(size=6.6)
            painter.notes.append("Some series coincide, and the one behind has the larger markers.")
        painter.x_offset = (
            get_offset(part.series) if isinstance(part.layer, _DODGED_LAYERS) else 0.0
        )
        is_reference = isinstance(part.layer, specs.VerticalLines | specs.GuideLine)
        layer_label = "" if is_reference else part.layer.label
        marks.select_series(painter, series_labels.get(part.series, ""), layer_label)
        layer_painter.draw_part(part, style)
        marks.record_part(context, painter, plot, part)
    marks.select_series(painter)
    painter.x_offset = 0.0
    painter.draw_targets(
        np.concatenate([part.columns.get("target", []) for part in parts]), on_x_axis=False
    )
    bounds: list[Any] = [part.columns.get(role, []) for part in parts for role in specs.BOUNDS]
    painter.draw_bounds(np.concatenate(bounds), on_x_axis=False)
    for guide in _get_guides(plot):
        style = TARGET_LINE if guide.label else SeriesStyle(AXIS_COLOUR, width=0.8)
        painter.draw_horizontal_line(guide.y, style)
        painter.add_legend_entry(guide.label, "line", style)


def _choose_part_style(
    plot: specs.Plot, part: LayerPart, styles: Mapping[GroupKey, SeriesStyle]
) -> SeriesStyle:
    """Return the style of `part`. Annotation layers of one type differ in dashes or marker."""
    style, layer = styles.get(part.series, SeriesStyle()), part.layer
    layer_index = [id(other) for other in plot.layers if type(other) is type(layer)].index(
        id(layer)
    )
    if isinstance(layer, specs.VerticalLines | specs.GuideLine):
        return SeriesStyle(
            style.colour if part.series else TEXT_COLOUR,
            dashes=(DASH_DOT, DOTTED, DASHED, ())[layer_index % 4],
        )
    if isinstance(layer, specs.HighlightedPoints):
        return style.copy_with(marker="osD"[layer_index % 3])
    if part.series or len(_get_data_layers(plot)) == 1:
        return style
    # Among several layers, one without a series leaves the colours to those with one.
    if isinstance(layer, specs.BackgroundLines):
        scatter_frames = (
            other.data for other in _get_data_layers(plot) if isinstance(other, specs.Scatter)
        )
        return (
            SeriesStyle(MUTED_COLOUR)
            if facets.find_varying_columns(scatter_frames, plot.series)
            else style
        )
    return SeriesStyle() if isinstance(layer, specs.Lines | specs.Scatter) else style


def _is_occluded(painter: AxesPainter, part: LayerPart, later_parts: Sequence[LayerPart]) -> bool:
    """Return whether a later series covers most of the points of `part`."""
    if not isinstance(part.layer, specs.ErrorBars) or len(part["x"]) > 60:
        return False
    return any(
        (np.abs(painter.y_to_points(part["y"]) - painter.y_to_points(other["y"])) < 1.5).mean()
        > 0.55
        for other in later_parts
        if isinstance(other.layer, specs.ErrorBars) and np.array_equal(part["x"], other["x"])
    )


def _compute_dodge(
    painter: AxesPainter, parts: Sequence[LayerPart], order: Sequence[GroupKey]
) -> Callable[[GroupKey], float]:
    """Return a function from series to x offset, which separates series at the same x."""
    bars = [part for part in parts if isinstance(part.layer, specs.ErrorBars)]
    positions = [
        np.unique(x[np.isfinite(x)])
        for x in (painter.x_to_points(painter.x_scale.to_coordinates(part["x"])) for part in bars)
    ]
    positioned_series = {part.series for part, x in zip(bars, positions, strict=True) if x.size}
    series = [key for key in order if key in positioned_series]
    levels = np.unique(np.concatenate([*positions, []]))
    if len(levels) == sum(map(len, positions)) or len(series) < 2:
        return lambda _: 0.0
    series_spacing = np.diff(levels).min(initial=painter.width) / len(series)
    if isinstance(painter.x_scale, CategoricalScale) or len(painter.x_scale.levels) == 1:
        step = min(
            17,
            0.7 * series_spacing,
            0.7 * painter.width / len(painter.x_scale.levels) / len(series),
        )
    else:  # a dodge displaces points on a numeric axis, so it is small and only for long bars
        has_long_bars = any(_count_long_bars(painter, part) > 1 for part in bars)
        step = min(3, 0.35 * series_spacing, 0.07 * painter.width / len(series))
        step = step if has_long_bars and len(levels) <= 10 else 0.0
    return lambda key: step * (series.index(key) - (len(series) - 1) / 2) if key in series else 0.0


def _count_long_bars(painter: AxesPainter, part: LayerPart) -> int:
    """Count bars longer than 9 points. Unstable bars are translucent, so they are ignored."""
    lengths = painter.y_to_points(part["high"]) - painter.y_to_points(part["low"])
    return int(((lengths > 9) & (part["verdict"] != "unstable")).sum())
