"""Weighted Gram matrices a diag(weights) aᵀ of selected rows, in the layout of `kernels`."""

import math

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.blas import bind_fortran_routine
from simstat.numerics.compiler.simd import LANE_COUNT, broadcast_scalar, sum_lanes, view_vectors
from simstat.numerics.compiler.size_pipeline import jit_optimize_size
from simstat.numerics.kernels import get_four_indices, jit_kernel

CHUNK_SIZE = 480  # observations per chunk: fits in cache, and 2**CHUNK_SIZE is finite
MAX_LOOP_COLUMNS = 16  # loops beat BLAS up to this count, or twice it if the data fit in cache

dsyrk = bind_fortran_routine("blas", "dsyrk")
# Fortran's lower triangle is C's upper one.
LOWER, NO_TRANSPOSE, TRANSPOSE, RIGHT = map(ord, "LNTR")


@jit_optimize_size
def _compute_small_gram(a: Array, rows: Array, row_count: int, weights: Array, out: Array) -> None:
    """Compute the Gram matrix in 2 × 2 blocks, since loads cost more than products.

    If `row_count` is odd, the last row is repeated.
    """
    v, n = view_vectors(weights), a.shape[1]
    for block_row in range(0, row_count, 2):
        for block_column in range(block_row, row_count, 2):
            j, j2, _, _ = get_four_indices(block_row, row_count)
            k, k2, _, _ = get_four_indices(block_column, row_count)
            top, bottom = view_vectors(a[rows[j]]), view_vectors(a[rows[j2]])
            left, right = view_vectors(a[rows[k]]), view_vectors(a[rows[k2]])
            s11 = s12 = s21 = s22 = broadcast_scalar(0.0)
            for c in range(n // LANE_COUNT):
                weighted_top, weighted_bottom = top[c] * v[c], bottom[c] * v[c]
                s11, s12 = s11 + weighted_top * left[c], s12 + weighted_top * right[c]
                s21, s22 = s21 + weighted_bottom * left[c], s22 + weighted_bottom * right[c]
            out[j2, k] = sum_lanes(s21) if j < k else 0.0
            out[j, k], out[j, k2], out[j2, k2] = sum_lanes(s11), sum_lanes(s12), sum_lanes(s22)
    for i in range(n - n % LANE_COUNT, n):
        for j in range(row_count):
            for k in range(j, row_count):
                out[j, k] += weights[i] * a[rows[j], i] * a[rows[k], i]


@jit_kernel
def compute_weighted_gram(
    a: Array, rows: Array, row_count: int, weights: Array, out: Array, buffer: Array
) -> None:
    """Write the upper triangle of a[rows] diag(weights) a[rows]ᵀ to `out`.

    `buffer` is scratch space of shape (`row_count` + 1, min(n, `CHUNK_SIZE`)) or larger.
    """
    n = a.shape[1]
    if row_count <= MAX_LOOP_COLUMNS or (row_count <= 2 * MAX_LOOP_COLUMNS and n <= 4 * CHUNK_SIZE):
        _compute_small_gram(a, rows, row_count, weights, out)
        return
    for start in range(0, n, CHUNK_SIZE):
        chunk_length = min(CHUNK_SIZE, n - start)
        for k in range(chunk_length):
            buffer[row_count, k] = math.sqrt(weights[np.uint64(start + k)])
        for j in range(row_count):
            row = rows[j]
            for k in range(chunk_length):
                buffer[j, k] = a[row, np.uint64(start + k)] * buffer[row_count, k]
        beta = 1.0 if start else 0.0
        dsyrk(
            LOWER,
            TRANSPOSE,
            row_count,
            chunk_length,
            1.0,
            buffer,
            buffer.shape[1],
            beta,
            out,
            len(out),
        )
