"""Grid layout of Matplotlib Axes, computed from the measured size of their text.

Matplotlib's layout engines draw a figure several times to compute the same positions.
Lengths are in points, from the figure's bottom left.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend as KeyArtist
from matplotlib.transforms import Bbox

from simstat.charts.facets import GroupKey
from simstat.plotting.axes_painter import AxesPainter, LegendEntries
from simstat.plotting.fonts import Font, escape_text
from simstat.plotting.legend import HANDLE_LENGTH, HANDLE_PAD, add_legend
from simstat.plotting.render_context import RenderContext
from simstat.plotting.scales import CategoricalScale, Scale
from simstat.plotting.ticks import Ticks, choose_ticks

FULL_WIDTH = 58.0  # in ems: at 9 points, the text width of a two-column journal
SINGLE_PANEL_WIDTH = 35.5  # ems; fits a phone screen, with the legend to its right
MIN_PANEL_WIDTH = 12.5  # ems, including tick labels
FIGURE_MARGIN = 3.0  # points
TICK_PAD = 4.0
Tile = list[tuple[str, Bbox]]  # (SVG group id, view box) pairs, side by side on a phone


@dataclass(frozen=True)
class Panel:
    """The key, scales and drawing callback of one panel."""

    key: GroupKey
    x_scale: Scale
    y_scale: Scale
    draw: Callable[[AxesPainter], None]


@dataclass
class PanelGrid:
    """The panels of a chart and their layout options."""

    panels: Sequence[Panel]
    max_columns: int  # an upper bound
    x_label: str = ""
    y_label: str = ""
    legend: LegendEntries = field(default_factory=dict)  # extended while drawing
    height: float | None = None  # of a panel; by default derived from the width
    aspect: float | None = None
    footer_height: float = 0.0  # height reserved under each panel for its painter
    is_wide: bool = False  # a single panel uses the full width
    has_grid_lines: bool = True
    draw_colour_bar: Callable[[Axes], None] | None = None  # replaces the legend


def choose_column_count(panels: Sequence[GroupKey], max_columns: int = 4) -> int:
    """Return the number of grid columns, preferring the level count of the last facet."""
    count, group_sizes = len(panels), set(Counter(key[:-1] for key in panels).values())
    inner_level_count = (
        group_sizes.pop() if len(group_sizes) == 1 else len({key[-1:] for key in panels})
    )
    if (
        2 <= inner_level_count <= max_columns
        and count > inner_level_count
        and count % inner_level_count == 0
        and count <= 6 * inner_level_count
    ):
        return inner_level_count
    return min(max_columns, count if count <= 3 else 2 if count == 4 else 3 if count <= 12 else 4)


def get_figure_width(context: RenderContext) -> float:
    return context.width or FULL_WIDTH * context.theme.style.font_size


def estimate_panel_width(context: RenderContext, panels: Sequence[GroupKey]) -> float:
    """Estimate the width of a panel's axes before its ticks are known."""
    em = context.theme.style.font_size
    figure_width = (
        SINGLE_PANEL_WIDTH * em
        if len(panels) == 1 and not context.width
        else get_figure_width(context)
    )
    return max(figure_width / choose_column_count(panels), MIN_PANEL_WIDTH * em) - 5 * em


def lay_out_figure(grid: PanelGrid, context: RenderContext) -> tuple[Figure, list[Tile]]:
    """Draw `grid`, and return the figure and its tiles for narrow screens."""
    layout = _Layout(grid, context)
    figure, bottom = layout.figure, 0.0
    for first_index in range(0, len(grid.panels), layout.column_count):
        bottom = layout.add_row(first_index, bottom)
    width, legend_height = layout.add_legend(-bottom)
    figure.set_size_inches(width / 72, (legend_height - bottom + 2 * FIGURE_MARGIN) / 72)
    for artist, box in layout.placements:
        position = (
            box.translated(0, FIGURE_MARGIN - bottom)
            .transformed(figure.transFigure.inverted())
            .frozen()
        )
        if isinstance(artist, Axes):
            artist.set_position(position)
        else:
            artist.set_bbox_to_anchor(position)
    figure.set_dpi(100)
    return figure, [
        [(n, b.translated(0, FIGURE_MARGIN - bottom)) for n, b in t] for t in layout.tiles
    ]


class _MeasuringRenderer(RendererAgg):
    """Measures text without rasterising it."""

    def draw_text(self, *arguments: Any, **options: Any) -> None:
        pass


