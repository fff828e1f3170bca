"""Inference for many small cells at once.

In a small cell nearly all the time goes on the overhead of NumPy's calls. So the series of
many cells are stacked into one accumulator, whose rows are then handed back to each.
Every series is computed independently of the others, so stacking changes no result.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import is_dataclass
from itertools import batched

import numpy as np

from simstat.core.cell import Block, Cell
from simstat.inference.estimates import InferenceAccumulator
from simstat.inference.series import SeriesAccumulator, SeriesAccumulatorFactory

_EMPTY_CELL = Cell({}, ())


def precompute_rows(accumulators: object) -> None:
    """Compute the rows of each unreduced `SeriesAccumulator` nested in `accumulators`."""
    stacks: dict[object, list[SeriesAccumulator]] = defaultdict(list)
    for series in _iter_series(accumulators):
        factory, values = series.factory, series.state
        if isinstance(values, np.ndarray) and factory.measures:
            layout = factory.max_retained, factory.pairs.tobytes(), values.shape
            stacks[factory.measures, layout].append(series)
    for stack in stacks.values():
        if len(stack) > 1:
            _compute_stacked_rows(stack)


def _iter_series(value: object) -> Iterator[SeriesAccumulator]:
    if isinstance(value, SeriesAccumulator):
        yield value
    elif isinstance(value, InferenceAccumulator):
        yield from value.accumulators.values()
        yield from filter(None, [value.debiased_coverage])
    elif isinstance(value, dict | list) or is_dataclass(value):
        members = value if isinstance(value, dict | list) else getattr(value, "__dict__", {})
        for member in members.values() if isinstance(members, dict) else members:
            yield from _iter_series(member)


def _compute_stacked_rows(stack: Sequence[SeriesAccumulator]) -> None:
    first = stack[0].factory
    keys = [key for series in stack for key in series.factory.keys]
    factory = SeriesAccumulatorFactory(_EMPTY_CELL, keys, first.measures, first.max_retained)
    offsets = np.arange(0, len(keys), len(first.keys))
    factory.pairs = (offsets[:, None, None] + first.pairs).reshape(-1, 2)
    values = np.concatenate([series.state for series in stack])
    stacked = factory.accumulate(Block(_EMPTY_CELL, 0, values.shape[-1]), values)
    for row_group in stacked.list_row_groups():
        rows_by_series = batched(row_group, len(row_group) // len(stack), strict=True)
        for series, rows in zip(stack, rows_by_series, strict=True):
            series.precomputed_rows.extend(rows)
