"""Default figures: individual scenarios for a small design, and summaries for a large one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from simstat.charts import facets, specs
from simstat.charts.specs import BOUNDS, Axis, Figure
from simstat.figures.annotations import annotate_rows, describe_wrong_sizes
from simstat.figures.chart_builder import build_figure, choose_x_setting, make_figure_spec
from simstat.figures.main_effects import build_main_effects_figure
from simstat.figures.replication_charts import build_zip_figure, select_replications
from simstat.figures.selection import select_figure_rows
from simstat.plotting.render_context import MAX_PANELS
from simstat.schema.figure_spec import FigureSpec
from simstat.studies.custom.measures import MEASURES
from simstat.studies.custom.report import across_claims
from simstat.studies.custom.report.view import ResultsView
from simstat.study_results.hypothesis import POWER, SIZE, TYPE_I_ERROR, UNKNOWN
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import annotate_sizes, compute_bounds
from simstat.study_results.scenarios import (
    find_one_at_a_time,
    list_design_factors,
    list_marginal_factors,
)

_MAX_LOLLIPOP_STEMS = 48
_MAX_CURVE_PANELS = 12
_MIN_NESTED_LOOP_CELLS = 8
_SAMPLED_ESTIMAND_COUNT = 3
_MAX_PAGES = 4  # per figure, if the estimands do not fit on one page
_RATE_STEMS = {
    SIZE: "size",
    POWER: "power",
    TYPE_I_ERROR: "type_i_error",
    UNKNOWN: "rejection_rate",
}
_HEAT_MAP_CAPTION = "Each tile is one method in one scenario."
_NESTED_LOOP_CAPTION = (
    "Scenarios stand side by side, and the grey steps below give each one's factors. A pattern "
    "that repeats with a factor's steps is that factor's doing."
)


def list_figure_names() -> list[str]:
    """Return all possible figure names. A single-measure figure has its measure's name."""
    stems = ["size", "power", "type_i_error", *MEASURES, *(f"other_{i}" for i in range(1, 10))]
    paged_names = ["heat_map", *(f"means_{stem}" for stem in stems)]
    page_names = [f"{name}_{page}" for name in paged_names for page in range(2, _MAX_PAGES + 1)]
    unpaged_names = ["lollipop", "lollipop_size", "zip", "estimates", "pairs", "curve", "across"]
    return [
        *unpaged_names,
        *stems,
        *paged_names,
        *(f"nested_loop_{stem}" for stem in stems),
        *page_names,
    ]


def build_figures(results: StudyResults) -> Iterator[Figure]:
    """Yield the default figures of `results`."""
    view = ResultsView(results)
    method_count = len(set(facets.compute_row_keys(results.table, results.method_columns)))
    if "curves" in results.details:
        yield build_figure(results, FigureSpec(type="curve"))
    yield from _build_across_figures(view)
    if results.estimand_axis and results.estimands[1:]:
        for stem, rows in list(_select_figure_rows(view).items())[:2]:
            yield _build_figure(results, rows, stem, x="estimand")
    elif not (view.is_multiple_testing and results.has_many_estimands):
        yield from _build_estimand_figures(view, method_count)
        yield from _build_replication_figures(results, method_count)


def _build_across_figures(view: ResultsView) -> Iterator[Figure]:
    """Yield a figure for each leading measure across estimands, or one lollipop chart for all."""
    results, rows = view.results, view.results.select_rows(*view.leading_across_measures)
    comparisons = across_claims.compare_error_rates(view) if view.is_multiple_testing else []
    bounds = rows["measure"].map({c.scope.measure: c.target for c in comparisons}).astype(float)
    upper_bounds = compute_bounds(results, rows)[BOUNDS[1]].fillna(bounds)
    rows = annotate_rows(results, rows.assign(**{BOUNDS[1]: upper_bounds}))
    rows_by_measure = {m: rows[rows["measure"] == m] for m in view.leading_across_measures}
    if len(results.cells) > MAX_PANELS and len(list_marginal_factors(results)) > 1:
        figures = _build_main_effect_figures(results, rows_by_measure)
    elif len(rows) and choose_x_setting(results, rows) is None:
        rows, title = pd.concat(rows_by_measure.values()), "Performance across estimands"
        figures = iter([_build_figure(results, rows, "across", title=title)])
    else:
        figures = (_build_figure(results, part, m) for m, part in rows_by_measure.items())
    warning = "".join(across_claims.describe_inflated_power(c) for c in comparisons[:1])
    for figure in figures:
        shows_power = figure.name.endswith(("average_power", "across"))
        yield replace(figure, key=f"{figure.key} {warning}".strip()) if shows_power else figure


