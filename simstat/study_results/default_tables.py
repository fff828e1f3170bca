"""The default tables of most kinds.

A kind's `report/tables.py` defines `build_tables(results)`, which yields `TableSpec`s, the
first named `main`, and `SOURCES`, the builders of the auxiliary frames that they use, by
name. A table of such a frame has the frame's name. Measures that occur only in those frames
are in the module's `MEASURES`.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from simstat.charts.specs import get_label_columns
from simstat.inference.measure import Measure
from simstat.schema.table_spec import MAIN_TABLE, TableSpec
from simstat.study_results.model import StudyResults
from simstat.study_results.scenarios import list_marginal_factors

TableSources = Mapping[str, Callable[[StudyResults], pd.DataFrame]]

COEFFICIENT, COEFFICIENT_SE = Measure("(coefficient)", "estimate"), Measure("(se)", "SE")
LARGE_DESIGN_ROWS = 72  # above this row count, the main table shows means
MAX_SCENARIO_ROWS = 400  # above this, only the full table lists every scenario
_MAX_FACTOR_MEASURES = 3  # the leading measures, for the means by factor
MAX_METHOD_COLUMNS = 8
_ESTIMATE_WIDTH, _MAX_MEASURE_WIDTH = 15, 60  # in digits, of one column and of one measure's


def build_main_tables(
    results: StudyResults,
    rows: pd.DataFrame,
    measures: Sequence[str],
    tuned_settings: Sequence[str] = (),
    /,
    **options: Any,
) -> Iterator[TableSpec]:
    """Yield a table of every scenario of `rows`, preceded by means for a large design.

    `tuned_settings` are the settings whose level differs between cells. `options` are passed
    to every `TableSpec`. The measures that the config requests follow `measures`.
    """
    measures = list(dict.fromkeys([*measures, *results.criteria]))
    rows = rows[rows["measure"].isin(measures)]
    options = {"measures": [m for m in measures if m in set(rows["measure"])], **options}
    row_count = len(rows[get_label_columns(rows)].drop_duplicates())
    factors = [c for c in results.factors if rows[c].nunique(dropna=False) > 1]

    def build_spec(name: str, title: str, **overrides: Any) -> TableSpec:
        return TableSpec(name=name, title=title, **options | overrides)

    if row_count <= LARGE_DESIGN_ROWS or not factors:
        yield build_spec(MAIN_TABLE, "Main results", theory=True)
        return
    averaged_columns = [*factors, *tuned_settings]
    yield build_spec(
        MAIN_TABLE, "Means by method", mean_over=averaged_columns, rows=[], columns=[], range=True
    )
    method_columns = [c for c in ("method", *results.method_settings) if c not in tuned_settings]
    method_names = rows[method_columns].drop_duplicates()["method"]
    columns = ["method"] if _can_fit_side_by_side(results, method_names.tolist()) else []
    if list_marginal_factors(results):
        yield build_spec(
            "by_factor",
            "Means by factor",
            measures=options["measures"][:_MAX_FACTOR_MEASURES],
            mean_over=averaged_columns,
            rows=[],
            columns=columns,
            margins=True,
        )
    if row_count <= MAX_SCENARIO_ROWS:
        yield build_spec("scenarios", "Every scenario", theory=True)


def _can_fit_side_by_side(results: StudyResults, method_names: Sequence[str]) -> bool:
    """Return whether a column for each of `method_names` fits every format of a table.

    If not, the table would be split within a measure, so the methods go down its side.
    """
    labels = (results.display_labels.format_level("method", name) for name in method_names)
    widths = [max([_ESTIMATE_WIDTH, *map(len, label.split())]) + 3 for label in labels]
    return len(widths) > 1 and sum(widths) <= _MAX_MEASURE_WIDTH


def add_robust_alternatives(
    results: StudyResults, measures: Sequence[str], rows: pd.DataFrame
) -> list[str]:
    """Return `measures`, each followed by its robust alternative if unstable in `rows`."""
    unstable = set(rows.loc[rows["verdict"] == "unstable", "measure"])
    expanded = []
    for name in measures:
        robust = results.get_measure(name).robust
        expanded += [name, robust.name] if robust and name in unstable else [name]
    return list(dict.fromkeys(expanded))


def melt_coefficients(fits: pd.DataFrame) -> pd.DataFrame:
    """Reshape the coefficients and standard errors of `fits` into rows of two measures."""
    labels = fits.drop(columns=["estimate", "se"], errors="ignore")
    parts = [labels.assign(measure=COEFFICIENT.name, estimate=fits["estimate"])]
    if "se" in fits:
        se_rows = labels.assign(measure=COEFFICIENT_SE.name, estimate=fits["se"])
        parts.append(se_rows.dropna(subset="estimate"))
    return pd.concat(parts, ignore_index=True)
