"""Solutions of (A + λI)x = c for all shifts λ, from one reduction A = QTQᵀ with T tridiagonal.

Both classes take symmetric `matrices` (B, m, m). Their `solve` takes `shifts` (L,) and `rhs`
(B, 1, m), or (B, L, m) with one right-hand side for each shift, and returns (B, L, m).
"""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.jit import jit
from simstat.numerics.kernels import compute_dot, jit_kernel
from simstat.numerics.lapack import get_lapack_routine, query_workspace_size

MAX_GRAM_CONDITION = 1e7  # the largest condition number of A + λI that needs no refinement


class BatchReduction:
    """The reductions of many small matrices. The first `solve` computes them, while in cache."""

    def __init__(self, matrices: Array) -> None:
        self._matrices, self._off_diagonals = matrices.copy(), np.zeros(matrices.shape[:2])
        self._is_reduced = False
        self.is_well_conditioned = np.empty(len(matrices), bool)  # at the shifts of the last solve

    def solve(self, rhs: Array, shifts: Array) -> Array:
        batch_size, rhs_count, m = rhs.shape
        if rhs_count > 1:
            return np.hstack([self.solve(rhs[:, [i]], shifts[[i]]) for i in range(rhs_count)])
        solutions = np.empty((batch_size, m, len(shifts)))
        _solve_shifted_kernel(
            self._matrices, self._off_diagonals, self._is_reduced, rhs[:, 0].copy(), shifts,
            shifts.min(), np.empty(max(m, len(shifts))), np.empty((m, len(shifts))), solutions,
            self.is_well_conditioned,
        )  # fmt: skip
        self._is_reduced = True
        return solutions.mT


class BlockedReduction:
    """The reduction of one large matrix (B = 1), by LAPACK's blocked algorithm."""

    def __init__(self, matrices: Array) -> None:
        (a,) = matrices
        vectors, self._diagonal, self._off_diagonal, self._scales, _ = get_lapack_routine(
            "sytrd", a.dtype
        )(a.T, lower=True, lwork=query_workspace_size("sytrd", a.dtype, len(a)))
        self._vectors = np.asfortranarray(vectors[1:, :-1])
        self.norm_estimate = self._diagonal.max() + np.abs(self._off_diagonal).max()

    def is_condition_below(self, max_condition: float, shift: float) -> bool:
        """Test the condition number of A + `shift` I, by the signs of the pivots of T."""
        diagonal = self._diagonal + shift - self.norm_estimate / max_condition
        return not get_lapack_routine("pttrf", diagonal.dtype)(diagonal, self._off_diagonal)[-1]

    def solve(self, rhs: Array, shifts: Array) -> Array:
        # The L systems are the blocks of one tridiagonal system.
        diagonals = self._diagonal + shifts[:, None]
        solutions = get_lapack_routine("ptsv", diagonals.dtype)(
            diagonals.ravel(),
            np.tile(np.append(self._off_diagonal, 0.0), len(shifts))[:-1],
            np.broadcast_to(self._multiply_by_q(rhs[0], "T"), diagonals.shape).ravel(),
        )[2]
        return self._multiply_by_q(solutions.reshape(diagonals.shape), "N")[None]

    def _multiply_by_q(self, rows: Array, transpose: str) -> Array:
        # A minimal workspace selects the unblocked algorithm, which is faster for a few rows.
        workspace_size = 64 * (len(rows) + 65) if len(rows) > 8 else len(rows)
        trailing_entries = get_lapack_routine("ormqr", rows.dtype)(
            "L", transpose, self._vectors, self._scales, rows[:, 1:].T, workspace_size
        )[0]
        return np.hstack([rows[:, :1], trailing_entries.T])


@jit_kernel
def _reduce_to_tridiagonal(a: Array, off_diagonal: Array, q: Array) -> None:
    """Reduce A = QTQᵀ in place. Row i stores v of its reflection I − vvᵀ."""
    for i in range(len(a) - 1, 0, -1):
        v = a[i]
        norm = np.sqrt(compute_dot(v, v, i))
        off_diagonal[i] = norm if v[i - 1] < 0 else -norm
        v[i - 1] -= off_diagonal[i]
        factor = 1 / np.sqrt(-off_diagonal[i] * v[i - 1]) if norm > 1e-150 else 0.0
        for j in range(i):
            v[j] *= factor
        for j in range(i):
            q[j] = compute_dot(a[j], v, i)
        half_qv = compute_dot(q, v, i) / 2
        for j in range(i):
            q[j] -= half_qv * v[j]
        for r in range(i):
            row, vr, qr = a[r], v[r], q[r]
            for j in range(i):
                row[j] -= vr * q[j] + qr * v[j]


@jit(fastmath={"contract"}, _nrt=False)
def _solve_shifted_kernel(
    matrices: Array, off_diagonals: Array, is_reduced: bool, rhs: Array, shifts: Array,
    min_shift: float, q: Array, pivots: Array, solutions: Array, is_well_conditioned: Array,
) -> None:  # fmt: skip
    m, level_count = pivots.shape
    for b in range(len(matrices)):
        a, off_diagonal, c, x = matrices[b], off_diagonals[b], rhs[b], solutions[b]
        if not is_reduced:
            _reduce_to_tridiagonal(a, off_diagonal, q)
        for i in range(m - 1, 0, -1):
            value = compute_dot(c, a[i], i)
            for j in range(i):
                c[j] -= value * a[i, j]
        norm_estimate = 0.0
        for i in range(m):
            if a[i, i] + abs(off_diagonal[i]) > norm_estimate:
                norm_estimate = a[i, i] + abs(off_diagonal[i])
        # All eigenvalues of T + λI exceed a bound if and only if its pivots are positive after
        # subtracting that bound from the diagonal.
        pivot, is_well_conditioned[b] = 1.0, True
        for i in range(m):
            pivot = (
                a[i, i]
                + min_shift
                - norm_estimate / MAX_GRAM_CONDITION
                - off_diagonal[i] * (off_diagonal[i] / pivot)
            )
            is_well_conditioned[b] &= pivot > 0

        # The innermost loops run over λ, so that they vectorise.
        for s in range(level_count):
            pivots[0, s], x[0, s] = 1 / (a[0, 0] + shifts[s]), c[0]
        for i in range(1, m):
            off_entry, diagonal, rhs_entry = off_diagonal[i], a[i, i], c[i]
            for s in range(level_count):
                factor = off_entry * pivots[i - 1, s]
                pivots[i, s] = 1 / (diagonal + shifts[s] - factor * off_entry)
                x[i, s] = rhs_entry - factor * x[i - 1, s]
        for s in range(level_count):
            q[s] = 0.0
        for i in range(m - 1, -1, -1):
            off_entry = off_diagonal[i]
            for s in range(level_count):
                x[i, s] = value = (x[i, s] - q[s]) * pivots[i, s]
                q[s] = off_entry * value
        for i in range(1, m):
            for s in range(level_count):
                q[s] = 0.0
            for j in range(i):
                value = a[i, j]
                for s in range(level_count):
                    q[s] += value * x[j, s]
            for j in range(i):
                value = a[i, j]
                for s in range(level_count):
                    x[j, s] -= value * q[s]
