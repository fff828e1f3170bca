"""The theme of all figures: colour-blind safe colours with distinct markers, or greys."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from simstat.charts.facets import GroupKey
from simstat.formatting import DisplayLabels
from simstat.schema.figure_spec import Style

TEXT_COLOUR, MUTED_COLOUR, AXIS_COLOUR, GRID_COLOUR = "#1f2430", "#5b6372", "#9aa1ad", "#e7e9ee"
BACKGROUND_COLOUR, ALERT_COLOUR = "#ffffff", "#c1121f"
# Okabe and Ito's colours, then three of Paul Tol's and a brown.
SERIES_COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00",
    "#56b4e9", "#332288", "#999933", "#882255", "#7a6a53",
)  # fmt: skip
MARKERS = "os^DvPX<>p"
# These grey levels are even and those of heat map tiles are odd, so that the page never substitutes
# a CSS variable for a tile's colour.
GREYS = {
    TEXT_COLOUR: "#000000",
    MUTED_COLOUR: "#585858",
    AXIS_COLOUR: "#909090",
    GRID_COLOUR: "#e6e6e6",
}
_GREYSCALE_MAP = {
    **GREYS, BACKGROUND_COLOUR: BACKGROUND_COLOUR, ALERT_COLOUR: GREYS[TEXT_COLOUR],
    **{
        colour: GREYS[(TEXT_COLOUR, AXIS_COLOUR, MUTED_COLOUR)[i % 3]]
        for i, colour in enumerate(SERIES_COLOURS)
    },
}  # fmt: skip
# The page's style sheet sets these variables to recolour figures for its dark theme.
CSS_VARIABLES = {
    TEXT_COLOUR: "ink", MUTED_COLOUR: "muted", AXIS_COLOUR: "axis", GRID_COLOUR: "grid",
    BACKGROUND_COLOUR: "paper", ALERT_COLOUR: "alarm",
    **{colour: f"series-{i}" for i, colour in enumerate(SERIES_COLOURS)},
}  # fmt: skip
CSS_VARIABLES |= {grey: CSS_VARIABLES[colour] for colour, grey in GREYS.items()}

Dashes = tuple[float, ...]  # in line widths
DASHED: Dashes = (4, 2.5)
DOTTED: Dashes = (1, 1.8)
DASH_DOT: Dashes = (6, 2, 1, 2)
_VARIANT_DASHES = ((), DOTTED, DASH_DOT)
_GREY_DASHES = ((), DASHED, DASH_DOT, (2, 1), (8, 2), (4, 1.5, 1, 1.5, 1, 1.5), DOTTED)

# Measures that share panels have the same colour in every figure.
_MEASURE_COLOUR_INDEX = {
    "test_error": 0, "median_test_error": 4, "bias_squared": 1, "cv_error": 1, "variance": 2,
    "train_error": 3, "noise": 9, "test_error_rate": 0, "cv_error_rate": 1,
}  # fmt: skip


@dataclass(frozen=True)
class SeriesStyle:
    """The colour, marker and line style of a series."""

    colour: str = TEXT_COLOUR
    marker: str = "o"
    dashes: Dashes = ()
    width: float = 1.4
    alpha: float = 1.0
    size: float = 4.6  # of the marker
    hollow: bool = False

    def copy_with(self, **changes: Any) -> SeriesStyle:
        return replace(self, **changes)


THEORY_LINE = SeriesStyle(TEXT_COLOUR, dashes=DASHED, width=1)
BOUND_LINE = SeriesStyle(MUTED_COLOUR, dashes=DASH_DOT, width=1.2)
TARGET_LINE = SeriesStyle(MUTED_COLOUR, dashes=DOTTED, width=1)


@dataclass(frozen=True)
class Theme:
    """The display labels and style settings shared by a study's figures."""

    labels: DisplayLabels = field(default_factory=DisplayLabels)
    style: Style = field(default_factory=Style)

    def resolve_colour(self, colour: str) -> str:
        """Return `colour`, or its grey equivalent if the style is greyscale."""
        return _GREYSCALE_MAP[colour] if self.style.greyscale else colour

    def make_series_style(self, index: int, variant: int = 0) -> SeriesStyle:
        """Return the style of series `index`.

        Beyond the last colour, colours repeat with different markers and dashes.
        """
        variant += index // len(SERIES_COLOURS)
        marker = MARKERS[(index + 3 * variant) % len(MARKERS)]
        dashes = _VARIANT_DASHES[variant % len(_VARIANT_DASHES)]
        if self.style.greyscale:
            dashes = _GREY_DASHES[(index + variant) % len(_GREY_DASHES)]
        return SeriesStyle(SERIES_COLOURS[index % len(SERIES_COLOURS)], marker, dashes)

    def assign_series_styles(self, keys: Sequence[GroupKey]) -> dict[GroupKey, SeriesStyle]:
        """Return a style for each of `keys`.

        A method has the same style in every figure. Its variants get distinct colours, and
        share the method's colour only if there are too few colours.
        """
        methods = [dict(key).get("method") for key in keys]
        variant_counts = Counter(m for m in methods if m is not None)
        has_few_variants = max(variant_counts.values(), default=0) <= len(_VARIANT_DASHES)
        shares_colours = (
            has_few_variants and len(variant_counts) <= len(SERIES_COLOURS) < variant_counts.total()
        )
        colour_indices: dict[Any, int] = {}

        def reserve_colour(name: Any, preferred_index: int) -> int:
            free_indices = (
                i
                for i in (preferred_index, *range(len(keys) + 1))
                if i not in colour_indices.values()
            )
            return colour_indices.setdefault(name, next(free_indices))

        # Methods are assigned first, so that no other series takes a method's colour.
        order = list(self.labels.order.get("method", ()))
        for method in variant_counts:
            reserve_colour(
                method, order.index(method) % len(SERIES_COLOURS) if method in order else 0
            )
        styles, assigned_counts = {}, Counter[Any]()
        for key, method in zip(keys, methods, strict=True):
            if method is not None and (shares_colours or not assigned_counts[method]):
                styles[key] = self.make_series_style(
                    colour_indices[method], assigned_counts[method]
                )
                assigned_counts[method] += 1
            elif key:
                styles[key] = self.make_series_style(
                    reserve_colour(key, _MEASURE_COLOUR_INDEX.get(dict(key).get("measure", ""), 0))
                )
            else:
                styles[key] = SeriesStyle(TEXT_COLOUR if len(keys) > 1 else SERIES_COLOURS[0])
        return styles
