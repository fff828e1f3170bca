"""Simulation of `kind: solvers`: dispatches to simulated problems or a user's table."""

from collections.abc import Mapping, Sequence
from typing import Any

from simstat.core.cell import Block, Cell, MethodGroup
from simstat.core.kind import CallSpec, Kind, Simulator, Source
from simstat.core.rows import Accumulators, CellSummary, Row
from simstat.data.dataset import Dataset
from simstat.studies.solvers import real_data, simulated_data, user_solvers


def load_source(spec: Mapping[str, Any]) -> Source:
    """Load the table of `spec["data"]`, if any, and the user's solvers in `spec["methods"]`."""
    table_source = real_data.load_source(spec["data"]) if spec["data"] else None
    return user_solvers.INTERFACE.attach_functions(table_source, spec["methods"])


def create_call_spec(cell: Cell, data: Dataset | None) -> CallSpec:
    """Return the hooks that call the user's solvers on the problems of `cell`."""

    def list_problems(block: Block) -> list[user_solvers.Problem]:
        if data is not None:
            return [real_data.build_rounded_problem(cell, data)]
        batches = simulated_data.iter_problem_batches(block)
        return [problem for x, y in batches for problem in zip(x, y, strict=True)]

    return CallSpec(list_problems, user_solvers.create_replication_function)


def create_simulator(cell: Cell, data: Dataset | None) -> Simulator:
    """Return the simulator of `cell`: for simulated problems if `data` is None."""
    return (
        simulated_data.create_simulator(cell)
        if data is None
        else real_data.create_simulator(cell, data)
    )


def summarise_cell(
    cell: Cell,
    data: Dataset | None,
    outcomes: Mapping[MethodGroup, Accumulators],
    rows: Sequence[Row],
) -> CellSummary:
    """Summarise `cell`: for simulated problems if `data` is None."""
    return (simulated_data.summarise_cell if data is None else real_data.summarise_cell)(
        cell, outcomes, rows
    )


KIND = Kind(create_simulator, summarise_cell, load_source, create_call_spec=create_call_spec)
