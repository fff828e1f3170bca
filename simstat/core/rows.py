"""Simulation output: mergeable accumulators, and the result rows computed from them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import nan, sqrt
from typing import Any, Literal, NamedTuple, Protocol, Self

from simstat.core.cell import RowKey

MEASURE_COLUMNS = (
    "measure", "estimate", "mcse", "low", "high", "theory", "verdict", "replications", "failures",
)  # fmt: skip
FIXED_COLUMNS = ("method", "estimand", "reference", *MEASURE_COLUMNS)
# Auxiliary tables that are written to tables/<study>.<name>.csv, with their titles in the page. All
# but the first are entries of `details`.
AUXILIARY_TABLES = {
    "differences": "All paired differences",
    "rankings": "All differences that decide rankings",
    "coefficients": "All coefficients",
    "choices": "How often each level is chosen",
    "constant_fit": "The error of a constant prediction",
    "solved": "All solutions",
    "effects": "All shares of the variation",
}

VERDICTS = ("agrees", "inconclusive", "disagrees", "unstable")

# If the exact MCSE exceeds the estimated one by this factor, the run has not sampled the tail that
# dominates the variance.
_MAX_MCSE_UNDERSTATEMENT = 5


@dataclass(frozen=True)
class Instability:
    """The reason why an estimate and its MCSE are both unreliable.

    `cause` is "moments" if the required moments are known not to exist, "tails" if the tails
    are known to be far heavier than those sampled, "dominated" if a few replications
    dominate, or "derived" if the row is computed from an unstable row.
    """

    cause: Literal["moments", "tails", "dominated", "derived"]
    influential_replications: tuple[Any, ...] = ()  # 1-based indices or ids, if known
    influence_fraction: float = nan  # their fraction of the total squared influence


class RobustAlternative(NamedTuple):
    """A robust counterpart of a measure, computed on demand."""

    measure: str
    compute: Callable[[], Row]


@dataclass(slots=True)
class Row:
    """One measure of one method in one cell.

    Only the code that builds a row may modify it. A frozen dataclass would be far slower to build.
    """

    key: RowKey
    measure: str
    estimate: float
    mcse: float = nan
    low: float = nan
    high: float = nan
    replications: int = 1
    failures: int = 0
    theory: float = nan
    tolerance: float = 0.0  # the distance from theory that rounding error explains
    instability: Instability | None = None
    reference: RowKey | None = None  # set on a paired difference: `key` minus `reference`
    # The two-sided p-value of a hypothesised exact value. If None, only `tolerance` applies.
    p_value: Callable[[float], float] | None = None
    test_type: Literal["smooth", "positive", "exact"] = "smooth"
    mcse_understatement: float = 1.0  # exact MCSE / `mcse`, if known and above 1
    robust_alternative: RobustAlternative | None = None
    batch_errors: bytes = b""  # for pairing with any other row; see `simstat.inference.batches`


@dataclass(frozen=True)
class ExactValue:
    """The theoretical value of a row."""

    value: float = nan
    is_unstable: bool = False  # the moments behind the estimate or its MCSE do not exist
    tolerance: float = 0.0
    influence_sd: float = nan  # the SD of one replication's influence on the estimate


def attach_theory(
    rows: Iterable[Row], theory: Callable[[RowKey, str], ExactValue | float | None]
) -> Iterator[Row]:
    """Yield `rows` with their theoretical value set from `theory(key, measure)`.

    A paired difference gets the difference of the two values. A row is marked unstable if
    theory shows that its moments do not exist or that its tails were not sampled.
    """
    rows = list(rows)
    unpaired_rows = {(repr(row.key), row.measure): row for row in rows if row.reference is None}

    def get_exact_value(key: RowKey, measure: str) -> ExactValue:
        value = theory(key, measure)
        return (
            value
            if isinstance(value, ExactValue)
            else ExactValue(nan if value is None else float(value))
        )

    for row in rows:
        exact = get_exact_value(row.key, row.measure)
        reference_exact = (
            ExactValue(0.0)
            if row.reference is None
            else get_exact_value(row.reference, row.measure)
        )
        operands = ((row.key, exact), (row.reference, reference_exact))
        understatement = max(
            _compute_mcse_understatement(unpaired_rows.get((repr(key), row.measure)), value)
            for key, value in operands
        )
        row = replace(
            row,
            theory=exact.value - reference_exact.value,
            tolerance=row.tolerance + exact.tolerance + reference_exact.tolerance,
            mcse_understatement=understatement,
        )
        if exact.is_unstable or reference_exact.is_unstable:
            row = _mark_unstable(row, Instability("moments"))
        elif (
            understatement > _MAX_MCSE_UNDERSTATEMENT
            and abs(row.theory - row.estimate) < 5 * understatement * row.mcse
        ):
            row = _mark_unstable(row, Instability("tails"))
        yield row


def _compute_mcse_understatement(row: Row | None, exact: ExactValue) -> float:
    if row is None or not (row.mcse > 0 and exact.influence_sd > 0):
        return 1.0
    return max(1.0, exact.influence_sd / (row.mcse * sqrt(row.replications)))


def _mark_unstable(row: Row, instability: Instability) -> Row:
    """Set the cause from `instability`, retaining any influential replications of `row`."""
    return replace(
        row, instability=replace(row.instability or instability, cause=instability.cause)
    )


class Accumulator(Protocol):
    """A picklable summary of replications, whose size does not grow with their number."""

    def merge(self, later: Self) -> Self: ...

    def compute_rows(self) -> Iterable[Row]: ...


# Accumulators by name. Blocks are merged name by name, in order; a block may lack a name.
Accumulators = Mapping[str, Any]

# Fragments of a table. Each maps column names to equal-length arrays or to scalars, which are
# broadcast.
TableParts = Sequence[Mapping[str, Any]]


def tabulate_measures(values: Mapping[str, float]) -> list[dict[str, Any]]:
    """Return `values`, which are by measure, as a table with `measure` and `estimate`."""
    return [{"measure": name, "estimate": float(value)} for name, value in values.items()]


@dataclass(frozen=True)
class CellSummary:
    """The final results of one cell.

    `details` are auxiliary tables for figures and text. Each is concatenated over the cells,
    with the cells' labels added. Three names are reserved: `coefficients` is written to
    tables/, `timings` (a key and `seconds` per replication) is written to timings.csv, and
    `failures` is filled in from the accumulated failure reasons.
    """

    rows: Sequence[Row]
    details: Mapping[str, TableParts] = field(default_factory=dict)
