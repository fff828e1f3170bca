"""MCP and SCAD paths, for squared error or the log loss.

The objective is not convex, so the fit is the stationary point reached from λ_max. Warm starts
follow a geometric sequence of anchors that depends only on the data, and each requested λ
starts from the last anchor above it. So no fit depends on the other requested levels.
"""

import numpy as np
from numpy.typing import ArrayLike

from simstat.core.cell import Array
from simstat.numerics.compiler.jit import jit
from simstat.numerics.concave.quadratic import (
    Shape,
    compute_penalty,
    compute_violation,
    minimise_quadratic,
)
from simstat.numerics.kernels import compute_dot, jit_kernel
from simstat.numerics.logistic.separation import COMPLETE_SEPARATION, FITTED, UNCONVERGED

ANCHOR_RATIO = 0.9
MIN_ANCHOR_FRACTION = 1e-6  # of λ_max
MAX_STEPS = 200  # per level
MAX_UNSOLVED_MODELS = 3  # per level
KKT_TOLERANCE = 1e-11  # relative to the RMS of a column times that of the response
SEPARATED_LOSS_FRACTION = 1e-4  # a mean log loss below this fraction of λ is tending to 0

# The rows of an iterate. `_CORRELATIONS` is the negative gradient of the loss.
_WEIGHTS, _CORRELATIONS, _PREDICTIONS = 0, 1, 2