def _build_estimand_figures(view: ResultsView, method_count: int) -> Iterator[Figure]:
    """Yield the figures of each estimand's measures. Of many estimands, they show a few."""
    results = view.results
    rows_by_stem, table = _select_figure_rows(view), results.table
    table = table[~results.mask_across_rows(table)]
    if not results.has_many_estimands or "estimand" in results.figure_filter:
        yield from _build_design_figures(results, table, rows_by_stem, method_count)
        return
    estimands = facets.sample_evenly(results.estimands, _SAMPLED_ESTIMAND_COUNT)
    table = table[table["estimand"].isin(estimands)]
    parts = {stem: rows[rows["estimand"].isin(estimands)] for stem, rows in rows_by_stem.items()}
    parts = {stem: rows for stem, rows in parts.items() if len(rows)}
    note = f"This shows {len(estimands)} of the {len(results.estimands):,} estimands."
    for figure in _build_design_figures(results, table, parts, method_count) if parts else ():
        yield replace(figure, key=f"{note} {figure.key}")


def _build_design_figures(
    results: StudyResults,
    table: pd.DataFrame,
    rows_by_stem: dict[str, pd.DataFrame],
    method_count: int,
) -> Iterator[Figure]:
    """Yield the figures of `rows_by_stem` that suit the size of the design in `table`."""
    group_count = len(set(facets.compute_row_keys(table, [*results.factors, "estimand"])))
    is_small_design = group_count * method_count <= _MAX_LOLLIPOP_STEMS or not results.swept_factors
    # Lollipop charts show every measure, so with them only the first measure, or size and power,
    # gets further figures.
    leading_rows = dict(
        list(rows_by_stem.items())[: 1 if is_small_design and "power" not in rows_by_stem else 2]
    )
    yield from (
        _build_lollipop_figures(results, rows_by_stem)
        if is_small_design
        else _build_main_effect_figures(results, leading_rows)
    )
    yield from _build_line_figures(results, leading_rows, group_count, is_small_design)
    yield from _build_nested_loop_figures(results, leading_rows)
    if not is_small_design:
        for name, page in _paginate_by_estimand(
            results, "heat_map", next(iter(rows_by_stem.values())), max(method_count, 12)
        ):
            yield _build_figure(results, page, name, type="heat_map", caption=_HEAT_MAP_CAPTION)


def _build_main_effect_figures(
    results: StudyResults, rows_by_stem: dict[str, pd.DataFrame]
) -> Iterator[Figure]:
    if len(list_marginal_factors(results)) > 1:
        for stem, rows in rows_by_stem.items():
            for name, page in _paginate_by_estimand(results, f"means_{stem}", rows, MAX_PANELS):
                figure = build_main_effects_figure(results, name, page)
                key = " ".join([figure.key, *describe_wrong_sizes(results, page)])
                yield replace(figure, key=key.strip())


def _build_line_figures(
    results: StudyResults,
    rows_by_stem: dict[str, pd.DataFrame],
    group_count: int,
    is_small_design: bool,
) -> Iterator[Figure]:
    """Yield line charts along a numeric factor or for each changed setting, if of a useful size."""
    default_x = choose_x_setting(results, results.table)
    for stem, rows in rows_by_stem.items():
        x = (
            default_x
            if default_x and rows[default_x].nunique() > 1
            else choose_x_setting(results, rows)
        )
        level_count = rows[x].nunique() if x else 0
        if x is None and find_one_at_a_time(results, rows):
            yield _build_figure(results, rows, stem)
        elif group_count <= _MAX_CURVE_PANELS * level_count and (
            level_count > 2 or not is_small_design
        ):
            yield _build_figure(results, rows, stem, x=x)


def _build_nested_loop_figures(
    results: StudyResults, rows_by_stem: dict[str, pd.DataFrame]
) -> Iterator[Figure]:
    for stem, rows in rows_by_stem.items():
        if (
            len(list_design_factors(results)) > 1
            and not find_one_at_a_time(results, rows)
            and len(set(facets.compute_row_keys(rows, results.swept_factors)))
            >= _MIN_NESTED_LOOP_CELLS
        ):
            yield _build_figure(
                results,
                rows,
                f"nested_loop_{stem}",
                type="nested_loop",
                caption=_NESTED_LOOP_CAPTION,
            )


