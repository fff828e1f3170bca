"""Verification and correction of a minimiser of ½‖y − Xw‖² + λ₁‖w‖₁ + ½λ₂‖w‖².

This is the fallback of the working-set driver for columns so nearly dependent that a
Cholesky factor gives no usable Newton direction.
"""

import numpy as np

from simstat.core.cell import Array


def correct_solution(x: Array, y: Array, l1: float, l2: float, initial_weights: Array) -> Array:
    """Minimise from `initial_weights` by a monotone active-set method; NaN on failure."""
    w = initial_weights.copy()
    tolerance = max(1e-8 * l1, 2e-14 * np.abs(y @ x).max())
    for _ in range(100 + 20 * len(w)):
        negative_gradient, signs = (y - x @ w) @ x - l2 * w, np.sign(w)
        kkt_residual = (negative_gradient - l1 * signs) * (w != 0)
        if (
            np.abs(kkt_residual).max() <= tolerance
            and np.abs(negative_gradient).max() <= l1 + tolerance
        ):
            return w
        abs_x = np.abs(x)  # large weights that cancel cause rounding above `tolerance`
        tolerances = np.maximum(
            tolerance, 2.0**-51 * (np.maximum(abs_x @ np.abs(w), np.abs(y)) @ abs_x)
        )
        if (np.abs(kkt_residual) <= tolerances).all():
            violations = (np.abs(negative_gradient) - l1 - tolerances) * (w == 0)
            if violations[j := violations.argmax()] <= 0:
                return w
            kkt_residual[:], signs[j] = 0.0, np.sign(negative_gradient[j])
            kkt_residual[j] = negative_gradient[j] - l1 * signs[j]
        active = np.flatnonzero(signs)
        step = _compute_newton_step(x[:, active], l2, kkt_residual[active])
        is_shrinking = step * signs[active] < 0
        steps_to_zero = np.divide(
            -w[active], step, out=np.full(len(step), np.inf), where=is_shrinking
        )
        step_size = min(1.0, steps_to_zero.min())
        w[active] = np.where(steps_to_zero <= step_size, 0.0, w[active] + step_size * step)
    return np.full_like(w, np.nan)


def _compute_newton_step(x: Array, l2: float, kkt_residual: Array) -> Array:
    """Return (XᵀX + λ₂I)⁻¹ `kkt_residual`.

    Along a null direction the step is long enough to bring a weight to 0.
    """
    _, singular_values, vt = np.linalg.svd(x, full_matrices=False)
    ridge = l2 + (1e-15 * singular_values[0]) ** 2
    step = (vt @ kkt_residual / (singular_values**2 + ridge)) @ vt
    if len(vt) == len(kkt_residual):
        return step
    for _ in range(2):  # one projection leaves rounding error outside the null space
        kkt_residual = kkt_residual - (vt @ kkt_residual) @ vt
    return step + kkt_residual / ridge
