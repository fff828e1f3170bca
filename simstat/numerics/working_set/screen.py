"""Safe screening: finds inactive columns with |xᵀr| > λ₁ while computing few products.

An upper bound is stored for the cosine of every column with an earlier direction u of the
residuals. With r = cu + e,

    |xᵀr| ≤ ‖x‖ (|c| |cos(x, u)| + ‖e‖).

Columns that this bound does not exclude get a cheap, tighter bound from their sketches, and
only the remaining candidates are computed exactly. So no violation is missed. If the first
bound leaves many candidates, u is reset to the current residuals.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from simstat.core.cell import Array
from simstat.numerics.compiler.simd import (
    LANE_COUNT,
    allocate_aligned,
    broadcast_scalar,
    compare_greater,
    pad_length,
    sum_lanes,
    view_vectors,
)
from simstat.numerics.compiler.size_pipeline import jit_optimize_size
from simstat.numerics.kernels import compute_dot, multiply_rows
from simstat.numerics.working_set.iterate import Iterate, compute_tolerances
from simstat.numerics.working_set.sketch import (
    allocate_sketches,
    compute_cosine_bounds,
    compute_sketch,
)

MAX_CANDIDATE_FRACTION = 1 / 5  # above this fraction of columns, resetting u is cheaper
MAX_DIRECT_CANDIDATES = 12  # up to this count, exact products beat sketching the residuals


class Screen(NamedTuple):
    """The bounds and candidate list for screening inactive columns."""

    direction: Array  # u, a unit vector
    cosine_bounds: Array  # upper bounds of |cos(x, u)|
    inactive_norms: Array  # ‖x‖, or 0 while the column is in the working set
    correlations: Array  # of the candidates
    candidates: Array
    all_columns: Array  # the indices 0 to d − 1
    sketches: Array  # one per column; the last row is for the residuals


def allocate_screen(n: int, d: int) -> Screen:
    (direction,) = allocate_aligned(1, n)
    cosine_bounds, inactive_norms, correlations = allocate_aligned(3, d)
    all_columns, sketches = np.arange(d, dtype=np.uint64), allocate_sketches(d + 1, pad_length(n))
    return Screen(
        direction,
        cosine_bounds,
        inactive_norms,
        correlations,
        all_columns.copy(),
        all_columns,
        sketches,
    )


@jit_optimize_size
def reset_screen(screen: Screen, iterate: Iterate, is_sparse: bool) -> None:
    """Reset `screen` for the problem in `iterate`. Sketch the columns only if `is_sparse`."""
    cosine_bounds = view_vectors(screen.cosine_bounds)
    inactive_norms = view_vectors(screen.inactive_norms)
    u = view_vectors(screen.direction)
    for c in range(len(cosine_bounds)):
        cosine_bounds[c] = broadcast_scalar(0.0)
        inactive_norms[c] = view_vectors(iterate.column_norms)[c]
    for c in range(len(u)):
        u[c] = broadcast_scalar(0.0)
    if iterate.scalars.intercept_count:
        screen.inactive_norms[0] = 0.0
    for j in range(len(iterate.columns) if is_sparse else 0):
        compute_sketch(iterate.columns[j], iterate.column_norms[j], screen.sketches[j])


@jit_optimize_size
def find_violators(screen: Screen, iterate: Iterate) -> int:
    """Write the violating columns to `screen.candidates`, and return their count.

    An error in the weights of correlated columns shifts all correlations equally. Before
    convergence, a violation below that shift is ignored: the column would usually be removed.
    """
    scalars = iterate.scalars
    candidates = screen.candidates
    correlations = screen.correlations
    d = len(iterate.columns)
    violator_count = 0
    candidate_count = _find_candidates(screen, iterate) if scalars.active_count < d else 0
    if candidate_count > MAX_DIRECT_CANDIDATES and scalars.l1 > 0.0:
        compute_sketch(iterate.residuals, scalars.residual_norm, screen.sketches[-1])
        if candidate_count > MAX_DIRECT_CANDIDATES + MAX_CANDIDATE_FRACTION * d:
            _reset_direction(screen, iterate)
            candidate_count = _find_candidates(screen, iterate)
        else:
            candidate_count = _filter_by_sketches(screen, iterate, candidate_count)
    multiply_rows(iterate.columns, candidates, candidate_count, iterate.residuals, correlations)
    for k in range(candidate_count):
        j, violation = candidates[k], abs(correlations[k]) - scalars.l1 - scalars.kkt_shift
        if violation > 0.0 and compare_greater(
            broadcast_scalar(violation),
            compute_tolerances(scalars, broadcast_scalar(iterate.column_norms[j])),
        ):
            candidates[violator_count], correlations[violator_count] = j, correlations[k]
            violator_count += 1
    return violator_count


@jit_optimize_size
def select_worst_violator(
    screen: Screen, iterate: Iterate, index: int, violator_count: int
) -> None:
    """Swap the largest violator in positions `index` to `violator_count` into `index`."""
    candidates = screen.candidates
    correlations = screen.correlations
    worst_index = index
    max_violation = 0.0
    for k in range(index, violator_count):
        violation = (abs(correlations[k]) - iterate.scalars.l1) / iterate.column_norms[
            candidates[k]
        ]
        if violation > max_violation:
            worst_index, max_violation = k, violation
    candidates[worst_index], candidates[index] = candidates[index], candidates[worst_index]
    correlations[worst_index], correlations[index] = correlations[index], correlations[worst_index]


@jit_optimize_size
def _find_candidates(screen: Screen, iterate: Iterate) -> int:
    """List the columns that the direction bound does not exclude; return their count."""
    r = view_vectors(iterate.residuals)
    u = view_vectors(screen.direction)
    squared_remainder = broadcast_scalar(0.0)
    projection = compute_dot(iterate.residuals, screen.direction, len(iterate.residuals))
    for i in range(len(r)):
        e = r[i] - broadcast_scalar(projection) * u[i]
        squared_remainder += e * e
    c = broadcast_scalar(abs(projection))
    remainder_norm = broadcast_scalar(
        math.sqrt(sum_lanes(squared_remainder)) + iterate.scalars.rounding_tolerance
    )
    cosine_bounds = view_vectors(screen.cosine_bounds)
    inactive_norms = view_vectors(screen.inactive_norms)
    l1 = broadcast_scalar(iterate.scalars.l1)
    candidates, count, bits = screen.candidates, 0, 0
    for start in range(0, len(inactive_norms), 8):  # one mask bit for each of 64 columns
        for i in range(min(8, len(inactive_norms) - start)):
            vector_index = np.uint64(start + i)
            bits |= compare_greater(
                inactive_norms[vector_index] * (c * cosine_bounds[vector_index] + remainder_norm),
                l1,
            ) << (LANE_COUNT * i)
        while bits:
            candidates[np.uint64(count)] = LANE_COUNT * start + trailing_zeros(bits)
            count, bits = count + 1, bits & (bits - 1)
    return count


@jit_optimize_size
def _filter_by_sketches(screen: Screen, iterate: Iterate, candidate_count: int) -> int:
    """Retain the candidates that their sketches do not exclude; return their count."""
    candidates = screen.candidates
    bounds = screen.correlations
    inactive_norms = screen.inactive_norms
    retained_count = np.uint64(0)
    compute_cosine_bounds(screen.sketches, candidates, candidate_count, screen.sketches[-1], bounds)
    residual_norm, l1 = iterate.scalars.residual_norm, iterate.scalars.l1
    for k in range(candidate_count):
        candidates[retained_count] = j = candidates[k]
        retained_count += np.uint64(inactive_norms[j] * residual_norm * bounds[k] > l1)
    return np.int64(retained_count)  # type: ignore[return-value]


@jit_optimize_size
def _reset_direction(screen: Screen, iterate: Iterate) -> None:
    r, u = view_vectors(iterate.residuals), view_vectors(screen.direction)
    for c in range(len(u)):
        u[c] = r[c] * broadcast_scalar(1 / iterate.scalars.residual_norm)
    compute_cosine_bounds(
        screen.sketches,
        screen.all_columns,
        len(screen.all_columns),
        screen.sketches[-1],
        screen.cosine_bounds,
    )
