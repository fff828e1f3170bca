"""Splitting of a plot's layers by series and panel, and the x scales of the parts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from simstat.charts import facets, specs
from simstat.charts.facets import GroupKey
from simstat.core import number_format
from simstat.core.cell import Array
from simstat.plotting.fonts import Font
from simstat.plotting.limits import AxisExtent, fit_scale
from simstat.plotting.render_context import RenderContext
from simstat.plotting.scales import CategoricalScale, NumericScale, Scale

MAX_CATEGORIES = 60
LABEL_GAP = 10.0  # points between the end of a path and its label
_RESULT_ROLES = ("low", "high", "theory", "verdict", "target")
_ANNOTATION_LAYERS = (
    specs.GuideLine,
    specs.VerticalLines,
    specs.HighlightedPoints,
    specs.AxisMarkers,
)


@dataclass(frozen=True)
class LayerPart:
    """The rows of one layer that belong to one panel and one series."""

    layer: specs.Layer
    panel: GroupKey
    series: GroupKey
    columns: Mapping[str, Array]  # by role: x, y, low, ...
    row_indices: Array  # in the layer's data

    def __getitem__(self, role: str) -> Array:
        return self.columns[role]

    @property
    def x_values(self) -> list[Array]:
        return [self["left"], self["right"]] if "left" in self.columns else [self["x"]]

    @property
    def has_values(self) -> bool:
        """Whether the part has finite data. Annotations create no panel or series."""
        if isinstance(self.layer, _ANNOTATION_LAYERS):
            return False
        return any(np.isfinite(self[role]).any() for role in ("y", "low") if role in self.columns)

    @property
    def y_extent(self) -> AxisExtent:
        match self.layer:
            case specs.ErrorBars():
                extent = AxisExtent.from_estimates(*(self[role] for role in ("y", *_RESULT_ROLES)))
                return extent + AxisExtent(required=[self[role] for role in specs.BOUNDS])
            case specs.Histogram() | specs.Stems() | specs.Paths() | specs.LabelledPoints():
                return AxisExtent(required=[self["y"]])
            case specs.Band(extends_limits=True):
                return AxisExtent(regular=[self["low"], self["high"]])
            case specs.Band():
                return AxisExtent(fallback=[self["low"], self["high"]])
            case specs.BackgroundLines():
                return AxisExtent(fallback=[self["y"]])
        return (
            AxisExtent()
            if isinstance(self.layer, _ANNOTATION_LAYERS)
            else AxisExtent(regular=[self["y"]])
        )

    @property
    def label_side(self) -> int:
        """0 if the paths are furthest from zero on the left, and 1 if on the right."""
        x, magnitude = self["x"], np.nan_to_num(np.abs(self["y"]))
        if x.dtype == object:
            return 1
        return int(
            magnitude[x == np.fmax.reduce(x)].sum() >= magnitude[x == np.fmin.reduce(x)].sum()
        )


def split_layer(
    layer: specs.Layer,
    plot: specs.Plot,
    panel_columns: Sequence[str],
    series_columns: Sequence[str],
) -> Iterator[LayerPart]:
    """Yield a part of `layer` for each combination of panel and series."""
    layer_roles = {k: v for k, v in vars(layer).items() if isinstance(v, str) and k != "label"}
    roles = {"x": plot.x.column, "y": plot.y.column, **layer_roles}
    if isinstance(layer, specs.ErrorBars):
        roles |= {role: role for role in (*_RESULT_ROLES, *specs.BOUNDS)}
        roles |= {"target": specs.TARGET, "departs": specs.DEPARTURE}
    columns = {role: _extract_column(layer.data, name, role) for role, name in roles.items()}
    row_keys = zip(
        facets.compute_row_keys(layer.data, panel_columns),
        facets.compute_row_keys(layer.data, series_columns),
        strict=True,
    )
    for (panel, series), rows in facets.group_indices(row_keys).items():
        yield LayerPart(
            layer, panel, series, {role: values[rows] for role, values in columns.items()}, rows
        )


def use_series_as_x(parts: Sequence[LayerPart], context: RenderContext) -> list[LayerPart]:
    """Set each part's x to its series label, for plots in which no row has an x."""
    labels = (np.full(len(part["x"]), context.format_key(part.series), object) for part in parts)
    return [replace(p, columns={**p.columns, "x": x}) for p, x in zip(parts, labels, strict=True)]


