"""Coefficient paths: the largest are coloured and labelled in a margin; the rest are grey."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from simstat.charts import specs
from simstat.charts.facets import group_indices
from simstat.core.cell import Array
from simstat.plotting.axes_painter import AxesPainter
from simstat.plotting.fonts import escape_text
from simstat.plotting.layer_split import LABEL_GAP, LayerPart
from simstat.plotting.style import AXIS_COLOUR, SeriesStyle, Theme

MAX_LABELLED_PATHS = 8
MAX_GREY_PATHS = 160


def assign_path_styles(parts: Sequence[LayerPart], theme: Theme) -> dict[Any, SeriesStyle]:
    """Return styles for the paths furthest from zero in any panel, in order of appearance."""
    peaks: dict[Any, float] = {}
    for part in (part for part in parts if isinstance(part.layer, specs.Paths)):
        magnitude = np.nan_to_num(np.abs(part["y"]))
        for name, rows in group_indices(part["group"]).items():
            peaks[name] = max(peaks.get(name, 0.0), magnitude[rows].max() / (magnitude.max() or 1))
    largest = sorted(peaks, key=lambda name: -peaks[name])[:MAX_LABELLED_PATHS]
    return {
        name: theme.make_series_style(i) for i, name in enumerate(n for n in peaks if n in largest)
    }


def draw_paths(painter: AxesPainter, part: LayerPart, styles: Mapping[Any, SeriesStyle]) -> None:
    """Draw the paths of `part`, and label those that have an entry in `styles`."""
    # Index −1 is NaN, which separates the lines.
    x = np.r_[painter.x_scale.to_coordinates(part["x"]), np.nan]
    y = np.r_[painter.y_scale.to_coordinates(part["y"]), np.nan]
    paths = {name: rows[np.argsort(x[rows])] for name, rows in group_indices(part["group"]).items()}
    if grey_paths := [np.r_[rows, -1] for name, rows in paths.items() if name not in styles]:
        rows = np.concatenate(grey_paths[:MAX_GREY_PATHS])
        painter.draw_line(x[rows], y[rows], SeriesStyle(AXIS_COLOUR, width=0.6, alpha=0.7))
    is_right = part.label_side == 1
    end_indices = {
        name: rows[-1 if is_right else 0] for name, rows in paths.items() if name in styles
    }
    labelled_paths = sorted(
        (n for n in end_indices if np.isfinite(x + y)[end_indices[n]]),
        key=lambda n: y[end_indices[n]],
    )
    heights = _separate_heights(
        painter.y_to_points([y[end_indices[name]] for name in labelled_paths]), painter
    )
    for name, height in zip(labelled_paths, heights, strict=True):
        style, end_index = styles[name].copy_with(width=1.3), end_indices[name]
        painter.draw_line(x[paths[name]], y[paths[name]], style, 2.5, label=escape_text(str(name)))
        text = painter.theme.labels.format_level("term", name)
        x_points = float(painter.x_to_points(x[end_index]))
        if painter.font.measure_width(text) + LABEL_GAP > (
            painter.width - x_points if is_right else x_points
        ):
            number = list(styles).index(name) + 1  # the label does not fit, so the legend shows it
            painter.add_legend_entry(f"{number}: {text}", "line", style)
            text = str(number)
        _draw_path_label(painter, text, x[end_index], y[end_index], height, is_right, style)


def _draw_path_label(
    painter: AxesPainter,
    text: str,
    x: float,
    y: float,
    height: float,
    is_right: bool,
    style: SeriesStyle,
) -> None:
    """Draw `text` at `height` points, with a leader line from the path's end (`x`, `y`)."""
    x_offset = LABEL_GAP if is_right else -LABEL_GAP
    leader_x = painter.x_scale.from_fraction(
        (painter.x_to_points(x) + 0.8 * x_offset) / painter.width
    )
    painter.draw_segments(
        x,
        y,
        leader_x,
        painter.y_scale.from_fraction(height / painter.height),
        style.copy_with(width=0.5, dashes=()),
    )
    painter.draw_text(
        text,
        x,
        y,
        (x_offset, height - float(painter.y_to_points(y))),
        ha="left" if is_right else "right",
    )


def _separate_heights(heights: Array, painter: AxesPainter) -> Array:
    """Move the ascending `heights` apart until a line of text fits at each."""
    if not heights.size:
        return heights
    half_line, offsets = painter.font.size / 2, 1.12 * painter.font.size * np.arange(len(heights))
    pushed_up = np.maximum.accumulate(heights - offsets)
    pushed_down = np.minimum.accumulate((heights - offsets)[::-1])[::-1]
    return (
        np.clip((pushed_up + pushed_down) / 2, half_line, painter.height - half_line - offsets[-1])
        + offsets
    )
