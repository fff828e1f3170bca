"""Rendered figures. The report reads these records without importing Matplotlib."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class FigureParts:
    """What the page needs to show the panels and legend entries of an SVG separately."""

    # For each panel and legend entry, its views: [SVG group id, x, y, width, height].
    tiles: Sequence[Sequence[Sequence[Any]]] = ()
    axis_labels: tuple[str, str] = ("", "")
    has_estimates: bool = False  # some marks are result rows
    subsampled_columns: tuple[str, ...] = ()  # settings of which some levels did not fit


@dataclass(frozen=True)
class FigureSteps:
    """The frames of a figure's slider."""

    title: str = ""  # the names of the settings that vary
    frames: Sequence[tuple[str, str, str]] = ()  # the label, SVG and key of each
    note: str = ""  # on levels that have no frame


@dataclass(frozen=True)
class RenderedImage:
    """The cached output of rendering a chart. Empty if the chart has no finite value."""

    svg: str = ""
    files: Mapping[str, bytes] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    parts: FigureParts = FigureParts()


@dataclass(frozen=True)
class RenderedFigure:
    """A rendered image with its name, title and caption."""

    name: str
    title: str
    caption: str
    key: str  # plain text on the symbols, omitted levels and out-of-range values
    svg: str  # for the page, with CSS variables as colours
    files: Mapping[str, bytes]  # by format
    parts: FigureParts
    steps: FigureSteps = FigureSteps()
