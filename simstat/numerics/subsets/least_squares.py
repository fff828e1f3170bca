"""Least squares on a sequence of column subsets, and forward stepwise selection.

Both take `rows` = [X y], (B, m, p + 1), or any factor with the same XᵀX and Xᵀy, and use
orthogonal transformations only.
"""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.jit import jit
from simstat.numerics.kernels import ZERO, compute_dot, jit_kernel

# A column is dependent on others if its residual is below this fraction of its norm.
DEPENDENCE_TOLERANCE = 1e-9


def fit_subsets(rows: Array, masks: Array) -> Array:
    """Return the least-squares weights (B, L, p) on the columns in `masks` (B, L, p).

    One QR factorisation is updated from each subset to the next. A dependent column gets 0.
    """
    weights = np.zeros(masks.shape)
    _fit_subsets_kernel(np.ascontiguousarray(rows.mT, float), np.ascontiguousarray(masks), weights)
    return weights


def select_forward(rows: Array, sizes: Array) -> Array:
    """Return masks (B, L, p) of the first `sizes` columns that forward stepwise selects.

    Each step adds the column that lowers the RSS most. A dependent column is never added.
    """
    entry_steps = np.full((len(rows), rows.shape[2] - 1), np.iinfo(np.int64).max)
    _select_forward_kernel(np.array(rows.mT, float, order="C"), int(sizes.max()), entry_steps)
    return entry_steps[:, None] < sizes[:, None]


@jit_kernel
def _subtract_projection(vector: Array, unit: Array) -> float:
    """Orthogonalise `vector` against `unit` in place, and return the removed coordinate."""
    coordinate = compute_dot(vector, unit, len(unit))
    for i in range(len(unit)):
        vector[i] -= coordinate * unit[i]
    return coordinate


@jit_kernel
def _normalise_vector(vector: Array) -> float:
    """Scale `vector` to norm 1 in place, and return its previous norm."""
    norm = np.sqrt(compute_dot(vector, vector, len(vector)))
    for i in range(len(vector)):
        vector[i] *= 1 / norm
    return norm


@jit()
def _select_forward_kernel(problems: Array, max_size: int, entry_steps: Array) -> None:
    """Run modified Gram–Schmidt on `problems` (B, p + 1, m), pivoting on the fall in RSS."""
    p, m = problems.shape[1] - 1, problems.shape[2]
    thresholds = np.empty(p)
    for b in range(len(problems)):
        columns = problems[b]
        for j in range(p):
            thresholds[j] = DEPENDENCE_TOLERANCE**2 * compute_dot(columns[j], columns[j], m)
        for step in range(max_size):
            best_column, best_gain = -1, -1.0
            for j in range(p):
                squared_norm = compute_dot(columns[j], columns[j], m)
                if squared_norm > thresholds[j]:
                    gain = compute_dot(columns[j], columns[p], m) ** 2 / squared_norm
                    if gain > best_gain:
                        best_column, best_gain = j, gain
            if best_column < 0:
                break
            entry_steps[b, best_column], thresholds[best_column] = step, np.inf
            _normalise_vector(columns[best_column])
            for j in range(p + 1):
                if j == p or thresholds[j] < np.inf:
                    _subtract_projection(columns[j], columns[best_column])


@jit_kernel
def _append_column(q: Array, r: Array, k: int, column: Array) -> bool:
    """Extend the QR factors of `k` columns by `column`. Return False if it is dependent.

    Row i of `q` is a column of Q, and row i of `r` is a column of R.
    """
    for i in range(len(column)):
        q[k, i] = column[i]
    for i in range(k):
        r[k, i] = _subtract_projection(q[k], q[i])
    for i in range(k):  # a second pass makes Q orthogonal to rounding error
        r[k, i] += _subtract_projection(q[k], q[i])
    r[k, k] = _normalise_vector(q[k])
    return r[k, k] ** 2 > DEPENDENCE_TOLERANCE**2 * compute_dot(column, column, len(column))


@jit_kernel
def _remove_column(q: Array, r: Array, active: Array, k: int, position: int) -> None:
    """Remove the column at `position` from the QR factors of `k` columns, by rotations."""
    for i in range(position, k - 1):
        norm = np.hypot(r[i + 1, i], r[i + 1, i + 1])
        cos, sin = r[i + 1, i] / norm, r[i + 1, i + 1] / norm
        for j in range(i + 1, k):
            r[j, i], r[j, i + 1] = (
                cos * r[j, i] + sin * r[j, i + 1],
                cos * r[j, i + 1] - sin * r[j, i],
            )
        for c in range(q.shape[1]):
            upper, lower = q[i, c], q[i + 1, c]
            q[i, c], q[i + 1, c] = cos * upper + sin * lower, cos * lower - sin * upper
        active[i] = active[i + 1]
        for c in range(i + 1):
            r[i, c] = r[i + 1, c]


@jit()
def _fit_subsets_kernel(problems: Array, masks: Array, weights: Array) -> None:
    p, m = problems.shape[1] - 1, problems.shape[2]
    max_rank = min(p, m)
    q, r, w = np.empty((max_rank, m)), np.empty((max_rank, max_rank)), np.empty(max_rank)
    active, is_active = np.empty(max_rank, np.int64), np.empty(p, np.bool_)
    for b in range(len(problems)):
        is_active[:] = False
        k = ZERO
        for level in range(masks.shape[1]):
            mask, has_changed = masks[b, level], level == 0
            for position in range(k - 1, -1, -1):
                if not mask[active[position]]:
                    is_active[active[position]] = False
                    _remove_column(q, r, active, k, position)
                    k, has_changed = k - 1, True
            for j in range(p):
                is_new = mask[j] and not is_active[j] and k < max_rank
                if is_new and _append_column(q, r, k, problems[b, j]):
                    active[k], is_active[j] = j, True
                    k, has_changed = k + 1, True
            if has_changed:
                for i in range(k):
                    w[i] = compute_dot(q[i], problems[b, p], m)
                for i in range(k - 1, -1, -1):
                    w[i] /= r[i, i]
                    for c in range(i):
                        w[c] -= w[i] * r[i, c]
            for i in range(k):
                weights[b, level, active[i]] = w[i]