def _select_figure_rows(view: ResultsView) -> dict[str, pd.DataFrame]:
    """Return the rows of the main measures, by file stem.

    Each type of rejection rate has its own entry.
    """
    results, rows_by_stem = view.results, {}
    for measure in view.estimand_measures:
        rows = results.select_rows(measure)
        stem = (
            f"other_{view.extra_measures.index(measure) + 1}"
            if measure in view.extra_measures
            else measure
        )
        if measure == "rejection_rate" and results.hypothesis:
            rate_types = results.hypothesis.classify_rates(rows)
            if {*rate_types} == {POWER}:  # the figure keeps the measure's name
                rows_by_stem[stem] = annotate_rows(results, rows).assign(measure="Power")
                continue
            for rate_type, rate_stem in _RATE_STEMS.items():
                typed_rows = annotate_sizes(results, rows[rate_types == rate_type])
                name = measure if rate_type == UNKNOWN else rate_type[0].upper() + rate_type[1:]
                if len(typed_rows):
                    rows_by_stem[rate_stem] = annotate_rows(results, typed_rows).assign(
                        measure=name
                    )
        else:
            rows_by_stem[stem] = annotate_rows(results, rows)
    return {stem: rows for stem, rows in rows_by_stem.items() if len(rows)}


def _build_lollipop_figures(
    results: StudyResults, rows_by_stem: dict[str, pd.DataFrame]
) -> Iterator[Figure]:
    """Yield the lollipop chart, with a separate one for size if there is also power."""
    if {"size", "power"} <= rows_by_stem.keys():
        yield _build_figure(results, rows_by_stem["size"], "lollipop_size", type="lollipop")
        rows_by_stem = {stem: rows for stem, rows in rows_by_stem.items() if stem != "size"}
    title = "Performance of each method" if len(rows_by_stem) > 1 else None
    if rows_by_stem:
        yield _build_figure(
            results, pd.concat(rows_by_stem.values()), "lollipop", type="lollipop", title=title
        )


def _build_figure(
    results: StudyResults, rows: pd.DataFrame, name: str, **options: object
) -> Figure:
    measures = list(rows["measure"].unique())
    return build_figure(results, make_figure_spec(name, measures, **options), rows)


def _paginate_by_estimand(
    results: StudyResults, name: str, rows: pd.DataFrame, panels_per_estimand: int
) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and rows of each page. The last page takes all remaining estimands."""
    rows = select_figure_rows(results, rows)
    if "estimand" not in rows and len(rows):
        yield name, rows
    if "estimand" not in rows:
        return
    estimand_index = rows.groupby("estimand", sort=False, dropna=False).ngroup()
    page_index = np.minimum(
        estimand_index // max(1, MAX_PANELS // panels_per_estimand), _MAX_PAGES - 1
    )
    for index, page_rows in rows.groupby(page_index):
        yield f"{name}_{index + 1}" if index else name, page_rows


def _build_replication_figures(results: StudyResults, method_count: int) -> Iterator[Figure]:
    if len(results.select_rows("coverage")):
        panel_count = max(6, 2 * method_count if method_count <= 6 else method_count)
        yield build_zip_figure(
            results, make_figure_spec("zip", "coverage", type="zip"), panel_count
        )
    if results.select_rows("variance").empty:
        return
    method_columns = results.method_columns
    value_axis = Axis(
        "estimate", "Estimate − truth" if results.facts["truth_varies"] else "Estimate"
    )
    data, group_columns, note = select_replications(results, 6, {})
    if data.empty:
        return
    caption = "A point is one replication, and the box holds the middle half."
    yield Figure(
        "estimates",
        "Estimates by method",
        caption,
        specs.StripPlot(data, value_axis, method_columns, group_columns),
        note,
    )
    data, group_columns, note = select_replications(results, 4 // max(method_count - 1, 1), {})
    grouped_estimates = data.groupby([*group_columns, "replication"], dropna=False)["estimate"]
    if (
        results.facts.get("paired", True)
        and (grouped_estimates.max() > grouped_estimates.min()).any()
    ):
        caption = "A point is one data set. Methods that agree lie along the diagonal."
        chart = specs.PairsPlot(
            data, value_axis, method_columns, group_columns, reference=results.cells[0].reference
        )
        yield Figure("pairs", "Method against method", caption, chart, note)
