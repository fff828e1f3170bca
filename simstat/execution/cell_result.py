"""The cached result of a cell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from simstat.core.cell import Array, MethodGroup, RowKey
from simstat.core.rows import Accumulators, Row, TableParts
from simstat.inference.verdicts import compute_p_value, compute_theory_distance
from simstat.planning.cell_plan import CellPlan


class AccumulatedCell(NamedTuple):
    """A cell whose blocks are all merged, and which is ready to be summarised."""

    cell_plan: CellPlan
    by_group: Mapping[MethodGroup, Accumulators]
    replications: int
    seconds: float


class StoredRow(NamedTuple):
    """A picklable `Row`, with the result of its test against theory."""

    key: RowKey
    reference: RowKey | None
    measure: str
    estimate: float
    mcse: float
    low: float
    high: float
    theory: float
    replications: int
    failures: int
    p_value: float
    distance: float
    unstable: bool
    batch_errors: bytes


@dataclass(frozen=True)
class CellResult:
    """The rows, detail tables, replication count and run time of one cell."""

    rows: Sequence[StoredRow]
    details: Mapping[str, TableParts]
    replications: int
    seconds: float
    summary_seconds: float = 0.0  # the cost of verifying user code's part in the rows


class RoleProbe(NamedTuple):
    """The checksums of one value of `Source.probes`, and the time to compute it."""

    checksums: Array
    seconds: float


def to_stored_row(row: Row) -> StoredRow:
    numbers = (row.estimate, row.mcse, row.low, row.high, row.theory)
    estimate, mcse, low, high, theory = map(float, numbers)
    return StoredRow(
        row.key, row.reference, row.measure, estimate, mcse, low, high, theory,
        int(row.replications), int(row.failures), compute_p_value(row),
        compute_theory_distance(row), bool(row.instability), row.batch_errors,
    )  # fmt: skip
