"""Polynomial least squares for all degrees at once, by Arnoldi's recurrence.

Orthogonalising x·qₖ against the earlier q gives the QR factorisation of the Vandermonde
matrix without forming any power of x. The same recurrence, with the test points' Jacobi
matrix as multiplication by x, expresses each qₖ in the polynomials that are orthonormal on
the test points. So a fit costs O(nd²) for all degrees, for any number of test points.
"""

import math

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.jit import jit
from simstat.numerics.compiler.simd import (
    LANE_COUNT,
    allocate_aligned,
    broadcast_scalar,
    sum_lanes,
    view_vectors,
)
from simstat.numerics.compiler.size_pipeline import jit_optimize_size
from simstat.numerics.kernels import compute_dot

ORTHOGONALITY_TOLERANCE = 3e-14  # a larger product of two rows of q requires reorthogonalisation


class PolynomialFitter:
    """Fits of degree 0 to `degree`, as coordinates in the orthonormal `basis` (T, m)."""

    def __init__(self, x_test: Array, degree: int) -> None:
        basis_size = min(degree + 1, len(x_test))
        q, h = _allocate_basis(basis_size, len(x_test))
        _run_arnoldi(np.array(x_test, dtype=float), q, h)
        q = q[:basis_size, : len(x_test)]
        self.degree, self.basis = degree, q.T
        # Multiplying by x is tridiagonal in this basis.
        self._diagonal = np.vecdot(q * x_test, q)
        self._off_diagonal = np.append(np.vecdot(q[1:] * x_test, q[:-1]), 0.0)

    def fit(self, x: Array, y: Array) -> tuple[Array, Array]:
        """Fit `y` (R, n) at `x` (R, n), or (1, n) if shared, with `x` in [−1, 1].

        Return coordinates (degree + 1, R, m) and mean squared residuals (degree + 1, R).
        """
        degree_count, basis_size, n = self.degree + 1, self.basis.shape[1], y.shape[1]
        fits = np.empty((degree_count, len(y), basis_size))
        losses = np.empty((degree_count, len(y)))
        q_coordinates = allocate_aligned(degree_count, basis_size + 1)
        q_coordinates[0, 0] = np.sqrt(len(self.basis) / n)
        q, h = _allocate_basis(degree_count, n)
        x, y = _to_c_layout(x), _to_c_layout(y)
        _fit_kernel(x, y, self._diagonal, self._off_diagonal, q, h, q_coordinates, fits, losses)
        return fits, losses


def predict_polynomials(x: Array, y: Array, x_new: Array, degree: int) -> Array:
    """Fit `x` and `y` (R, n), and return predictions (R, degree + 1, m) at `x_new` (R, m).

    Predictions are NaN for a degree that the distinct values of `x` do not determine.
    """
    degree_count, predictions = degree + 1, np.empty((len(y), degree + 1, x_new.shape[1]))
    workspace = *_allocate_basis(degree_count, x.shape[1]), np.empty(predictions.shape[1:])
    ranks = _predict_kernel(
        _to_c_layout(x), np.array(y, dtype=float), x_new, *workspace, predictions
    )
    predictions[np.arange(degree_count) >= ranks[:, None]] = np.nan
    return predictions


def _to_c_layout(values: Array) -> Array:
    """Return `values` as a writable, C-contiguous float array, which SIMD views require."""
    return np.require(values, float, ["C", "W"])


def _allocate_basis(degree_count: int, n: int) -> tuple[Array, Array]:
    """Return q and h for `_run_arnoldi`. q is zero-padded, and its last row is scratch space."""
    q = allocate_aligned(degree_count + 1, n)
    q[0, :n] = n**-0.5
    return q, np.empty((degree_count, degree_count))


@jit(fastmath={"reassoc", "contract"})
def _predict_kernel(
    x: Array, residuals: Array, x_new: Array, q: Array, h: Array, q_new: Array, predictions: Array
) -> Array:
    """Evaluate the fits at `x_new` by the recurrence that built `q`; return the ranks."""
    degree_count, n, m = len(h), x.shape[1], x_new.shape[1]
    ranks = np.full(len(x), degree_count)
    for r in range(len(x)):
        _run_arnoldi(x[r], q, h)
        for k in range(degree_count):
            if k and not h[k, k] > 1e-12:
                ranks[r] = k
                break
            for t in range(m):
                q_new[k, t] = x_new[r, t] * q_new[k - 1, t] if k else n**-0.5
            for j in range(k):
                for t in range(m):
                    q_new[k, t] -= h[k, j] * q_new[j, t]
            weight, scale = 0.0, 1 / h[k, k] if k else 1.0
            for i in range(n):
                weight += q[k, i] * residuals[r, i]
            for i in range(n):
                residuals[r, i] -= weight * q[k, i]
            for t in range(m):
                q_new[k, t] *= scale
                predictions[r, k, t] = weight * q_new[k, t] + (
                    predictions[r, k - 1, t] if k else 0.0
                )
    return ranks


