"""The inverse of a positive definite H, stored as TᵀT with T lower triangular.

T is the inverse of a Cholesky factor. Unlike a triangular solve, a product with T has no
dependencies between entries. T is 0 above its diagonal, so rows are read as full SIMD vectors.
"""

import math

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.simd import LANE_COUNT, broadcast_scalar, sum_lanes, view_vectors
from simstat.numerics.compiler.size_pipeline import jit_optimize_size
from simstat.numerics.kernels import compute_dot, get_four_indices

MIN_PIVOT_RATIO = 1e-14  # lower bound of a squared pivot relative to its diagonal


@jit_optimize_size
def apply_inverse(t: Array, size: int, rhs: Array, t_rhs: Array, out: Array) -> None:
    """Compute `t_rhs` = T `rhs` and `out` = H⁻¹ `rhs`, reading each four rows once.

    An empty `out` skips the second product.
    """
    x, out_vectors, zero = view_vectors(rhs), view_vectors(out), broadcast_scalar(0.0)
    for c in range(min(size // LANE_COUNT + 1, len(out_vectors))):
        out_vectors[c] = zero
    for start in range(0, size, 4):
        (k, k1, k2, k3), vector_count = get_four_indices(start, size), start // LANE_COUNT + 1
        r0 = view_vectors(t[k])
        r1 = view_vectors(t[k1])
        r2 = view_vectors(t[k2])
        r3 = view_vectors(t[k3])
        s0 = s1 = s2 = s3 = zero
        for c in range(vector_count):
            s0, s1 = s0 + r0[c] * x[c], s1 + r1[c] * x[c]
            s2, s3 = s2 + r2[c] * x[c], s3 + r3[c] * x[c]
        z0, z1, z2, z3 = sum_lanes(s0), sum_lanes(s1), sum_lanes(s2), sum_lanes(s3)
        t_rhs[k], t_rhs[k1], t_rhs[k2], t_rhs[k3] = z0, z1, z2, z3
        s0, s1 = broadcast_scalar(z0), broadcast_scalar(z1 if k1 > k else 0.0)
        s2, s3 = broadcast_scalar(z2 if k2 > k1 else 0.0), broadcast_scalar(z3 if k3 > k2 else 0.0)
        for c in range(min(vector_count, len(out_vectors))):
            out_vectors[c] = out_vectors[c] + s0 * r0[c] + s1 * r1[c] + s2 * r2[c] + s3 * r3[c]


@jit_optimize_size
def append_row(t: Array, k: int, column: Array, scratch: Array) -> float:
    """Append `column` to H as row and column `k`. Return squared pivot / diagonal."""
    apply_inverse(t, k, column, scratch, t[k])
    pivot_ratio = 1 - compute_dot(scratch, scratch, k) / column[k]
    scale, row = 1 / math.sqrt(max(pivot_ratio, MIN_PIVOT_RATIO) * column[k]), view_vectors(t[k])
    for c in range(k // LANE_COUNT + 1):
        row[c] = row[c] * broadcast_scalar(-scale)
    t[k, k] = scale
    return pivot_ratio


@jit_optimize_size
def apply_rank_one_update(
    t: Array, start: int, size: int, z: Array, base: float, scratch: Array
) -> bool:
    """Update TᵀT to Tᵀ(I − zzᵀ/(base + zᵀz))T, for a `z` that is 0 before index `start`.

    With z = Tv, a `base` of ±1 adds ±vvᵀ to H. Return False on cancellation.
    """
    partial_sums = view_vectors(scratch)  # Σ zᵢTᵢ over the rows so far
    for c in range(size // LANE_COUNT + 1):
        partial_sums[c] = broadcast_scalar(0.0)
    for i in range(start, size):
        next_base, row = base + z[i] ** 2, view_vectors(t[i])
        if not 0.0 <= base / next_base < 1e8:
            return False
        scale = broadcast_scalar(math.sqrt(base / next_base))
        multiplier = broadcast_scalar(z[i] / base if base else 0.0)
        base, weight = next_base, broadcast_scalar(z[i])
        for c in range(i // LANE_COUNT + 1):
            row[c], partial_sums[c] = (
                scale * (row[c] - multiplier * partial_sums[c]),
                partial_sums[c] + weight * row[c],
            )
    return True


@jit_optimize_size
def delete_row(t: Array, k: int, size: int, z: Array, scratch: Array) -> bool:
    """Delete row and column `k` of H. Return False on cancellation.

    The update gives H an infinite diagonal entry at `k`, which leaves zeros in T.
    """
    for i in range(k, size):
        z[i] = t[i, k]
    is_valid = apply_rank_one_update(t, k, size, z, 0.0, scratch)
    for i in range(k, size - 1):
        target = view_vectors(t[i])
        source = view_vectors(t[i + 1])
        shifted = view_vectors(t[i + 1, 1:])
        for c in range(i // LANE_COUNT + 1):
            target[c] = source[c] if c < k // LANE_COUNT else shifted[c]
        for j in range(np.uint64(k - k % LANE_COUNT), np.uint64(k)):
            t[i, j] = t[i + 1, j]
    return is_valid
