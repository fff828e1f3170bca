"""Selections of the point estimators' results, which findings, figures and tables share."""

from dataclasses import replace

import pandas as pd

from simstat.populations.distribution_factory import get_distribution
from simstat.studies.estimators.methods import ESTIMATORS, get_interval_name, resolve_estimator
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import find_cell_indices

INTERVAL_MEASURES = ("coverage", "width")
_INTERVAL_SETTINGS = ("interval", "draws")


def select_point_results(results: StudyResults) -> StudyResults:
    """Return `results` without interval measures, and with each estimator once in each cell.

    A swept interval repeats its estimator's other rows. The retained rows keep their index.
    """
    methods = [m for cell in results.cells for m in cell.methods if get_interval_name(m)]
    if not methods:
        return results
    names = {method.name for method in methods}
    columns = list(
        {m.columns[key] for m in methods for key in _INTERVAL_SETTINGS if key in m.columns}
    )

    def merge_intervals(frame: pd.DataFrame) -> pd.DataFrame:
        has_interval = frame["method"].isin(names)
        frame = frame.assign(**{c: frame[c].mask(has_interval) for c in columns if c in frame})
        keys = [*results.factors, *results.method_columns, "measure"]
        return frame.drop_duplicates([key for key in keys if key in frame])

    table = merge_intervals(results.table[~results.table["measure"].isin(INTERVAL_MEASURES)])
    empty_columns = [column for column in columns if table[column].isna().all()]
    details = {
        name: merge_intervals(results.details[name]).drop(columns=empty_columns)
        for name in ("histograms", "targets")
        if name in results.details
    }
    return replace(
        results,
        table=table.drop(columns=empty_columns),
        details={**results.details, **details},
        method_settings=tuple(c for c in results.method_settings if c not in empty_columns),
    )


def select_central_limit_rows(results: StudyResults) -> pd.DataFrame:
    """Return the `empirical_se` rows of the uncorrected sample mean that have an exact value.

    Return none unless they span several levels of m and some distribution is not normal.
    """
    rows = results.select_rows("empirical_se").query("method == 'mean' and theory > 0")
    means = [m for m in results.cells[0].methods if resolve_estimator(m) is ESTIMATORS["mean"]]
    means = [method for method in means if method.settings["correction"] == "none"]
    if not means or "m" not in results.factors:
        return rows[:0]
    if column := means[0].columns.get("correction"):
        rows = rows[rows[column] == "none"]
    cells = (results.cells[index] for index in find_cell_indices(results, rows))
    names = {get_distribution(cell.settings["distribution"]).name for cell in cells}
    return rows if rows["m"].nunique() > 1 and names != {"normal"} else rows[:0]
