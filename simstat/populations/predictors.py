"""The joint distribution of several predictors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.populations import gaussian

MAX_SOBOL_DIMENSION = 21_201  # the limit of SciPy's direction numbers


class Predictors:
    """`p` Gaussian predictors of variance 1, or independent uniform ones on `x_range`.

    All have the same `mean` and `sd`. Σ is their covariance matrix.
    """

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.p: int = settings["p"]
        self.is_gaussian = settings.get("predictors") != "uniform"
        self.correlation_spec = settings.get("correlation", 0.0), settings.get("structure", "equal")
        self.bounds: list[float] = settings.get("x_range", [-np.inf, np.inf])
        low, high = self.bounds
        self.mean = 0.0 if self.is_gaussian else low / 2 + high / 2
        self.sd = 1.0 if self.is_gaussian else (high - low) / 12**0.5

    @property
    def is_standard_normal(self) -> bool:
        """Whether the rows are N(0, I)."""
        return self.is_gaussian and (self.correlation_spec[0] == 0 or self.p == 1)

    def draw_rows(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Draw independent rows, of shape (*shape, p)."""
        if self.is_gaussian:
            return gaussian.draw_predictors(rng, (*shape, self.p), *self.correlation_spec)
        return rng.uniform(self.bounds[0], self.bounds[1], (*shape, self.p))

    def build_sobol_rows(self, count: int, column_indices: Array | None = None) -> Array:
        """Return `count` quasi-random rows, which depend on neither the seed nor n.

        With `column_indices` (k,), return the marginal distribution of those columns, (count, k).
        """
        from scipy.special import ndtri
        from scipy.stats import qmc

        indices = np.arange(self.p) if column_indices is None else column_indices
        sampler = qmc.Sobol(len(indices), rng=0)
        # Half a step of the sampler's resolution excludes 0, whose normal quantile is infinite.
        quantiles = sampler.random_base2((count - 1).bit_length())[:count] + 0.5 ** (
            sampler.bits + 1
        )
        if not self.is_gaussian:
            return self.bounds[0] * (1 - quantiles) + self.bounds[1] * quantiles
        if self.is_standard_normal:
            return ndtri(quantiles)
        covariance = gaussian.build_covariance(int(indices.max()) + 1, *self.correlation_spec)
        return ndtri(quantiles) @ np.linalg.cholesky(covariance[np.ix_(indices, indices)]).T

    def draw_moment_matched_rows(self, rng: np.random.Generator, count: int) -> Array:
        """Draw at least `count` rows whose mean of xxᵀ is exactly that of the distribution."""
        if self.is_gaussian:
            count = max(count, self.p)
            rows = np.linalg.qr(rng.standard_normal((count, self.p))).Q * count**0.5
            if self.is_standard_normal:
                return rows
            covariance = gaussian.build_covariance(self.p, *self.correlation_spec)
            return rows @ np.linalg.cholesky(covariance).T
        count = max(count, self.p + 1)
        rows = rng.random((count, self.p))
        # UVᵀ is the nearest matrix with orthonormal columns, so the rows stay nearly uniform.
        u, _, vt = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
        return self.mean + self.sd * count**0.5 * u @ vt

    def multiply_by_covariance(self, w: Array) -> Array:
        """Return Σw along the last axis of `w`."""
        return self.sd**2 * gaussian.multiply_by_covariance(w, *self.correlation_spec)

    def compute_variance(self, w: Array) -> Array:
        """Return wᵀΣw, the variance of wᵀx, along the last axis of `w`."""
        return self.sd**2 * gaussian.compute_signal_variance(w, *self.correlation_spec)
