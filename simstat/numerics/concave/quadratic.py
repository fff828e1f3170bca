"""Local minimisation of a quadratic plus a folded concave penalty.

The penalty of a weight of magnitude t has the slope λ up to t = aλ. The slope then falls
linearly to 0 at t = γλ. MCP has a = 0 and SCAD has a = 1; `shape` is the pair (a, γ). A
weight's region is 0 at zero, and then 1, 2 and 3 on those three pieces.

Coordinate descent finds the regions, and Newton steps on them give the exact minimiser.
"""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.kernels import ZERO, compute_dot, jit_kernel

Shape = tuple[float, float]

MAX_SWEEPS = 300


@jit_kernel
def compute_penalty(w: float, lam: float, shape: Shape) -> float:
    """Return the penalty of the weight `w`."""
    a, gamma = shape
    t = min(abs(w), gamma * lam)
    return lam * t - max(t - a * lam, 0.0) ** 2 / (2 * (gamma - a))


@jit_kernel
def _compute_penalty_slope(w: float, lam: float, shape: Shape) -> float:
    a, gamma = shape
    return np.copysign(min(lam, max(gamma * lam - abs(w), 0.0) / (gamma - a)), w)


@jit_kernel
def compute_violation(w: float, correlation: float, lam: float, shape: Shape) -> float:
    """Return the violation of stationarity. `correlation` is the loss's negative gradient."""
    if w == 0:
        return abs(correlation) - lam
    return abs(correlation - _compute_penalty_slope(w, lam, shape))


@jit_kernel
def _get_region(w: float, lam: float, shape: Shape) -> int:
    return (w != 0) * (1 + (abs(w) > shape[0] * lam) + (abs(w) >= shape[1] * lam))


@jit_kernel
def _minimise_coordinate(
    w: float, correlation: float, curvature: float, lam: float, shape: Shape
) -> float:
    """Return the local minimiser along one coordinate that is reached downhill from `w`."""
    a, gamma = shape
    z = correlation + curvature * w
    has_low_minimum = abs(z) <= lam * (1 + curvature * a)
    has_high_minimum = abs(z) >= curvature * gamma * lam
    if has_low_minimum and has_high_minimum:  # the coordinate is not convex
        t = w if z > 0 else -w
        slope = curvature * t + (gamma * lam - t) / (gamma - a) - abs(z)
        has_low_minimum = t <= a * lam or (t < gamma * lam and slope >= 0)
    if has_low_minimum:
        return np.copysign(abs(z) - lam, z) / curvature if abs(z) > lam else 0.0
    if has_high_minimum:
        return z / curvature
    return np.copysign((abs(z) * (gamma - a) - gamma * lam) / (curvature * (gamma - a) - 1), z)


@jit_kernel
def _set_weight(gram: Array, w: Array, correlations: Array, j: int, value: float) -> None:
    change, w[j] = value - w[j], value
    if change != 0:
        for i in range(len(w)):
            correlations[i] -= change * gram[j, i]


@jit_kernel
def _compute_direction(hessian: Array, size: int, rhs: Array, direction: Array) -> bool:
    """Write Newton's `direction` and return True, if `hessian` is positive semidefinite.

    Otherwise write a descent direction of negative curvature. The lower triangle of `hessian`
    is overwritten by its Cholesky factor.
    """
    rank = size
    for i in range(size):
        row, diagonal = hessian[i], abs(hessian[i, i])
        for j in range(i):
            row[j] = (row[j] - compute_dot(row, hessian[j], j)) / hessian[j, j]
        squared_pivot = row[i] - compute_dot(row, row, i)
        if squared_pivot <= -1e-10 * diagonal:
            rank = i
            break
        row[i] = np.sqrt(max(squared_pivot, 1e-15 * diagonal))
    for i in range(size):
        if rank == size:
            direction[i] = (rhs[i] - compute_dot(hessian[i], direction, i)) / hessian[i, i]
        else:
            direction[i] = -hessian[rank, i] if i < rank else 1.0 * (i == rank)
    for i in range(rank - 1, -1, -1):
        direction[i] /= hessian[i, i]
        for j in range(i):
            direction[j] -= direction[i] * hessian[i, j]
    if rank < size and compute_dot(rhs, direction, size) < 0:
        for i in range(size):
            direction[i] = -direction[i]
    return rank == size


@jit_kernel
def _take_newton_step(
    gram: Array, w: Array, correlations: Array, lambdas: Array, shape: Shape, regions: Array,
    active: Array, scratch: Array,
) -> bool:  # fmt: skip
    """Step in the non-zero weights. Return whether a weight crossed into another region."""
    a, gamma = shape
    hessian, rhs, direction = scratch, scratch[len(w)], scratch[len(w) + 1]
    size = ZERO
    for j in range(len(w)):
        if regions[j]:
            active[size] = j
            for i in range(size + 1):
                hessian[size, i] = gram[j, active[i]]
            hessian[size, size] -= (regions[j] == 2) / (gamma - a)
            rhs[size] = correlations[j] - _compute_penalty_slope(w[j], lambdas[j], shape)
            size += 1
    step = 1.0 if _compute_direction(hessian, size, rhs, direction) else np.inf
    blocking_index, blocking_value, next_region = -1, 0.0, 0
    for i in range(size):
        j = active[i]
        growth = direction[i] if w[j] > 0 else -direction[i]
        if growth == 0 or (growth > 0 and regions[j] == 3):
            continue
        region = regions[j] + (1 if growth > 0 else -1)
        bound = (0.0, a, gamma)[min(region, regions[j])] * lambdas[j]
        distance = (bound - abs(w[j])) / growth
        if distance < step:
            step, blocking_index, blocking_value = distance, j, np.copysign(bound, w[j])
            next_region = region if bound else 0
    if not 0 < step < np.inf:
        return False
    for i in range(size):
        j = active[i]
        value = blocking_value if j == blocking_index else w[j] + step * direction[i]
        _set_weight(gram, w, correlations, j, value)
    if blocking_index >= 0:
        regions[blocking_index] = next_region
    return blocking_index >= 0


@jit_kernel
def minimise_quadratic(
    gram: Array, w: Array, correlations: Array, lambdas: Array, tolerances: Array, shape: Shape,
    indices: Array, scratch: Array,
) -> bool:  # fmt: skip
    """Move the k weights `w` and their `correlations` to a stationary point; return success.

    `gram` is the loss's Hessian, and `lambdas` has one λ for each weight. `indices` (2, k) and
    `scratch` (k + 2, k) are scratch space. The matrices may be larger than this.
    """
    regions, sweeps_since_newton = indices[0], 0
    for _ in range(MAX_SWEEPS):
        has_new_region = False
        for j in range(len(w)):
            value = _minimise_coordinate(w[j], correlations[j], gram[j, j], lambdas[j], shape)
            regions[j] = _get_region(value, lambdas[j], shape)
            has_new_region |= regions[j] != _get_region(w[j], lambdas[j], shape)
            _set_weight(gram, w, correlations, j, value)
        sweeps_since_newton += 1
        # A factorisation costs about as much as k/16 sweeps.
        if sweeps_since_newton > len(w) // 16 + 3 * has_new_region:
            sweeps_since_newton = 0
            for _ in range(2 * len(w)):
                if not _take_newton_step(
                    gram, w, correlations, lambdas, shape, regions, indices[1], scratch
                ):
                    break
        is_stationary = True
        for j in range(len(w)):
            violation = compute_violation(w[j], correlations[j], lambdas[j], shape)
            is_stationary &= violation <= tolerances[j] / 2
        if is_stationary:
            return True
    return False
