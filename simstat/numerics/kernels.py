"""Compiled linear algebra kernels for Newton's method.

A matrix `a` (d, n) holds one column of the design in each row, and `rows` indexes those in
use. Each kernel processes full SIMD vectors first, and then the scalar remainder.
"""

from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.jit import jit
from simstat.numerics.compiler.simd import LANE_COUNT, broadcast_scalar, sum_lanes, view_vectors
from simstat.numerics.compiler.size_pipeline import jit_optimize_size

ZERO: Any = np.int64(0)  # a literal 0 would compile a second specialisation of each callee

jit_kernel = jit(fastmath={"contract"}, no_cpython_wrapper=True, _nrt=False)


@jit(no_cpython_wrapper=True, _nrt=False, forceinline=True)
def get_four_indices(start: int, size: int) -> tuple[Any, Any, Any, Any]:
    """Return four consecutive indices from `start`, clamped to `size` − 1.

    They are unsigned, which avoids Numba's check for a negative index at each use.
    """
    first, last, one = np.uint64(start), np.uint64(size - 1), np.uint64(1)
    second = first + one if first < last else last
    third = second + one if second < last else last
    return first, second, third, third + one if third < last else last


@jit(no_cpython_wrapper=True, _nrt=False, forceinline=True)
def count_vectors(size: int) -> int:
    """Return the number of SIMD vectors that cover `size` elements."""
    return (size + LANE_COUNT - 1) // LANE_COUNT


@jit_optimize_size
def compute_dot(u: Array, v: Array, size: int) -> float:
    """Return the dot product of the first `size` entries of `u` and `v`."""
    left, right, sums = view_vectors(u), view_vectors(v), broadcast_scalar(0.0)
    for c in range(size // LANE_COUNT):
        sums += left[c] * right[c]
    result = sum_lanes(sums)
    for i in range(size % LANE_COUNT):
        result += u[np.uint64(size - 1 - i)] * v[np.uint64(size - 1 - i)]
    return result


@jit_optimize_size
def multiply_rows(a: Array, rows: Array, row_count: int, vector: Array, out: Array) -> None:
    """Compute `out` = a[rows[:row_count]] `vector`. Four rows share each load."""
    v, n = view_vectors(vector), a.shape[1]
    for start in range(0, row_count, 4):
        k, k1, k2, k3 = get_four_indices(start, row_count)
        r0, r1 = view_vectors(a[rows[k]]), view_vectors(a[rows[k1]])
        r2, r3 = view_vectors(a[rows[k2]]), view_vectors(a[rows[k3]])
        s0 = s1 = s2 = s3 = broadcast_scalar(0.0)
        for c in range(n // LANE_COUNT):
            s0, s1 = s0 + r0[c] * v[c], s1 + r1[c] * v[c]
            s2, s3 = s2 + r2[c] * v[c], s3 + r3[c] * v[c]
        out[k] = sum_lanes(s0)
        out[k1] = sum_lanes(s1)
        out[k2] = sum_lanes(s2)
        out[k3] = sum_lanes(s3)
    for i in range(n - n % LANE_COUNT, n):
        for k in range(row_count):
            out[k] += a[rows[k], i] * vector[i]


@jit_optimize_size
def combine_rows(a: Array, rows: Array, row_count: int, w: Array, out: Array) -> None:
    """Compute `out` = a[rows[:row_count]]ᵀ `w`.

    Four rows share each store. A row repeated by clamping gets weight 0.
    """
    out_vectors, n = view_vectors(out), a.shape[1]
    for c in range(n // LANE_COUNT):
        out_vectors[c] = broadcast_scalar(0.0)
    for start in range(0, row_count, 4):
        k, k1, k2, k3 = get_four_indices(start, row_count)
        r0, r1 = view_vectors(a[rows[k]]), view_vectors(a[rows[k1]])
        r2, r3 = view_vectors(a[rows[k2]]), view_vectors(a[rows[k3]])
        w0, w1 = broadcast_scalar(w[k]), broadcast_scalar(w[k1] if k1 > k else 0.0)
        w2 = broadcast_scalar(w[k2] if k2 > k1 else 0.0)
        w3 = broadcast_scalar(w[k3] if k3 > k2 else 0.0)
        for c in range(n // LANE_COUNT):
            out_vectors[c] = out_vectors[c] + w0 * r0[c] + w1 * r1[c] + w2 * r2[c] + w3 * r3[c]
    for i in range(n - n % LANE_COUNT, n):
        out[i] = 0.0
        for k in range(row_count):
            out[i] += w[k] * a[rows[k], i]
