"""Placement of labels near points and lines, avoiding the data, other labels and the edges."""

from dataclasses import dataclass, field

import numpy as np
from matplotlib.transforms import Bbox

from simstat.core.cell import Array
from simstat.plotting.axes_painter import AxesPainter
from simstat.plotting.style import AXIS_COLOUR, SeriesStyle


@dataclass
class LabelPlacer:
    """Places the labels of one panel. Positions are in points from its bottom left."""

    painter: AxesPainter
    label_boxes: list[Bbox] = field(default_factory=list)
    obstacles: list[Array] = field(default_factory=list)

    def add_obstacle(self, x: Array, y: Array, is_line: bool) -> None:
        """Register points, or a line through them if `is_line`, for labels to avoid."""
        self.obstacles.append(np.array(interpolate_line(x, y) if is_line else (x, y)))

    def add_label(self, text: str, x: Array, y: Array, colour: str) -> None:
        """Draw `text` near the anchor in (`x`, `y`) that gives the least overlap."""
        painter, font = self.painter, self.painter.font
        text = font.wrap_text(text, 0.6 * painter.width)
        width, height = font.measure_width(text) + 2, font.measure_height(text) - 1
        y_offsets = (0, 0.8, -0.8) if len(x) > 1 else (0, 1.3, -1.3, 2.3, -2.3, 3.3, -3.3)
        candidates = [
            (
                Bbox.from_bounds(left, anchor_y + height * (y_offset - 0.5), width, height),
                anchor_x,
                anchor_y,
            )
            for y_offset in y_offsets
            for anchor_x, anchor_y in zip(x, y, strict=True)
            for left in (anchor_x + 5.5, anchor_x - 5.5 - width, anchor_x - width / 2)
        ]
        obstacles = np.hstack([np.empty((2, 0)), *self.obstacles])
        box, anchor_x, anchor_y = min(
            candidates, key=lambda candidate: self._compute_overlap_cost(candidate[0], obstacles)
        )
        self.label_boxes.append(box)
        centre_y, anchor = (box.y0 + box.y1) / 2, self._points_to_data(anchor_x, anchor_y)
        if abs(centre_y - anchor_y) > height:
            leader_end = self._points_to_data(
                np.clip(anchor_x, box.x0, box.x1), np.clip(anchor_y, box.y0, box.y1)
            )
            painter.draw_segments(*anchor, *leader_end, SeriesStyle(AXIS_COLOUR, width=0.5))
        painter.draw_text(
            text,
            *anchor,
            (box.x0 + 1 - anchor_x, centre_y - anchor_y),
            color=painter.theme.resolve_colour(colour),
        )

    def _points_to_data(self, x: float, y: float) -> tuple[float, float]:
        painter = self.painter
        return float(painter.x_scale.from_fraction(x / painter.width)), float(
            painter.y_scale.from_fraction(y / painter.height)
        )

    def _compute_overlap_cost(self, box: Bbox, obstacles: Array) -> float:
        (left, bottom), (right, top) = box.get_points()

        def compute_overlap_area(x0: float, y0: float, x1: float, y1: float) -> float:
            return float(
                max(min(right, x1) - max(left, x0), 0) * max(min(top, y1) - max(bottom, y0), 0)
            )

        outside_area = (right - left) * (top - bottom) - compute_overlap_area(
            0, 0, self.painter.width, self.painter.height
        )
        x, y = obstacles
        is_covered = (x > left - 3) & (x < right + 3) & (y > bottom - 3) & (y < top + 3)
        label_overlap = sum(compute_overlap_area(*other.extents) for other in self.label_boxes)
        return round(float(3 * outside_area + 3 * label_overlap + 10 * is_covered.sum()), 3)


def interpolate_line(x: Array, y: Array) -> tuple[Array, Array]:
    """Return 120 points along the line through the finite (`x`, `y`), evenly spaced in x."""
    finite_indices = np.flatnonzero(np.isfinite(x + y))
    finite_indices = finite_indices[np.argsort(x[finite_indices])]
    if not finite_indices.size:
        return x[finite_indices], y[finite_indices]
    x_grid = np.linspace(x[finite_indices[0]], x[finite_indices[-1]], 120)
    return x_grid, np.interp(x_grid, x[finite_indices], y[finite_indices])
