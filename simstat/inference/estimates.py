"""Accumulates estimates, standard errors, intervals and p-values into their measures."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np

from simstat.core.cell import Array, Block, Cell, RowKey
from simstat.core.rows import Row
from simstat.inference.intervals import build_median_row
from simstat.inference.null_region import NullRegion
from simstat.inference.performance import MEASURES
from simstat.inference.series import (
    MAX_RETAINED_REPLICATIONS,
    SeriesAccumulator,
    SeriesAccumulatorFactory,
    find_reference_pairs,
)

FIELDS = ("estimate", "se", "df", "lower", "upper", "p")
# The fields' names in R's package broom.
BROOM_FIELDS = {"std.error": "se", "conf.low": "lower", "conf.high": "upper", "p.value": "p"}


# The measures of each per-replication quantity. `estimate` is used if the truth is unknown.
_MEASURES_BY_QUANTITY = {
    "estimate": ("mean", "variance", "empirical_se"),
    "error": ("bias", "variance", "empirical_se", "mse", "rmse", "median_error"),
    "optional mean": ("mean",),
    "relative": ("relative_bias",),
    "se": ("model_se", "model_se_error"),
    "covered": ("coverage",),
    "limits": ("coverage_debiased",),
    "width": ("width",),
    "infinite": ("infinite_width_rate",),
    "rejected": ("rejection_rate",),
    "paired": ("precision_gain",),
    "failed": ("failure_rate",),
}
# The measures that change what is accumulated, if the cell setting `optional_measures` lists them.
OPTIONAL_MEASURES = frozenset({"mean", "median_estimate", "infinite_width_rate"})
_MISSING_LIMIT = np.full((1, 1), np.nan)  # a limit that no series provides
_DEFAULT_NULL = NullRegion()
_INFINITE_WIDTH_RATE = "infinite_width_rate"
_SORT_ORDER = {name: index for index, name in enumerate(MEASURES)}


def compute_limits(fields: Mapping[str, Array], level: float) -> tuple[Array, Array] | None:
    """Return each series' reported interval, or else estimate ± t·se, or None if neither.

    A series that reports only one limit has a one-sided interval.
    """
    wald_limits = None
    if "estimate" in fields and "se" in fields:
        half_width = _compute_critical_value(fields.get("df"), level) * fields["se"]
        wald_limits = fields["estimate"] - half_width, fields["estimate"] + half_width
    if "lower" not in fields and "upper" not in fields:
        return wald_limits
    lower, upper = fields.get("lower", _MISSING_LIMIT), fields.get("upper", _MISSING_LIMIT)
    has_limits = _has_any_value(lower) | _has_any_value(upper)
    lower = np.where(_has_any_value(lower), lower, -np.inf)
    upper = np.where(_has_any_value(upper), upper, np.inf)
    fallback = wald_limits or (np.nan, np.nan)
    return np.where(has_limits, lower, fallback[0]), np.where(has_limits, upper, fallback[1])


def _has_any_value(values: Array) -> Array:
    """Return a mask (K, 1) of the series that report this field. Omitting it is no failure."""
    return ~np.isnan(values).all(axis=1).reshape(-1, 1)


def _compute_critical_value(df: Array | None, level: float) -> Array | float:
    normal_quantile = NormalDist().inv_cdf((1 + level) / 2)
    if df is None:
        return normal_quantile
    from scipy.special import stdtrit  # most studies never need SciPy here

    distinct, index = np.unique(df, return_inverse=True)
    return np.where(_has_any_value(df), stdtrit(distinct, (1 + level) / 2)[index], normal_quantile)


def compute_coverage_indicator(lower: Array, value: Array | float, upper: Array) -> Array:
    is_missing = np.isnan(lower) | np.isnan(value) | np.isnan(upper)
    return np.where(is_missing, np.nan, (lower <= value) & (value <= upper))


class InferenceAccumulatorFactory:
    """Builds accumulators of `measures` for K labelled series.

    Tests of `null` have size 1 − `level`. Without a p-value, a test rejects where the series'
    own interval, or else the t interval that gives that size, is disjoint from `null`.
    """

    def __init__(
        self,
        cell: Cell,
        keys: Sequence[RowKey],
        measures: Collection[str] = MEASURES,
        level: float = 0.95,
        null: NullRegion = _DEFAULT_NULL,
        max_retained: int = MAX_RETAINED_REPLICATIONS,
    ) -> None:
        self.level, self.null, self.max_retained, self.keys = level, null, max_retained, list(keys)
        self.optional_measures = set(cell.settings.get("optional_measures", ()))
        compared_pairs = find_reference_pairs(keys, cell.reference).tolist()
        reference_pairs = [
            [reference_index, reference_index]
            for reference_index in sorted(
                {reference_index for _, reference_index in compared_pairs}
            )
        ]
        self.pairs = np.array(sorted(compared_pairs + reference_pairs), dtype=int).reshape(-1, 2)
        self.series = {}
        for name, measure_names in _MEASURES_BY_QUANTITY.items():
            requested = [MEASURES[measure] for measure in measure_names if measure in measures]
            series_keys = [keys[i] for i in self.pairs[:, 0]] if name == "paired" else keys
            # The mean error is the centre for `coverage_debiased`.
            if series_keys and (requested or name == "error"):
                are_all_rates = all(
                    measure.statistic.statistic_type == "rate" for measure in requested
                )
                self.series[name] = SeriesAccumulatorFactory(
                    cell, series_keys, requested, 0 if are_all_rates else max_retained
                )

    @np.errstate(all="ignore")
    def accumulate(
        self,
        block: Block,
        truth: Array | float | None,
        failed: Array | None = None,
        **fields: Array,
    ) -> InferenceAccumulator:
        """Return the accumulator of one `block`.

        `fields` has any of `FIELDS`, each (K, R), and `truth` broadcasts to that shape.
        `failed` defaults to the replications with a non-finite estimate. A NaN field in a
        successful replication affects only the measures that use it.
        """
        failed = ~np.isfinite(fields["estimate"]) if failed is None else failed
        fields = mask_invalid_fields(fields, failed)
        interval = compute_limits(fields, self.level)
        values = {"failed": failed, **dict(self._iter_quantities(fields, truth, interval))}
        centred_limits = values.pop("limits", None)
        accumulators = {
            name: self.series[name].accumulate(block, value)
            for name, value in values.items()
            if name in self.series
        }
        retained_limits: tuple[Array, ...] = ()
        if centred_limits is not None and "limits" in self.series and "error" in accumulators:
            retained_limits = (
                centred_limits[..., : max(0, self.max_retained - block.start)].copy(),
            )
        return InferenceAccumulator(
            self, failed.shape[1], (~failed).sum(axis=1), accumulators, retained_limits
        )

    def _iter_quantities(
        self,
        fields: Mapping[str, Array],
        truth: Array | float | None,
        interval: tuple[Array, Array] | None,
    ) -> Iterator[tuple[str, Array]]:
        if "estimate" in fields:
            error = fields["estimate"] - (0.0 if truth is None else truth)
            yield "estimate" if truth is None else "error", error
            if truth is not None and self.optional_measures & {"mean", "median_estimate"}:
                yield "optional mean", fields["estimate"]
            if truth is not None and np.any(truth):
                yield "relative", error / truth
            if "se" in fields:
                yield "se", np.stack([error, fields["se"] ** 2], axis=1)
            yield "paired", error[self.pairs]
        if interval is not None:
            lower, upper = interval
            yield "width", (width := upper - lower)
            yield "infinite", np.where(np.isnan(width), np.nan, np.isinf(width))
            if truth is not None:
                yield "covered", compute_coverage_indicator(lower, truth, upper)
                yield "limits", np.stack([lower - truth, upper - truth], axis=1)
        if (rejected := compute_rejections(fields, interval, self.level, self.null)) is not None:
            yield "rejected", rejected


def compute_rejections(
    fields: Mapping[str, Array],
    interval: tuple[Array, Array] | None,
    level: float,
    null: NullRegion,
) -> Array | None:
    """Return 1 where a series' test rejects `null`, 0 or NaN; or None if there is no test."""
    rejected = None
    if interval is not None:
        test_level = null.get_interval_level(level)
        test_limits = interval if test_level == level else compute_limits(fields, test_level)
        rejected = null.compute_rejections(*test_limits or interval)
    if "p" not in fields:
        return rejected
    # Round alpha, because 1 − 0.9 is less than 0.1, which a permutation test can return.
    p, alpha = fields["p"], round(1 - level, 12)
    p_rejected = np.where(np.isnan(p), np.nan, p <= alpha)
    return p_rejected if rejected is None else np.where(_has_any_value(p), p_rejected, rejected)