def fit_x_scales(
    plot: specs.Plot,
    panel_parts: Sequence[Sequence[LayerPart]],
    context: RenderContext,
    width: float,
) -> list[Scale]:
    """Return an x scale for each panel, given an approximate `width` in points."""
    all_parts = [part for parts in panel_parts for part in parts]
    values = [v for part in all_parts for v in part.x_values]
    is_categorical = plot.x.scale == "category" or any(v.dtype == object for v in values)

    def fit_x_scale(parts: Sequence[LayerPart]) -> Scale:
        if is_categorical:
            return _build_categorical_scale(plot.x.column, parts, context)
        return _add_label_margins(_fit_numeric_scale(plot.x, parts), parts, context, width)

    return (
        list(map(fit_x_scale, panel_parts))
        if plot.free_x
        else [fit_x_scale(all_parts)] * len(panel_parts)
    )


def _build_categorical_scale(
    column: str, parts: Sequence[LayerPart], context: RenderContext
) -> CategoricalScale:
    values = np.concatenate([v for part in parts for v in part.x_values]).tolist()
    levels = context.sort_levels(column, (v for v in values if not number_format.is_missing(v)))
    if len(levels) > MAX_CATEGORIES:
        context.note_omission(f"{MAX_CATEGORIES} of {len(levels):,} categories")
    levels = facets.sample_evenly(levels, MAX_CATEGORIES) or [None]
    return CategoricalScale(
        tuple(levels), tuple(context.format_levels(((column, level),)) for level in levels)
    )


def _fit_numeric_scale(axis: specs.Axis, parts: Sequence[LayerPart]) -> NumericScale:
    layer_types, extent = {type(part.layer) for part in parts}, AxisExtent()
    for part in parts:
        if isinstance(part.layer, specs.Scatter):
            extent.regular += part.x_values
        elif not isinstance(part.layer, specs.GuideLine):
            extent.required += part.x_values
    if axis.scale == "auto" and layer_types & {
        specs.Histogram,
        specs.Scatter,
        specs.BackgroundLines,
    }:
        axis = replace(axis, scale="linear")
    return fit_scale(
        axis, extent, is_swept=bool(layer_types & {specs.ErrorBars, specs.Lines, specs.Paths})
    )


def _add_label_margins(
    scale: NumericScale, parts: Sequence[LayerPart], context: RenderContext, width: float
) -> NumericScale:
    """Extend `scale` to fit path labels, by at most half of its span on each side."""
    paths = [part for part in parts if isinstance(part.layer, specs.Paths)]
    labels = {
        context.theme.labels.format_level("term", name)
        for part in paths
        for name in set(part["group"])
    }
    label_width = LABEL_GAP + max(
        map(Font(context.theme.style.font_size).measure_width, labels), default=0
    )
    margin = label_width / max(width - label_width, 2 * label_width)
    left_margin, right_margin = (
        margin if side in {p.label_side for p in paths} else 0 for side in (0, 1)
    )
    span, total = scale.high - scale.low, 1 + left_margin + right_margin
    tick_range = left_margin / total, 1 - right_margin / total
    return replace(
        scale,
        low=scale.low - left_margin * span,
        high=scale.high + right_margin * span,
        tick_range=tick_range,
    )


def _extract_column(frame: pd.DataFrame, name: str, role: str) -> Array:
    if name not in frame:
        return np.full(len(frame), "" if role == "verdict" else np.nan)
    values = frame[name]
    is_categorical = role == "x" and not all(map(number_format.is_number, values.dropna().unique()))
    if is_categorical or role in ("verdict", "group", "text"):
        return values.to_numpy(object, na_value=None)
    return values.to_numpy(float, na_value=np.nan)
