"""Drawing of estimates: points with error bars or, for many levels, a line with a band."""

from typing import NamedTuple

import numpy as np

from simstat.charts.facets import sample_evenly
from simstat.core.cell import Array
from simstat.plotting.axes_painter import AxesPainter
from simstat.plotting.scales import CategoricalScale
from simstat.plotting.style import (
    AXIS_COLOUR,
    MUTED_COLOUR,
    SERIES_COLOURS,
    TEXT_COLOUR,
    THEORY_LINE,
    SeriesStyle,
)

CONSTANT_MARK_FRACTION = 0.97  # where a series that is constant in x has its marker
_THEORY_TICK = SeriesStyle(TEXT_COLOUR, "_", size=14, width=1, hollow=True)  # for an isolated level
# In greyscale, where dashes identify series.
_GREY_THEORY = SeriesStyle(AXIS_COLOUR, width=3.5, alpha=0.45)


class EstimateSeries(NamedTuple):
    """One series in one panel, sorted by x."""

    x: Array
    y: Array
    low: Array
    high: Array
    theory: Array
    departs: Array
    verdict: Array


def draw_estimates(
    painter: AxesPainter, points: EstimateSeries, style: SeriesStyle, label: str
) -> None:
    """Draw `points` as error bars, as a curve if dense, or as a constant if x is missing."""
    count = len(points.x)
    if np.isnan(points.x).all():  # the method lacks this setting, so it is constant in x
        constant_series = EstimateSeries(
            painter.x_scale.from_fraction([0, CONSTANT_MARK_FRACTION, 1]),
            *(values[[0, 0, 0]] for values in points[1:]),
        )
        painter.x_offset = 0.0
        _draw_curve(painter, constant_series, style, np.array([False, True, False]), label)
    elif (
        count * 12 > painter.width
        and count > 20
        and not isinstance(painter.x_scale, CategoricalScale)
    ):
        # Markers are staggered between series, so that coinciding curves stay visible.
        stride = max(1, round(count * 30 / painter.width))
        phase = SERIES_COLOURS.index(style.colour) if style.colour in SERIES_COLOURS else 0
        has_marker = (np.arange(count) % stride == phase % stride) | is_isolated(points.y)
        _draw_curve(painter, points, style, has_marker, label)
    else:
        _draw_error_bars(painter, points, style, label)


def _draw_error_bars(
    painter: AxesPainter, points: EstimateSeries, style: SeriesStyle, label: str
) -> None:
    x, y, low, high, theory, departs, verdict = points
    is_categorical = isinstance(painter.x_scale, CategoricalScale)
    has_theory_tick = np.isfinite(theory) & (is_categorical | is_isolated(theory))
    if has_theory_tick.any():
        painter.draw_markers(x[has_theory_tick], theory[has_theory_tick], _THEORY_TICK, zorder=2)
        painter.add_legend_entry("exact theory", "marker", _THEORY_TICK)
    if is_categorical:
        painter.draw_line(x, y, style.copy_with(width=0.9, alpha=0.6))
    else:
        has_theory_line = np.isfinite(theory) & ~has_theory_tick
        _draw_theory_line(painter, x, theory, THEORY_LINE.copy_with(colour=style.colour, width=1.1))
        # Where there is a theory line, a line through the points would hide it.
        is_connected = (
            ~has_theory_line
            | np.r_[~has_theory_line[1:], False]
            | np.r_[False, ~has_theory_line[:-1]]
        )
        is_connected = (is_connected | painter.theme.style.greyscale) & painter.is_in_view(
            x, y
        ).any()
        painter.draw_line(
            x, np.where(is_connected, y, np.nan), style.copy_with(width=1.1, alpha=0.8)
        )
    # An unstable interval is unreliable, and often spans the whole panel.
    for mask, alpha in ((verdict != "unstable", 1), (verdict == "unstable", 0.3)):
        mask &= painter.is_in_view(x, y)
        bar_style = SeriesStyle(style.colour, width=1, alpha=alpha)
        painter.draw_intervals(x[mask], low[mask], x[mask], high[mask], bar_style)
    painter.draw_points(x, y, style, verdict, label=label)
    painter.mark_departures(x, y, departs == 1, style.colour)


def _draw_curve(
    painter: AxesPainter, points: EstimateSeries, style: SeriesStyle, has_marker: Array, label: str
) -> None:
    x, y, low, high, theory, departs, verdict = points
    draw_band(painter, x, np.where(verdict == "unstable", np.nan, low), high, style)
    painter.draw_line(x, y, style.copy_with(width=1.6))
    _draw_theory_line(painter, x, theory, THEORY_LINE.copy_with(width=0.8))
    for is_flagged in (verdict == "unstable", np.isfinite(y) & ~painter.is_in_view(x, y)):
        # Mark the start of each run.
        has_marker = has_marker | (is_flagged & ~np.r_[False, is_flagged[:-1]])
    painter.draw_points(x, y, style.copy_with(size=style.size - 0.6), verdict, has_marker, label)
    painter.mark_departures(x, y, has_marker & (departs == 1), style.colour)


def _draw_theory_line(painter: AxesPainter, x: Array, theory: Array, style: SeriesStyle) -> None:
    if (np.isfinite(theory) & ~is_isolated(theory)).any():
        is_greyscale = painter.theme.style.greyscale
        painter.draw_line(
            x, theory, _GREY_THEORY if is_greyscale else style, zorder=1.5 if is_greyscale else 2.5
        )
        painter.legend["exact theory"] = (
            "line",
            _GREY_THEORY if is_greyscale else THEORY_LINE.copy_with(colour=MUTED_COLOUR),
        )


def is_isolated(values: Array) -> Array:
    """Return a mask of the finite `values` that have no finite neighbour."""
    is_finite = np.r_[False, np.isfinite(values), False]
    return is_finite[1:-1] & ~is_finite[:-2] & ~is_finite[2:]


def draw_band(painter: AxesPainter, x: Array, low: Array, high: Array, style: SeriesStyle) -> None:
    """Fill between `low` and `high` over each run of finite values."""
    for run in np.flatnonzero(np.diff(np.r_[0, np.isfinite(x + low + high), 0])).reshape(-1, 2):
        indices = sample_evenly(range(*run), 120)
        painter.fill_polygon(
            np.r_[x[indices], x[indices][::-1]],
            np.r_[low[indices], high[indices][::-1]],
            style.colour,
            0.17,
        )
