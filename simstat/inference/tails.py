"""Diagnostics of influence values: skewness, extremes, and domination by a few outliers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from simstat.core.cell import Array
from simstat.core.rows import Instability

MAX_PARETO_K = 0.7  # 0.5 would flag valid results
_DOMINANT_FRACTION = 0.05  # fit a tail only if one value has this fraction of the squares
_MIN_TAIL_SIZE = 10
_MAX_CLUSTER_SIZE = 100  # the mean of a larger cluster is reliable
_SEPARATION_RATIO = 6
_NORMAL_EXTREME = 3.0


@dataclass(frozen=True)
class InfluenceShape:
    """The shape of K series of influence values. Each array has shape (K,).

    `lower_extreme` and `upper_extreme` are distances from the mean, in standard deviations.
    """

    sd: Array
    skew: Array
    kurtosis: Array
    lower_extreme: Array
    upper_extreme: Array
    instabilities: dict[int, Instability]  # by series index

    @classmethod
    @np.errstate(all="ignore")
    def from_influence(cls, influence: Array, values: Array | None = None) -> Self:
        """Describe `influence` (K, n), which is NaN where a replication failed.

        A series without variation gets the shape of a normal distribution. If the underlying
        `values` (K, q, n) are passed, outlier clusters are detected too.
        """
        is_finite = np.isfinite(influence)
        count = is_finite.sum(axis=1)
        z = np.where(is_finite, influence, 0.0)
        z -= (z.sum(axis=1) / np.maximum(count, 1))[:, None]
        z *= is_finite
        sd = np.sqrt(np.vecdot(z, z) / count)
        has_variation = np.isfinite(sd) & (sd > 0)
        z *= np.where(has_variation, 1 / sd, 0.0)[:, None]
        squares = z * z
        lower_extreme, upper_extreme = -z.min(axis=1, initial=0), z.max(axis=1, initial=0)
        instabilities = {}
        candidates = np.flatnonzero(has_variation & _may_be_dominated(squares, count))
        oriented_z = (
            z[candidates] * np.where(upper_extreme >= lower_extreme, 1, -1)[candidates, None]
        )
        # In a run too short for a tail fit, only a gap between the values can show outliers.
        is_cleared = np.zeros(len(candidates), dtype=bool)
        if len(candidates) and _choose_tail_size(z.shape[1]) < _MIN_TAIL_SIZE:
            has_gap = _mask_gaps(np.sort(_measure_deviations(oriented_z))[:, ::-1]).any(axis=1)
            is_cleared = ~has_gap & (count[candidates] == z.shape[1])
        for row, row_z in zip(
            candidates[~is_cleared].tolist(), oriented_z[~is_cleared], strict=True
        ):
            indices = np.flatnonzero(is_finite[row])
            outliers = _find_dominant_values(
                row_z[indices], None if values is None else values[row][:, indices]
            )
            if len(outliers):
                fraction = float(squares[row, indices[outliers]].sum() / count[row])
                instabilities[row] = Instability(
                    "dominated", tuple((indices[outliers] + 1).tolist()), fraction
                )
        skew = np.where(has_variation, np.vecdot(squares, z) / count, 0.0)
        kurtosis = np.where(has_variation, np.vecdot(squares, squares) / count, 3.0)
        lower_extreme, upper_extreme = (
            np.where(has_variation, extreme, _NORMAL_EXTREME)
            for extreme in (lower_extreme, upper_extreme)
        )
        return cls(sd, skew, kurtosis, lower_extreme, upper_extreme, instabilities)


def _may_be_dominated(squares: Array, count: Array) -> Array:
    """Pre-filter series to avoid sorting: outliers have few other values near them."""
    max_square = squares.max(axis=1, initial=0)
    near_count = (squares > (max_square / _SEPARATION_RATIO**2)[:, None]).sum(axis=1)
    is_isolated = near_count <= np.minimum(count / 12, 2 * _MAX_CLUSTER_SIZE)
    return is_isolated | (max_square / count > _DOMINANT_FRACTION)


def _find_dominant_values(z: Array, values: Array | None) -> Array:
    """Return the indices, often none, of the values that dominate `z`.

    `z` is standardised, and oriented so that its most extreme value is positive.
    """
    cluster = np.empty(0, int) if values is None else _find_outlier_cluster(z, values)
    if not len(cluster) and z.max() ** 2 / len(z) > _DOMINANT_FRACTION and _has_heavy_tail(z):
        return _find_half_of_squares(z)
    return cluster


def _find_outlier_cluster(z: Array, values: Array) -> Array:
    """Return the indices of a few outliers of `z`, tied or not, that hold most of its squares.

    They are separated if the k-th largest deviation is many times the 2k-th, which no tail
    with finite moments produces. A rare event is not a cluster: the other values are constant.
    """
    deviations = _measure_deviations(z)
    ranked = np.sort(deviations)[::-1]
    is_gap = _mask_gaps(ranked)
    if is_gap.any() and np.mean(values == np.median(values)) > 0.3:  # as in small discrete counts
        is_gap = _mask_gaps(ranked, _SEPARATION_RATIO**4)
    if not len(gap_indices := np.flatnonzero(is_gap)):
        return gap_indices
    is_outlier = deviations > ranked[gap_indices[-1]] / 3
    inliers = values[:, ~is_outlier]
    inliers_vary = (np.ptp(inliers, axis=1) > 1e-12 * np.abs(inliers).max(axis=1)).any()
    is_dominant_minority = (
        is_outlier.sum() <= len(is_gap) and z[is_outlier] @ z[is_outlier] > z @ z / 2
    )
    return np.flatnonzero(is_outlier & inliers_vary & is_dominant_minority)


def _measure_deviations(z: Array) -> Array:
    """Return the distances of `z` from its upper median along the last axis."""
    middle = z.shape[-1] // 2
    return np.abs(z - np.partition(z, middle)[..., middle, None])


def _mask_gaps(ranked: Array, ratio: float | None = None) -> Array:
    """Return whether the k-th of the descending `ranked` exceeds `ratio` times the 2k-th.

    The default `ratio` is larger in short runs, which have wider gaps.
    """
    count = ranked.shape[-1]
    k = np.arange(min(count // 20, _MAX_CLUSTER_SIZE)) + 1
    ratio = ratio or max(_SEPARATION_RATIO, 60 / count**0.5)
    return ranked[..., k - 1] > ratio * ranked[..., 2 * k - 1]


def _choose_tail_size(count: int) -> int:
    return int(min(count / 5, 3 * np.sqrt(count)))


def _find_half_of_squares(z: Array) -> Array:
    """Return the indices of the fewest values of `z` that hold half its sum of squares."""
    ranked = np.sort(z**2)[::-1]
    return np.flatnonzero(z**2 >= ranked[np.searchsorted(np.cumsum(ranked), ranked.sum() / 2)])


def _has_heavy_tail(values: Array) -> bool:
    tail_size = _choose_tail_size(len(values))
    if tail_size < _MIN_TAIL_SIZE:
        return False
    # Below about 200 replications k is so noisy that the threshold must be higher. Also, squares of
    # errors bounded on one side accumulate, which can resemble the start of a heavy tail, so the
    # outer third of the tail must confirm it.
    threshold = max(MAX_PARETO_K, 4.5 / np.sqrt(tail_size))
    return (
        estimate_pareto_k(values, tail_size) > threshold
        and estimate_pareto_k(values, max(_MIN_TAIL_SIZE, tail_size // 3)) > 0.5
    )


def estimate_pareto_k(values: Array, tail_size: int) -> float:
    """Return the shape k of a generalised Pareto fit to the `tail_size` largest `values`.

    Moments of order 1/k and above do not exist. The estimate is Zhang and Stephens' (2009)
    posterior mean, or NaN if ties leave too few distinct values.
    """
    tail = np.sort(np.partition(values, -tail_size - 1)[-tail_size - 1 :])
    if (np.diff(tail) > 1e-9 * np.abs(tail[1:])).sum() < max(_MIN_TAIL_SIZE, tail_size / 2):
        return np.nan
    excess = tail[tail > tail[0]] - tail[0]
    grid_size = 30 + int(np.sqrt(tail_size))
    grid = 1 - np.sqrt(grid_size / (np.arange(grid_size) + 0.5))
    theta = 1 / excess[-1] + grid / (3 * excess[len(excess) // 4])
    k = np.log1p(-theta[:, None] * excess).mean(axis=1)
    log_likelihood = len(excess) * (np.log(-theta / k) - k - 1)
    weights = np.exp(log_likelihood - log_likelihood.max())
    return float(np.log1p(-(weights @ theta) / weights.sum() * excess).mean())
