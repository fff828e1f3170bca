"""A factor of the inverse of the working set's Hessian, H = XᵀVX + λ₂I.

The factor is updated when a column enters or leaves, but retains the variances V and the λ₂
of its last factorisation. It only determines search directions, and is recomputed when it
causes too many extra steps. With far more columns than observations it is the factor of the
smaller matrix in Woodbury's identity,

    H⁻¹ = Λ⁻¹ − Λ⁻¹Xᵀ(V⁻¹ + XΛ⁻¹Xᵀ)⁻¹XΛ⁻¹,   Λ = λ₂I.

A path on a fine grid with λ₂ > 0 starts without a factor, using only the `preconditioner`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.simd import (
    LANE_COUNT,
    allocate_aligned,
    broadcast_scalar,
    pad_length,
    view_vectors,
)
from simstat.numerics.compiler.size_pipeline import jit_optimize_size
from simstat.numerics.gram import CHUNK_SIZE, LOWER, NO_TRANSPOSE, compute_weighted_gram, dsyrk
from simstat.numerics.kernels import ZERO, combine_rows, compute_dot, count_vectors, multiply_rows
from simstat.numerics.working_set.inverse_cholesky import (
    append_row,
    apply_inverse,
    apply_rank_one_update,
    delete_row,
)
from simstat.numerics.working_set.iterate import Iterate

DEPENDENCE_TOLERANCE = 1e-9  # a squared pivot below this fraction of its diagonal is 0
ENTRY_BATCH_SIZE = 16  # entering columns that share a pass over the working set
_TILE_SIZE = 8  # working-set columns that stay in cache for a whole batch
_MAX_EXTRA_SOLVES = 3  # per Newton step
_SHIFT_RELAXATION = 0.8  # about minimises the largest error of `_solve_shifted`

_SCALARS_DTYPE = np.dtype([
    ("is_valid", np.int64),  # whether the factor matches the working set
    ("use_preconditioner", np.int64),  # whether the preconditioner replaces the factor
    ("is_dual", np.int64),  # whether the factor is in Woodbury's form
    ("batch_start_count", np.int64),  # the working set's size before the current batch
    ("wasted_step_count", np.int64),  # steps that a new factor would have saved
    ("excess_steps", float),  # `estimate_excess_steps` at the end of the previous level
    ("ridge", float), ("intercept_ridge", float),
], align=True)  # fmt: skip


class HessianFactor(NamedTuple):
    """The factor of the inverse Hessian, with its scratch arrays."""

    scalars: Any  # a record of `_SCALARS_DTYPE`
    factor: Array  # T of `inverse_cholesky`
    gram: Array
    buffer: Array
    weighted_columns: Array  # a batch of entering columns, times the variances
    cross_products: Array  # their products with the working set's columns
    variances: Array
    shifted_rhs: Array  # this and the next three are scratch, of length > max(n, d)
    u: Array
    v: Array
    z: Array


def allocate_hessian_factor(n: int, d: int, capacity: int) -> HessianFactor:
    """Allocate a factor that takes Woodbury's form above `capacity` active columns."""
    scalars, gram, n = np.zeros(1, _SCALARS_DTYPE)[0], np.empty((capacity, capacity)), pad_length(n)
    buffer = allocate_aligned(capacity + 1, n if d > capacity else min(n, CHUNK_SIZE), np.empty)
    # Rows are also read at an offset of 1.
    factor = allocate_aligned(capacity, capacity + LANE_COUNT + 1)
    batch_arrays = (
        allocate_aligned(ENTRY_BATCH_SIZE, n),
        allocate_aligned(ENTRY_BATCH_SIZE, capacity + 1),
    )
    return HessianFactor(
        scalars, factor, gram, buffer, *batch_arrays, *allocate_aligned(5, max(n, d) + 1)
    )


@jit_optimize_size
def estimate_factorisation_steps(iterate: Iterate) -> float:
    """Return the cost, in steps, of factorising the Hessian of the working set."""
    return 1 + min(iterate.scalars.active_count, len(iterate.y)) / 5


@jit_optimize_size
def invalidate_if_stale(
    hessian: HessianFactor, iterate: Iterate, is_wasted: bool, is_slow: bool
) -> None:
    """Invalidate the factor once its wasted steps exceed the cost of refactorising.

    Invalidate it immediately if `is_slow` and the Hessian has changed.
    """
    scalars = hessian.scalars
    scalars.wasted_step_count += is_wasted
    if scalars.wasted_step_count > estimate_factorisation_steps(iterate) or (
        is_slow and (iterate.scalars.is_logistic or scalars.ridge != iterate.scalars.l2)
    ):
        scalars.is_valid = False


