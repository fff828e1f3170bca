"""Renderer-independent chart specifications: plain records over DataFrames.

    Plot(
        [ErrorBars(rows), Guide(0.95, "nominal 95%"), VerticalLines(best, label="best")],
        x=Axis("lambda"), y=Axis("estimate", "Coverage"), series=["method"], facets=["n"],
    )

`series` and `facets` are lists of columns; constant columns are ignored. Each combination
of `series` gets a colour and a marker, which are stable within a study, and each
combination of `facets` gets a panel. Rows that lack a facet (no such column, or a missing
value) appear in every matching panel; rows that lack every series column are drawn in the
text colour. Beyond 24 panels or 20 series, evenly spaced levels are shown. The figure's
`key` is extended to report this, and to report values outside the axis limits. A figure
with no finite value is omitted. No text is interpreted as markup.

Result rows may have more columns: `TARGET` and the two `BOUNDS`, which are drawn as lines, and
`DEPARTURE`, which flags the estimates that are significantly off the target or beyond a bound.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import pandas as pd

TARGET, DEPARTURE = "(target)", "(departure)"  # cannot collide with a factor name
PANEL, LEVEL = "(panel)", "(level)"  # in a one-at-a-time design, the changed setting and its level
BOUNDS = ("(at least)", "(at most)")

AxisScale = Literal["auto", "linear", "log", "category"]


@dataclass(frozen=True)
class Axis:
    """The column and scale of an axis.

    Scale `auto` is categorical for text, and logarithmic for positive values that span decades.
    """

    column: str
    label: str | None = None  # defaults to the column's label
    scale: AxisScale = "auto"
    limits: tuple[float | None, float | None] = (None, None)
    percent: bool = False  # format fractions as percentages
    percent_measures: tuple[str, ...] = ()  # like `percent`, for these measures' panels only
    always_shared: bool = False  # share the axis even if it compresses some panels

    @property
    def bounds(self) -> tuple[float, float]:
        """The minimum and maximum possible values of the measure."""
        return (0, 1) if self.percent else (-math.inf, math.inf)


@dataclass(frozen=True)
class Layer:
    """The base class of the layers of a `Plot`."""

    data: pd.DataFrame
    _: KW_ONLY
    x: str | None = None  # overrides the plot's column
    y: str | None = None
    label: str = ""  # the layer's legend entry


class ErrorBars(Layer):
    """Points with error bars or, for many levels, a line with a band.

    Uses the columns `low`, `high`, `theory` (a line) and `verdict` (markers) if present. A
    series whose x is missing, such as least squares beside a λ path, is a horizontal line.
    """


@dataclass(frozen=True, kw_only=True)
class Lines(Layer):
    """One line for each series."""

    dashed: bool = False
    markers: bool = False


@dataclass(frozen=True, kw_only=True)
class Band(Layer):
    """A shaded range for each series."""

    low: str = "low"
    high: str = "high"
    extends_limits: bool = False  # otherwise a wide band is clipped, to keep the lines legible


class GuideLine(Layer):
    """A grey reference line such as κε, labelled at its end. It does not affect y limits."""


@dataclass(frozen=True, kw_only=True)
class HighlightedPoints(Layer):
    """Points highlighted with a ring, such as the best capacity.

    If their x is an estimate, `start` and `end` name the columns of its interval.
    """

    start: str = ""
    end: str = ""


class VerticalLines(Layer):
    """A vertical line at each row's x. Each such layer has a different dash pattern."""


class AxisMarkers(Layer):
    """A marker on the x axis at each row's x, such as the mean of a distribution."""


class Scatter(Layer):
    """Small points."""


@dataclass(frozen=True, kw_only=True)
class BackgroundLines(Layer):
    """Thin lines, one for each `group`, such as sample fits.

    They extend the y limits only slightly beyond those of the other layers.
    """

    group: str


@dataclass(frozen=True, kw_only=True)
class Paths(Layer):
    """A line for each `group`, as in coefficient paths.

    The largest are labelled at the end where the paths are furthest from zero, and have the
    same colour in every panel.
    """

    group: str


