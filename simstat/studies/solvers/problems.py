"""Least-squares problems with a relative residual ρ, and their ridge form.

    y = Xw + ρ ‖Xw‖ u

w is standard normal, and u is a random unit vector orthogonal to the columns of X. X is one of
`MATRICES`, or is random with a condition number κ: X = U diag(s) Vᵀ, where U and V are uniformly
random with orthonormal columns, and s falls geometrically from 1 to 1/κ.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simstat.core.cell import Array
from simstat.populations.gaussian import draw_standard_normal


class NamedMatrix(NamedTuple):
    """A deterministic test matrix."""

    description: str
    build: Callable[[int, int], Array]  # takes n and p
    digits_per_column: float  # approximate increase in log₁₀ κ for each column


MATRICES = {
    "vandermonde": NamedMatrix(
        "the powers 0 to p − 1 of n equally spaced points in [0, 1]",
        lambda n, p: np.linspace(0, 1, n)[:, None] ** np.arange(p),
        0.9,
    ),
    "hilbert": NamedMatrix(
        "the entries 1/(i + j − 1)",
        lambda n, p: 1 / (np.arange(n)[:, None] + np.arange(p) + 1),
        1.5,
    ),
}

ProblemSampler = Callable[[np.random.Generator, int], tuple[Array, Array]]


def create_problem_sampler(settings: Mapping[str, Any]) -> ProblemSampler:
    """Return a function `(rng, count) -> (x, y)` that draws a cell's unpenalised problems."""
    n, p, residual = settings["n"], settings["p"], settings["residual"]
    if "condition" in settings:
        return partial(
            draw_random_problems, n=n, p=p, condition=settings["condition"], residual=residual
        )
    x = MATRICES[settings["matrix"]].build(n, p)
    return partial(_draw_fixed_matrix_problems, x=x, basis=np.linalg.qr(x).Q, residual=residual)


def augment_with_penalty(
    x: Array, y: Array, penalty: float, unpenalised_count: int = 0
) -> tuple[Array, Array]:
    """Express RSS/2n + λ‖w‖²/2 as least squares, where λ is `penalty`.

    Append the rows √(nλ) I to `x` (..., n, p) and as many zeros to `y` (..., n). The first
    `unpenalised_count` coefficients are not penalised.
    """
    if not penalty:
        return x, y
    *batch_shape, n, p = x.shape
    columns = np.empty((*batch_shape, p, n + p - unpenalised_count))  # column-major, for LAPACK
    columns[..., :n], columns[..., n:] = (
        x.mT,
        np.sqrt(n * penalty) * np.eye(p)[:, unpenalised_count:],
    )
    return columns.mT, np.concatenate([y, np.zeros((*batch_shape, p - unpenalised_count))], axis=-1)


def compute_condition_number(settings: Mapping[str, Any]) -> float:
    """Return κ of the matrix passed to the solvers, including any penalty rows.

    A named matrix is rounded to the cell's precision first, which limits κ to about 1/ε.
    """
    n, p = settings["n"], settings["p"]
    if "condition" in settings:
        extreme_singular_values = np.array([1, 1 / settings["condition"]])
    else:
        rounded_matrix = MATRICES[settings["matrix"]].build(n, p).astype(settings["precision"])
        extreme_singular_values = np.linalg.svdvals(rounded_matrix.astype(float))[[0, -1]]
    largest, smallest = np.hypot(extreme_singular_values, np.sqrt(n * settings["lambda"]))
    return float(largest / max(smallest, 1e-300))


def choose_batch_size(n: int, p: int) -> int:
    """Return the number of n × p problems that fit in the CPU cache together."""
    return max(1, min(256, 32_000 // (n * p)))


def draw_random_problems(
    rng: np.random.Generator, count: int, n: int, p: int, condition: float, residual: float
) -> tuple[Array, Array]:
    """Draw `count` problems with condition number `condition` and relative `residual`.

    Return X (count, n, p), with each matrix column-major, and y (count, n), in float64.
    """
    q = min(p + 1, n)
    # Each problem uses consecutive random numbers, so it does not depend on `count`.
    normals = draw_standard_normal(rng, (count, q * n + p * p + p))
    left, right, w = np.split(normals, [q * n, -p], axis=1)
    ut = _orthonormalise_rows(left.reshape(-1, q, n))
    vt = _orthonormalise_rows(right.reshape(-1, p, p))
    columns = (vt.mT * np.geomspace(1, 1 / condition, p)) @ ut[:, :p]
    y = (w[:, None] @ columns)[:, 0]
    y += residual * np.linalg.norm(y, axis=1, keepdims=True) * ut[:, -1]
    return columns.mT, y


def _draw_fixed_matrix_problems(
    rng: np.random.Generator, count: int, x: Array, basis: Array, residual: float
) -> tuple[Array, Array]:
    """Draw `count` responses for the matrix `x`, whose column space has orthonormal `basis`."""
    n, p = x.shape
    w, u = np.split(draw_standard_normal(rng, (count, 1, p + n)), [p], axis=2)
    y = (w @ x.T)[:, 0]
    if residual:
        for _ in range(2):  # the second projection removes the rounding error of the first
            u = u - (u @ basis) @ basis.T
        residual_norm = residual * np.linalg.norm(y, axis=1, keepdims=True)
        y += residual_norm / np.linalg.norm(u, axis=2) * u[:, 0]
    return np.tile(x.T, (count, 1, 1)).mT, y


def _orthonormalise_rows(rows: Array) -> Array:
    """Apply Gram-Schmidt to the Gaussian `rows` of each matrix; the result is Haar distributed."""
    _, row_count, row_length = rows.shape
    if row_length >= 4 * row_count + 20:
        # Few long rows are nearly orthogonal, so their Gram matrix is well conditioned.
        return np.linalg.inv(np.linalg.cholesky(rows @ rows.mT)) @ rows
    q, r = np.linalg.qr(rows.mT)
    return q.mT * np.copysign(1.0, r.diagonal(axis1=1, axis2=2))[:, :, None]
