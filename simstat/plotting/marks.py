"""Positions and values of a figure's marks, for the tooltips and legend buttons of the page."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from simstat.charts import facets, specs
from simstat.core import number_format
from simstat.core.cell import Array
from simstat.plotting.axes_painter import AxesPainter
from simstat.plotting.estimates import CONSTANT_MARK_FRACTION
from simstat.plotting.layer_split import LayerPart
from simstat.plotting.layers import MAX_POINTS
from simstat.plotting.render_context import RenderContext
from simstat.plotting.scales import CategoricalScale

_RESULT_FIELDS = ("mcse", "low", "high", "theory", "verdict", "replications")
_MAX_CURVE_MARKS = 60


def make_series_id(label: str) -> str:
    """Return an id for the legend entry `label`, which is valid in SVG ids and CSS names."""
    return f"{zlib.crc32(label.encode()):x}"


def select_series(painter: AxesPainter, *labels: str) -> None:
    """Assign all that `painter` draws next to the legend entries `labels`."""
    painter.series_ids = tuple(make_series_id(label) for label in labels if label)


def record_estimates(
    context: RenderContext,
    painter: AxesPainter,
    x: Array,
    y: Array,
    rows: pd.DataFrame,
    value_column: str = "estimate",
    x_column: str = "",
) -> None:
    """Record a mark for each of the result `rows`, at the data coordinates (`x`, `y`)."""
    labels = context.theme.labels
    candidates = dict.fromkeys([*labels.order, "term", "panel", x_column])
    columns = [
        column for column in candidates if column in rows and column not in ("measure", specs.LEVEL)
    ]
    fields = {
        "settings": [context.format_key(key) for key in facets.compute_row_keys(rows, columns)],
        "estimate": _format_values(rows[value_column]),
        **{name: _format_values(rows[name]) for name in _RESULT_FIELDS if name in rows},
    }
    if specs.TARGET in rows:
        fields["target"] = _format_values(rows[specs.TARGET])
    if "measure" in rows:
        headings = {name: labels.format_measure_heading(name) for name in rows["measure"].unique()}
        fields["heading"] = [headings[name] for name in rows["measure"]]
    _record_group(context, painter, x, y, fields)


def record_part(
    context: RenderContext, painter: AxesPainter, plot: specs.Plot, part: LayerPart
) -> None:
    """Record the marks of `part`: result rows for error bars, and otherwise coordinates."""
    layer = part.layer
    if isinstance(layer, specs.Band):  # a mark on each edge
        for role in ("low", "high"):
            edge = specs.Lines(layer.data, label=layer.label)
            columns = {**part.columns, "y": part[role]}
            record_part(context, painter, plot, replace(part, layer=edge, columns=columns))
        return
    if isinstance(layer, specs.BackgroundLines | specs.GuideLine | specs.HighlightedPoints):
        return
    x_values = (part["left"] + part["right"]) / 2 if "left" in part.columns else part["x"]
    x, y = painter.x_scale.to_coordinates(x_values), painter.y_scale.to_coordinates(part["y"])
    if isinstance(layer, specs.ErrorBars):
        if np.isnan(x).all():
            x = painter.x_scale.from_fraction(np.full(len(x), CONSTANT_MARK_FRACTION))
        rows = layer.data.iloc[part.row_indices]
        record_estimates(context, painter, x, y, rows, layer.y or plot.y.column, plot.x.column)
        return
    y_label = context.format_axis_label(plot.y) or "Value"
    values = [(context.format_axis_label(plot.x), x_values), (y_label, part["y"])]
    if isinstance(layer, specs.AxisMarkers | specs.VerticalLines):
        fraction = 0.05 if isinstance(layer, specs.AxisMarkers) else 0.95
        y = painter.y_scale.from_fraction(np.full(len(x), fraction))
        del values[1]
    heading = ", ".join(filter(None, (context.format_key(part.series), layer.label)))
    names = part.columns.get("group", part.columns.get("text"))
    headings = [heading] * len(x) if names is None else [str(name) for name in names]
    is_curve = isinstance(layer, specs.Lines) and not layer.markers
    indices = facets.sample_evenly(range(len(x)), _MAX_CURVE_MARKS if is_curve else MAX_POINTS)
    values = [(label, column[indices]) for label, column in values]
    headings = [headings[i] for i in indices]
    record_values(context, painter, x[indices], y[indices], headings, part.panel, values)


def record_values(
    context: RenderContext,
    painter: AxesPainter,
    x: Array,
    y: Array,
    heading: str | Sequence[str],
    panel: facets.GroupKey,
    values: Sequence[tuple[str, Array]],
) -> None:
    """Record marks that are not result rows. `values` has a label and a number for each mark."""
    fields = {
        "heading": [heading] * len(x) if isinstance(heading, str) else heading,
        "settings": [context.format_key(panel)] * len(x),
        **{f"value{i}": _format_values(column) for i, (_, column) in enumerate(values)},
    }
    _record_group(context, painter, x, y, fields, [label for label, _ in values])


def _record_group(
    context: RenderContext,
    painter: AxesPainter,
    x: Array,
    y: Array,
    fields: Mapping[str, Sequence[str]],
    value_labels: Sequence[str] = (),
) -> None:
    """Append one series of one panel to `context.marks`, in points from the panel's top left.

    A value outside the axis limits is recorded at the edge, where its arrow is.
    """
    left = np.clip(painter.x_to_points(x) + painter.x_offset, 0, painter.width)
    top = np.clip(painter.height - painter.y_to_points(y), 0, painter.height)
    # The arrow keys follow this order: row by row if the y axis has categories, or else by x.
    is_by_row = isinstance(painter.y_scale, CategoricalScale)
    order = np.lexsort((left, -painter.y_to_points(np.round(y))) if is_by_row else (left,))
    indices = order[np.isfinite(left + top)[order]].tolist()
    if indices:
        context.marks.append(
            {
                "panel": painter.ax.get_gid(),
                "series": painter.series_ids,
                "valueLabels": value_labels,
                "x": left[indices].round(1).tolist(),
                "y": top[indices].round(1).tolist(),
                "fields": {name: [texts[i] for i in indices] for name, texts in fields.items()},
            }
        )


def _format_values(values: Any) -> list[str]:
    """Format numbers with the six digits that the page shows, and missing values as ""."""

    def format_value(value: Any) -> str:
        if number_format.is_missing(value):
            return ""
        is_fraction = isinstance(value, float) and not value.is_integer()
        return f"{value:.6g}" if is_fraction else str(value)

    return [format_value(value) for value in values.tolist()]
