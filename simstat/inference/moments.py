"""Mergeable joint central moments of several variables, up to the fourth order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from simstat.core.cell import Array


@dataclass(frozen=True)
class Moments:
    """The moments of K independent series of q variables.

    With d the deviations from `mean`, each replication has the features (1, d₁..d_q, d₁²..d_q²),
    and `gram` sums their outer products. Recentring is a linear map of the features, which is
    all that merging needs; raw power sums would cancel at a mean of 1e9.
    """

    mean: Array  # (K, q)
    gram: Array  # (K, 2q + 1, 2q + 1)

    @classmethod
    @np.errstate(all="ignore")
    def from_values(cls, values: Array) -> Self:
        """Compute the moments of `values` (K, q, R), omitting non-finite replications."""
        series_count, q, replication_count = values.shape
        sums, count, is_failed = values.sum(axis=2), np.full(series_count, replication_count), None
        if not np.isfinite(sums).all():
            is_failed = ~np.isfinite(values).all(axis=1, keepdims=True)
            values = np.where(is_failed, 0.0, values)
            sums, count = values.sum(axis=2), replication_count - is_failed.sum(axis=(1, 2))
        mean = sums / np.maximum(count, 1)[:, None]
        features = np.empty((series_count, 2 * q, replication_count))
        np.subtract(values, mean[..., None], out=features[:, :q])
        if is_failed is not None:
            features[:, :q] *= ~is_failed
        np.square(features[:, :q], out=features[:, q:])
        gram = np.empty((series_count, 2 * q + 1, 2 * q + 1))
        gram[:, 0, 0] = count
        gram[:, 0, 1:] = gram[:, 1:, 0] = features.sum(axis=2)
        gram[:, 1:, 1:] = np.vecdot(features[:, :, None], features[:, None])
        return cls(mean, gram)

    @np.errstate(all="ignore")
    def merge(self, later: Self) -> Self:
        weight = later.count / np.maximum(self.count + later.count, 1)
        mean = self.mean + weight[:, None] * (later.mean - self.mean)
        return type(self)(mean, self._recentre_gram(mean) + later._recentre_gram(mean))

    def _recentre_gram(self, centre: Array) -> Array:
        shift = self.mean - centre
        d = np.arange(1, self.q + 1)
        transform = np.tile(np.eye(2 * self.q + 1), (len(shift), 1, 1))
        transform[:, d, 0] = shift
        transform[:, d + self.q, 0] = shift**2
        transform[:, d + self.q, d] = 2 * shift
        has_overflowed = ~np.isfinite(self.gram)  # as 0 · inf they would make lower moments NaN
        recentred = transform @ np.where(has_overflowed, 0, self.gram) @ transform.mT
        return np.where(has_overflowed, np.inf, recentred)

    def select_variables(self, variables: Sequence[int]) -> Self:
        """Return the moments of the `variables` at these indices."""
        rows = np.array([0, *(1 + v for v in variables), *(1 + self.q + v for v in variables)])
        return type(self)(self.mean[:, list(variables)], self.gram[:, rows[:, None], rows])

    @property
    def q(self) -> int:
        return self.mean.shape[1]

    @property
    def count(self) -> Array:
        """(K,) replications used."""
        return self.gram[:, 0, 0]

    @property
    def m2(self) -> Array:
        """(K, q) second central moments, with divisor R."""
        return self.gram[:, 0, 1 + self.q :] / self.count[:, None]

    @property
    def variance(self) -> Array:
        """(K, q) variances, with divisor R − 1."""
        return self.gram[:, 0, 1 + self.q :] / (self.count[:, None] - 1)

    @property
    def covariance(self) -> Array:
        """(K, 2q, 2q) covariance of the features (d, d²), with divisor R."""
        average = self.gram / self.count[:, None, None]
        return average[:, 1:, 1:] - average[:, 1:, :1] * average[:, :1, 1:]