def fit_concave_path(
    rows: Array,
    n: int,
    lambdas: ArrayLike,
    shape: Shape,
    logistic: bool = False,
    null_intercepts: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Return weights (B, L, d), statuses (B, L) and step counts from λ_max (B, L) at `lambdas`.

    A failed fit has NaN weights.
    `rows` is [X y], (B, m, d + 1), with `n` rows; for squared error any factor with the same
    XᵀX and Xᵀy will do. With `null_intercepts` (B,), those of the empty fits, the first column
    is an unpenalised intercept.
    """
    levels, inverse_order = np.unique(-np.asarray(lambdas, float), return_inverse=True)
    weights = np.zeros((len(rows), len(levels), rows.shape[2] - 1))
    status, step_counts = np.zeros((2, *weights.shape[:2]), int)
    _trace_paths(
        np.ascontiguousarray(rows.mT, float), n, -levels, (float(shape[0]), float(shape[1])),
        logistic, np.empty(0) if null_intercepts is None else null_intercepts.copy(), weights,
        status, step_counts,
    )  # fmt: skip
    weights[status != FITTED] = np.nan
    return weights[:, inverse_order], status[:, inverse_order], step_counts[:, inverse_order]


@jit_kernel
def _update_iterate(columns: Array, n: int, logistic: bool, iterate: Array, buffer: Array) -> None:
    """Compute the predictions and correlations of `iterate` from its weights."""
    d, m = len(columns) - 1, columns.shape[1]
    w, eta = iterate[_WEIGHTS], iterate[_PREDICTIONS]
    for i in range(m):
        eta[i] = 0.0
    for j in range(d):
        weight = w[j]
        if weight != 0:
            for i in range(m):
                eta[i] += weight * columns[j, i]
    for i in range(m):
        mean = 1 / (1 + np.exp(-eta[i])) if logistic else eta[i]
        buffer[i] = columns[d, i] - mean
    for j in range(d):
        iterate[_CORRELATIONS, j] = compute_dot(columns[j], buffer, m) / n


@jit_kernel
def _compute_log_loss(y: Array, eta: Array) -> float:
    total = 0.0
    for i in range(len(y)):
        margin = eta[i] if y[i] else -eta[i]
        total += np.log1p(np.exp(-abs(margin))) - min(margin, 0.0)
    return total / len(y)


@jit_kernel
def _fill_gram(
    columns: Array, n: int, variances: Array, working_set: Array, previous_positions: Array,
    previous_gram: Array, gram: Array, buffer: Array,
) -> None:  # fmt: skip
    """Write the Hessian of the loss on `working_set` to `gram`.

    An entry is copied from `previous_gram` if both columns have `previous_positions` ≥ 0.
    """
    for a in range(len(working_set)):
        j, has_product = working_set[a], False
        for c in range(a + 1):
            row, column = previous_positions[j], previous_positions[working_set[c]]
            if min(row, column) >= 0:
                gram[a, c] = gram[c, a] = previous_gram[row, column]
                continue
            if not has_product:
                for i in range(len(variances)):
                    buffer[i] = variances[i] * columns[j, i]
                has_product = True
            product = compute_dot(buffer, columns[working_set[c]], len(variances))
            gram[a, c] = gram[c, a] = product / n


@jit(no_cpython_wrapper=True)
def _solve_level(
    columns: Array, n: int, lam: float, shape: Shape, logistic: bool, intercept_count: int,
    norms: Array, iterate: Array, positions: Array, matrices: Array,
) -> tuple[int, int]:  # fmt: skip
    """Move `iterate` to a stationary point at `lam`. Return the status and the step count.

    Each step minimises a quadratic model on the non-zero weights and the violators. A logistic
    step that raises the objective is repeated with variances closer to their bound of 1/4.
    `positions` and `matrices[0]` cache the last Gram matrix between calls.
    """
    d, m, capacity = len(columns) - 1, columns.shape[1], matrices.shape[2]
    vectors, indices = np.empty((5, capacity)), np.empty((3, capacity), np.int64)
    w, correlations, lambdas = vectors[0], vectors[1], vectors[2]
    tolerances, previous_w, working_set = vectors[3], vectors[4], indices[2]
    variances, buffer, damping = np.ones(m), np.empty(m), 0.0
    weights, eta, unsolved_count = iterate[_WEIGHTS], iterate[_PREDICTIONS], 0
    for step in range(MAX_STEPS):
        scale, free_count = KKT_TOLERANCE * norms[d], capacity
        for j in range(d):
            scale += 1e-14 * abs(weights[j]) * norms[j]  # rounding error of the predictions
            free_count -= weights[j] != 0
        size, is_stationary = 0, True
        for j in range(d):
            column_lambda, correlation = lam * (j >= intercept_count), iterate[_CORRELATIONS, j]
            violation = compute_violation(weights[j], correlation, column_lambda, shape)
            is_violator = not violation <= scale * norms[j]
            is_stationary &= not is_violator
            if weights[j] != 0 or (is_violator and free_count > 0):
                free_count -= weights[j] == 0
                working_set[size], correlations[size] = j, correlation
                lambdas[size], tolerances[size] = column_lambda, scale * norms[j]
                w[size] = previous_w[size] = weights[j]
                size += 1
        loss = _compute_log_loss(columns[d], eta) if logistic else np.inf
        if loss < SEPARATED_LOSS_FRACTION * lam:
            return COMPLETE_SEPARATION, step
        if is_stationary:
            return FITTED, step
        if unsolved_count == MAX_UNSOLVED_MODELS:
            break

        if logistic:
            positions[:] = -1
            for i in range(m):
                odds = np.exp(-abs(eta[i]))
                variances[i] = (1 - damping) * odds / (1 + odds) ** 2 + damping / 4 + 1e-30
        gram = matrices[1]
        _fill_gram(columns, n, variances, working_set[:size], positions, matrices[0], gram, buffer)
        positions[:] = -1
        for a in range(size):
            positions[working_set[a]] = a
            for c in range(size):
                matrices[0, a, c] = gram[a, c]
        unsolved_count += not minimise_quadratic(
            matrices[0], w[:size], correlations, lambdas, tolerances, shape, indices, matrices[1]
        )
        increase = 0.0
        for a in range(size):
            weights[working_set[a]] = w[a]
            increase += compute_penalty(w[a], lambdas[a], shape)
            increase -= compute_penalty(previous_w[a], lambdas[a], shape)
        _update_iterate(columns, n, logistic, iterate, buffer)
        if logistic and not increase + _compute_log_loss(columns[d], eta) - loss < 1e-13:
            for a in range(size):
                weights[working_set[a]] = previous_w[a]
            _update_iterate(columns, n, logistic, iterate, buffer)
            damping = min(1.0, max(4 * damping, 1e-3))
        else:
            damping /= 4
    return UNCONVERGED, MAX_STEPS


@jit()
def _trace_paths(
    problems: Array, n: int, lambdas: Array, shape: Shape, logistic: bool, null_intercepts: Array,
    weights: Array, status: Array, step_counts: Array,
) -> None:  # fmt: skip
    """Fill the three results for `problems` (B, d + 1, m) at decreasing `lambdas`."""
    d, m = problems.shape[1] - 1, problems.shape[2]
    intercept_count, capacity = min(len(null_intercepts), 1), min(d, 2 * m + 32)
    anchor, iterate = np.empty((3, max(d, m))), np.empty((3, max(d, m)))
    norms, positions = np.empty(d + 1), np.empty(d, np.int64)
    matrices = np.empty((2, capacity + 2, capacity))
    for b in range(len(problems)):
        columns = problems[b]
        anchor[:], positions[:] = 0.0, -1
        if intercept_count:
            anchor[_WEIGHTS, 0] = null_intercepts[b]
        _update_iterate(columns, n, logistic, anchor, iterate[0])
        lambda_max = 0.0
        for j in range(d + 1):
            norms[j] = np.sqrt(compute_dot(columns[j], columns[j], m) / n)
        for j in range(intercept_count, d):
            lambda_max = max(lambda_max, abs(anchor[_CORRELATIONS, j]))
        anchor_lambda, anchor_status, anchor_steps = lambda_max, FITTED, 0
        for level in range(len(lambdas)):
            floor = max(lambdas[level], MIN_ANCHOR_FRACTION * lambda_max)
            while ANCHOR_RATIO * anchor_lambda > floor and anchor_status == FITTED:
                anchor_lambda *= ANCHOR_RATIO
                anchor_status, step_count = _solve_level(
                    columns, n, anchor_lambda, shape, logistic, intercept_count, norms, anchor,
                    positions, matrices,
                )  # fmt: skip
                anchor_steps += step_count
            if anchor_status != FITTED:  # the path ends at a failed anchor
                status[b, level] = anchor_status
                continue
            for row in range(3):
                for i in range(max(d, m)):
                    iterate[row, i] = anchor[row, i]
            status[b, level], step_count = _solve_level(
                columns, n, min(lambdas[level], lambda_max), shape, logistic, intercept_count,
                norms, iterate, positions, matrices,
            )  # fmt: skip
            step_counts[b, level] = anchor_steps + step_count
            for j in range(d):
                weights[b, level, j] = iterate[_WEIGHTS, j]
