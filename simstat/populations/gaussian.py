"""Gaussian predictors of mean 0 and variance 1, whose correlation is `equal` or `ar1`."""

import numpy as np

from simstat.core.cell import Array

_MIN_COMPILED_SIZE = 4096  # below this, the overhead of a compiled call exceeds its gain


def draw_standard_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Return `rng.standard_normal(shape)`, compiled because draws dominate most studies."""
    out = np.empty(shape)
    if out.size < _MIN_COMPILED_SIZE:
        return rng.standard_normal(out=out)
    from simstat.numerics.draws import fill_normal

    fill_normal(rng, out.reshape(-1))
    return out


def build_covariance(p: int, correlation: float = 0.0, structure: str = "equal") -> Array:
    """Return Σ of shape (p, p): ρ between any two predictors, or ρ^|i − j| for `ar1`."""
    lag = np.abs(np.subtract.outer(np.arange(p), np.arange(p)))
    return float(correlation) ** (lag if structure == "ar1" else np.minimum(lag, 1))


def draw_predictors(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    correlation: float = 0.0,
    structure: str = "equal",
) -> Array:
    """Draw an array of `shape`, such as (R, n, p), whose rows are independent N(0, Σ)."""
    x, p = draw_standard_normal(rng, shape), shape[-1]
    if correlation == 0 or p == 1:
        return x
    if structure == "ar1":
        x[..., 1:] *= np.sqrt(1 - correlation**2)
        for j in range(1, p):
            x[..., j] += correlation * x[..., j - 1]
        return x
    # Multiply by the symmetric square root of Σ, which also handles a negative correlation.
    individual_scale, common_scale = np.sqrt(1 - correlation), np.sqrt(1 + (p - 1) * correlation)
    common_term = x @ np.full(p, (common_scale - individual_scale) / p)
    x *= individual_scale
    x += common_term[..., None]
    return x


def multiply_by_covariance(w: Array, correlation: float = 0.0, structure: str = "equal") -> Array:
    """Return Σw along the last axis of `w`, without forming Σ."""
    if structure != "ar1" or correlation == 0:
        return (1 - correlation) * w + correlation * w.sum(axis=-1, keepdims=True)
    forward_sums, backward_sums = np.array(w, dtype=float), np.array(w, dtype=float)
    for j in range(1, w.shape[-1]):
        forward_sums[..., j] += correlation * forward_sums[..., j - 1]
        backward_sums[..., -j - 1] += correlation * backward_sums[..., -j]
    return forward_sums + backward_sums - w


def compute_signal_variance(w: Array, correlation: float = 0.0, structure: str = "equal") -> Array:
    """Return wᵀΣw, the variance of wᵀx, along the last axis of `w`."""
    if structure == "ar1":
        return np.einsum("...j,...j->...", w, multiply_by_covariance(w, correlation, structure))
    sum_of_squares, total = np.einsum("...j,...j->...", w, w), w @ np.ones(w.shape[-1])
    return (1 - correlation) * sum_of_squares + correlation * total**2
