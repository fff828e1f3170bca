"""Stacking the series of several cells changes no bit of any row."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from simstat.core.cell import Block, Cell
from simstat.execution.cell_result import to_stored_row
from simstat.inference.estimates import InferenceAccumulatorFactory
from simstat.inference.stacking import precompute_rows


def accumulate_cell(seed, method_count, size):
    """Return the accumulator of heavy-tailed estimates, with failures for some seeds."""
    rng, cell = np.random.default_rng(seed), Cell({}, (), reference={"method": "0"})
    keys = [{"method": str(k), "estimand": seed} for k in range(method_count)]
    estimate = rng.standard_t(rng.choice([0.5, 3, 30]), (method_count, size))
    estimate[rng.random(estimate.shape) < rng.choice([0, 0.2])] = np.nan
    return InferenceAccumulatorFactory(cell, keys).accumulate(
        Block(cell, 0, size),
        rng.choice([0.0, 0.5]),
        estimate=estimate,
        se=rng.random(estimate.shape),
    )


def describe_rows(accumulator):
    rows = accumulator.compute_rows()
    rows += [row.robust_alternative.compute() for row in rows if row.robust_alternative]
    for row in rows:
        row.theory = 0.25
    return [repr((to_stored_row(row), row.instability, row.tolerance)) for row in rows]


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(1, 3), st.sampled_from([1, 2, 7, 20, 45, 130]))
def test_stacked_rows_equal_separate_rows(first_seed, method_count, size):
    separate, stacked = (
        [accumulate_cell(first_seed + i, method_count, size) for i in range(4)] for _ in range(2)
    )
    precompute_rows([{"cell": accumulator} for accumulator in stacked])
    assert all(accumulator.accumulators["error"].precomputed_rows for accumulator in stacked)
    assert list(map(describe_rows, stacked)) == list(map(describe_rows, separate))
