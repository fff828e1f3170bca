"""The tables of a `custom` or `estimates` study."""

from collections.abc import Iterator, Sequence

import pandas as pd

from simstat.inference.measure import build_catalogue, define_rate_measure
from simstat.schema.table_spec import MAIN_TABLE, TableSpec
from simstat.studies.custom.report import common_successes
from simstat.studies.custom.report.view import ResultsView
from simstat.study_results.default_tables import (
    LARGE_DESIGN_ROWS,
    MAX_METHOD_COLUMNS,
    TableSources,
    build_main_tables,
)
from simstat.study_results.hypothesis import POWER, SIZE, TYPE_I_ERROR
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import drop_duplicate_rows
from simstat.study_results.row_selection import annotate_sizes

# The types of rejection rate, under names unlikely to collide with user result keys.
_RATE_MEASURES = {
    rate_type: define_rate_measure(f"rejection_rate: {rate_type}", rate_type)
    for rate_type in (SIZE, TYPE_I_ERROR, POWER)
}
_COMMON_CAPTION = "Methods that a paired comparison cannot separate from the best share rank 1."
_MEANS_CAPTION = (
    "The full table has each estimand. The MCSEs here are upper bounds, which hold however the "
    "estimands are correlated."
)
_EFFECTS_CAPTION = (
    "Each factor's or pair's share of a measure's variation between scenarios, once Monte Carlo "
    "noise is taken off. A dash means that the scenarios differ by no more than that noise."
)


def build_tables(results: StudyResults) -> Iterator[TableSpec]:
    """Yield the specifications of the default tables of `results`."""
    view, rows = ResultsView(results), _split_rate_types(results)
    measures = view.estimand_measures
    if "rejection_rate" in measures:
        index = measures.index("rejection_rate")
        measures = [*measures[:index], *MEASURES, *measures[index:]]
    is_across = results.mask_across_rows(rows)
    across_specs = build_main_tables(
        results,
        rows[is_across],
        view.leading_across_measures or view.across_measures,
        source="apart",
    )
    estimand_specs = build_main_tables(results, rows[~is_across], measures, source="apart")
    if results.has_many_estimands:
        estimand_specs = iter([_build_estimand_means_spec(results, rows, measures)])
    if view.leading_across_measures:
        yield from across_specs
        spec = next(estimand_specs)
        title = spec.title if results.has_many_estimands else "Results by estimand"
        yield spec.model_copy(update={"name": "estimands", "title": title})
    else:
        yield from estimand_specs
        if view.across_measures:
            yield next(across_specs).model_copy(
                update={"name": "across", "title": "Across estimands"}
            )
        if results.has_many_estimands:
            return
    if (
        len(results.swept_factors) > 1
        and len(rows[results.method_columns].drop_duplicates()) <= MAX_METHOD_COLUMNS
    ):
        yield TableSpec(
            name="effects", source="effects", title="Which factors matter",
            caption=_EFFECTS_CAPTION,
            measures=tuple(view.main_measures[:3]), columns=("method",), digits=0,
        )  # fmt: skip
    title = "Results on the replications in which every method succeeded"
    yield TableSpec(name="common", source="common", title=title, caption=_COMMON_CAPTION)


def _build_estimand_means_spec(
    results: StudyResults, rows: pd.DataFrame, measures: Sequence[str]
) -> TableSpec:
    """Return a table of means over the estimands, and for a large design over the factors too."""
    row_count = len(drop_duplicate_rows(rows, [*results.swept_factors, *results.method_columns]))
    factors = results.swept_factors if row_count > LARGE_DESIGN_ROWS else []
    return TableSpec(
        name=MAIN_TABLE, source="apart", title="Means over the estimands",
        caption=_MEANS_CAPTION, range=True, mean_over=("estimand", *factors),
        measures=tuple(m for m in measures if m in set(rows["measure"].unique())),
    )  # fmt: skip


def _split_rate_types(results: StudyResults) -> pd.DataFrame:
    """Return the results with a measure for each type of rate, so that no mean mixes them."""
    rows = annotate_sizes(results, results.table)
    if results.hypothesis is None:
        return rows
    names = results.hypothesis.classify_rates(rows).map(
        {rate_type: measure.name for rate_type, measure in _RATE_MEASURES.items()}
    )
    is_renamed = (rows["measure"] == "rejection_rate") & names.notna()
    return rows.assign(measure=rows["measure"].mask(is_renamed, names))


def _select_common_success_rows(results: StudyResults) -> pd.DataFrame:
    """Return the ranked rows; of a large table, only groups whose ranking changes."""
    view = ResultsView(results)
    rows = common_successes.rank_methods(view)
    if len(rows) <= LARGE_DESIGN_ROWS:
        return rows
    is_changed = common_successes.mask_changed_rankings(view, rows)
    return rows[is_changed] if is_changed.any() else rows


MEASURES = build_catalogue(*_RATE_MEASURES.values())
SOURCES: TableSources = {
    "results": lambda results: annotate_sizes(results, results.table),
    "apart": _split_rate_types,
    "estimands": _split_rate_types,
    "across": lambda results: results.table[results.mask_across_rows(results.table)],
    "common": _select_common_success_rows,
}
