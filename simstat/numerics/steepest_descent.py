"""Steepest descent on a positive semidefinite linear system."""

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.jit import jit


@jit()
def run_steepest_descent(
    gram: Array, rhs: Array, tolerance: float, max_iterations: int
) -> tuple[Array, int]:
    """Solve `gram` w = `rhs` from w = 0, with an exact line search, in the precision of `rhs`.

    Return w and the number of iterations after which the residual was at most `tolerance`
    times the norm of `rhs`, or `max_iterations` + 1 if it never was. The residual is updated
    by recurrence, as in conjugate gradients.
    """
    size, zero = len(rhs), rhs.dtype.type(0)
    w, residual, product = np.zeros_like(rhs), rhs.copy(), np.empty_like(rhs)
    threshold = 0.0
    for iteration in range(max_iterations + 1):
        squared_norm = curvature = zero
        for i in range(size):
            squared_norm += residual[i] * residual[i]
            product[i] = zero
        if iteration == 0:
            threshold = tolerance * tolerance * squared_norm
        if not squared_norm > threshold:  # also stops at NaN, which w then contains
            return w, iteration
        for j in range(size):
            for i in range(size):
                product[i] += gram[j, i] * residual[j]
        for i in range(size):
            curvature += residual[i] * product[i]
        step = squared_norm / curvature
        for i in range(size):
            w[i] += step * residual[i]
            residual[i] -= step * product[i]
    return w, max_iterations + 1
