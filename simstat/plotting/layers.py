"""Drawing of each type of plot layer."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from simstat.charts import specs
from simstat.charts.facets import GroupKey, group_indices, sample_evenly
from simstat.core.cell import Array
from simstat.plotting.axes_painter import AxesPainter
from simstat.plotting.estimates import EstimateSeries, draw_band, draw_estimates, is_isolated
from simstat.plotting.fonts import escape_text
from simstat.plotting.label_placement import LabelPlacer, interpolate_line
from simstat.plotting.layer_split import LayerPart
from simstat.plotting.paths import draw_paths
from simstat.plotting.style import (
    AXIS_COLOUR,
    DASHED,
    MUTED_COLOUR,
    SERIES_COLOURS,
    TEXT_COLOUR,
    SeriesStyle,
)

MAX_POINTS = 600  # per panel and series of a scatter layer
MAX_LINES = 20
# (maximum point count in a panel, marker size, opacity)
_SCATTER_STYLES = ((60, 4.2, 1.0), (300, 3.0, 0.85), (np.inf, 2.4, 0.6))


def make_line_style(layer: specs.Lines, style: SeriesStyle) -> SeriesStyle:
    return style.copy_with(dashes=DASHED, width=1.3) if layer.dashed else style.copy_with(width=1.6)


class LayerPainter:
    """Draws the layer parts of one panel."""

    def __init__(
        self,
        painter: AxesPainter,
        parts: Sequence[LayerPart],
        series_labels: Mapping[GroupKey, str],
        path_styles: Mapping[Any, SeriesStyle],
    ) -> None:
        self.painter = painter
        self.series_labels = series_labels
        self.path_styles = path_styles
        self.label_placer = LabelPlacer(painter)
        self.stem_series = [part.series for part in parts if isinstance(part.layer, specs.Stems)]
        self.scatter_count = sum(
            len(part["x"]) for part in parts if isinstance(part.layer, specs.Scatter)
        )
        if any(isinstance(part.layer, specs.LabelledPoints | specs.GuideLine) for part in parts):
            for part in parts:
                x, y = self._sort_by_x(part, "y")
                is_line = not isinstance(part.layer, specs.LabelledPoints | specs.Scatter)
                self.label_placer.add_obstacle(
                    painter.x_to_points(x), painter.y_to_points(y), is_line
                )

    def draw_part(self, part: LayerPart, style: SeriesStyle) -> None:
        _DRAW_METHODS[type(part.layer)](self, part, style)

    def _sort_by_x(self, part: LayerPart, *roles: str) -> list[Array]:
        """Return the coordinates of x and of the columns `roles`, sorted by x."""
        x = self.painter.x_scale.to_coordinates(part["x"])
        order = np.argsort(x, kind="stable")
        other_columns = (
            part[r] if r in ("verdict", "departs") else self.painter.y_scale.to_coordinates(part[r])
            for r in roles
        )
        return [values[order] for values in (x, *other_columns)]

    def draw_error_bars(self, part: LayerPart, style: SeriesStyle) -> None:
        self.painter.add_legend_entry(part.layer.label, "both", style)
        label = self.series_labels.get(part.series) or part.layer.label
        draw_estimates(
            self.painter,
            EstimateSeries(*self._sort_by_x(part, *EstimateSeries._fields[1:])),
            style,
            label,
        )

    def draw_lines(self, part: LayerPart, style: SeriesStyle) -> None:
        assert isinstance(part.layer, specs.Lines)
        painter = self.painter
        style = make_line_style(part.layer, style)
        (x, y) = self._sort_by_x(part, "y")
        if np.isnan(x).all():
            painter.draw_horizontal_line(y[0], style)
        painter.draw_line(
            x,
            y,
            style,
            2.5,
            label=escape_text(self.series_labels.get(part.series) or part.layer.label),
        )
        has_markers = part.layer.markers and len(x) * 6 < painter.width
        painter.draw_points(x, y, style, has_marker=has_markers | is_isolated(y))
        painter.add_legend_entry(
            part.layer.label, "both" if has_markers else "line", _make_legend_style(part, style)
        )

    def draw_band(self, part: LayerPart, style: SeriesStyle) -> None:
        x, low, high = self._sort_by_x(part, "low", "high")
        draw_band(self.painter, x, low, high, style)
        self.painter.add_legend_entry(
            part.layer.label, "area", _make_legend_style(part, style).copy_with(alpha=0.2)
        )

    def draw_guide_line(self, part: LayerPart, style: SeriesStyle) -> None:
        """Draw a guide line, labelled inline, or in the legend if the panel is narrow."""
        painter, (x, y) = self.painter, self._sort_by_x(part, "y")
        is_wide = painter.width > 19 * painter.font.size
        style = SeriesStyle(AXIS_COLOUR, dashes=DASHED if is_wide else style.dashes, width=1)
        painter.draw_line(x, y, style, zorder=1.5)
        x_points, y_points = interpolate_line(painter.x_to_points(x), painter.y_to_points(y))
        visible_indices = np.flatnonzero(
            (x_points >= 0)
            & (x_points <= painter.width)
            & (y_points >= 0)
            & (y_points <= painter.height)
        )
        if part.layer.label and visible_indices.size and is_wide:
            anchors = sample_evenly(list(visible_indices[::-1]), 9)
            self.label_placer.add_label(
                part.layer.label, x_points[anchors], y_points[anchors], MUTED_COLOUR
            )
        elif visible_indices.size:
            painter.add_legend_entry(part.layer.label, "line", style)

    def draw_highlighted_points(self, part: LayerPart, style: SeriesStyle) -> None:
        x, y = self._sort_by_x(part, "y")
        if (in_view := self.painter.is_in_view(x, y)).any():
            ring_style = SeriesStyle(TEXT_COLOUR, style.marker, size=10.5, hollow=True)
            self.painter.draw_markers(x[in_view], y[in_view], ring_style, zorder=6)
            self.painter.add_legend_entry(part.layer.label, "marker", ring_style)
            start, end = (
                self.painter.x_scale.to_coordinates(part[role]) for role in ("start", "end")
            )
            self.painter.draw_intervals(
                start, part["y"], end, part["y"], SeriesStyle(TEXT_COLOUR, width=2)
            )

    def draw_vertical_lines(self, part: LayerPart, style: SeriesStyle) -> None:
        if np.isfinite(x := self.painter.x_scale.to_coordinates(part["x"])).any():
            self.painter.draw_vertical_lines(x, style.copy_with(width=1), zorder=1.8)
            self.painter.add_legend_entry(
                part.layer.label, "line", _make_legend_style(part, style.copy_with(width=1))
            )

    def draw_axis_markers(self, part: LayerPart, style: SeriesStyle) -> None:
        x = self.painter.x_scale.to_coordinates(part["x"])
        self.painter.draw_points(
            x, self.painter.y_scale.from_fraction(np.full(len(x), 0.05)), style.copy_with(size=6)
        )
        self.painter.add_legend_entry(
            part.layer.label,
            "marker",
            _make_legend_style(part, style).copy_with(marker="o", size=6),
        )

    def draw_scatter(self, part: LayerPart, style: SeriesStyle) -> None:
        painter, indices = self.painter, sample_evenly(range(len(part["x"])), MAX_POINTS)
        x = painter.x_scale.to_coordinates(part["x"][indices])
        y = painter.y_scale.to_coordinates(part["y"][indices])
        style = style.copy_with(colour=MUTED_COLOUR) if style.colour == TEXT_COLOUR else style
        size, alpha = next(
            (size, alpha)
            for max_count, size, alpha in _SCATTER_STYLES
            if self.scatter_count <= max_count
        )
        in_view = painter.is_in_view(x, y)
        label = escape_text(self.series_labels.get(part.series, ""))
        # Drawn behind the lines, so that dense points do not hide a fit.
        painter.draw_markers(
            x[in_view], y[in_view], style.copy_with(size=size, alpha=alpha), zorder=2, label=label
        )
        painter.mark_out_of_range(x, y, style)
        painter.add_legend_entry(
            part.layer.label, "marker", _make_legend_style(part, style).copy_with(size=3.6)
        )

    def draw_background_lines(self, part: LayerPart, style: SeriesStyle) -> None:
        x = np.r_[self.painter.x_scale.to_coordinates(part["x"]), np.nan]
        y = np.r_[self.painter.y_scale.to_coordinates(part["y"]), np.nan]
        lines = list(group_indices(part["group"]).values())[:MAX_LINES]
        colour = SERIES_COLOURS[0] if style.colour == TEXT_COLOUR else style.colour
        style = SeriesStyle(
            colour, width=0.7, alpha=float(np.clip(1.6 / len(lines) ** 0.5, 0.25, 0.6))
        )
        # Merging the lines into 8 paths reduces the file size, and overlaps still look darker.
        for start in range(min(len(lines), 8)):
            rows = np.concatenate([np.r_[line, -1] for line in lines[start::8]])
            self.painter.draw_line(x[rows], y[rows], style, zorder=1.6)
        self.painter.add_legend_entry(
            part.layer.label, "line", _make_legend_style(part, style).copy_with(alpha=0.6)
        )

    def draw_coefficient_paths(self, part: LayerPart, style: SeriesStyle) -> None:
        draw_paths(self.painter, part, self.path_styles)

    def draw_histogram(self, part: LayerPart, style: SeriesStyle) -> None:
        painter, order = self.painter, np.argsort(part["left"])
        left = painter.x_scale.to_coordinates(part["left"][order])
        right = painter.x_scale.to_coordinates(part["right"][order])
        top = np.nan_to_num(part["y"][order])
        # Bins that touch share an edge; the outline drops to the base only across a gap.
        has_gap = np.r_[
            painter.x_to_points(left[1:]) - painter.x_to_points(right[:-1]) > 0.01, True
        ]
        x = np.c_[left, left, right, right].ravel()
        y = np.c_[
            np.where(np.roll(has_gap, 1), 0, top), top, top, np.where(has_gap, 0, top)
        ].ravel()
        is_vertex = np.r_[
            True, (np.abs(np.diff(painter.x_to_points(x))) > 0.01) | (np.diff(y) != 0)
        ]
        painter.fill_polygon(x[is_vertex], y[is_vertex], style.colour, 0.16)
        painter.draw_line(x[is_vertex], y[is_vertex], style.copy_with(width=1.1))
        painter.add_legend_entry(
            part.layer.label, "area", _make_legend_style(part, style).copy_with(alpha=0.4)
        )

    def draw_stems(self, part: LayerPart, style: SeriesStyle) -> None:
        painter, (x, y) = self.painter, self._sort_by_x(part, "y")
        spacing = painter.width / max(len(x), 1)  # in points
        position = self.stem_series.index(part.series) - (len(self.stem_series) - 1) / 2
        painter.x_offset = position * min(2.5, spacing / (2 * len(self.stem_series)))
        width = float(np.clip(spacing / 3, 0.4, 1.4))
        painter.draw_segments(x, 0, x, y, style.copy_with(dashes=(), width=width, alpha=0.7))
        painter.draw_markers(x, y, style.copy_with(size=float(np.clip(spacing, 1.6, 4))))

    def draw_labelled_points(self, part: LayerPart, style: SeriesStyle) -> None:
        painter = self.painter
        x, y = painter.x_scale.to_coordinates(part["x"]), painter.y_scale.to_coordinates(part["y"])
        painter.draw_points(x, y, style.copy_with(size=6))
        for i in np.flatnonzero(painter.is_in_view(x, y))[:20]:
            # Among dense points, only the colour links a label to its point.
            self.label_placer.add_label(
                str(part["text"][i]),
                painter.x_to_points(x[[i]]),
                painter.y_to_points(y[[i]]),
                style.colour,
            )


def _make_legend_style(part: LayerPart, style: SeriesStyle) -> SeriesStyle:
    """Return `style` in grey if the legend entry represents several series."""
    return style.copy_with(colour=MUTED_COLOUR) if part.series else style


_DRAW_METHODS: dict[Any, Callable[[LayerPainter, LayerPart, SeriesStyle], None]] = {
    specs.ErrorBars: LayerPainter.draw_error_bars,
    specs.Lines: LayerPainter.draw_lines,
    specs.Band: LayerPainter.draw_band,
    specs.GuideLine: LayerPainter.draw_guide_line,
    specs.HighlightedPoints: LayerPainter.draw_highlighted_points,
    specs.VerticalLines: LayerPainter.draw_vertical_lines,
    specs.AxisMarkers: LayerPainter.draw_axis_markers,
    specs.Scatter: LayerPainter.draw_scatter,
    specs.BackgroundLines: LayerPainter.draw_background_lines,
    specs.Paths: LayerPainter.draw_coefficient_paths,
    specs.Histogram: LayerPainter.draw_histogram,
    specs.Stems: LayerPainter.draw_stems,
    specs.LabelledPoints: LayerPainter.draw_labelled_points,
}