@jit_optimize_size
def estimate_excess_steps(hessian: HessianFactor, iterate: Iterate, step_count: int) -> float:
    """Return the cumulative cost, in steps, of preconditioning instead of factorising.

    `step_count` counts this level's steps. With a factor a level takes about four steps, each
    more expensive because of the solves and updates.
    """
    active_count = iterate.scalars.active_count
    relative_cost = 3.0 if active_count > len(hessian.factor) else 1 + active_count / len(iterate.y)
    return max(0.0, hessian.scalars.excess_steps + step_count - 4 * relative_cost)


@jit_optimize_size
def refactorise_hessian(hessian: HessianFactor, iterate: Iterate) -> None:
    """Recompute the factor with the current variances and λ₂ of `iterate`."""
    scalars, active_count, n = hessian.scalars, iterate.scalars.active_count, len(iterate.y)
    scalars.is_valid = True
    scalars.is_dual = active_count > len(hessian.factor)
    scalars.wasted_step_count = 0
    scalars.ridge = iterate.scalars.l2
    saved_variances = view_vectors(hessian.variances)
    u = view_vectors(hessian.u)
    v = view_vectors(hessian.v)
    gram = hessian.gram
    column = hessian.u
    for c in range(len(u)):  # clear scratch values from the previous problem
        u[c] = v[c] = broadcast_scalar(0.0)
    for slot in range(ENTRY_BATCH_SIZE):
        cross_products = view_vectors(hessian.cross_products[slot])
        for c in range(len(cross_products)):
            cross_products[c] = broadcast_scalar(0.0)
    for c in range(n // LANE_COUNT):
        saved_variances[c] = view_vectors(iterate.variances)[c]
    if scalars.is_dual:
        _compute_dual_matrix(hessian, iterate)
    else:
        compute_weighted_gram(
            iterate.columns,
            iterate.working_set,
            active_count,
            hessian.variances,
            hessian.gram,
            hessian.buffer,
        )
        for k in range(iterate.scalars.intercept_count, active_count):
            gram[k, k] += scalars.ridge
    for k in range(n if scalars.is_dual else active_count):
        for i in range(k + 1):
            column[i] = gram[i, k]
        append_row(hessian.factor, k, column, hessian.z)


@jit_optimize_size
def _compute_dual_matrix(hessian: HessianFactor, iterate: Iterate) -> None:
    """Compute V⁻¹ + XΛ⁻¹Xᵀ. The intercept gets a small ridge, so that Λ is invertible."""
    scalars = hessian.scalars
    active_count = iterate.scalars.active_count
    n = len(iterate.y)
    capacity = len(hessian.factor)
    scalars.intercept_ridge = min(
        1e-4 * compute_dot(hessian.variances, iterate.columns[0], n), scalars.ridge
    )
    for start in range(0, active_count, capacity):
        chunk_length = min(capacity, active_count - start)
        for k in range(chunk_length):
            column = iterate.columns[iterate.working_set[start + k]]
            _scale_column(column, _get_ridge(hessian, iterate, start + k), hessian.buffer[k])
        dsyrk(
            LOWER,
            NO_TRANSPOSE,
            n,
            chunk_length,
            1.0,
            hessian.buffer,
            n,
            1.0 if start else 0.0,
            hessian.gram,
            capacity,
        )
    for i in range(n):
        hessian.gram[i, i] += 1 / hessian.variances[i]


@jit_optimize_size
def _get_ridge(hessian: HessianFactor, iterate: Iterate, k: int) -> float:
    return (
        hessian.scalars.intercept_ridge
        if k < iterate.scalars.intercept_count
        else hessian.scalars.ridge
    )


@jit_optimize_size
def _scale_column(column: Array, ridge: float, out: Array) -> None:
    scale = broadcast_scalar(1 / math.sqrt(ridge))
    x = view_vectors(column)
    scaled = view_vectors(out)
    for c in range(len(x)):
        scaled[c] = scale * x[c]


@jit_optimize_size
def _update_dual_factor(hessian: HessianFactor, column: Array, sign: float) -> None:
    _scale_column(column, hessian.scalars.ridge, hessian.u)
    apply_inverse(hessian.factor, len(column), hessian.u, hessian.z, hessian.v[:0])
    hessian.scalars.is_valid = apply_rank_one_update(
        hessian.factor, ZERO, len(column), hessian.z, sign, hessian.v
    )


@jit_optimize_size
def compute_batch_products(hessian: HessianFactor, iterate: Iterate, entering: Array) -> None:
    """Compute the products of the `entering` columns with the working set.

    `append_column` reads them.
    """
    active_count, variances = iterate.scalars.active_count, view_vectors(hessian.variances)
    hessian.scalars.batch_start_count = active_count
    if hessian.scalars.is_dual or not hessian.scalars.is_valid:
        return
    for slot in range(len(entering)):
        x = view_vectors(iterate.columns[entering[slot]])
        weighted = view_vectors(hessian.weighted_columns[slot])
        for c in range(len(x)):
            weighted[c] = variances[c] * x[c]
    for start in range(0, active_count, _TILE_SIZE):
        tile, tile_length = iterate.working_set[start:], min(_TILE_SIZE, active_count - start)
        for slot in range(len(entering)):
            multiply_rows(
                iterate.columns,
                tile,
                tile_length,
                hessian.weighted_columns[slot],
                hessian.cross_products[slot, start:],
            )


@jit_optimize_size
def append_column(hessian: HessianFactor, iterate: Iterate, k: int, slot: int) -> bool:
    """Append the batch's column `slot` to the factor at index `k`.

    Return False if it lies in the span of the preceding columns.
    """
    scalars = hessian.scalars
    scalars.is_valid &= scalars.is_dual or k < len(hessian.factor)
    if scalars.is_valid and scalars.is_dual:
        _update_dual_factor(hessian, iterate.columns[iterate.working_set[k]], 1.0)
    elif scalars.is_valid:
        batch_start, column = scalars.batch_start_count, hessian.cross_products[slot]
        batch_columns = iterate.working_set[batch_start:]
        multiply_rows(
            iterate.columns,
            batch_columns,
            k + 1 - batch_start,
            hessian.weighted_columns[slot],
            column[batch_start:],
        )
        column[k] += scalars.ridge
        return append_row(hessian.factor, k, column, hessian.z) > DEPENDENCE_TOLERANCE
    return True


@jit_optimize_size
def remove_column(hessian: HessianFactor, iterate: Iterate, k: int) -> None:
    """Remove the column at index `k` from the factor, shifting later columns down."""
    if hessian.scalars.is_valid and hessian.scalars.is_dual:
        _update_dual_factor(hessian, iterate.columns[iterate.working_set[k]], -1.0)
    elif hessian.scalars.is_valid:
        hessian.scalars.is_valid = delete_row(
            hessian.factor, k, iterate.scalars.active_count, hessian.z, hessian.v
        )


@jit_optimize_size
def compute_newton_direction(hessian: HessianFactor, iterate: Iterate, out: Array) -> None:
    """Compute `out` = H⁻¹g for the KKT residuals g.

    With squared error, only λ₂ has changed since the factorisation. Extra solves correct for
    that, as long as they cost less than the passes over X of another step.
    """
    scalars, active_count, n = hessian.scalars, iterate.scalars.active_count, len(iterate.y)
    if not scalars.is_valid:
        refactorise_hessian(hessian, iterate)
    solve_budget = min(
        _MAX_EXTRA_SOLVES,
        2 * active_count // n if scalars.is_dual else 2 * n // max(active_count, 1),
    )
    extra_solves = (
        0 if iterate.scalars.is_logistic or scalars.ridge == iterate.scalars.l2 else solve_budget
    )
    ridge_shift = scalars.ridge - iterate.scalars.l2 if extra_solves else 0.0
    if not scalars.is_dual:
        _solve_shifted(hessian, active_count, iterate.kkt_residuals, ridge_shift, extra_solves, out)
        return
    for k in range(active_count):
        out[k] = iterate.kkt_residuals[k] / (_get_ridge(hessian, iterate, k) - ridge_shift)
    combine_rows(iterate.columns, iterate.working_set, active_count, out, hessian.u)
    _solve_shifted(hessian, n, hessian.u, ridge_shift / scalars.ridge, extra_solves, hessian.v)
    multiply_rows(iterate.columns, iterate.working_set, active_count, hessian.v, hessian.u)
    for k in range(active_count):
        out[k] -= hessian.u[k] / _get_ridge(hessian, iterate, k)


@jit_optimize_size
def _solve_shifted(
    hessian: HessianFactor, size: int, rhs: Array, shift: float, extra_solves: int, out: Array
) -> None:
    """Compute `out` ≈ (A − `shift` I)⁻¹ `rhs` for the factored A, by z ← A⁻¹(rhs + shift z).

    The first z is too small by a factor between 1 and 1 − shift/λ₂, so it is scaled up. In
    Woodbury's form it is not, because an overestimate could make the direction ascend.
    """
    scalars = hessian.scalars
    scale = 1.0 if scalars.is_dual else 1 / (1 - _SHIFT_RELAXATION * shift / scalars.ridge)
    apply_inverse(hessian.factor, size, rhs, hessian.z, out)
    rhs_vectors = view_vectors(rhs)
    solution = view_vectors(out)
    shifted_rhs = view_vectors(hessian.shifted_rhs)
    for _ in range(extra_solves):
        for c in range(count_vectors(size)):
            shifted_rhs[c] = rhs_vectors[c] + broadcast_scalar(shift * scale) * solution[c]
        scale = 1.0
        apply_inverse(hessian.factor, size, hessian.shifted_rhs, hessian.z, out)
