"""Operations on the rows of a `bias_variance` cell, under either loss."""

import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce

from simstat.core.cell import Cell, RowKey
from simstat.core.rows import Row
from simstat.studies.bias_variance.measures import MEASURES


def serialise_key(key: RowKey) -> str:
    return repr(dict(key))


def sort_rows(cell: Cell, rows: Iterable[Row]) -> list[Row]:
    """Sort `rows` by the methods of `cell`, and then by measure."""
    method_order = {serialise_key(method.key): i for i, method in enumerate(cell.methods)}
    measure_order = {name: i for i, name in enumerate(MEASURES)}
    return sorted(
        rows, key=lambda row: (method_order[serialise_key(row.key)], measure_order[row.measure])
    )


def recompute_decomposition_gap(row: Row, test_error: float, *components: float) -> Row:
    """Return the gap `row` with the estimate `test_error` minus each of `components`.

    This makes the gap a check of the reported values. Its MCSE comes from the per-replication
    gaps, whose mean equals it up to rounding.
    """
    shift = reduce(operator.sub, components, test_error) - row.estimate
    p_value = row.p_value
    return replace(
        row,
        estimate=row.estimate + shift,
        low=row.low + shift,
        high=row.high + shift,
        tolerance=1e-12 * test_error,
        p_value=p_value and (lambda theory: p_value(theory - shift)),
    )
