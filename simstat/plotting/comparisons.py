"""Charts that compare methods across scenarios: lollipop and nested loop plots."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from simstat.charts import facets, specs
from simstat.charts.facets import GroupKey
from simstat.core.cell import Array
from simstat.plotting import marks
from simstat.plotting.axes_painter import AxesPainter, LegendEntries
from simstat.plotting.faceted_data import (
    FacetedData,
    build_row_scale,
    compute_estimates_extent,
    concatenate_bounds,
    concatenate_column,
    get_float_column,
    get_verdicts,
)
from simstat.plotting.fonts import Font
from simstat.plotting.layout import Panel, PanelGrid, choose_column_count, get_figure_width
from simstat.plotting.limits import fit_panel_scales
from simstat.plotting.render_context import RenderContext
from simstat.plotting.scales import CategoricalScale
from simstat.plotting.style import (
    AXIS_COLOUR,
    GRID_COLOUR,
    MUTED_COLOUR,
    SERIES_COLOURS,
    TEXT_COLOUR,
    SeriesStyle,
)

MAX_STEMS = 160
MAX_SCENARIOS = 600
LONG_LABEL_WIDTH = 12  # ems; with longer labels, a single panel uses the full width
STEP_LINE_HEIGHT = 14.0  # points, under each factor's label in a nested loop plot
_THEORY_TICK = SeriesStyle(TEXT_COLOUR, "|", size=9, width=1, hollow=True)


def build_lollipop_grid(chart: specs.Lollipop, context: RenderContext) -> PanelGrid | None:
    if not (
        faceted := FacetedData.from_frame(
            chart.data, "estimate", chart.series, chart.facets, context
        )
    ):
        return None
    styles = context.theme.assign_series_styles(faceted.series)
    rows, stems_per_row = faceted.series, 1
    if row_columns := facets.find_varying_columns([faceted.data], chart.rows):
        rows = context.select_keys(
            facets.compute_row_keys(faceted.data, row_columns),
            row_columns,
            MAX_STEMS // len(styles),
        )
        stems_per_row = len(styles)
    elif len(styles) > len(SERIES_COLOURS):
        styles = _assign_styles_by_method(faceted.series, context)
    y_scale, y_label, label_height = build_row_scale(rows, context)

    def draw_panel(frames: Mapping[GroupKey, pd.DataFrame], painter: AxesPainter) -> None:
        for row in range(1, len(rows), 2) if stems_per_row > 1 else ():
            painter.ax.axhspan(
                row - 0.5,
                row + 0.5,
                color=painter.theme.resolve_colour(GRID_COLOUR),
                alpha=0.45,
                lw=0,
                zorder=0,
            )
        painter.draw_targets(concatenate_column(frames, specs.TARGET), on_x_axis=True)
        painter.draw_bounds(concatenate_bounds(frames), on_x_axis=True)
        for key, frame in frames.items():
            offset = (faceted.series.index(key) - (stems_per_row - 1) / 2) / (stems_per_row + 0.6)
            y = (
                y_scale.to_coordinates(facets.compute_row_keys(frame, row_columns)) + offset
                if row_columns
                else y_scale.to_coordinates([key] * len(frame))
            )
            marks.select_series(painter, context.format_key(key))
            _draw_stems(painter, frame, y, styles[key], context.format_key(key))
            marks.record_estimates(context, painter, get_float_column(frame, "estimate"), y, frame)

    axis = replace(chart.value, scale="log" if chart.value.scale == "log" else "linear")
    extents = [compute_estimates_extent(frames) for frames in faceted.panel_frames]
    x_scales = fit_panel_scales(axis, faceted.panels, extents, False, context.notes)
    panels = [
        Panel(key, x, y_scale, partial(draw_panel, frames))
        for key, x, frames in zip(faceted.panels, x_scales, faceted.panel_frames, strict=True)
    ]
    legend_keys = faceted.series if row_columns else []
    legend: LegendEntries = {
        context.format_key(key): ("marker", styles[key]) for key in legend_keys if key
    }
    height = len(rows) * max(7.5 * stems_per_row + 6, label_height + 6)
    column_count, font = choose_column_count(faceted.panels, 3), Font(context.theme.style.font_size)
    is_wide = max(map(font.measure_width, y_scale.labels)) > LONG_LABEL_WIDTH * font.size
    return PanelGrid(
        panels,
        column_count,
        context.format_axis_label(axis),
        y_label,
        legend,
        height,
        is_wide=is_wide,
    )


def _assign_styles_by_method(
    series: Sequence[GroupKey], context: RenderContext
) -> dict[GroupKey, SeriesStyle]:
    """Style `series` by method, for labelled rows that outnumber the colours."""
    methods = {key: tuple(pair for pair in key if pair[0] == "method") for key in series}
    styles = context.theme.assign_series_styles(list(dict.fromkeys(methods.values())))
    return {key: styles[method] for key, method in methods.items()}


def _draw_stems(
    painter: AxesPainter, frame: pd.DataFrame, y: Array, style: SeriesStyle, label: str
) -> None:
    columns = ("estimate", "low", "high", "theory", specs.TARGET)
    x, low, high, theory, target = (
        painter.x_scale.to_coordinates(get_float_column(frame, column)) for column in columns
    )
    solid_style, in_view = style.copy_with(dashes=()), painter.is_in_view(x, y)
    painter.draw_segments(target, y, x, y, solid_style.copy_with(width=0.7, alpha=0.55))
    painter.draw_intervals(
        low[in_view],
        y[in_view],
        high[in_view],
        y[in_view],
        solid_style.copy_with(width=2.6, alpha=0.45),
    )
    painter.draw_points(x, y, style, get_verdicts(frame), label=label)
    painter.mark_departures(x, y, get_float_column(frame, specs.DEPARTURE) == 1, style.colour)
    if (has_theory := painter.is_in_view(theory, y)).any():
        painter.draw_markers(theory[has_theory], y[has_theory], _THEORY_TICK, zorder=6)
        painter.add_legend_entry("exact theory", "marker", _THEORY_TICK)


def build_nested_loop_grid(chart: specs.NestedLoop, context: RenderContext) -> PanelGrid | None:
    if not (
        faceted := FacetedData.from_frame(
            chart.data, "estimate", chart.series, chart.facets, context, 8
        )
    ):
        return None
    styles = context.theme.assign_series_styles(faceted.series)
    factors = facets.find_varying_columns([faceted.data], chart.factors)
    scenarios = context.select_keys(
        facets.compute_row_keys(faceted.data, factors), factors, MAX_SCENARIOS
    )
    x_scale, font = CategoricalScale(tuple(scenarios), ()), Font(context.theme.style.font_size)
    steps = [_describe_factor(scenarios, factor, context) for factor in factors]

    def draw_panel(frames: Mapping[GroupKey, pd.DataFrame], painter: AxesPainter) -> None:
        painter.draw_targets(concatenate_column(frames, specs.TARGET), on_x_axis=False)
        painter.draw_bounds(concatenate_bounds(frames), on_x_axis=False)
        for series_index, (key, frame) in enumerate(frames.items()):
            rows = frame.set_axis(x_scale.to_coordinates(facets.compute_row_keys(frame, factors)))
            rows = rows[~rows.index.duplicated()]
            marks.select_series(painter, context.format_key(key))
            estimates = get_float_column(rows, "estimate")
            marks.record_estimates(context, painter, rows.index.to_numpy(), estimates, rows)
            rows = rows.reindex(np.arange(len(scenarios), dtype=float))
            _draw_step_series(painter, rows, styles[key], series_index, context.format_key(key))
        marks.select_series(painter)
        top = -0.6 * font.size
        for text, ranks in steps:
            footer_options: dict[str, Any] = {
                "transform": painter.ax.get_xaxis_transform(),
                "clip_on": False,
            }
            text_options = {
                "va": "top",
                "color": painter.theme.resolve_colour(MUTED_COLOUR),
                **footer_options,
            }
            painter.draw_text(text, -0.5, top / painter.height, **text_options)
            top -= font.measure_height(text) + STEP_LINE_HEIGHT
            heights = (top + 4 + (STEP_LINE_HEIGHT - 5) * ranks) / painter.height
            painter.draw_line(
                *_compute_step_vertices(heights),
                SeriesStyle(AXIS_COLOUR, width=0.8),
                **footer_options,
            )

    extents = [
        compute_estimates_extent(frames, include_intervals=False) for frames in faceted.panel_frames
    ]
    y_scales = fit_panel_scales(chart.value, faceted.panels, extents, False, context.notes)
    panels = [
        Panel(key, x_scale, y, partial(draw_panel, frames))
        for key, y, frames in zip(faceted.panels, y_scales, faceted.panel_frames, strict=True)
    ]
    return PanelGrid(
        panels, 1, f"{len(scenarios):,} scenarios, in nested order",
        context.format_axis_label(chart.value),
        {context.format_key(key): ("both", styles[key]) for key in faceted.series if key},
        aspect=0.3 if len(panels) > 1 else 0.37, is_wide=True,
        footer_height=sum(font.measure_height(text) + STEP_LINE_HEIGHT for text, _ in steps),
    )  # fmt: skip


def _draw_step_series(
    painter: AxesPainter, rows: pd.DataFrame, style: SeriesStyle, series_index: int, label: str
) -> None:
    """Draw one series, given a row for each scenario.

    Markers are staggered by `series_index`, so that coinciding lines stay visible.
    """
    x = np.arange(len(rows), dtype=float)
    y = painter.y_scale.to_coordinates(get_float_column(rows, "estimate"))
    painter.draw_line(*_compute_step_vertices(y), style.copy_with(width=1.1))
    has_marker = (x + series_index) % max(1, round(18 * len(x) / painter.width)) == 0
    has_marker |= (get_verdicts(rows) == "unstable") | ~painter.is_in_view(x, y)
    painter.draw_points(x, y, style.copy_with(size=3.4), get_verdicts(rows), has_marker, label)


def _compute_step_vertices(y: Array) -> tuple[Array, Array]:
    return np.repeat(np.arange(len(y) + 1) - 0.5, 2)[1:-1], np.repeat(y, 2)


def _describe_factor(
    scenarios: Sequence[GroupKey], factor: str, context: RenderContext
) -> tuple[str, Array]:
    """Return a label with the factor's levels, and each scenario's level rank in [0, 1]."""
    values = [dict(scenario).get(factor) for scenario in scenarios]
    levels = context.sort_levels(factor, (value for value in values if value is not None))
    levels_text = ", ".join(context.format_levels(((factor, level),)) for level in levels)
    font = Font(context.theme.style.font_size)
    text = font.wrap_text(
        f"{context.theme.labels.format_setting(factor)}: {levels_text}",
        get_figure_width(context) - 8 * font.size,
    )
    ranks = np.array([np.nan if value is None else levels.index(value) for value in values])
    return text, ranks / max(len(levels) - 1, 1)
