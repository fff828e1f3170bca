"""Simulation of `kind: logistic`: dispatches to simulated data or a user's table."""

from collections.abc import Mapping, Sequence

from simstat.core.cell import Cell, MethodGroup
from simstat.core.kind import Kind
from simstat.core.rows import Accumulators, CellSummary, Row, tabulate_measures
from simstat.data.dataset import Dataset
from simstat.methods.base.loading import load_source
from simstat.methods.base.paths import create_path, get_path_key, merge_details
from simstat.populations.constant_fit import compute_constant_errors
from simstat.populations.factory import create_population
from simstat.studies.logistic import real_data, simulated_data
from simstat.studies.logistic.fitting import compute_implied_lambda

_SHARED_DETAILS = ("points", "truth", "terms", "constant_fit")  # identical for all methods


def create_simulator(
    cell: Cell, data: Dataset | None
) -> simulated_data.LogisticSimulator | real_data.TableFitSimulator:
    """Return the simulator of `cell`: for simulated data if `data` is None."""
    return (
        simulated_data.LogisticSimulator(cell)
        if data is None
        else real_data.TableFitSimulator(cell, data)
    )


def summarise_cell(
    cell: Cell,
    data: Dataset | None,
    outcomes: Mapping[MethodGroup, Accumulators],
    rows: Sequence[Row],
) -> CellSummary:
    """Collect the details for figures, and attach exact values if `data` is None."""
    details = merge_details(
        (outcome["figures"].value for outcome in outcomes.values()), _SHARED_DETAILS
    )
    implied_lambdas = (
        (path.key, compute_implied_lambda(cell, path)) for path in map(create_path, outcomes)
    )
    details["implied"] = [{**key, "implied": value} for key, value in implied_lambdas if value]
    if data is not None:
        return CellSummary(rows, details)
    errors = compute_constant_errors(create_population(cell, is_logistic=True), True)
    details["constant_fit"] = tabulate_measures(
        {"log_loss": errors["test_error"], "error_rate": errors["test_error_rate"]}
    )
    return CellSummary(simulated_data.finalise_rows(cell, rows), details)


KIND = Kind(
    create_simulator,
    summarise_cell,
    load_source,
    get_path_key,
    lambda cell, data: create_simulator(cell, data).create_calls(),
)
