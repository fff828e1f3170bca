"""Exact expectations over the eigenvalues of XᵀX, for X of independent standard normals.

The N = min(n, p) singular values have the joint density Π sᵢᵃ exp(−sᵢ²/2) Π |sᵢ² − sⱼ²|, with
a = |n − p|. By de Bruijn's (1955) identity its integral is the Pfaffian of M = ∫ (φψᵀ − ψφᵀ), where
φ are N functions that span sᵃ exp(−s²/2) × polynomials in s², and ψ(s) = ∫ sign(s − t) φ(t) dt.
Differentiating that gives the density of one singular value, ψᵀM⁻¹φ, at finite n and p.
"""

from functools import lru_cache
from math import lgamma, log, sqrt

import numpy as np
from numpy.polynomial import legendre

from simstat.core.cell import Array

MAX_RANK = 1_000  # the cost is cubic in the rank
_NODE_COUNT = 32


@lru_cache(maxsize=8)
def compute_spectral_quadrature(n: int, p: int) -> tuple[Array, Array]:
    """Return nodes and weights with E Σ g(λ) = weights @ g(nodes), over all p eigenvalues."""
    rank, dimension_gap = min(n, p), abs(n - p)
    edges = _compute_panel_edges(rank, rank + dimension_gap)
    nodes, weights = legendre.leggauss(_NODE_COUNT)
    half_widths = np.diff(edges)[:, None] / 2
    s, w = (edges[:-1, None] + half_widths * (nodes + 1)).ravel(), (half_widths * weights).ravel()
    phi = _evaluate_laguerre_functions(s, rank, dimension_gap)

    # The integral from a panel's start to each node, of the polynomial through the nodes.
    integration_matrix = legendre.legval(nodes, legendre.legint(np.eye(_NODE_COUNT), lbnd=-1)).T
    integration_matrix = integration_matrix @ np.linalg.inv(
        legendre.legvander(nodes, _NODE_COUNT - 1)
    )
    panels = phi.reshape(rank, -1, _NODE_COUNT) * half_widths
    panel_integrals = panels @ weights
    cumulative_integrals = (
        panels @ integration_matrix.T
        + (panel_integrals.cumsum(axis=1) - panel_integrals)[..., None]
    )
    totals = panel_integrals.sum(axis=1)
    psi = 2 * cumulative_integrals.reshape(rank, -1) - totals[:, None]

    skew_matrix = (phi * w) @ psi.T
    if rank % 2:  # a Pfaffian needs an even order, so border the matrix
        skew_matrix = np.block([[skew_matrix, totals[:, None]], [-totals, 0.0]])
        psi = np.vstack([psi, np.ones_like(s)])
    density = np.einsum("js,js->s", psi, np.linalg.inv(skew_matrix)[:, :rank] @ phi)
    if p > n:
        return np.append(s**2, 0.0), np.append(density * w, p - n)
    return s**2, density * w


def compute_ridge_moments(n: int, p: int, penalty: float) -> tuple[float, float, float]:
    """Return E tr S, E tr S² and E tr AXᵀXA, for A = (XᵀX + penalty·I)⁻¹, S = penalty·A."""
    eigenvalues, weights = compute_spectral_quadrature(n, p)
    inverse = 1 / (eigenvalues + penalty)
    shrinkage = penalty * inverse
    first_moment, second_moment, variance_trace = (
        np.array([shrinkage, shrinkage**2, eigenvalues * inverse**2]) @ weights
    )
    return first_moment, second_moment, variance_trace


def is_nearly_singular(n: int, p: int, penalty: float = 0.0) -> bool:
    """Return whether the variance of ‖ŵ − w‖² is infinite, or set by events too rare to draw.

    With `penalty` 0 this holds for |n − p| ≤ 3. The smallest eigenvalue is then O(1/n).
    """
    return abs(n - p) <= 3 and penalty < 0.1 / n


def _compute_panel_edges(rank: int, max_dimension: int) -> Array:
    """Return quadrature panel edges that resolve the oscillation of φ.

    They are graded towards 0, where 1/(s² + penalty) peaks.
    """
    start, stop = max(sqrt(max_dimension) - sqrt(rank) - 9, 0), sqrt(max_dimension) + sqrt(rank) + 9
    edges = np.linspace(start, stop, 2 + int((stop - start) * max(sqrt(rank) / 8, 0.5)))
    return edges if start else np.concatenate([[0], edges[1] * 4.0 ** np.arange(-16, 0), edges[1:]])


def _evaluate_laguerre_functions(s: Array, function_count: int, dimension_gap: int) -> Array:
    """Evaluate the orthonormal sᵃ exp(−s²/2) Lₖ(s²), with a log scale against underflow."""
    x, alpha = s**2, dimension_gap - 0.5
    log_scale = dimension_gap * np.log(s) - x / 2 + (log(2) - lgamma(alpha + 1)) / 2
    functions = np.empty((function_count, len(s)))
    previous = np.zeros_like(s)
    current = np.ones_like(s)
    for k in range(function_count):
        functions[k] = current * np.exp(log_scale)
        following = (2 * k + 1 + alpha - x) * current - sqrt(k * (k + alpha)) * previous
        following /= sqrt((k + 1) * (k + 1 + alpha))
        norm = np.hypot(current, following)
        previous, current, log_scale = current / norm, following / norm, log_scale + np.log(norm)
    return functions
