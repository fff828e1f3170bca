"""The tables of a `solvers` study."""

from collections.abc import Iterator
from math import ceil

import numpy as np
import pandas as pd

from simstat.core import number_format
from simstat.schema.table_spec import MAIN_TABLE, TableSpec
from simstat.studies.solvers.report.claims import REQUIRED_DIGITS, select_growth_range
from simstat.study_results.default_tables import TableSources, build_main_tables
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import split_groups

MAX_LISTED_CONDITIONS = 9


def build_tables(results: StudyResults) -> Iterator[TableSpec]:
    """Yield the specifications of the default tables."""
    if "data" in results.cells[0].settings:
        yield from build_main_tables(results, results.table, ["correct_digits"], digits=1)
        yield TableSpec(name="problem", source="problem", title="The problem")
        yield TableSpec(name="exact", source="exact", title="The exact fit")
        return
    # Errors span many orders of magnitude, so list a subset of κ instead of averaging over it.
    kappas = results.display_labels.order.get("condition", [])
    stride = max(1, ceil(len(kappas) / MAX_LISTED_CONDITIONS))
    yield TableSpec(
        name=MAIN_TABLE,
        title="Main results",
        measures=("forward_error",),
        rows=("precision",) if results.find_varying_columns(["precision"]) else (),
        columns=("method",) if results.find_varying_columns(results.factors) else (),
        where={"condition": list(kappas[::stride])} if stride > 1 else {},
        caption="Medians, in which a breakdown ranks as the worst error.",
    )
    yield TableSpec(name="conditions", source="conditions", title="The κ that the solvers meet")
    yield TableSpec(name="growth", source="growth", title="How the forward error grows with κ")


def _build_condition_table(results: StudyResults) -> pd.DataFrame:
    """Return κ by cell, or an empty frame if it equals the `condition` setting in all cells."""
    if all("condition" in cell.settings and not cell.settings["lambda"] for cell in results.cells):
        return pd.DataFrame()
    conditions = results.details["conditions"].drop(columns="residual", errors="ignore")
    kappas = [number_format.format_number(kappa, 2) for kappa in conditions.pop("kappa")]
    return conditions.assign(**{"κ": kappas}).drop_duplicates()


def _build_growth_table(results: StudyResults) -> pd.DataFrame:
    if not results.find_varying_columns(["condition"]):
        return pd.DataFrame()
    labels = [
        column for column in results.find_varying_columns(results.factors) if column != "condition"
    ]
    labels += ["method", *results.method_settings]
    rows = results.select_rows("forward_error").dropna(subset="condition")
    curves = split_groups(rows.sort_values("condition"), labels)
    return pd.DataFrame(
        [
            {**rows.iloc[0][labels], **_summarise_error_growth(rows)}
            for rows in curves
            if len(rows) > 1
        ]
    )


def _summarise_error_growth(rows: pd.DataFrame) -> dict[str, str]:
    """Format the slope of log error on log κ, and the largest κ with `REQUIRED_DIGITS`."""
    slope_text = max_condition_text = number_format.MISSING_TEXT
    if len(growth_rows := select_growth_range(rows)) > 1:
        x, y = np.log(growth_rows[["condition", "estimate"]].to_numpy(float)).T
        slope_text = number_format.format_fixed(np.polyfit(x, y, 1)[0], 1)
    is_accurate = (rows["estimate"] < 10.0**-REQUIRED_DIGITS).cummin()
    if is_accurate.any():
        max_condition_text = number_format.format_level(
            float(rows.loc[is_accurate, "condition"].max())
        )
        max_condition_text += " (the largest tried)" if is_accurate.all() else ""
    return {
        "Power of κ in the error": slope_text,
        f"Largest κ with {REQUIRED_DIGITS} digits": max_condition_text,
    }


def _build_problem_table(results: StudyResults) -> pd.DataFrame:
    column_labels = {"scaled_condition": "κ of the scaled terms", "residual_sd": "residual SD"}
    return results.details.get("fit", pd.DataFrame()).rename(columns=column_labels)


def _build_exact_fit_table(results: StudyResults) -> pd.DataFrame:
    """Return the exact coefficients, formatted to 15 significant digits."""
    if "exact" not in results.details:
        return pd.DataFrame()
    exact_terms = results.details["exact"].drop(columns="dependent")
    return exact_terms.assign(coefficient=[f"{value:.15g}" for value in exact_terms["coefficient"]])


SOURCES: TableSources = {
    "conditions": _build_condition_table,
    "growth": _build_growth_table,
    "problem": _build_problem_table,
    "exact": _build_exact_fit_table,
}
