"""Nearest neighbours and regression splines in one variable, for a batch of training sets.

Each smoother takes `y` (R, n) at `x` (R, n), or (1, n) if shared, ascending within [−1, 1],
and ascending test points (T,), or (R, T) if they differ by training set. It returns
predictions (R, T) and mean squared residuals (R,).
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.jit import jit

# Equally spaced points tie exactly, and rounding must not decide which of them is nearer.
_TIE_TOLERANCE = 1e-14
_MIN_PIVOT = 1e-14  # a smaller pivot is 0: tied x leave a B-spline without data


def sort_by_x(x: Array, y: Array) -> tuple[Array, Array]:
    """Return `x` and `y`, both (R, n), sorted by `x` along each row."""
    order = np.argsort(x, axis=1)
    return np.take_along_axis(x, order, 1), np.take_along_axis(y, order, 1)


def predict_unsorted(
    smoother: Callable[[Array, Array, Array, Any], tuple[Array, Array]],
    x: Array, y: Array, x_new: Array, levels: Sequence[Any],
) -> Array:  # fmt: skip
    """Return predictions (R, L, m) of `smoother` at `levels` for unsorted `x` and `x_new`."""
    (x, y), order = sort_by_x(x, y), np.argsort(x_new, axis=1)
    sorted_x_new = np.take_along_axis(x_new, order, 1)
    predictions = np.stack([smoother(x, y, sorted_x_new, level)[0] for level in levels], axis=1)
    return np.take_along_axis(predictions, np.argsort(order, axis=1)[:, None], 2)


def fit_nearest_neighbours(x: Array, y: Array, x_test: Array, k: int) -> tuple[Array, Array]:
    """Predict the mean of the `k` nearest responses. Ties resolve to the left point."""
    predictions, fitted = np.empty((len(y), x_test.shape[-1])), np.empty(y.shape)
    _average_neighbours(x, y, np.atleast_2d(x_test), k, predictions)
    _average_neighbours(x, y, x, k, fitted)
    fitted -= y
    return predictions, np.vecdot(fitted, fitted) / y.shape[1]


@jit()
def _average_neighbours(x: Array, y: Array, points: Array, k: int, out: Array) -> None:
    """Slide a window of `k` neighbours to the right, in O(n + T) time for any `k`."""
    n = y.shape[1]
    for r in range(len(y)):
        x_row, points_row = min(r, len(x) - 1), min(r, len(points) - 1)
        # Centre the sums on one response, so that a large offset loses no precision.
        start, window_sum, offset = 0, 0.0, y[r, 0]
        for i in range(k):
            window_sum += y[r, i] - offset
        mean = offset + window_sum / k
        for t in range(points.shape[1]):
            doubled_point = 2 * points[points_row, t] - _TIE_TOLERANCE
            while start + k < n and x[x_row, start] + x[x_row, start + k] < doubled_point:
                window_sum += y[r, start + k] - y[r, start]
                mean = offset + window_sum / k
                start += 1
            out[r, t] = mean


def fit_spline(
    x: Array, y: Array, x_test: Array, knot_count: int, degree: int
) -> tuple[Array, Array]:
    """Fit B-splines by least squares, with interior knots at equispaced quantiles of `x`."""
    interior_knots = np.quantile(x, np.arange(1, knot_count + 1) / (knot_count + 1), axis=1).T
    boundary_knots = np.ones((len(x), degree + 1))
    knots = np.ascontiguousarray(np.hstack([-boundary_knots, interior_knots, boundary_knots]))
    x_test = np.atleast_2d(x_test)
    predictions, losses = np.empty((len(y), x_test.shape[1])), np.empty(len(y))
    workspace = (
        np.empty((knot_count + degree + 1, degree + 2)),
        np.empty((x_test.shape[1], degree + 1)),
    )
    _fit_spline_kernel(
        x, y, x_test, knots, *workspace, np.empty((y.shape[1], degree + 1)), predictions, losses
    )
    return predictions, losses


@jit()
def _evaluate_b_splines(points: Array, knots: Array, out: Array, first_indices: Array) -> None:
    """Evaluate the nonzero B-splines at `points` by de Boor's recurrence.

    `out` receives the values, and `first_indices` the index of each point's first spline.
    """
    degree = out.shape[1] - 1
    span = degree
    for t in range(len(points)):
        while span < len(knots) - degree - 2 and points[t] >= knots[span + 1]:
            span += 1
        first_indices[t] = span - degree
        out[t, 0] = 1.0
    for order in range(1, degree + 1):
        for t in range(len(points)):
            carry = 0.0
            for j in range(order):
                right = knots[first_indices[t] + degree + j + 1]
                left = knots[first_indices[t] + degree + j + 1 - order]
                ratio = out[t, j] / (right - left)
                out[t, j] = carry + (right - points[t]) * ratio
                carry = (points[t] - left) * ratio
            out[t, order] = carry


@jit()
def _fit_spline_kernel(
    x: Array, y: Array, x_test: Array, knots: Array,
    band: Array, test_basis: Array, train_basis: Array, predictions: Array, losses: Array,
) -> None:  # fmt: skip
    """Reduce each row into `band` by Givens rotations: the diagonals of R, then Qᵀy."""
    (n, width), basis_size = train_basis.shape, len(band)
    train_starts, test_starts = np.empty(n, np.int64), np.empty(len(test_basis), np.int64)
    row = np.empty(width)
    for r in range(len(y)):
        if r < len(x):
            _evaluate_b_splines(x[r], knots[r], train_basis, train_starts)
            _evaluate_b_splines(x_test[min(r, len(x_test) - 1)], knots[r], test_basis, test_starts)
        band.fill(0.0)
        loss = 0.0
        for i in range(n):
            for j in range(width):
                row[j] = train_basis[i, j]
            residual = y[r, i]
            for j in range(width):
                k = train_starts[i] + j
                norm = np.sqrt(band[k, 0] ** 2 + row[j] ** 2)
                if norm > 0:
                    c, s = band[k, 0] / norm, row[j] / norm
                    for a in range(width - j):
                        top = band[k, a]
                        band[k, a], row[j + a] = c * top + s * row[j + a], c * row[j + a] - s * top
                    top = band[k, width]
                    band[k, width], residual = c * top + s * residual, c * residual - s * top
            loss += residual * residual
        losses[r] = loss / n
        for k in range(basis_size - 1, -1, -1):
            for a in range(1, min(width, basis_size - k)):
                band[k, width] -= band[k, a] * band[k + a, width]
            band[k, width] /= band[k, 0] if band[k, 0] > _MIN_PIVOT * n**0.5 else np.nan
        for t in range(len(test_basis)):
            value = 0.0
            for j in range(width):
                value += test_basis[t, j] * band[test_starts[t] + j, width]
            predictions[r, t] = value
