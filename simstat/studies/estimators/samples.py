"""Summary statistics of a batch of samples, and bias corrections of estimators."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from simstat.core.cell import Array


class Samples:
    """Samples of size m in the columns of `x`, with lazily cached summary statistics."""

    def __init__(self, x: Array) -> None:
        self._x, self.m = x, len(x)

    @property
    def x(self) -> Array:
        return self._x

    @cached_property
    def total(self) -> Array:
        return self.x.sum(axis=0)

    @cached_property
    def mean(self) -> Array:
        return self.total / self.m

    @cached_property
    def sum_of_squares(self) -> Array:
        """Σ(x − x̄)²."""
        deviations = self.x - self.mean
        return np.einsum("i...,i...->...", deviations, deviations)

    @cached_property
    def minimum(self) -> Array:
        return self.x.min(axis=0)

    @cached_property
    def maximum(self) -> Array:
        return self.x.max(axis=0)

    @cached_property
    def median(self) -> Array:
        sorted_x = np.sort(np.ascontiguousarray(self.x.T)).T
        return (sorted_x[(self.m - 1) // 2] + sorted_x[self.m // 2]) / 2


class _RawValuesRequiredError(Exception):
    """The estimator reads `Samples.x`, which `LeaveOneOut` does not provide."""


class LeaveOneOut(Samples):
    """The leave-one-out summary statistics of `full_samples`, in one pass rather than m."""

    def __init__(self, full_samples: Samples) -> None:
        self._sorted = np.sort(full_samples.x, axis=0)
        self.m = full_samples.m - 1
        self._full_samples = full_samples

    @property
    def x(self) -> Array:
        raise _RawValuesRequiredError

    @cached_property
    def total(self) -> Array:
        return self._full_samples.total - self._sorted

    @cached_property
    def mean(self) -> Array:
        return self._full_samples.mean - (self._sorted - self._full_samples.mean) / self.m

    @cached_property
    def sum_of_squares(self) -> Array:
        x, full_samples = self._sorted, self._full_samples
        sums = full_samples.sum_of_squares - (x - full_samples.mean) ** 2 * (self.m + 1) / self.m
        # Only an extreme value can dominate the sum and cause cancellation, so recompute those two.
        sums[0], sums[-1] = Samples(x[1:]).sum_of_squares, Samples(x[:-1]).sum_of_squares
        return sums

    @cached_property
    def minimum(self) -> Array:
        return self._select_order_statistic(0)

    @cached_property
    def maximum(self) -> Array:
        return self._select_order_statistic(self.m - 1)

    @cached_property
    def median(self) -> Array:
        return (
            self._select_order_statistic((self.m - 1) // 2)
            + self._select_order_statistic(self.m // 2)
        ) / 2

    def _select_order_statistic(self, rank: int) -> Array:
        """Return the order statistic at zero-based `rank` of each leave-one-out sample.

        Omitting a value at or below `rank` shifts the value at `rank + 1` to `rank`.
        """
        omitted_ranks = np.arange(self.m + 1)
        return self._sorted[np.where(omitted_ranks <= rank, rank + 1, rank)]


def compute_corrected_estimates(
    estimate: Callable[[Samples], Array],
    samples: Samples,
    settings: Mapping[str, Any],
    rng: np.random.Generator,
) -> Array:
    """Return `estimate(samples)` with the bias correction `settings["correction"]`."""
    if settings["correction"] == "jackknife":
        return compute_jackknife_estimates(estimate, samples)
    if settings["correction"] == "bootstrap":
        return compute_bootstrap_estimates(estimate, samples, settings["draws"], rng)
    return estimate(samples)


def compute_jackknife_estimates(estimate: Callable[[Samples], Array], samples: Samples) -> Array:
    """Return θ̂ − (m − 1)(mean of the leave-one-out estimates − θ̂) for each sample."""
    full_estimates = estimate(samples)
    try:
        subsample_estimates = estimate(LeaveOneOut(samples))
    except _RawValuesRequiredError:
        subsamples = (np.concatenate([samples.x[:i], samples.x[i + 1 :]]) for i in range(samples.m))
        subsample_estimates = np.array([estimate(Samples(subsample)) for subsample in subsamples])
    return full_estimates - (samples.m - 1) * (subsample_estimates - full_estimates).mean(axis=0)


def compute_bootstrap_estimates(
    estimate: Callable[[Samples], Array],
    samples: Samples,
    resample_count: int,
    rng: np.random.Generator,
) -> Array:
    """Return 2θ̂ − the mean estimate over `resample_count` resamples, for each sample."""
    estimate_sum = sum(iter_resample_estimates(estimate, samples, resample_count, rng))
    return 2 * estimate(samples) - estimate_sum / resample_count


def iter_resample_estimates(
    estimate: Callable[[Samples], Array],
    samples: Samples,
    resample_count: int,
    rng: np.random.Generator,
) -> Iterator[Array]:
    """Yield the estimates from one resample of each sample, `resample_count` times."""
    m, sample_count = samples.x.shape
    flat_values, columns = samples.x.ravel(), np.arange(sample_count)
    for _ in range(resample_count):
        rows = rng.integers(m, size=(m, sample_count))
        yield estimate(Samples(flat_values[rows * sample_count + columns]))
