"""Rendering of a chart as a Matplotlib figure and as image files."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from simstat.charts import specs
from simstat.core.compression import compress_json
from simstat.plotting import blocks, comparisons, fonts, heat_map, marks, replications, svg
from simstat.plotting.layout import PanelGrid, Tile, lay_out_figure
from simstat.plotting.plot import build_plot_grid
from simstat.plotting.render_context import RenderContext
from simstat.plotting.rendered_figure import FigureParts, RenderedImage
from simstat.plotting.style import AXIS_COLOUR, GRID_COLOUR, MUTED_COLOUR, TEXT_COLOUR, Theme

_GRID_BUILDERS: dict[type, Callable[[Any, RenderContext], PanelGrid | None]] = {
    specs.Plot: build_plot_grid,
    specs.Lollipop: comparisons.build_lollipop_grid,
    specs.NestedLoop: comparisons.build_nested_loop_grid,
    specs.HeatMap: heat_map.build_heat_map_grid,
    specs.Blocks: blocks.build_blocks_grid,
    specs.ZipPlot: replications.build_zip_plot_grid,
    specs.StripPlot: replications.build_strip_plot_grid,
    specs.PairsPlot: replications.build_pairs_plot_grid,
}
# Fixed ids and no dates make the output reproducible. SVG keeps text as text, so that the reader's
# fonts render any script. PDF embeds TrueType fonts, as journals require.
_EXPORT_RC_PARAMS = {"svg.hashsalt": "simstat", "svg.fonttype": "none", "pdf.fonttype": 42}
_METADATA: dict[str, dict[str, None]] = {
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
    "pdf": {"CreationDate": None},
}


def build_figure(chart: specs.Chart, context: RenderContext) -> Figure | None:
    """Return `chart` as a Matplotlib figure, or None if it has no finite value."""
    if (grid := build_grid(chart, context)) is None:
        return None
    with _apply_theme(context.theme):
        figure, _ = lay_out_figure(grid, context)
        figure.draw_without_rendering()  # ticks are created lazily, with the current rcParams
        return figure


def build_grid(chart: specs.Chart, context: RenderContext) -> PanelGrid | None:
    """Return the panels and scales of `chart`, or None if it has no finite value."""
    with _apply_theme(context.theme):
        return _GRID_BUILDERS[type(chart)](chart, context)


def render_grid(
    grid: PanelGrid | None, context: RenderContext, formats: Sequence[str]
) -> RenderedImage:
    """Render `grid` as inline SVG for the page, and as a file in each of `formats`."""
    if grid is None:
        return RenderedImage()
    with _apply_theme(context.theme), warnings.catch_warnings():
        if set(formats) <= {"svg"}:  # the reader's fonts render SVG text
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, tiles = lay_out_figure(grid, context)
        text = svg.minify_svg(_export_figure(figure, "svg").decode())
        files = {
            file_format: text.encode()
            if file_format == "svg"
            else _export_figure(figure, file_format)
            for file_format in formats
        }
    parts = FigureParts(
        _compute_view_boxes(tiles, 72 * figure.get_figheight()),
        (grid.x_label, grid.y_label),
        has_estimates=any("mcse" in group["fields"] for group in context.marks),
        subsampled_columns=tuple(dict.fromkeys(context.subsampled_columns)),
    )
    data_attributes = {
        "tiles": parts.tiles,
        "axes": parts.axis_labels,
        "legend": [[marks.make_series_id(label), label] for label in grid.legend],
        "marks": compress_json({"panels": _compute_axes_boxes(figure), "groups": context.marks}),
    }
    inline_svg = svg.make_inline_svg(text, data_attributes, context.theme.style.font_size)
    return RenderedImage(inline_svg, files, tuple(dict.fromkeys(context.notes)), parts)


@contextmanager
def _apply_theme(theme: Theme) -> Iterator[None]:
    text_colour, muted_colour, axis_colour, grid_colour = map(
        theme.resolve_colour, (TEXT_COLOUR, MUTED_COLOUR, AXIS_COLOUR, GRID_COLOUR)
    )
    rc_params: dict[Any, Any] = {
        **_EXPORT_RC_PARAMS, "font.family": fonts.find_font_families(),
        "font.size": theme.style.font_size,
        "text.color": text_colour, "axes.labelcolor": text_colour,
        "axes.edgecolor": axis_colour, "axes.linewidth": 0.7,
        "axes.titlesize": "medium", "axes.titleweight": "bold", "axes.titley": 1.0,
        "axes.titlepad": 0.6 * theme.style.font_size, "axes.axisbelow": True,
        **{f"axes.spines.{side}": False for side in ("left", "top", "right")},
        "xtick.bottom": False, "ytick.left": False, "xtick.major.size": 0, "ytick.major.size": 0,
        "xtick.color": axis_colour,
        "xtick.labelcolor": muted_colour, "ytick.labelcolor": muted_colour,
        "grid.color": grid_colour, "grid.linewidth": 0.6, "lines.solid_capstyle": "butt",
        "path.simplify_threshold": 0.3, "text.hinting": "no_hinting",
    }  # fmt: skip
    with matplotlib.rc_context(), np.errstate(all="ignore"):
        matplotlib.rcdefaults()  # a user's matplotlibrc must not change the report
        matplotlib.rcParams.update(rc_params)
        yield


def _export_figure(figure: Figure, file_format: str) -> bytes:
    stream = io.BytesIO()
    figure.savefig(stream, format=file_format, dpi=300, metadata=_METADATA.get(file_format))
    return stream.getvalue()


def _compute_axes_boxes(figure: Figure) -> dict[str | None, list[float]]:
    """Return the left, top, width and height of each Axes in SVG coordinates, by group id."""
    size = np.tile(72 * figure.get_size_inches(), 2)
    boxes = {ax.get_gid(): ax.get_position() for ax in figure.axes}
    return {
        gid: (size * [box.x0, 1 - box.y1, box.width, box.height]).round(1).tolist()
        for gid, box in boxes.items()
    }


def _compute_view_boxes(tiles: Sequence[Tile], height: float) -> list[list[list[Any]]]:
    """Return the SVG group ids and view boxes of each tile, with y measured from the top."""
    return [
        [
            [name, *np.round([b.x0, height - b.y1, b.width, b.height], 1).tolist()]
            for name, b in tile
        ]
        for tile in tiles
    ]
