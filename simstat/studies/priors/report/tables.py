"""The tables of a `priors` study."""

from collections.abc import Iterator

import pandas as pd

from simstat.findings import levels
from simstat.schema.table_spec import TableSpec
from simstat.studies.priors.report.claims import choose_risk_measure
from simstat.study_results.default_tables import TableSources, build_main_tables
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import has_match


def build_tables(results: StudyResults) -> Iterator[TableSpec]:
    """Yield the specifications of the default tables."""
    caption = "Each method at the level with the least risk in its cell."
    yield from build_main_tables(
        results, _select_best_level_rows(results), ["coefficient_mse", "test_error"],
        results.method_settings, source="best",
        caption=caption if results.method_settings else None,
    )  # fmt: skip
    yield TableSpec(name="near", source="near", title="The risk near the implied λ", theory=True)
    yield TableSpec(name="implied", source="implied", title="The implied λ")


def _select_best_level_rows(results: StudyResults) -> pd.DataFrame:
    """Return all measures of each method at its level of minimum risk."""
    best_rows = levels.select_best_level_rows(
        results, results.select_rows(choose_risk_measure(results)), min_replications=1
    )
    return results.table[
        has_match(results.table, best_rows, [*results.factors, *results.method_columns])
    ]


def _select_nearby_risk_rows(results: StudyResults) -> pd.DataFrame:
    return results.select_rows("risk_slope", "excess_risk_half", "excess_risk_double")


def _build_implied_lambda_table(results: StudyResults) -> pd.DataFrame:
    return results.details.get("implied", pd.DataFrame()).rename(columns={"implied": "Implied λ"})


SOURCES: TableSources = {
    "best": _select_best_level_rows,
    "near": _select_nearby_risk_rows,
    "implied": _build_implied_lambda_table,
}
