"""Summaries of a cell's first block for figures: histograms of each key, and curves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from simstat.core.cell import Array, Block, RowKey
from simstat.core.rows import TableParts
from simstat.studies.custom.aligned_results import AlignedResults, Estimand

BAND_PROBABILITIES = (0.025, 0.975)
_BIN_COUNT, _UNIT_BIN_COUNT = 25, 20  # the latter on [0, 1], so that a bin ends at 0.05
_MAX_BIN_COUNT = 50  # up to this many consecutive integers get one bin each
_FENCE_RATIO = 1.5  # the bins reach this far beyond the central 90%, relative to its range


@dataclass(frozen=True)
class Histograms:
    """The bin counts of one key, for E estimands and K methods. Methods share their bins."""

    estimands: Sequence[Estimand]
    method_keys: Sequence[RowKey]
    bins: Array  # (E, 3): the first edge, the bin width and the last edge
    counts: Array  # (E, K, B)
    totals: Array  # (E, K), including the values outside the bins
    replications: int

    def compute_edges(self, index: int) -> Array:
        """Return the bin edges of the estimand at `index`. The last bin may be narrower."""
        start, width, stop = self.bins[index]
        bin_count = int(np.ceil(np.round((stop - start) / width, 6)))
        return np.minimum(start + width * np.arange(bin_count + 1), stop)


@np.errstate(all="ignore")
def summarise_distributions(block: Block, results: AlignedResults) -> dict[str, TableParts]:
    """Return the detail tables `histograms` and, under `estimand_axis`, `curves`."""
    records, method_keys = [], [method.key for method in block.cell.methods]
    is_single = len(results.estimands) == 1  # its histogram is also the pooled one
    for key, values in results.fields.items():
        if np.isnan(values).all():
            continue
        parts = [(False, results.estimands, values)]
        if not is_single:
            parts.append((True, [None], values.swapaxes(0, 1).reshape(1, values.shape[1], -1)))
        for is_pooled, estimands, part in parts:
            histograms = Histograms(
                estimands, method_keys, *_count_bins(part, key == "p"), block.size
            )
            records.append(
                {
                    "(key)": key,
                    "(is pooled)": is_pooled,
                    "(is single)": is_single,
                    "(histograms)": histograms,
                }
            )
    if "estimand_axis" in block.cell.settings and "estimate" in results.fields:
        return {"histograms": records, "curves": list(_iter_curve_records(block, results))}
    return {"histograms": records}


def _compute_quantiles(values: Array, probabilities: Sequence[float]) -> Array:
    """Return the quantiles of the finite `values` (E, n), with shape (probabilities, E).

    Unlike `np.nanquantile`, this has no Python loop over the rows.
    """
    is_finite = np.isfinite(values)
    ordered = np.sort(np.where(is_finite, values, np.nan), axis=1)
    positions = np.outer(probabilities, np.maximum(is_finite.sum(axis=1) - 1, 0))
    rows = np.arange(len(values))
    below, above = (ordered[rows, f(positions).astype(int)] for f in (np.floor, np.ceil))
    return below + (positions % 1) * (above - below)


def _choose_bins(values: Array, is_p_value: bool) -> tuple[Array, Array, Array]:
    """Return the first edge, bin width and last edge for each row of `values` (E, n)."""
    minimum, low, high, maximum = np.nan_to_num(_compute_quantiles(values, (0, 0.05, 0.95, 1)))
    margin = np.where(high > low, _FENCE_RATIO * (high - low), np.inf)
    start, stop = np.maximum(minimum, low - margin), np.minimum(maximum, high + margin)
    is_integer = ~(np.abs(values - np.rint(values)) > 0).any(axis=1) & (not is_p_value)
    is_unit = ~is_integer & (minimum >= 0) & (maximum <= 1) & (is_p_value | (stop - start > 0.5))
    padding = np.where(stop > start, 0, 0.01 * np.abs(stop))
    start = np.where(is_integer, np.floor(start) - 0.5, np.where(is_unit, 0, start - padding))
    stop = np.where(is_integer, np.ceil(stop) + 0.5, np.where(is_unit, 1, stop + padding))
    width = (stop - start) / np.where(is_unit, _UNIT_BIN_COUNT, _BIN_COUNT)
    integer_width = np.where(stop - start <= _MAX_BIN_COUNT, 1, np.ceil(width))
    return start, np.where(is_integer, integer_width, width), stop


def _count_bins(values: Array, is_p_value: bool) -> tuple[Array, Array, Array]:
    """Return `Histograms.bins`, `counts` and `totals` of `values` (E, K, n).

    A bin includes its right edge, as a test rejects at p ≤ α.
    """
    bins = np.column_stack(_choose_bins(values.reshape(len(values), -1), is_p_value))
    start, width, stop = bins.T[..., None, None]
    is_inside = (values >= start) & (values <= stop)
    indices = np.nan_to_num(np.ceil((values - start) / width - 1e-6) - 1).clip(
        0, _MAX_BIN_COUNT - 1
    )
    offsets = _MAX_BIN_COUNT * np.arange(values[..., 0].size).reshape(*values.shape[:2], 1)
    counts = np.bincount(
        (indices + offsets)[is_inside].astype(int), minlength=offsets.size * _MAX_BIN_COUNT
    )
    counts = counts.astype(np.min_scalar_type(counts.max())).reshape(*values.shape[:2], -1)
    return bins, counts, (~np.isnan(values)).sum(axis=2)


def _iter_curve_records(block: Block, results: AlignedResults) -> Iterator[dict[str, Any]]:
    """Yield each method's mean estimate, band and truth, as arrays over the estimands."""
    truth = np.nansum(results.truth, axis=(1, 2)) / (~np.isnan(results.truth)).sum(axis=(1, 2))
    estimands = np.array(results.estimands, dtype=object)
    is_named = np.array([estimand is not None for estimand in estimands])
    for k, method in enumerate(block.cell.methods):
        values = results.fields["estimate"][:, k]
        counts = (~np.isnan(values)).sum(axis=1)
        low, high = _compute_quantiles(values, BAND_PROBABILITIES)
        means = np.nansum(values, axis=1) / counts
        mcse = np.sqrt(np.nansum((values - means[:, None]) ** 2, axis=1) / (counts * (counts - 1)))
        columns = {
            "estimand": estimands, "estimate": means, "mcse": mcse, "low": low, "high": high,
            "truth": truth, "replications": counts, "failures": block.size - counts,
        }  # fmt: skip
        if (is_drawn := results.is_reported[:, k] & is_named & counts.any()).any():
            yield {**method.key, **{name: column[is_drawn] for name, column in columns.items()}}
