"""Charts of individual replications: zip plots, strip plots and pairs plots."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from simstat.charts import facets, specs
from simstat.charts.facets import GroupKey
from simstat.core import number_format
from simstat.core.cell import Array
from simstat.plotting import marks
from simstat.plotting.axes_painter import AxesPainter
from simstat.plotting.faceted_data import (
    FacetedData,
    build_row_scale,
    concatenate_column,
    get_float_column,
)
from simstat.plotting.layers import MAX_POINTS
from simstat.plotting.layout import Panel, PanelGrid, choose_column_count
from simstat.plotting.limits import AxisExtent, fit_panel_scales, fit_scale
from simstat.plotting.render_context import RenderContext
from simstat.plotting.scales import NumericScale
from simstat.plotting.style import (
    AXIS_COLOUR,
    SERIES_COLOURS,
    TARGET_LINE,
    TEXT_COLOUR,
    THEORY_LINE,
    SeriesStyle,
)

MAX_INTERVALS = 200
MAX_FIGURE_POINTS = 2400
MAX_COMPRESSION = 2.5  # low, because compression hides a distribution's shape before its location
_GOLDEN_RATIO_CONJUGATE = (5**0.5 - 1) / 2


def build_zip_plot_grid(chart: specs.ZipPlot, context: RenderContext) -> PanelGrid | None:
    centred = {
        c: get_float_column(chart.data, c) - get_float_column(chart.data, "truth")
        for c in ("estimate", "low", "high")
    }
    low, high = centred["low"], centred["high"]
    # Without estimates, intervals are ranked by their midpoints.
    midpoints = np.where(np.isfinite(low + high), (low + high) / 2, np.clip(0, low, high))
    centred["estimate"] = np.where(np.isnan(centred["estimate"]), midpoints, centred["estimate"])
    data = chart.data.assign(**centred)[~np.isnan(low) & ~np.isnan(high)]
    if not (faceted := FacetedData.from_frame(data, "estimate", (), chart.facets, context)):
        return None
    ranked_intervals = [_rank_intervals(frames[()]) for frames in faceted.panel_frames]
    cover_colour = AXIS_COLOUR if context.theme.style.greyscale else SERIES_COLOURS[5]
    miss_colour = TEXT_COLOUR if context.theme.style.greyscale else SERIES_COLOURS[1]

    def draw_panel(
        panel: GroupKey, low: Array, high: Array, centile: Array, painter: AxesPainter
    ) -> None:
        misses, thickness = (low > 0) | (high < 0), min(2.0, 0.9 * painter.height / len(centile))
        min_half_width = (
            painter.x_scale.from_fraction(0.5 / painter.width) - painter.x_scale.from_fraction(0)
        ).item()
        for mask, colour, text in (
            (~misses, cover_colour, "covers the truth"),
            (misses, miss_colour, "misses the truth"),
        ):
            left = painter.x_scale.to_coordinates(low[mask] - min_half_width)
            right = painter.x_scale.to_coordinates(high[mask] + min_half_width)
            marks.select_series(painter, text)
            painter.draw_segments(
                left, centile[mask], right, centile[mask], SeriesStyle(colour, width=thickness)
            )
            painter.add_legend_entry(text, "line", SeriesStyle(colour, width=2))
            values = [
                ("Lower end − truth", low[mask]),
                ("Upper end − truth", high[mask]),
                ("Centile", centile[mask]),
            ]
            limits = painter.x_scale.from_fraction([0, 1])
            middle = np.clip([left, right], *limits).mean(axis=0)
            heading = f"An interval that {text}"
            marks.record_values(context, painter, middle, centile[mask], heading, panel, values)
        marks.select_series(painter)
        painter.draw_vertical_lines(0, SeriesStyle(TEXT_COLOUR, width=0.7), zorder=3)
        painter.draw_horizontal_line(100 * chart.level, THEORY_LINE, zorder=3)
        painter.add_legend_entry(
            f"nominal {number_format.format_number(100 * chart.level)}%", "line", THEORY_LINE
        )

    extents = [
        AxisExtent([0], [_compute_central_range(np.r_[lower, upper])])
        for lower, upper, _ in ranked_intervals
    ]
    x_scales = fit_panel_scales(
        specs.Axis("", scale="linear"),
        faceted.panels,
        extents,
        False,
        context.notes,
        MAX_COMPRESSION,
    )
    y_scale = NumericScale(0, 101, levels=(0, 25, 50, 75, 100))
    panels = [
        Panel(key, x, y_scale, partial(draw_panel, key, *ranked))
        for key, x, ranked in zip(faceted.panels, x_scales, ranked_intervals, strict=True)
    ]
    if any(len(frames[()]) > MAX_INTERVALS for frames in faceted.panel_frames):
        context.notes.append(f"A panel draws {MAX_INTERVALS} intervals, evenly spaced in rank.")
    return PanelGrid(
        panels, choose_column_count(faceted.panels), "Interval minus the truth", "Centile"
    )


def _compute_central_range(endpoints: Array) -> Array:
    finite = endpoints[np.isfinite(endpoints)]
    return np.quantile(finite, [0.02, 0.98]) if finite.size else finite


def _rank_intervals(frame: pd.DataFrame) -> tuple[Array, Array, Array]:
    """Return the lower ends, upper ends and centiles of intervals evenly spaced in rank."""
    error, low, high = (get_float_column(frame, name) for name in ("estimate", "low", "high"))
    # The error divided by the half-interval on the side of the truth: above 1 exactly when the
    # interval does not cover.
    ratio = np.abs(error) / np.abs(np.where(error > 0, error - low, high - error))
    order = np.lexsort((np.nan_to_num(ratio), (low > 0) | (high < 0)))
    count = min(len(order), MAX_INTERVALS)
    centile = (np.arange(count) + 0.5) / count
    rows = order[(centile * len(order)).astype(int)]
    return low[rows], high[rows], 100 * centile


def build_strip_plot_grid(chart: specs.StripPlot, context: RenderContext) -> PanelGrid | None:
    value_column = chart.value.column
    if not (
        faceted := FacetedData.from_frame(
            chart.data, value_column, chart.series, chart.facets, context
        )
    ):
        return None
    styles = context.theme.assign_series_styles(faceted.series)
    y_scale, y_label, label_height = build_row_scale(faceted.series, context)
    max_points = min(MAX_POINTS, max(50, MAX_FIGURE_POINTS // sum(map(len, faceted.panel_frames))))

    label = context.format_axis_label(chart.value)

    def draw_panel(
        panel: GroupKey, frames: Mapping[GroupKey, pd.DataFrame], painter: AxesPainter
    ) -> None:
        for key, frame in frames.items():
            values = get_float_column(frame, value_column)
            x = painter.x_scale.to_coordinates(values)
            y = float(y_scale.to_coordinates([key])[0])
            # Deterministic jitter from a low-discrepancy sequence.
            jitter = y + 0.63 * (np.arange(len(x[:max_points])) * _GOLDEN_RATIO_CONJUGATE % 1 - 0.5)
            painter.draw_dots(x[:max_points], jitter, styles[key].copy_with(size=2.2, alpha=0.4))
            painter.mark_out_of_range(x, np.full(len(x), y), styles[key])
            lower_quartile, median, upper_quartile = np.quantile(x, [0.25, 0.5, 0.75])
            settings = (*key, *panel)
            point_values = [(label, values[:max_points])]
            marks.record_values(
                context, painter, x[:max_points], jitter, "One replication", settings, point_values
            )
            marks.record_values(
                context,
                painter,
                np.array([lower_quartile, median, upper_quartile]),
                np.full(3, y),
                ["Lower quartile", "Median", "Upper quartile"],
                settings,
                [(label, np.quantile(values, [0.25, 0.5, 0.75]))],
            )
            outline = (
                [lower_quartile, upper_quartile, upper_quartile, lower_quartile, lower_quartile],
                y + 0.2 * np.array([-1, -1, 1, 1, -1]),
            )
            painter.draw_line(
                *outline, SeriesStyle(TEXT_COLOUR, width=0.8), zorder=5, solid_capstyle="projecting"
            )
            painter.draw_segments(
                median, y - 0.2, median, y + 0.2, SeriesStyle(TEXT_COLOUR, width=1.6), zorder=5
            )
        if np.isfinite(truth := concatenate_column(frames, "truth")).any():
            painter.draw_vertical_lines(np.nanmean(truth), THEORY_LINE, zorder=2.5)
            is_constant = np.nanmin(truth) == np.nanmax(truth)
            painter.add_legend_entry("truth" if is_constant else "mean truth", "line", THEORY_LINE)

    extents = [
        AxisExtent(
            regular=[
                get_float_column(p, c) for p in frames.values() for c in (value_column, "truth")
            ]
        )
        for frames in faceted.panel_frames
    ]
    x_scales = fit_panel_scales(
        _default_to_linear(chart.value),
        faceted.panels,
        extents,
        False,
        context.notes,
        MAX_COMPRESSION,
    )
    panels = [
        Panel(key, x, y_scale, partial(draw_panel, key, frames))
        for key, x, frames in zip(faceted.panels, x_scales, faceted.panel_frames, strict=True)
    ]
    if any(len(frame) > max_points for frames in faceted.panel_frames for frame in frames.values()):
        context.notes.append(f"The first {max_points} replications are drawn as points.")
    column_count = choose_column_count(faceted.panels, 3)
    height = max(27, label_height + 4) * len(styles)
    return PanelGrid(panels, column_count, label, y_label, height=height)


def build_pairs_plot_grid(chart: specs.PairsPlot, context: RenderContext) -> PanelGrid | None:
    value_column = chart.value.column
    comparison_count = max(1, len(set(facets.compute_row_keys(chart.data, chart.series))) - 1)
    max_panels = max(1, 12 // comparison_count)
    if not (
        faceted := FacetedData.from_frame(
            chart.data, value_column, chart.series, chart.facets, context, max_panels
        )
    ):
        return None
    styles = context.theme.assign_series_styles(faceted.series)
    reference_items = (chart.reference or {}).items()
    reference_key = next(
        (key for key in faceted.series if dict(key).items() <= reference_items), faceted.series[0]
    )

    def draw_panel(
        panel: GroupKey, key: GroupKey, x: Array, y: Array, painter: AxesPainter
    ) -> None:
        style = styles[key]
        values = [(context.format_key(reference_key), x), (context.format_key(key), y)]
        x = painter.x_scale.to_coordinates(x)
        y = painter.y_scale.to_coordinates(y)
        marks.record_values(context, painter, x, y, "One replication", panel, values)
        limits = painter.x_scale.from_fraction([0, 1])
        painter.draw_dots(x, y, style.copy_with(size=2.4, alpha=0.45))
        painter.mark_out_of_range(x, y, style)
        painter.draw_line(limits, limits, TARGET_LINE, zorder=5)
        painter.add_legend_entry("equal estimates", "line", TARGET_LINE)

    panels, keys = [], []
    max_points = min(MAX_POINTS, MAX_FIGURE_POINTS // (comparison_count * len(faceted.panels)))
    for panel, frames in zip(faceted.panels, faceted.panel_frames, strict=True):
        for key in (
            k for k in faceted.series if k != reference_key and {k, reference_key} <= frames.keys()
        ):
            paired = frames[reference_key][[chart.pair_column, value_column]].merge(
                frames[key][[chart.pair_column, value_column]], on=chart.pair_column
            )
            if len(paired) > max_points:
                context.notes.append(f"The first {max_points} replications are drawn as points.")
            x, y = (
                get_float_column(paired, f"{value_column}_{suffix}")[:max_points] for suffix in "xy"
            )
            scale = fit_scale(_default_to_linear(chart.value), AxisExtent(regular=[x, y]))
            keys.append((*panel, *key))
            panels.append(Panel(keys[-1], scale, scale, partial(draw_panel, panel, key, x, y)))
    if not panels:
        return None
    label, other_label = context.format_axis_label(chart.value), "the panel's method"
    other_label = other_label if len(keys) > 1 else context.format_key(keys[0])
    labels = f"{label}: {context.format_key(reference_key)}", f"{label}: {other_label}"
    return PanelGrid(panels, choose_column_count(keys), *labels, aspect=0.8)


def _default_to_linear(axis: specs.Axis) -> specs.Axis:
    """Return `axis` with the scale `auto` replaced by `linear`."""
    return replace(axis, scale="linear") if axis.scale == "auto" else axis
