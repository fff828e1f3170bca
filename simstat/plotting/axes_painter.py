"""Drawing primitives on one Matplotlib Axes. Positions are in data coordinates."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Transform, offset_copy

from simstat.core.cell import Array
from simstat.plotting.fonts import Font, escape_text
from simstat.plotting.scales import CategoricalScale, Scale
from simstat.plotting.style import (
    ALERT_COLOUR,
    AXIS_COLOUR,
    BACKGROUND_COLOUR,
    BOUND_LINE,
    MUTED_COLOUR,
    TARGET_LINE,
    TEXT_COLOUR,
    SeriesStyle,
    Theme,
)

Symbol = Literal["line", "marker", "both", "area"]
LegendEntries = dict[str, tuple[Symbol, SeriesStyle]]

ASTERISK_STYLE = SeriesStyle(TEXT_COLOUR, "*", size=5, width=0.7, hollow=True)
_ARROW = Path(
    [(0, 4), (3.4, 0), (1.2, 0), (1.2, -4), (-1.2, -4), (-1.2, 0), (-3.4, 0), (0, 4)], closed=True
)
_CUSTOM_MARKERS: dict[str, Any] = {
    "*": (6, 2, 0),
    **{name: _ARROW.transformed(Affine2D().rotate_deg(90 * i)) for i, name in enumerate("↑←↓→")},
}
# Scale factors that give markers of one nominal size the same visual weight.
_MARKER_SCALE = {"s": 0.88, "D": 0.8, "^": 1.1, "v": 1.1, "<": 1.1, ">": 1.1, "P": 1.2, "X": 1.2}


def build_line_kwargs(theme: Theme, style: SeriesStyle, symbol: Symbol) -> dict[str, Any]:
    """Convert `style` to the keyword arguments of a Line2D."""
    colour = theme.resolve_colour(style.colour)
    kwargs: dict[str, Any] = {"color": colour, "alpha": style.alpha, "linestyle": "none"}
    if symbol in ("line", "both"):
        kwargs |= {
            "linestyle": (0, style.dashes) if style.dashes else "-",
            "linewidth": style.width,
        }
    if symbol in ("marker", "both"):
        kwargs |= {
            "marker": _CUSTOM_MARKERS.get(style.marker, style.marker),
            "markersize": style.size * _MARKER_SCALE.get(style.marker, 1),
            "markeredgewidth": min(style.width, 1) if style.hollow else 0,
            # A ring is transparent; a hollow marker hides the line under it.
            "markerfacecolor": colour
            if not style.hollow
            else "none"
            if style.size > 8
            else BACKGROUND_COLOUR,
        }
    return kwargs


@dataclass
class AxesPainter:
    """Draws lines, markers and text on one Axes, and collects legend entries and notes."""

    ax: Axes
    x_scale: Scale
    y_scale: Scale
    width: float  # in points
    height: float
    theme: Theme
    legend: LegendEntries  # shared by a figure's painters, which add entries
    notes: list[str]  # also shared; appended to the figure's key
    x_offset: float = 0.0  # horizontal dodge in points; it leaves the data unchanged
    series_ids: tuple[str, ...] = ()  # of the legend entries that hide what is drawn next

    @property
    def gid(self) -> str | None:
        """The SVG group id of the next artist, which `minify_svg` turns into `data-series`."""
        return f"series-{' '.join(self.series_ids)}" if self.series_ids else None

    @property
    def font(self) -> Font:
        return Font(self.theme.style.font_size)

    def x_to_points(self, x: Any) -> Array:
        """Convert `x` to points from the left edge."""
        return self.x_scale.to_fraction(x) * self.width

    def y_to_points(self, y: Any) -> Array:
        """Convert `y` to points from the bottom edge."""
        fraction = self.y_scale.to_fraction(y)
        return (
            1 - fraction if isinstance(self.y_scale, CategoricalScale) else fraction
        ) * self.height

    def is_in_view(self, x: Array, y: Array) -> Array:
        """Return a mask of the points that lie within the axis limits."""
        return (np.abs(self.x_scale.to_fraction(x) - 0.5) <= 0.502) & (
            np.abs(self.y_scale.to_fraction(y) - 0.5) <= 0.502
        )

    def add_legend_entry(self, text: str, symbol: Symbol, style: SeriesStyle) -> None:
        """Add an entry for `text`, unless it is empty or already in the legend."""
        if text:
            self.legend.setdefault(text, (symbol, style))

    def draw_line(
        self, x: Any, y: Any, style: SeriesStyle, zorder: float = 2, **kwargs: Any
    ) -> None:
        """Draw a line, with a gap at each missing value."""
        is_finite = np.isfinite(np.add(x, y))
        if (is_finite[1:] & is_finite[:-1]).any():
            self._add_line(x, y, build_line_kwargs(self.theme, style, "line") | kwargs, zorder)

    def draw_segments(
        self, x0: Any, y0: Any, x1: Any, y1: Any, style: SeriesStyle, zorder: float = 2
    ) -> None:
        endpoints = np.array(
            np.broadcast_arrays(*map(np.atleast_1d, (x0, x1, np.nan, y0, y1, np.nan)))
        )
        self.draw_line(endpoints[:3].T.ravel(), endpoints[3:].T.ravel(), style, zorder)

    def draw_horizontal_line(self, y: float, style: SeriesStyle, zorder: float = 1.2) -> None:
        if np.isfinite(y):
            kwargs = build_line_kwargs(self.theme, style, "line")
            self.ax.axhline(y, zorder=zorder, gid=self.gid, **kwargs)

    def draw_vertical_lines(self, x: Any, style: SeriesStyle, zorder: float = 1.2) -> None:
        x = np.atleast_1d(x)
        for value in np.unique(x[np.isfinite(x)]):
            kwargs = build_line_kwargs(self.theme, style, "line")
            self.ax.axvline(value, zorder=zorder, gid=self.gid, **kwargs)

    def draw_targets(self, values: Array, on_x_axis: bool) -> None:
        """Draw a line at each target value. A line at 0 gets no legend entry."""
        for value in np.unique(values[np.isfinite(values)]):
            style = TARGET_LINE if value else SeriesStyle(AXIS_COLOUR, width=0.8)
            (self.draw_vertical_lines if on_x_axis else self.draw_horizontal_line)(value, style)
            self.add_legend_entry("target" if value else "", "line", style)

    def draw_bounds(self, values: Array, on_x_axis: bool) -> None:
        for value in np.unique(values[np.isfinite(values)]):
            (self.draw_vertical_lines if on_x_axis else self.draw_horizontal_line)(
                value, BOUND_LINE
            )
            self.add_legend_entry("bound", "line", BOUND_LINE)

    def fill_polygon(self, x: Any, y: Any, colour: str, alpha: float, zorder: float = 1) -> None:
        fill_colour = self.theme.resolve_colour(colour)
        self.ax.add_artist(
            Polygon(
                np.c_[x, y], facecolor=fill_colour, alpha=alpha, lw=0, zorder=zorder, gid=self.gid
            )
        )

    def draw_markers(
        self, x: Any, y: Any, style: SeriesStyle, zorder: float = 4, **kwargs: Any
    ) -> None:
        if np.size(x):
            self._add_line(x, y, build_line_kwargs(self.theme, style, "marker") | kwargs, zorder)

    def draw_dots(self, x: Array, y: Array, style: SeriesStyle) -> None:
        """Draw many small points, always as circles, which minimises the file size."""
        self.draw_markers(
            *_select_points(self.is_in_view(x, y), x, y), style.copy_with(marker="o"), zorder=3
        )

    def draw_text(self, text: str, x: float, y: float, offset: Any = (0, 0), **kwargs: Any) -> None:
        """Draw `text` vertically centred on (`x`, `y`), displaced by `offset` points."""
        text_options = {
            "va": "center",
            "transform": self.make_offset_transform(*offset),
            "zorder": 9,
            **kwargs,
        }
        self.ax.text(x, y, escape_text(text), gid=self.gid, **text_options)

    def make_offset_transform(self, dx: float, dy: float = 0) -> Transform:
        """Return the data transform, translated by (`dx`, `dy`) points."""
        if not dx and not dy:
            return self.ax.transData
        return offset_copy(self.ax.transData, self.ax.get_figure(root=True), dx, dy, "points")

    def draw_points(
        self,
        x: Array,
        y: Array,
        style: SeriesStyle,
        verdicts: Any = "",
        has_marker: Any = True,
        label: str = "",
    ) -> None:
        """Draw a marker at each point where `has_marker` is true.

        Unstable points are hollow, points that disagree with theory are ringed, and
        out-of-range points become arrows at the edge.
        """
        in_view, verdicts = self.is_in_view(x, y), np.broadcast_to(verdicts, x.shape)
        is_unstable, disagrees = verdicts == "unstable", verdicts == "disagrees"
        self.draw_markers(
            *_select_points(in_view & has_marker & ~is_unstable, x, y),
            style,
            label=escape_text(label),
        )
        ring_style = SeriesStyle(ALERT_COLOUR, size=10, hollow=True)
        for mask, text, marker_style, legend_style in (
            (
                in_view & is_unstable & has_marker,
                "unstable",
                style.copy_with(hollow=True),
                SeriesStyle(MUTED_COLOUR, hollow=True),
            ),
            (in_view & disagrees, "disagrees with theory", ring_style, ring_style),
        ):
            if mask.any():
                self.draw_markers(*_select_points(mask, x, y), marker_style, zorder=5)
                self.add_legend_entry(text, "marker", legend_style)
        self.mark_out_of_range(*_select_points(has_marker & ~is_unstable, x, y), style)
        self.mark_out_of_range(
            *_select_points(has_marker & is_unstable, x, y), style, is_unstable=True
        )

    def mark_departures(self, x: Array, y: Array, departs: Array, colour: str) -> None:
        """Draw an asterisk by each estimate that differs significantly from its target."""
        if (marked := departs & self.is_in_view(x, y)).any():
            transform = self.make_offset_transform(self.x_offset + 5, 3.5)
            asterisk_style = ASTERISK_STYLE.copy_with(colour=colour)
            self.draw_markers(
                x[marked], y[marked], asterisk_style, 6, transform=transform, clip_on=False
            )
            self.add_legend_entry("off its target", "marker", ASTERISK_STYLE)

    def mark_out_of_range(
        self, x: Array, y: Array, style: SeriesStyle, is_unstable: bool = False
    ) -> None:
        """Draw an arrow at the edge for each point outside the axis limits."""
        arrow_style = SeriesStyle(MUTED_COLOUR, "↑", size=7, hollow=is_unstable)
        if self._draw_edge_markers(x, y, "↑↓←→", arrow_style.copy_with(colour=style.colour), 4):
            self.add_legend_entry(
                "unstable" if is_unstable else "", "marker", SeriesStyle(MUTED_COLOUR, hollow=True)
            )
            self.add_legend_entry("off the scale", "marker", arrow_style)
            self.notes.append("Arrows point to values off the scale.")

    def draw_intervals(self, x0: Any, y0: Any, x1: Any, y1: Any, style: SeriesStyle) -> None:
        """Draw interval bars, with an arrowhead where one crosses the axis limits."""
        self.draw_segments(x0, y0, x1, y1, style, zorder=3)
        arrowhead_style = SeriesStyle(style.colour, size=3.6 + style.width / 2, alpha=style.alpha)
        if self._draw_edge_markers(np.r_[x0, x1], np.r_[y0, y1], "^v<>", arrowhead_style, 2):
            self.notes.append("A bar that ends in an arrowhead runs on past the edge.")

    def _draw_edge_markers(
        self, x: Array, y: Array, shapes: str, style: SeriesStyle, inset: float
    ) -> bool:
        """Mark out-of-range points at the edge, and return whether there are any.

        `shapes` has the markers for the top, bottom, left and right edges.
        """
        is_outside = ~np.isnan(x + y) & ~self.is_in_view(x, y)
        if not is_outside.any():
            return False
        x_fraction, y_fraction = self.x_scale.to_fraction(x), self.y_scale.to_fraction(y)
        dx, dy = inset / self.width, inset / self.height
        edge = np.clip(x_fraction, dx, 1 - dx), np.clip(y_fraction, dy, 1 - dy)
        for shape, is_beyond_edge in zip(
            shapes, (y_fraction > 1, y_fraction < 0, x_fraction < 0, x_fraction > 1), strict=True
        ):
            edge_x, edge_y = np.unique(
                np.round(_select_points(is_outside & is_beyond_edge, *edge), 3), axis=1
            )
            self.draw_markers(
                self.x_scale.from_fraction(edge_x),
                self.y_scale.from_fraction(edge_y),
                style.copy_with(marker=shape),
            )
        return True

    def _add_line(self, x: Any, y: Any, kwargs: dict[str, Any], zorder: float) -> None:
        kwargs.setdefault("transform", self.make_offset_transform(self.x_offset))
        self.ax.add_line(Line2D(x, y, zorder=zorder, gid=self.gid, **kwargs))


def _select_points(mask: Any, x: Array, y: Array) -> tuple[Array, Array]:
    mask = np.broadcast_to(mask, x.shape)
    return x[mask], y[mask]
