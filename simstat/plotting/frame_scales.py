"""Common axis limits for the frames of a slider, so that the data move and the axes do not."""

from collections.abc import Sequence
from dataclasses import replace

from simstat.plotting.layout import PanelGrid
from simstat.plotting.scales import NumericScale, Scale

MAX_RANGE_RATIO = 20  # beyond this, common limits would make the narrowest frame unreadable


def share_scales(grids: Sequence[PanelGrid]) -> None:
    """Give each panel the same limits in all `grids`, if they have equally many panels."""
    if len({len(grid.panels) for grid in grids}) != 1:
        return
    shared_panels = []
    for panels in zip(*(grid.panels for grid in grids), strict=True):
        x_scales = _unite_limits([panel.x_scale for panel in panels])
        y_scales = _unite_limits([panel.y_scale for panel in panels])
        shared_panels.append(
            [
                replace(panel, x_scale=x_scale, y_scale=y_scale)
                for panel, x_scale, y_scale in zip(panels, x_scales, y_scales, strict=True)
            ]
        )
    for grid, grid_panels in zip(grids, zip(*shared_panels, strict=True), strict=True):
        grid.panels = grid_panels


def _unite_limits(scales: Sequence[Scale]) -> Sequence[Scale]:
    """Return `scales` with the union of their limits, or unchanged if they are not alike."""
    numeric = [scale for scale in scales if isinstance(scale, NumericScale)]
    variants = {(scale.is_log, scale.linear_range, scale.tick_range) for scale in numeric}
    if len(numeric) < len(scales) or len(variants) != 1:
        return scales
    low, high = min(scale.low for scale in numeric), max(scale.high for scale in numeric)
    if high - low > MAX_RANGE_RATIO * min(scale.high - scale.low for scale in numeric):
        return scales
    return [replace(scale, low=low, high=high) for scale in numeric]