class _Layout:
    """The dimensions shared by all panels. The origin is the top left of the first row."""

    def __init__(self, grid: PanelGrid, context: RenderContext) -> None:
        self.grid, self.theme, self.figure = grid, context.theme, Figure(dpi=72)
        self.placements: list[tuple[Axes | KeyArtist, Bbox]] = []
        self.tiles: list[Tile] = []
        self.notes = context.notes
        self.titles = context.format_panel_titles([panel.key for panel in grid.panels])
        self.font = font = Font(context.theme.style.font_size)
        self.has_side_legend = len(grid.panels) == 1 and not (grid.is_wide or context.width)
        self.width = (
            SINGLE_PANEL_WIDTH * font.size if self.has_side_legend else get_figure_width(context)
        )
        # Categorical y labels are the same in every panel, so only the first column shows them.
        self.shares_y_labels = isinstance(grid.panels[0].y_scale, CategoricalScale)
        for column_count in range(grid.max_columns, 0, -1):
            self._compute_dimensions(column_count)
            if (
                self.axes_width + self.left_pad + self.right_pad
                >= (9 if self.shares_y_labels else MIN_PANEL_WIDTH) * font.size
            ):
                break

    def _compute_dimensions(self, column_count: int) -> None:
        grid, font, self.column_count = self.grid, self.font, column_count
        column_width = self.width / column_count
        is_single_row = len(grid.panels) <= column_count
        height = (grid.aspect or (0.68 if is_single_row else 0.58)) * column_width
        min_height = (15 if is_single_row and not grid.aspect else 9.5) * font.size
        self.axes_height = grid.height or max(min(height, 26 * font.size), min_height)
        self.y_ticks = [
            choose_ticks(panel.y_scale, self.axes_height, font, is_horizontal=False)
            for panel in grid.panels
        ]
        self.y_label = font.wrap_text(
            grid.y_label, max(self.axes_height + font.size, 10 * font.size)
        )
        self.left_margin = FIGURE_MARGIN + (
            font.measure_height(self.y_label) + 3 if self.y_label else 0
        )
        label_width = max(
            (font.measure_width(text) for axis_ticks in self.y_ticks for text in axis_ticks.labels),
            default=0,
        )
        self.gutter = label_width + TICK_PAD + 1
        self.left_pad = 0.0
        self.right_pad = 0.6 * font.size
        for _ in range(2):  # ticks and axes width depend on each other, through the overhang
            self.left_pad = max(
                self.left_pad, 0.5 * font.size if self.shares_y_labels else self.gutter
            )
            available_width = self.width - self.left_margin - self.gutter + self.left_pad
            self.axes_width = max(
                available_width / column_count - self.left_pad - self.right_pad, 2 * font.size
            )
            self.x_ticks = [
                choose_ticks(panel.x_scale, self.axes_width, font, is_horizontal=True)
                for panel in grid.panels
            ]
            left_overhang, right_overhang = map(
                max,
                zip(
                    *(t.measure_overhang(font, self.axes_width) for t in self.x_ticks), strict=True
                ),
            )
            self.left_pad = max(self.left_pad, left_overhang + 2)
            self.right_pad = max(self.right_pad, right_overhang + FIGURE_MARGIN)
            self.gutter = max(self.gutter, left_overhang + 2)

    def add_row(self, first_index: int, top: float) -> float:
        """Draw the row of panels that starts at `first_index`, and return its bottom."""
        font, grid, bold = self.font, self.grid, Font(self.font.size, bold=True)
        row = range(first_index, min(first_index + self.column_count, len(grid.panels)))
        titles = [
            bold.wrap_text(self.titles[i], self.axes_width + self.right_pad - FIGURE_MARGIN)
            for i in row
        ]
        axes_bottom = (
            top - max(map(font.measure_height, titles)) - 0.7 * font.size - self.axes_height
        )
        bottom_pad = (
            grid.footer_height
            + TICK_PAD
            + max(self.x_ticks[i].measure_height(font) for i in row)
            + 2
        )
        x_label = font.wrap_text(grid.x_label, self.axes_width + self.right_pad)
        for column, (i, title) in enumerate(zip(row, titles, strict=True)):
            left = (
                self.left_margin
                + self.gutter
                + column * (self.axes_width + self.left_pad + self.right_pad)
            )
            ax = self._create_axes(i, title)
            if i + self.column_count >= len(grid.panels):
                ax.set_xlabel(escape_text(x_label))
                ax.xaxis.set_label_coords(0.5, -(bottom_pad + 1) / self.axes_height)
            if not column:
                ax.set_ylabel(escape_text(self.y_label))
                ax.yaxis.set_label_coords(-(self.gutter + 3) / self.axes_width, 0.5)
            self.placements.append(
                (ax, Bbox.from_bounds(left, axes_bottom, self.axes_width, self.axes_height))
            )
            label_width = self.left_pad if column else self.gutter
            panel_box = Bbox(
                [
                    [left - label_width, axes_bottom - bottom_pad],
                    [left + self.axes_width + self.right_pad, top],
                ]
            )
            label_box = Bbox(
                [
                    [self.left_margin, panel_box.y0],
                    [self.left_margin + self.gutter - TICK_PAD + 1, top],
                ]
            )
            tile = (
                [(f"part-{first_index + 1}", label_box)] if self.shares_y_labels and column else []
            )
            self.tiles.append([*tile, (f"part-{i + 1}", panel_box)])
        has_x_label = row[-1] + self.column_count >= len(grid.panels)
        is_last_row = row[-1] + 1 == len(grid.panels)
        return (
            axes_bottom
            - bottom_pad
            - (font.measure_height(x_label) + 1 if has_x_label else 0)
            - (0 if is_last_row else 5)
        )

    def _create_axes(self, index: int, title: str) -> Axes:
        grid, panel = self.grid, self.grid.panels[index]
        ax = self.figure.add_axes((0, 0, 1, 1), gid=f"part-{index + 1}", label=f"panel {index + 1}")
        ax.patch.set_visible(False)
        ax.spines["bottom"].set_visible(grid.has_grid_lines)
        for axis_name, axis_ticks in (("x", self.x_ticks[index]), ("y", self.y_ticks[index])):
            self._style_axis(
                ax,
                axis_name,
                axis_ticks,
                has_labels=axis_name == "x"
                or not (self.shares_y_labels and index % self.column_count),
            )
            axis_ticks.apply_to_axes(ax, axis_name)
        ax.set_title(escape_text(title), x=0, ha="left")
        size = self.axes_width, self.axes_height
        panel.draw(
            AxesPainter(
                ax, panel.x_scale, panel.y_scale, *size, self.theme, grid.legend, self.notes
            )
        )
        return ax

    def _style_axis(self, ax: Axes, axis_name: str, axis_ticks: Ticks, has_labels: bool) -> None:
        axis = ax.xaxis if axis_name == "x" else ax.yaxis
        pad = TICK_PAD + (self.grid.footer_height if axis_name == "x" else 0)
        has_grid_lines = self.grid.has_grid_lines and not isinstance(
            axis_ticks.scale, CategoricalScale
        )
        axis.set_tick_params(pad=pad, gridOn=has_grid_lines, label1On=has_labels)

    def add_legend(self, grid_height: float) -> tuple[float, float]:
        """Add the legend or colour bar.

        Return the figure's width and the height added above the panels.
        """
        em, left = self.font.size, self.left_margin + min(self.gutter, 4 * self.font.size)
        if self.grid.draw_colour_bar:
            bar = Bbox.from_bounds(
                left + em, 2 * em, min(22 * em, self.width - left - 4 * em), 0.8 * em
            )
            ax = self.figure.add_axes((0, 0, 1, 1), gid="part-legend")
            self.grid.draw_colour_bar(ax)
            self.placements.append((ax, bar))
            self.tiles.append([("part-legend", bar.padded(2 * em))])
            return self.width, 4.4 * em
        if not self.grid.legend:
            return self.width, 0
        is_at_side = self.has_side_legend and len(self.grid.legend) * 1.5 * em < grid_height
        max_width = (
            (FULL_WIDTH - SINGLE_PANEL_WIDTH - 1) * em
            if is_at_side
            else self.width - left - FIGURE_MARGIN
        )
        artist = add_legend(
            self.figure, self.grid.legend, self.theme, max_width, is_horizontal=not is_at_side
        )
        renderer = _MeasuringRenderer(1, 1, 72)  # type: ignore[no-untyped-call]
        artist.draw(renderer)  # positions the legend's entries
        box = artist.get_window_extent(renderer)
        corner = (self.width + em / 2, -em) if is_at_side else (left, box.height + em / 2)
        self.placements.append((artist, Bbox.from_bounds(*corner, 0, 0)))
        for text in artist.get_texts():
            text_box = text.get_window_extent(renderer).translated(
                corner[0] - box.x0, corner[1] - box.y1
            )
            corners = [
                [text_box.x0 - (HANDLE_LENGTH + HANDLE_PAD) * em - 1, text_box.y0 - 2],
                [text_box.x1 + em / 2, text_box.y1 + 2],
            ]
            self.tiles.append([("part-legend", Bbox(corners))])
        if is_at_side:
            return corner[0] + box.width + 2 * FIGURE_MARGIN, 0
        return self.width, corner[1]
