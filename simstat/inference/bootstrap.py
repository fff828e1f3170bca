"""Rows for any function of a cell's replications, with bootstrap MCSEs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from simstat.core.cell import Array, RowKey
from simstat.core.rows import Row
from simstat.inference.batches import BATCH_COUNT, encode_batch_errors
from simstat.inference.intervals import build_smooth_rows

RESAMPLE_COUNT = 400  # estimates the MCSE to about 4%


class BootstrapStatistic(NamedTuple):
    """A measure of one method."""

    key: RowKey
    is_usable: Array  # (n,): replications that have all required values
    compute: Callable[[Array], float]  # from indices of usable replications


def _is_sample_extreme(estimate: float, resampled: Array) -> bool:
    """Whether all resamples lie on one side of `estimate`, as for a maximum, whose bootstrap
    distribution is inconsistent. A quantile of discrete values may too, but takes few values."""
    is_one_sided = not resampled.min() < estimate < resampled.max()
    return is_one_sided and len(np.unique(resampled)) > 3


@np.errstate(invalid="ignore")
def build_bootstrap_row(
    measure: str,
    statistics: Sequence[BootstrapStatistic],
    rng: np.random.Generator,
    total_count: int,
) -> Row:
    """Return the row of one of `statistics`, or of the first minus the second.

    A difference uses the same resamples for both.
    """
    common_indices = np.flatnonzero(
        np.all([statistic.is_usable for statistic in statistics], axis=0)
    )
    signs = [1.0, -1.0][: len(statistics)]

    def evaluate_sides(indices: Array) -> list[float]:
        return [sign * side.compute(indices) for sign, side in zip(signs, statistics, strict=True)]

    count = len(common_indices)
    observed = evaluate_sides(common_indices) if count else [math.nan]
    estimate = sum(observed)
    mcse, batch_errors = math.nan, b""
    if count > 1 and math.isfinite(estimate):
        resampled = np.array(
            [evaluate_sides(rng.choice(common_indices, count)) for _ in range(RESAMPLE_COUNT)]
        )
        first_resamples = resampled[:BATCH_COUNT].sum(axis=1)
        resampled = resampled[np.isfinite(resampled).all(axis=1)]
        extremes = map(_is_sample_extreme, observed, resampled.T, strict=True)
        # The SD is unreliable if the measure is undefined in many resamples.
        if len(resampled) > 0.95 * RESAMPLE_COUNT and not any(extremes):
            mcse = float(resampled.sum(axis=1).std(ddof=1))
            # Methods share their resamples, which therefore pair them as batches would.
            errors = (first_resamples - first_resamples.mean()) / math.sqrt(BATCH_COUNT - 1)
            (batch_errors,) = encode_batch_errors(errors[None], mcse)
    references = [statistic.key for statistic in statistics[1:]] or None
    (row,) = build_smooth_rows(
        [statistics[0].key], measure, np.array([estimate]), np.array([mcse]), np.array([count]),
        total_count, np.empty((1, 0)), references=references,
    )  # fmt: skip
    return replace(row, batch_errors=batch_errors)
