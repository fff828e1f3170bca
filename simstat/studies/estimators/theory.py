"""The exact values of the rows of an `estimators` cell."""

import math
from collections.abc import Sequence
from dataclasses import replace

from simstat.core.cell import Cell, Method, RowKey
from simstat.core.rows import ExactValue, Instability, Row, attach_theory
from simstat.populations.distribution_factory import get_distribution
from simstat.populations.distributions import Distribution
from simstat.studies.estimators.efficiency import build_efficiency_row, compute_cramer_rao_bound
from simstat.studies.estimators.interval_theory import derive_interval_properties
from simstat.studies.estimators.methods import derive_error_distribution, get_interval_name


def attach_exact_values(
    cell: Cell, rows: Sequence[Row], methods_without_target: set[str]
) -> list[Row]:
    """Return `rows` with their exact values, followed by the efficiency rows."""
    distribution = get_distribution(cell.settings["distribution"])
    methods = {tuple(method.key.items()): method for method in cell.methods}
    exact_values = {
        key: _compute_exact_values(method, distribution, cell) for key, method in methods.items()
    }

    def get_exact_value(key: RowKey, measure: str) -> ExactValue:
        return exact_values[tuple(key.items())][measure]

    checked_rows = [
        _mask_undefined_error(row, methods_without_target)
        for row in attach_theory(rows, get_exact_value)
    ]
    efficiency_rows = []
    for row in checked_rows:
        if row.measure == "variance" and row.reference is None:
            method = methods[tuple(row.key.items())]
            if (bound := compute_cramer_rao_bound(method, distribution, cell.settings["m"])) > 0:
                efficiency_rows.append(build_efficiency_row(row, bound))
    return [*checked_rows, *efficiency_rows]


def _mask_undefined_error(row: Row, methods_without_target: set[str]) -> Row:
    """Set the estimate of `row` to NaN if it involves one of `methods_without_target`.

    A method whose target does not exist, such as an infinite variance, has no defined error.
    Its variance, empirical SE and interval width do not depend on the target.
    """
    method_names = {row.key["method"], (row.reference or row.key)["method"]}
    if (
        row.measure in ("variance", "empirical_se", "width")
        or not method_names & methods_without_target
    ):
        return row
    return Row(
        row.key, row.measure, math.nan, replications=row.replications, failures=row.failures,
        instability=Instability("moments"), reference=row.reference,
    )  # fmt: skip


def _compute_exact_values(
    method: Method, distribution: Distribution, cell: Cell
) -> dict[str, ExactValue]:
    """Return the exact value of each measure of `method` in `cell`."""
    m = cell.settings["m"]
    error_distribution = derive_error_distribution(method, distribution, m)
    bias = error_distribution.bias if error_distribution.moment_limit > 1 else math.nan
    variance = (
        max(error_distribution.variance, 0) if error_distribution.moment_limit > 2 else math.nan
    )
    sd = math.sqrt(variance)
    squared_error_sd = variance * math.sqrt(max(2 + error_distribution.excess_kurtosis, 0))
    exact_values = {
        "bias": ExactValue(bias, error_distribution.moment_limit <= 2, influence_sd=sd),
        "variance": ExactValue(
            variance, error_distribution.moment_limit <= 4, influence_sd=squared_error_sd
        ),
        "empirical_se": ExactValue(
            sd, error_distribution.moment_limit <= 4, influence_sd=squared_error_sd / (2 * sd or 1)
        ),
        "mse": ExactValue(
            bias**2 + variance, error_distribution.moment_limit <= 4, influence_sd=squared_error_sd
        ),
        "median_error": ExactValue(error_distribution.median),
    }
    rmse = math.sqrt(exact_values["mse"].value)
    exact_values["rmse"] = replace(
        exact_values["mse"], value=rmse, influence_sd=squared_error_sd / (2 * rmse or 1)
    )
    if get_interval_name(method):
        coverage, width = derive_interval_properties(
            method.name, method.settings, distribution, m, cell.settings["level"]
        )
        exact_values["coverage"] = ExactValue(coverage)
        exact_values["width"] = ExactValue(width, error_distribution.moment_limit <= 2)
    return exact_values
