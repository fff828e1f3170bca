"""Conversion of a `FigureSpec`, from a config or a kind, to a chart record."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from simstat.charts import facets, specs
from simstat.charts.specs import LEVEL, PANEL, Axis, Figure, Guide, Layer
from simstat.core.number_format import is_number
from simstat.figures.annotations import IS_PROPORTION_COLUMN, annotate_rows, build_figure_key
from simstat.figures.distribution_charts import build_curve_figure, build_histogram_figure
from simstat.figures.one_at_a_time import expand_by_setting
from simstat.figures.replication_charts import build_zip_figure
from simstat.figures.selection import fill_missing_factors, select_figure_rows
from simstat.schema.figure_spec import FigureSpec, FigureType
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import find_match_indices
from simstat.study_results.row_selection import filter_rows
from simstat.study_results.scenarios import (
    find_one_at_a_time,
    find_redundant_factors,
    list_design_factors,
    supports_lines,
)

_MAX_HEAT_MAP_PANELS = 8  # the maximum number of series that get one panel each


def make_figure_spec(
    name: str, measure: str | Sequence[str] | None = None, **options: Any
) -> FigureSpec:
    """Build a `FigureSpec` from the config keys in `options`. `measure` defaults to `name`."""
    return FigureSpec.model_validate({"name": name, "measure": measure or name, **options})


def build_figure(
    results: StudyResults,
    spec: FigureSpec,
    rows: pd.DataFrame | None = None,
    layers: Sequence[Layer | Guide] = (),
    y: Axis | None = None,
) -> Figure:
    """Build the figure that `spec` describes.

    A kind may pass `rows` to use instead of `results.table`, extra `layers` for a line chart,
    and `y`, the axis of the measure.
    """
    match spec.type:
        case "zip":
            return build_zip_figure(results, spec)
        case "curve":
            return build_curve_figure(results, spec)
        case "histogram":
            return build_histogram_figure(results, spec)
    table = results.table if rows is None else rows
    rows = filter_rows(results, table[table["measure"].isin(spec.measure)], spec.where)
    rows = rows.sort_values("measure", key=lambda m: m.map(spec.measure.index), kind="stable")
    layout = _ChartLayout(results, spec, annotate_rows(results, rows))
    chart = layout.build_chart(y or layout.build_value_axis(), layers)
    has_intervals = layout.chart_type in ("line", "lollipop")
    has_asterisks = layout.chart_type != "nested_loop"
    key = build_figure_key(results, layout.rows, has_intervals, has_asterisks)
    key = f"{key} {layout.note}".strip()
    title = layout.build_title() if spec.title is None else spec.title
    return Figure(spec.stem, title, spec.caption or "", chart, key, spec.width)


def choose_x_setting(
    results: StudyResults, rows: pd.DataFrame, excluded: Sequence[str] = ()
) -> str | None:
    """Choose the x axis: the numeric setting with the most levels, or None.

    A factor qualifies only if every row has it and the design supports lines along it. Columns in
    `excluded` are skipped.
    """
    redundant = find_redundant_factors(results, excluded)
    factors = [
        c for c in results.factors if c in rows and rows[c].notna().all() and c not in redundant
    ]
    # Two levels of another factor show less than the panels of a one-at-a-time design.
    min_count = 3 if find_one_at_a_time(results, rows) else 1
    factors = [
        c for c in factors if rows[c].nunique() >= min_count and supports_lines(results, rows, c)
    ]
    level_counts = {}
    for name in (*factors, *results.method_settings, *["estimand"] * bool(results.estimand_axis)):
        if name not in rows or name in excluded:
            continue
        numeric_rows = substitute_implied_lambda(results, rows, name)
        levels = numeric_rows[name].dropna().unique()
        constant_series_count = _count_constant_series(
            results, numeric_rows[numeric_rows[name].isna()]
        )
        if len(levels) > max(1, constant_series_count) and all(map(is_number, levels)):
            level_counts[name] = len(levels)
    return max(level_counts, key=level_counts.__getitem__, default=None)


def get_varying_column(results: StudyResults, rows: pd.DataFrame, column: str | None) -> str | None:
    """Return `column` if `rows` have lines along it, and else None for a default x."""
    is_varying = column is not None and column in rows and rows[column].nunique() > 1
    return column if column and is_varying and supports_lines(results, rows, column) else None


def _count_constant_series(results: StudyResults, rows_without_x: pd.DataFrame) -> int:
    """Count the series of the methods that lack the x setting and sweep another setting.

    Each would be a horizontal line, and as many lines as x levels would obscure the curve.
    """
    series = {key for key in facets.compute_row_keys(rows_without_x, results.method_columns) if key}
    series_counts = Counter(dict(key).get("method") for key in series)
    return sum(count for count in series_counts.values() if count > 1)


def substitute_implied_lambda(
    results: StudyResults, rows: pd.DataFrame, column: str
) -> pd.DataFrame:
    """Replace the level `map` of λ with its implied value, to plot it on a numeric axis."""
    implied = results.details.get("implied")
    if column != "lambda" or implied is None or implied.empty or rows[column].dtype.kind in "iuf":
        return rows
    labels = (c for c in (*results.factors, *results.method_columns) if c != column)
    join_columns = [c for c in labels if c in rows and c in implied]
    indices = find_match_indices(rows, implied, join_columns)
    values = np.where(indices >= 0, implied["implied"].to_numpy()[indices], np.nan)
    numeric_levels = pd.to_numeric(rows[column], errors="coerce")
    return rows.assign(**{column: numeric_levels.mask(rows[column] == "map", values)})


class _ChartLayout:
    """Assigns every varying column to x, series or facets, so that no two rows coincide."""

    def __init__(self, results: StudyResults, spec: FigureSpec, rows: pd.DataFrame) -> None:
        self.results, self.spec, self.note = results, spec, ""
        assigned_columns = [*(spec.series or ()), *(spec.facets or ())]
        has_requested_x = spec.x is not None and spec.x in rows and rows[spec.x].notna().any()
        self.x = spec.x if has_requested_x else choose_x_setting(results, rows, assigned_columns)
        rows = select_figure_rows(results, rows)  # after the choice of x, which it must not change
        self.chart_type: FigureType = spec.type or ("line" if self.x else "lollipop")
        is_default = not (spec.type or spec.x or self.x or {*assigned_columns} & {*results.factors})
        self.design = find_one_at_a_time(results, rows) if is_default else None
        if self.design:
            self.chart_type, self.x = "line", LEVEL
            rows = expand_by_setting(self.design, results.display_labels, rows)
            base_text = results.display_labels.format_row(self.design.base)
            self.note = f"Each panel changes one setting of the base case: {base_text}."
        elif self.chart_type == "line":
            rows = self._prepare_line_rows(rows)
        elif not has_requested_x:
            self.x = None
        self.rows = rows
        varying_columns = facets.find_varying_columns(
            [rows], ["measure", *results.display_labels.sort_columns(specs.get_label_columns(rows))]
        )
        default_series = [
            c
            for c in results.method_columns
            if c not in assigned_columns and (c != self.x or c == "method")
        ]
        self.series = [
            c for c in (default_series if spec.series is None else spec.series) if c in rows
        ]
        self.facet_columns = [c for c in spec.facets or () if c in rows and c != self.x]
        requested_columns = [*filter(None, [self.x]), *self.series, *self.facet_columns]
        # A lollipop has a row for each scenario, which its name labels best.
        name_columns = list(results.scenario_names) if self.chart_type == "lollipop" else []
        redundant = find_redundant_factors(results, [*requested_columns, *name_columns])
        if self.design:
            redundant = [*self.design.base, *results.scenario_names]
            varying_columns.append(PANEL)
        self.unassigned_columns = [
            c for c in varying_columns if c not in (*requested_columns, *redundant)
        ]

    def _prepare_line_rows(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Choose x if it is unset, and return the rows to plot against it.

        A cell that lacks the x factor is dropped. A method that lacks the x setting is
        constant along the axis.
        """
        if self.x is None:
            varying_factors = facets.find_varying_columns([rows], list_design_factors(self.results))
            requested_x = self.spec.x
            self.x = (
                requested_x
                if requested_x and requested_x in rows
                else next(iter(varying_factors), "method")
            )
        if self.x in self.results.factors and rows[self.x].hasnans:
            x_label = self.results.display_labels.format_setting(self.x)
            self.note = f"Cells that have no {x_label} are left out."
            return rows[rows[self.x].notna()]
        return substitute_implied_lambda(self.results, rows, self.x)

    def build_title(self) -> str:
        labels, measures = self.results.display_labels, self.spec.measure
        measures_text = design_text.join_items(
            [labels.format_measure_heading(measures[0]), *map(labels.format_measure, measures[1:])]
        )
        if self.design:
            return f"{measures_text}, changing one setting at a time"
        if self.chart_type == "line" and self.x:
            return f"{measures_text} against {labels.format_setting(self.x)}"
        return (
            f"{measures_text} over all scenarios"
            if self.chart_type == "nested_loop"
            else measures_text
        )

    def build_value_axis(self) -> Axis:
        measures, scale = self.rows["measure"].unique(), self.spec.scale
        proportion_measures = tuple(
            self.rows.loc[self.rows[IS_PROPORTION_COLUMN], "measure"].unique()
        )
        is_percent = len(proportion_measures) == len(measures)
        if scale == "auto" and (is_percent or self.rows[specs.TARGET].notna().all()):
            scale = "linear"
        label = (
            self.results.display_labels.format_measure_heading(measures[0])
            if len(measures) == 1
            else ""
        )
        return Axis(
            "estimate", label, scale, percent=is_percent, percent_measures=proportion_measures
        )

    def build_chart(self, y: Axis, layers: Sequence[Layer | Guide]) -> specs.Chart:
        rows = fill_missing_factors(self.results, self.rows)
        separate_columns = [c for c in self.unassigned_columns if c in ("measure", "estimand")]
        category_columns = [
            *([self.x] if self.x else []),
            *(c for c in self.unassigned_columns if c not in separate_columns),
        ]
        match self.chart_type:
            case "lollipop":
                category_columns = [c for c in category_columns if c not in self.series]
                if (
                    "estimand" in separate_columns
                    and not category_columns
                    and not self._has_estimand_units()
                ):
                    separate_columns = [c for c in separate_columns if c != "estimand"]
                    category_columns = ["estimand"]
                return specs.Lollipop(
                    rows,
                    self.series,
                    category_columns,
                    [*self.facet_columns, *separate_columns[::-1]],
                    y,
                )
            case "nested_loop":
                return specs.NestedLoop(
                    rows, category_columns, y, self.series, [*separate_columns, *self.facet_columns]
                )
            case "heat_map":
                return self._build_heat_map(
                    rows, category_columns, [*separate_columns, *self.facet_columns], y
                )
        return self._build_line_chart(rows, y, layers)

    def _has_estimand_units(self) -> bool:
        units = {self.results.get_measure(name).unit for name in self.spec.measure}
        return bool(units & {"estimand", "squared"})

    def _build_line_chart(
        self, rows: pd.DataFrame, y: Axis, layers: Sequence[Layer | Guide]
    ) -> specs.Plot:
        assert self.x is not None
        series, unassigned_columns = self.series, self.unassigned_columns
        if (
            self.spec.series is None
            and not facets.find_varying_columns([rows], series)
            and not layers
        ):
            # With a single method, use colour for the levels of another factor.
            colour_columns = [
                c
                for c in unassigned_columns
                if c in self.results.factors and rows[c].nunique() <= 6
            ][-1:]
            series = colour_columns or series
            unassigned_columns = [c for c in unassigned_columns if c not in colour_columns]
        measure_facet = ["measure"] if "measure" in unassigned_columns else []
        facet_columns = [
            *measure_facet,
            *self.facet_columns,
            *(c for c in unassigned_columns if c != "measure"),
        ]
        x = Axis(self.x, "" if self.x in ("method", "measure") else None, self.spec.x_scale)
        has_free_y = self._has_estimand_units() and bool(
            {"distribution", "estimand"} & {*facet_columns}
        )
        if design := self.design:
            x, labels = Axis(LEVEL, "", "category"), self.results.display_labels
            layers = [
                replace(layer, data=expand_by_setting(design, labels, layer.data))
                if isinstance(layer, Layer)
                else layer
                for layer in layers
            ]
        layers = [specs.ErrorBars(rows), *layers]
        return specs.Plot(layers, x, y, series, facet_columns, bool(design), has_free_y)

    def _build_heat_map(
        self, rows: pd.DataFrame, category_columns: list[str], facet_columns: list[str], y: Axis
    ) -> specs.HeatMap:
        """Build a heat map, with one panel per series if the cells form a near-full grid."""
        series = facets.find_varying_columns([rows], self.series)
        if self.x and self.spec.series:
            return specs.HeatMap(rows, [self.x], series, y, [*facet_columns, *category_columns[1:]])
        level_counts = {name: rows[name].nunique(dropna=False) for name in category_columns}
        is_grid = prod(level_counts.values()) <= 2 * len(
            set(facets.compute_row_keys(rows, category_columns))
        )
        if (
            len(level_counts) < 2
            or not is_grid
            or find_one_at_a_time(self.results, self.rows)
            or len(set(facets.compute_row_keys(rows, series))) > _MAX_HEAT_MAP_PANELS
        ):
            x_columns, y_columns = (
                (category_columns, self.series) if self.x else (self.series, category_columns)
            )
            return specs.HeatMap(rows, x_columns, y_columns or ["measure"], y, facet_columns)
        x_columns, y_columns = [self.x] if self.x else [], []
        for name in sorted(
            level_counts.keys() - x_columns,
            key=lambda n: (-level_counts[n], category_columns.index(n)),
        ):
            axes = (y_columns,) if self.x else (y_columns, x_columns)
            min(axes, key=lambda axis_columns: prod(level_counts[n] for n in axis_columns)).append(
                name
            )
        x_columns, y_columns = (
            sorted(axis_columns, key=category_columns.index)
            for axis_columns in (x_columns, y_columns)
        )
        return specs.HeatMap(rows, x_columns, y_columns, y, [*facet_columns, *series])
