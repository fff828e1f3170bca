"""The worker entry point, which dispatches to simulated data or to a user's table."""

from collections.abc import Mapping, Sequence

from simstat.core.cell import Cell, MethodGroup
from simstat.core.kind import Kind
from simstat.core.rows import Accumulators, CellSummary, Row
from simstat.data.dataset import Dataset
from simstat.methods.base.loading import load_source
from simstat.studies.cross_validation import real_data, real_data_summary, simulated_data, summary
from simstat.studies.cross_validation.search import get_search_key


def create_simulator(
    cell: Cell, data: Dataset | None
) -> simulated_data.CrossValidationSimulator | real_data.TableCrossValidator:
    return (
        simulated_data.CrossValidationSimulator(cell)
        if data is None
        else real_data.TableCrossValidator(cell, data)
    )


def summarise_cell(
    cell: Cell,
    data: Dataset | None,
    outcomes: Mapping[MethodGroup, Accumulators],
    rows: Sequence[Row],
) -> CellSummary:
    return (summary if data is None else real_data_summary).summarise_cell(cell, outcomes, rows)


KIND = Kind(
    create_simulator,
    summarise_cell,
    load_source,
    get_search_key,
    lambda cell, data: create_simulator(cell, data).create_calls(),
)