@dataclass(frozen=True, kw_only=True)
class Histogram(Layer):
    """A filled outline of precomputed bins: one row per bin, with its height in column y."""

    left: str = "left"
    right: str = "right"


class Stems(Layer):
    """A vertical line from 0 to each point, such as the probabilities of a discrete variable."""


@dataclass(frozen=True, kw_only=True)
class LabelledPoints(Layer):
    """Points annotated with the column `text`."""

    text: str


@dataclass(frozen=True)
class Guide:
    """A horizontal reference line in every panel."""

    y: float
    label: str = ""


@dataclass(frozen=True)
class Plot:
    """Layers on shared axes. Panels of different measures never share a y axis."""

    layers: Sequence[Layer | Guide]
    x: Axis
    y: Axis = Axis("estimate", "")
    series: Sequence[str] = ()
    facets: Sequence[str] = ()
    free_x: bool = False  # independent limits for each panel
    free_y: bool = False


@dataclass(frozen=True)
class Lollipop:
    """Result rows as horizontal stems from the target, with their intervals."""

    data: pd.DataFrame
    series: Sequence[str] = ("method",)
    rows: Sequence[str] = ()  # additional columns that group the stems in a panel
    facets: Sequence[str] = ("measure",)
    value: Axis = Axis("estimate", "")


@dataclass(frozen=True)
class ZipPlot:
    """Intervals ranked by |estimate − truth| / width, with non-covering ones on top.

    `data` has a row for each replication, with `estimate`, `low`, `high` and `truth`.
    """

    data: pd.DataFrame
    facets: Sequence[str] = ("method",)
    level: float = 0.95


@dataclass(frozen=True)
class NestedLoop:
    """One measure's `estimate` across all scenarios, above step lines of the factors."""

    data: pd.DataFrame
    factors: Sequence[str]  # the outermost first
    value: Axis = Axis("estimate", "")
    series: Sequence[str] = ("method",)
    facets: Sequence[str] = ()


@dataclass(frozen=True)
class HeatMap:
    """`value` as colour, and as text if it fits. With a target, the colour map diverges."""

    data: pd.DataFrame
    x: Sequence[str]
    y: Sequence[str]
    value: Axis = Axis("estimate", "")
    facets: Sequence[str] = ()


@dataclass(frozen=True)
class StripPlot:
    """Estimates by method: each replication's `value` as a point, with a quartile box.

    An optional column `truth` adds a line at its mean.
    """

    data: pd.DataFrame
    value: Axis = Axis("estimate", "Estimate")
    series: Sequence[str] = ("method",)
    facets: Sequence[str] = ()


@dataclass(frozen=True)
class PairsPlot:
    """Scatter plots of method against method on the same replications, with the line y = x.

    `data` is in long format: a row for each replication and method. Every series is plotted
    against the one that matches `reference`, or else the first.
    """

    data: pd.DataFrame
    value: Axis = Axis("estimate", "Estimate")
    series: Sequence[str] = ("method",)
    facets: Sequence[str] = ()
    pair_column: str = "replication"
    reference: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Blocks:
    """Labelled rows of coloured blocks, such as the folds of a data set.

    Each row of `data` is a block from `left` to `right`, within [0, 1], in the row `row`,
    coloured by its `role`.
    """

    data: pd.DataFrame
    label: str


Chart = Plot | Lollipop | ZipPlot | NestedLoop | HeatMap | StripPlot | PairsPlot | Blocks


@dataclass(frozen=True)
class Figure:
    """A chart with its file name, title and caption."""

    name: str  # the file stem, unique within the study
    title: str
    caption: str  # what the figure shows
    chart: Chart
    key: str = ""  # explains the symbols and gives the replication count
    width: str | None = None  # such as 85mm; overrides the style's width
    subsampled_columns: tuple[str, ...] = ()  # settings whose other levels `where` can select

    @property
    def shows_data_rows(self) -> bool:
        """Whether the chart may have a mark for each observation or replication."""
        parts = self.chart.layers if isinstance(self.chart, Plot) else [self.chart]
        return any(isinstance(part, Scatter | ZipPlot | StripPlot | PairsPlot) for part in parts)


def get_label_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns that identify a result row: those before `measure`."""
    return list(table.columns[: table.columns.get_loc("measure")])
