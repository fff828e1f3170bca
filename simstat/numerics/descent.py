"""Gradient descent from zero on loss + λ [(1 − α)/2 ‖w‖² + α ‖w‖₁], proximal where α > 0.

    w ← soft(w − step (∇loss + λ(1 − α) w), step λ α)

The loss is RSS/2n or the mean log loss. Both have the gradient Xᵀ(prediction − y)/n.
"""

from collections.abc import Callable, Sequence

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.logistic.loss import compute_sigmoid


def run_gradient_descent(
    x: Array,
    y: Array,
    iteration_counts: Sequence[int],
    lambdas: Sequence[float] = (0.0,),
    l1_ratio: float = 0.0,
    *,
    logistic: bool,
    intercept: bool,
    step: float | None = None,
) -> Array:
    """Return coefficients (R, λs, iterations, p + 1) for `x` (R, n, p) and `y` (R, n).

    The intercept comes first. `step` defaults to 1/L, where L bounds the curvature of the
    smooth part of each problem. Iterates that overflow because `step` is too large are NaN.
    """
    batch_size, n, p = x.shape
    design = np.concatenate([np.full((batch_size, n, 1), float(intercept)), x], axis=2)
    design_transposed = np.ascontiguousarray(design.transpose(0, 2, 1))
    gram = (design_transposed @ design if p < n else design @ design_transposed) / n
    penalty = np.outer(lambdas, np.arange(p + 1) > 0)
    if step is None:
        curvature = np.linalg.eigvalsh(gram)[:, -1:, None] / (4 if logistic else 1)
        lipschitz_constant = curvature + (1 - l1_ratio) * penalty[:, -1:]
        step_size = 1 / np.where(lipschitz_constant > 0, lipschitz_constant, 1.0)
    else:
        step_size = np.array(step)
    decay_factor = 1 - step_size * (1 - l1_ratio) * penalty
    threshold = step_size * l1_ratio * penalty
    compute_gradient = _make_gradient_function(
        design, design_transposed, gram, y[:, None].astype(float), logistic
    )
    w, completed_count = np.zeros((batch_size, len(lambdas), p + 1)), 0
    coefficients = np.empty((batch_size, len(lambdas), len(iteration_counts), p + 1))
    with np.errstate(over="ignore", invalid="ignore"):
        for index in np.argsort(iteration_counts):
            for _ in range(iteration_counts[index] - completed_count):
                w = decay_factor * w - step_size * compute_gradient(w)
                if l1_ratio:
                    w -= np.clip(w, -threshold, threshold)
            coefficients[:, :, index], completed_count = w, iteration_counts[index]
    coefficients[~np.isfinite(coefficients).all(axis=-1)] = np.nan
    return coefficients


def _make_gradient_function(
    design: Array, design_transposed: Array, gram: Array, y: Array, logistic: bool
) -> Callable[[Array], Array]:
    n, d = design.shape[1:]
    xty = y @ design / n
    if logistic:
        return lambda w: compute_sigmoid(w @ design_transposed) @ design / n - xty
    if d <= n:
        return lambda w: w @ gram - xty
    return lambda w: (w @ design_transposed) @ design / n - xty
