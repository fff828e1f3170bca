"""Legend layout, in as many columns as fit. Lengths are in points."""

import math
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.legend import Legend as KeyArtist
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from simstat.plotting.axes_painter import LegendEntries, Symbol, build_line_kwargs
from simstat.plotting.fonts import Font, escape_text
from simstat.plotting.style import SeriesStyle, Theme

HANDLE_LENGTH, HANDLE_PAD, COLUMN_SPACING = 2.6, 0.5, 1.2  # in ems


def add_legend(
    figure: Figure, legend: LegendEntries, theme: Theme, max_width: float, is_horizontal: bool
) -> KeyArtist:
    """Add `legend` to `figure` within `max_width`, in one column unless `is_horizontal`."""
    font = Font(theme.style.font_size)
    labels = [
        font.wrap_text(
            text, min(max_width, 32 * font.size) - (HANDLE_LENGTH + HANDLE_PAD) * font.size
        )
        for text in legend
    ]
    counts = range(len(labels), 0, -1) if is_horizontal else [1]
    column_count = next(
        (count for count in counts if _measure_legend_width(labels, count, font) <= max_width), 1
    )
    artist = figure.legend(
        [_create_handle(theme, *entry) for entry in legend.values()],
        [escape_text(text) for text in labels],
        loc="upper left", ncols=_minimise_column_count(len(labels), column_count),
        frameon=False, borderpad=0, borderaxespad=0, labelspacing=0.45,
        handlelength=HANDLE_LENGTH, handletextpad=HANDLE_PAD, columnspacing=COLUMN_SPACING,
    )  # fmt: skip
    artist.set_gid("part-legend")
    return artist


def _minimise_column_count(entry_count: int, column_count: int) -> int:
    """Return the smallest column count that needs no more rows than `column_count` does."""
    return math.ceil(entry_count / math.ceil(entry_count / column_count))


def _measure_legend_width(labels: Sequence[str], column_count: int, font: Font) -> float:
    """Return the legend's width. Matplotlib fills it by column, longer columns first."""
    column_count = _minimise_column_count(len(labels), column_count)
    min_rows, long_column_count = divmod(len(labels), column_count)
    starts = [i * min_rows + min(i, long_column_count) for i in range(column_count + 1)]
    text_width = sum(
        max(map(font.measure_width, labels[starts[i] : starts[i + 1]])) for i in range(column_count)
    )
    return text_width + font.size * (
        column_count * (HANDLE_LENGTH + HANDLE_PAD + COLUMN_SPACING) - COLUMN_SPACING
    )


def _create_handle(theme: Theme, symbol: Symbol, style: SeriesStyle) -> Artist:
    if symbol == "area":
        return Patch(facecolor=theme.resolve_colour(style.colour), alpha=style.alpha, linewidth=0)
    return Line2D([], [], **build_line_kwargs(theme, style, symbol))
