"""The exact lasso path, argmin ½‖y − Xw‖² + λ‖w‖₁, traced from knot to knot as λ decreases.

With active columns X_A = QR and signs s, the solution is w = R⁻¹(Qᵀy − λz), z = R⁻ᵀs, and
the correlations are Xᵀ(y − Xw) = g + λa. At a knot a weight reaches 0 or a correlation ±λ.
The state is T = Qᵀ[X y], which gains a row for each active column by a Cholesky step on the
Gram matrix. Each segment is solved directly from T, so errors do not accumulate.

The cost scales with the number of knots, not of levels, which suits data with few columns.
"""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.jit import jit
from simstat.numerics.kernels import ZERO, jit_kernel

ROUNDING_TOLERANCE = 8 * 2.0**-52  # a correlation below this fraction of ‖x‖‖y‖ is rounding error
MAX_GRAM_CONDITION = 1e6  # the largest accepted condition number of a Gram matrix


def compute_lasso_path(grams: Array, lambdas: Array) -> tuple[Array, Array]:
    """Return weights (B, L, p) at decreasing `lambdas` > 0, and a mask of the complete paths.

    `grams` holds [X y]ᵀ[X y]. A path stops early if it becomes ill-conditioned.
    """
    batch_size, column_count, _ = grams.shape
    squared_norms = grams.diagonal(0, 1, 2).copy()
    tolerances = ROUNDING_TOLERANCE * np.sqrt(squared_norms) * np.sqrt(squared_norms[:, -1:])
    weights = np.zeros((batch_size, len(lambdas), column_count - 1))
    is_complete = np.zeros(batch_size, dtype=bool)
    t = np.empty((column_count, column_count))
    workspace = np.empty((8, column_count))
    active = np.empty(column_count, np.uint64)
    _trace_paths(
        grams, t, squared_norms, tolerances, lambdas, workspace, active, weights, is_complete
    )
    return weights, is_complete


@jit_kernel
def _append_factor_row(gram: Array, t: Array, k: int, j: int) -> float:
    """Compute row `k` of T for column `j` from `gram`. Return the squared pivot."""
    column_count = t.shape[1]
    for c in range(column_count):
        t[k, c] = gram[j, c]
    for i in range(k):
        factor = t[i, j]
        for c in range(column_count):
            t[k, c] -= factor * t[i, c]
    squared_pivot = t[k, j]
    factor = 1 / np.sqrt(squared_pivot)
    for c in range(column_count):
        t[k, c] *= factor
    return squared_pivot


@jit_kernel
def _remove_active_column(t: Array, active: Array, signs: Array, k: int, j: int) -> None:
    """Remove column `j` from the `k` active ones, and retriangularise T by rotations."""
    is_past_column = False
    for i in range(k - 1):
        is_past_column |= active[i] == j
        if is_past_column:
            active[i], signs[i] = active[i + 1], signs[i + 1]
            cos, sin = t[i, active[i]], t[i + 1, active[i]]
            norm = np.sqrt(cos * cos + sin * sin)
            cos, sin = cos / norm, sin / norm
            for c in range(t.shape[1]):
                upper, lower = t[i, c], t[i + 1, c]
                t[i, c], t[i + 1, c] = cos * upper + sin * lower, cos * lower - sin * upper


@jit(fastmath={"contract"}, _nrt=False)
def _trace_paths(
    grams: Array, t: Array, squared_norms: Array, tolerances: Array, lambdas: Array,
    workspace: Array, active: Array, weights: Array, is_complete: Array,
) -> None:  # fmt: skip
    p = len(t) - 1
    g, a, knots, signs = workspace[0], workspace[1], workspace[2], workspace[3]
    z, w, slope, entry_thresholds = workspace[4], workspace[5], workspace[6], workspace[7]
    for b in range(len(grams)):
        k = applied_count = level = ZERO
        current_lambda, is_well_conditioned = np.inf, True
        for _ in range(200 * (p + 1)):
            if applied_count == 0:
                for c in range(p):
                    g[c], a[c], entry_thresholds[c] = grams[b, p, c], 0.0, tolerances[b, c]
            for i in range(applied_count, k):
                entry_thresholds[active[i]] = np.inf  # an active column cannot enter
                z[i] = z_entry = (signs[i] - a[active[i]]) / t[i, active[i]]
                fitted = t[i, p]
                for c in range(p):
                    g[c] -= fitted * t[i, c]
                    a[c] += z_entry * t[i, c]
            applied_count = k

            for c in range(p):
                denominator = 1 - a[c] if g[c] > 0 else 1 + a[c]
                knot = (
                    abs(g[c]) / denominator
                    if denominator * current_lambda > abs(g[c])
                    else current_lambda
                )
                knots[c] = knot if abs(g[c]) > entry_thresholds[c] else 0.0
            for i in range(k - 1, -1, -1):
                value, rate = t[i, p] - current_lambda * z[i], z[i]
                for m in range(k - 1, i, -1):
                    entry = t[i, active[np.uint64(m)]]
                    value -= entry * w[np.uint64(m)]
                    rate -= entry * slope[np.uint64(m)]
                inverse = 1 / t[i, active[i]]
                w[i], slope[i] = value * inverse, rate * inverse
                is_well_conditioned &= (
                    abs(slope[i]) * squared_norms[b, active[i]] < MAX_GRAM_CONDITION
                )
                if signs[i] * (w[i] + current_lambda * slope[i]) < 0:
                    knots[active[i]] = (
                        current_lambda + w[i] / slope[i] if signs[i] * w[i] > 0 else current_lambda
                    )
            if not is_well_conditioned:
                break

            # Break ties between knots by the lowest column index, which prevents cycling.
            j, knot = p, 0.0
            for c in range(p):
                if knots[c] > knot:
                    j, knot = c, knots[c]
            while level < len(lambdas) and lambdas[level] >= knot * (1 - 1e-12):
                for i in range(k):
                    value = w[i] + (current_lambda - lambdas[level]) * slope[i]
                    weights[b, level, active[i]] = value if value * signs[i] > 0 else 0.0
                level += 1
            if level == len(lambdas):
                is_complete[b] = True
                break

            current_lambda = knot
            if entry_thresholds[j] == np.inf:
                _remove_active_column(t, active, signs, k, j)
                k, applied_count = k - 1, 0
                continue
            if not _append_factor_row(grams[b], t, k, j) * MAX_GRAM_CONDITION > squared_norms[b, j]:
                break
            active[k], signs[k] = j, 1.0 if g[j] > 0 else -1.0
            k += 1
