"""Domingos' decomposition of zero-one loss, averaged over T test points.

At a point, q is the fraction of replications that predict the other class than Bayes' rule, and
N is the error of that rule. The majority is wrong (B = 1) if q > ½, and V = min(q, 1 − q). Then

    expected loss = N + (1 − 2N)(B + (1 − 2B)V)

The estimates use every replication. B is a step function of q, so the MCSEs come from a
bootstrap of the first `MAX_RETAINED_VOTES` replications, rescaled to the length of the run.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from simstat.core.cell import Array, Block, Cell, RowKey
from simstat.core.rows import Row
from simstat.inference.bootstrap import RESAMPLE_COUNT
from simstat.inference.intervals import build_smooth_rows
from simstat.inference.series import find_reference_pairs

MAX_RETAINED_VOTES = 1_000
_MEASURE_RANGES = {
    "classification_bias": (0.0, 1.0),
    "classification_variance": (0.0, 0.5),
    "net_variance": (-0.5, 0.5),
}


class VoteAccumulatorFactory:
    """Builds accumulators of the decomposition for K keys, with paired differences.

    `bayes_errors` (T,) is N. Where it is ½, both classes are optimal and B is 0.
    """

    def __init__(self, cell: Cell, keys: Sequence[RowKey], bayes_errors: Array) -> None:
        self.keys, self.bayes_errors = list(keys), bayes_errors
        self.pairs = find_reference_pairs(self.keys, cell.reference)
        self.bootstrap_seed = int(cell.create_rng("bootstrap").integers(2**63))

    def accumulate(self, block: Block, values: Sequence[Array]) -> VoteAccumulator:
        """Accumulate `values`, which hold each key's votes (R, T) against Bayes' rule.

        A vote is 0 or 1, ½ for a tie, and NaN in a failed replication.
        """
        retained_count = max(0, MAX_RETAINED_VOTES - block.start)
        return VoteAccumulator(
            self,
            block.size,
            np.array([np.count_nonzero(~np.isnan(votes[:, 0])) for votes in values]),
            np.array([np.nansum(votes, axis=0, dtype=float) for votes in values]),
            np.array([votes[:retained_count] for votes in values], dtype=np.float16),
        )

    def decompose_loss(self, fractions: Array) -> Array:
        """Return B, V and (1 − 2B)V, stacked (3, ..., T), from `fractions` q (..., T)."""
        bias = (1 + np.sign(fractions - 0.5)) / 2 * (self.bayes_errors < 0.5)
        variance = np.minimum(fractions, 1 - fractions)
        return np.stack([bias, variance, (1 - 2 * bias) * variance])


@dataclass(frozen=True)
class VoteAccumulator:
    """The mergeable votes of K methods."""

    factory: VoteAccumulatorFactory
    total_count: int
    counts: Array  # (K,) successful replications
    vote_sums: Array  # (K, T)
    retained_votes: Array  # (K, retained, T)

    def merge(self, later: Self) -> Self:
        retained_votes = self.retained_votes
        if later.retained_votes.size:
            retained_votes = np.concatenate([retained_votes, later.retained_votes], axis=1)
        return type(self)(
            self.factory,
            self.total_count + later.total_count,
            self.counts + later.counts,
            self.vote_sums + later.vote_sums,
            retained_votes,
        )

    @property
    @np.errstate(invalid="ignore")
    def fractions(self) -> Array:
        """q, of shape (K, T)."""
        return self.vote_sums / self.counts[:, None]

    def compute_expected_losses(self) -> Array:
        """Return the mean over the test points of the decomposition's sum, for each key."""
        bias, _, net_variance = self.factory.decompose_loss(self.fractions)
        noise = self.factory.bayes_errors
        return np.mean(noise + (1 - 2 * noise) * (bias + net_variance), axis=1)

    def compute_rows(self) -> list[Row]:
        """Return the three measures for each key and each paired difference."""
        estimates = self.factory.decompose_loss(self.fractions).mean(axis=2).T
        resampled = self._resample_estimates()
        rows = []
        for i in range(len(estimates)):
            rows += self._build_rows(i, None, estimates[i], resampled[i])
        for i, j in self.factory.pairs:
            # The two majorities must be those of the same replications.
            if self.counts[i] == self.counts[j] == self.total_count:
                difference = estimates[i] - estimates[j]
                rows += self._build_rows(i, j, difference, resampled[i] - resampled[j])
        return rows

    @np.errstate(invalid="ignore")
    def _resample_estimates(self) -> Array:
        """Return the measures (K, 3, resamples). Keys without failures share their resamples."""
        resampled = np.full((len(self.counts), 3, RESAMPLE_COUNT), np.nan)
        weights_by_size: dict[int, Array] = {}
        for i, (all_votes, fractions) in enumerate(
            zip(self.retained_votes, self.fractions, strict=True)
        ):
            votes = all_votes[~np.isnan(all_votes[:, 0])].astype(np.float32)
            if (size := len(votes)) < 2:
                continue
            if size not in weights_by_size:
                rng = np.random.default_rng(self.factory.bootstrap_seed)
                counts = rng.multinomial(size, np.full(size, 1 / size), RESAMPLE_COUNT)
                weights_by_size[size] = (counts - 1).astype(np.float32)
            # The product is a sum of halves, which single precision holds exactly.
            deviations = weights_by_size[size] @ votes / np.sqrt(size * self.counts[i])
            resampled[i] = self.factory.decompose_loss(fractions + deviations).mean(axis=2)
        return resampled

    def _build_rows(
        self, index: int, reference_index: int | None, estimates: Array, resampled: Array
    ) -> list[Row]:
        keys, rows = self.factory.keys, []
        mcses = (resampled - resampled[:, :1]).std(axis=1, ddof=1)
        for i, (measure, (low, high)) in enumerate(_MEASURE_RANGES.items()):
            (row,) = build_smooth_rows(
                [keys[index]], measure, estimates[i, None], mcses[i, None],
                self.counts[index, None], self.total_count, np.empty((1, 0)),
                references=None if reference_index is None else [keys[reference_index]],
                rare_event_size=1.0,
            )  # fmt: skip
            if reference_index is None:
                row = replace(row, low=max(row.low, low), high=min(row.high, high))
            rows.append(row)
        return rows