def mask_invalid_fields(fields: Mapping[str, Array], failed: Array) -> dict[str, Array]:
    """Return `fields` with NaN where `failed`, and for an SE or p-value out of range."""
    bounds = {"se": (0, np.finfo(float).max), "p": (0, 1)}
    masked_fields = {}
    for name, values in fields.items():
        is_invalid = failed
        if name in bounds:
            is_invalid = is_invalid | (values < bounds[name][0]) | (values > bounds[name][1])
        masked_fields[name] = np.where(is_invalid, np.nan, values) if is_invalid.any() else values
    return masked_fields


def _make_nan_row(row: Row, count_source: Row) -> Row:
    return Row(
        row.key, row.measure, math.nan, replications=count_source.replications,
        failures=count_source.failures, reference=row.reference,
    )  # fmt: skip


@dataclass(frozen=True)
class InferenceAccumulator:
    """The mergeable summary of the estimates, intervals and tests of some replications."""

    factory: InferenceAccumulatorFactory
    total_count: int
    success_counts: Array  # (K,)
    accumulators: Mapping[str, SeriesAccumulator]  # by quantity; a block may lack one
    retained_limits: tuple[Array, ...]  # the first limits minus the truth, (K, 2, retained)

    def merge(self, later: Self) -> Self:
        accumulators = dict(self.accumulators)
        for name, item in later.accumulators.items():
            accumulators[name] = accumulators[name].merge(item) if name in accumulators else item
        return replace(
            self,
            total_count=self.total_count + later.total_count,
            success_counts=self.success_counts + later.success_counts,
            accumulators=accumulators,
            retained_limits=self.retained_limits
            + tuple(item for item in later.retained_limits if item.size),
        )

    def compute_rows(self) -> list[Row]:
        """Return the rows of the measures that apply; coverage needs intervals, for example."""
        rows = [
            replace(row, failures=row.failures + self.total_count - accumulator.total_count)
            if accumulator.total_count < self.total_count
            else row
            for accumulator in self.accumulators.values()
            for row in accumulator.compute_rows()
        ]
        rows = self._handle_infinite_widths(rows)
        failed_keys = [
            key for key, n in zip(self.factory.keys, self.success_counts, strict=True) if not n
        ]
        applicable_rows = [
            row
            for row in (
                *rows,
                *(self.debiased_coverage.compute_rows() if self.debiased_coverage else ()),
            )
            if row.replications or (row.key in failed_keys and row.measure != "relative_bias")
        ]
        return sorted(applicable_rows, key=lambda row: _SORT_ORDER[row.measure])

    def _handle_infinite_widths(self, rows: list[Row]) -> list[Row]:
        """Report the rate of infinite intervals and the median width if some are infinite.

        One infinite interval makes the mean width infinite. A series whose intervals are all
        one-sided has no width row.
        """
        rate_rows = {
            repr(r.key): r for r in rows if r.measure == _INFINITE_WIDTH_RATE and not r.reference
        }
        partly_infinite = {name: row for name, row in rate_rows.items() if 0 < row.estimate < 1}
        is_rate_requested = _INFINITE_WIDTH_RATE in self.factory.optional_measures
        if not (partly_infinite or is_rate_requested):
            return [row for row in rows if row.measure != _INFINITE_WIDTH_RATE]
        result = []
        for row in rows:
            affected_keys = {repr(row.key), repr(row.reference)} & partly_infinite.keys()
            if row.measure == "width" and affected_keys and not row.reference:
                rate_row = partly_infinite[repr(row.key)]
                widths = self.accumulators["width"].retained_values[
                    self.accumulators["width"].factory.keys.index(row.key)
                ]
                result.append(replace(_make_nan_row(row, rate_row), estimate=math.inf))
                result.append(build_median_row(row.key, "median_width", widths, rate_row.failures))
            elif row.measure == "width" and affected_keys:
                result.append(_make_nan_row(row, row))
            elif row.measure != _INFINITE_WIDTH_RATE or affected_keys or is_rate_requested:
                result.append(row)
        return result

    @cached_property
    def debiased_coverage(self) -> SeriesAccumulator | None:
        """The coverage of the mean estimate, which needs all blocks to be merged."""
        if not any(chunk.size for chunk in self.retained_limits):
            return None
        centred_limits = np.concatenate(self.retained_limits, axis=-1)
        errors = self.accumulators["error"].moments
        bias = np.where(errors.count > 0, errors.mean[:, 0], np.nan)[:, None]
        covered = compute_coverage_indicator(centred_limits[:, 0], bias, centred_limits[:, 1])
        full_block = Block(Cell({}, ()), 0, covered.shape[1])
        return self.factory.series["limits"].accumulate(full_block, covered)
