"""The tables of an `estimators` study."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from simstat.charts.specs import get_label_columns
from simstat.schema.table_spec import TableSpec
from simstat.studies.estimators.report.point_estimates import (
    INTERVAL_MEASURES,
    select_point_results,
)
from simstat.study_results.default_tables import (
    LARGE_DESIGN_ROWS,
    TableSources,
    add_robust_alternatives,
    build_main_tables,
)
from simstat.study_results.model import StudyResults

_MIN_MCSE_MULTIPLE = 4  # the logarithm of an estimate closer to 0 is too noisy to fit


def build_tables(results: StudyResults) -> Iterator[TableSpec]:
    """Yield the specifications of the default tables."""
    measures = add_robust_alternatives(results, [*INTERVAL_MEASURES, "bias", "mse"], results.table)
    yield from build_main_tables(results, results.table, measures)
    if 0 < len(results.select_rows("efficiency")) <= LARGE_DESIGN_ROWS:
        yield TableSpec(
            name="efficiency",
            measures=("efficiency",),
            title="Efficiency of the unbiased estimators",
            caption="The Cramér–Rao bound over the variance.",
            theory=True,
        )
    yield TableSpec(
        name="consistency",
        source="consistency",
        title="How fast the errors shrink",
        caption="The slope of log |measure| on log m, where the measure is clear of 0. "
        "A slope of −1 means that it shrinks as 1/m.",
        marks=False,
        digits=2,
    )


def _fit_convergence_rates(results: StudyResults) -> pd.DataFrame:
    """Fit the slope of log |measure| on log m by weighted least squares.

    Cells are independent, so the MCSE of a slope follows from the inverse-variance weights.
    """
    table = select_point_results(results).table
    if "m" not in results.factors:
        return pd.DataFrame()
    is_stable = (table["verdict"] != "unstable") & (table["mcse"] > 0)
    rows = table[is_stable & table["measure"].isin(["bias", "mse"])]
    rows = rows[rows["estimate"].abs() > _MIN_MCSE_MULTIPLE * rows["mcse"]]
    group_columns = [column for column in (*get_label_columns(table), "measure") if column != "m"]
    x, y = np.log(rows["m"].astype(float)), np.log(rows["estimate"].abs())
    w = (rows["estimate"] / rows["mcse"]) ** 2
    terms = rows[group_columns].assign(n=1, w=w, x=w * x, y=w * y, xx=w * x * x, xy=w * x * y)
    sums = terms.groupby(group_columns, sort=False, dropna=False).sum().query("n >= 3")
    x_sum_of_squares = sums["xx"] - sums["x"] ** 2 / sums["w"]
    slope = (sums["xy"] - sums["x"] * sums["y"] / sums["w"]) / x_sum_of_squares
    return pd.DataFrame({"estimate": slope, "mcse": x_sum_of_squares**-0.5}).reset_index()


SOURCES: TableSources = {"consistency": _fit_convergence_rates}
