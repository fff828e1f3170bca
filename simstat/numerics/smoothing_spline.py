"""Natural cubic smoothing splines with given degrees of freedom, for a batch of training sets.

The minimiser of Σ (yᵢ − f(xᵢ))² + λ ∫ f″² is f(t) = a + bt + Σ cᵢ |t − xᵢ|³/12. With E the
matrix of that kernel and P the projection off the straight lines, c = P(PEP + λI)⁻¹Py. So one
eigendecomposition of PEP serves every λ, and with eigenvalues d the smoother's trace is
2 + Σ d/(d + λ). Unlike the banded form, this one loses no accuracy where two x nearly coincide.
"""

import numpy as np

from simstat.core.cell import Array

MAX_KNOTS = 2_000  # distinct values of x; the time grows as their cube

_MAX_BATCH_ELEMENTS = 1 << 19
# The range of log(λ/largest eigenvalue). Below it, rounding error in the eigenvalues matters.
_LOG_PENALTY_RANGE = (-32.0, 40.0)
_BISECTION_STEPS = 48


def predict_smoothing_splines(x: Array, y: Array, x_new: Array, df: Array) -> Array:
    """Fit `y` (B, n, q) at `x` (B, n), and return predictions (B, L, m, q) at `x_new` (B, m).

    `df` (L,) holds the traces of the smoother, from 2. Predictions are NaN where x has too few
    distinct values to reach a trace, or more than `MAX_KNOTS`.
    """
    knots, counts, sums = _merge_ties(x, y)
    predictions = np.full((len(x), len(df), x_new.shape[1], y.shape[2]), np.nan)
    knot_counts = np.count_nonzero(counts, axis=1)
    indices = np.flatnonzero((knot_counts > 1) & (knot_counts <= MAX_KNOTS))
    width = min(knots.shape[1], MAX_KNOTS)
    batch_size = max(1, _MAX_BATCH_ELEMENTS // (width * (width + x_new.shape[1])))
    for start in range(0, len(indices), batch_size):
        batch = indices[start : start + batch_size]
        predictions[batch] = _fit_weighted(
            knots[batch, :width], counts[batch, :width], sums[batch, :width], x_new[batch], df
        )
    return predictions


def _merge_ties(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Return the distinct `x` (B, k), their counts and their sums of `y`, padded with zeros."""
    rows, order = np.arange(len(x))[:, None], np.argsort(x, axis=1)
    sorted_x = x[rows, order]
    knot_indices = np.cumsum(np.diff(sorted_x, axis=1, prepend=sorted_x[:, :1]) > 0, axis=1)
    shape = len(x), knot_indices.max() + 1
    knots, counts, sums = np.zeros(shape), np.zeros(shape), np.zeros((*shape, y.shape[2]))
    knots[rows, knot_indices] = sorted_x
    np.add.at(counts, (rows, knot_indices), 1)
    np.add.at(sums, (rows, knot_indices), y[rows, order])
    return knots, counts, sums


def _fit_weighted(knots: Array, counts: Array, sums: Array, x_new: Array, df: Array) -> Array:
    """Fit the mean response at each knot, with its row multiplied by √count."""
    root_counts = np.sqrt(counts)[..., None]
    z = sums / np.maximum(root_counts, 1)
    q, r = np.linalg.qr(root_counts * _build_line_features(knots))
    kernel = root_counts * _evaluate_kernel(knots, knots) * root_counts.mT

    def project(values: Array) -> Array:
        return values - q @ (q.mT @ values)

    eigenvalues, eigenvectors = np.linalg.eigh(project(project(kernel).mT))
    # Two knots leave no curvature, and PEP is only rounding error.
    has_curvature = np.count_nonzero(counts, axis=1, keepdims=True) > 2
    eigenvalues = eigenvalues.clip(0) * has_curvature
    penalties = _solve_penalties(eigenvalues, df)
    scores = eigenvectors.mT @ project(z)
    new_kernel = _evaluate_kernel(x_new, knots) * root_counts.mT
    line_loadings = _build_line_features(x_new) @ np.linalg.solve(r, q.mT)
    predictions = []
    for penalty in penalties.T:
        c = project(eigenvectors @ (scores / (eigenvalues + penalty[:, None])[..., None]))
        predictions.append(new_kernel @ c + line_loadings @ (z - kernel @ c))
    return np.stack(predictions, axis=1)


def _solve_penalties(eigenvalues: Array, df: Array) -> Array:
    """Return the λ (B, L) of each of `df`: infinite for 2, and NaN if it is unreachable."""
    scale = np.where(eigenvalues[:, -1:] > 0, eigenvalues[:, -1:], 1.0)
    d = (eigenvalues / scale)[:, None]

    def exceeds_df(log_penalties: Array) -> Array:
        return 2 + np.sum(d / (d + np.exp(log_penalties)[..., None]), axis=2) > df

    low, high = (np.full((len(d), len(df)), bound) for bound in _LOG_PENALTY_RANGE)
    # Rounding error in the zero eigenvalues must not count as a further degree of freedom.
    is_reachable = df < 2 + np.sum(d > np.exp(low[..., None]), axis=2)
    is_reachable &= exceeds_df(low)
    for _ in range(_BISECTION_STEPS):
        middle = (low + high) / 2
        is_too_flexible = exceeds_df(middle)
        low, high = np.where(is_too_flexible, middle, low), np.where(is_too_flexible, high, middle)
    return np.where(df == 2, np.inf, np.where(is_reachable, scale * np.exp(high), np.nan))


def _evaluate_kernel(points: Array, knots: Array) -> Array:
    distances = np.abs(points[:, :, None] - knots[:, None])
    return distances * distances * distances / 12


def _build_line_features(points: Array) -> Array:
    return np.stack([np.ones_like(points), points], axis=2)
