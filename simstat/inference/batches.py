"""Batch errors: what is needed to pair two estimates that were computed separately.

Replication r belongs to batch r mod `BATCH_COUNT`, for every method. An estimate's error is,
to first order, the mean of its influence values, and a batch error is one batch's part of
that mean. Batches are independent, so for any two estimates from the same replications

    MCSE(a − b) = ‖batch errors of a − batch errors of b‖,

on `BATCH_COUNT` − 1 degrees of freedom. A failed replication has no influence, so this is the
MCSE of the difference between the two methods' estimates on their own successes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from simstat.core.cell import Array

BATCH_COUNT = 64  # estimates the MCSE of a difference to about 9%


@dataclass(frozen=True)
class BatchSums:
    """The mergeable sums of 1, d and d² in each batch, with d the deviation from `centre`."""

    centre: Array  # (K, q)
    counts: Array  # (K, 1, BATCH_COUNT)
    sums: Array  # (K, q, BATCH_COUNT)
    squares: Array  # (K, q, BATCH_COUNT)

    @classmethod
    @np.errstate(all="ignore")
    def from_values(cls, values: Array, start: int, centre: Array) -> Self:
        """Sum the finite replications of `values` (K, q, R), whose first has index `start`."""
        is_finite = np.isfinite(values).all(axis=1, keepdims=True)
        deviations = values - centre[..., None]
        if not is_finite.all():
            deviations = np.where(is_finite, deviations, 0.0)
        terms = (is_finite, deviations, deviations**2)
        return cls(centre, *(_sum_by_batch(term, start) for term in terms))

    @np.errstate(all="ignore")
    def merge(self, later: Self) -> Self:
        shift = (later.centre - self.centre)[..., None]
        return type(self)(
            self.centre,
            self.counts + later.counts,
            self.sums + later.sums + shift * later.counts,
            self.squares + later.squares + shift * (2 * later.sums + shift * later.counts),
        )

    @np.errstate(all="ignore")
    def compute_errors(self, gradient: Array) -> Array:
        """Return the batch errors (K, `BATCH_COUNT`) of a statistic with `gradient` (K, 2q).

        `centre` must be the mean of all replications.
        """
        features, weights = np.hstack([self.sums, self.squares]), gradient[..., None]
        # An overflowed square must not affect a statistic that does not use it.
        influence = np.where(weights != 0, weights * features, 0.0).sum(axis=1)
        counts = self.counts[:, 0]
        count = counts.sum(axis=1, keepdims=True)
        batch_count = (counts > 0).sum(axis=1, keepdims=True)
        centred = influence - counts / count * influence.sum(axis=1, keepdims=True)
        return centred / count * np.sqrt(batch_count / (batch_count - 1))


def _sum_by_batch(terms: Array, start: int) -> Array:
    cycle_count, remainder = divmod(terms.shape[-1], BATCH_COUNT)
    cycles = terms[..., : cycle_count * BATCH_COUNT]
    sums = cycles.reshape(*terms.shape[:-1], cycle_count, BATCH_COUNT).sum(axis=-2, dtype=float)
    sums[..., :remainder] += terms[..., cycle_count * BATCH_COUNT :]
    return np.roll(sums, start % BATCH_COUNT, axis=-1)


@np.errstate(all="ignore")
def encode_batch_errors(errors: Array, mcses: ArrayLike) -> list[bytes]:
    """Return each series' `errors` in units of its MCSE as float32 bytes, or b"" if not finite."""
    scale = np.reshape(mcses, (-1, 1))
    relative_errors = np.where(scale != 0, errors / scale, 0).astype(np.float32)
    is_finite = np.isfinite(relative_errors).all(axis=1).tolist()
    return [
        row.tobytes() if is_valid else b""
        for row, is_valid in zip(relative_errors, is_finite, strict=True)
    ]


def encode_median_errors(values: Array, median: Array, low: Array, high: Array) -> list[bytes]:
    """Return the encoded batch errors of the `median` (K, 1) of `values`, which are NaN if failed.

    A median's influence is the sign of the deviation. That does not hold for discrete values,
    so a result is b"" if values are tied at `low` or `high`, the limits of the median's interval.
    """
    is_untied = ((values == low) | (values == high)).sum(axis=1) == 2
    sums = BatchSums.from_values(np.sign(values - median)[:, None], 0, np.zeros((len(values), 1)))
    errors = sums.compute_errors(np.eye(1, 2))
    norms = np.sqrt(np.vecdot(errors, errors))
    return encode_batch_errors(errors, np.where(is_untied, norms, np.nan))