@jit_optimize_size
def _copy_padded(source: Array, target: Array) -> None:
    """Copy `source` to `target`, and reset the padding, where a failed fit leaves NaN."""
    sources, targets = view_vectors(source), view_vectors(target)
    targets[len(targets) - 1] = broadcast_scalar(0.0)
    for c in range(len(sources)):
        targets[c] = sources[c]
    for i in range(LANE_COUNT * len(sources), len(source)):
        target[i] = source[i]


@jit_optimize_size
def _project_out(direction: Array, values: Array) -> tuple[float, float]:
    """Remove the unit `direction` from `values`. Return its weight, and the squared norm left."""
    u, v = view_vectors(direction), view_vectors(values)
    products = squares = broadcast_scalar(0.0)
    for c in range(len(u)):
        products += u[c] * v[c]
    weight = sum_lanes(products)
    for c in range(len(u)):
        v[c] = remainder = v[c] - broadcast_scalar(weight) * u[c]
        squares += remainder * remainder
    return weight, sum_lanes(squares)


@jit(fastmath={"contract"}, _nrt=False)
def _run_arnoldi(x: Array, q: Array, h: Array) -> None:
    """Fill q with orthonormal rows, where x·q[k − 1] = Σ h[k, j] q[j] over j ≤ k.

    Three terms suffice in exact arithmetic. Rounding error grows with k, so if the last row is
    not orthogonal to the others, the recurrence is repeated with full reorthogonalisation.
    """
    degree_count, padded_x = len(h), view_vectors(q[-1])
    _copy_padded(x, q[-1])
    for reorthogonalise in (False, True):
        norm = 0.0
        for k in range(1, degree_count):
            row, previous = view_vectors(q[k]), view_vectors(q[k - 1])
            earlier, earlier_weight = view_vectors(q[max(k - 2, 0)]), broadcast_scalar(norm)
            for c in range(len(row)):
                row[c] = padded_x[c] * previous[c] - earlier_weight * earlier[c]
            for j in range(k - 1):
                h[k, j] = norm if j == k - 2 else 0.0
            h[k, k - 1], squared_norm = _project_out(q[k - 1], q[k])
            for j in range(k if reorthogonalise else 0):
                weight, squared_norm = _project_out(q[j], q[k])
                h[k, j] += weight
            h[k, k] = norm = math.sqrt(squared_norm)
            scale = broadcast_scalar(1 / norm)
            for c in range(len(row)):
                row[c] = row[c] * scale
        is_orthogonal = True
        for j in range(degree_count - 1):
            product = compute_dot(q[j], q[degree_count - 1], q.shape[1])
            is_orthogonal &= abs(product) < ORTHOGONALITY_TOLERANCE
        if is_orthogonal:
            break


@jit_optimize_size
def _compute_coordinates(h: Array, diagonal: Array, off_diagonal: Array, out: Array) -> None:
    """Fill `out` from its row 0 by the recurrence `h`, with the Jacobi matrix in place of x."""
    for k in range(1, len(h)):
        previous, row, vectors, carry = out[k - 1], out[k], view_vectors(out[k]), 0.0
        for c in range(len(vectors)):
            vectors[c] = broadcast_scalar(0.0)
        for i in range(min(k + 1, len(diagonal))):
            row[i] = carry + diagonal[i] * previous[i] + off_diagonal[i] * previous[i + 1]
            carry = off_diagonal[i] * previous[i]
        for c in range(len(vectors)):
            value = vectors[c]
            for j in range(k):
                value = value - broadcast_scalar(h[k, j]) * view_vectors(out[j])[c]
            vectors[c] = value * broadcast_scalar(1 / h[k, k])


@jit(fastmath={"contract"}, _nrt=False)
def _fit_kernel(
    x: Array, y: Array, diagonal: Array, off_diagonal: Array,
    q: Array, h: Array, q_coordinates: Array, fits: Array, losses: Array,
) -> None:  # fmt: skip
    for r in range(len(y)):
        if r < len(x):
            _run_arnoldi(x[r], q, h)
            _compute_coordinates(h, diagonal, off_diagonal, q_coordinates)
        _copy_padded(y[r], q[-1])
        for k in range(len(h)):
            weight, rss = _project_out(q[k], q[-1])
            losses[k, r] = rss / y.shape[1]
            for i in range(len(diagonal)):
                fits[k, r, i] = weight * q_coordinates[k, i] + (fits[k - 1, r, i] if k else 0.0)
