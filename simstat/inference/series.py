"""Conversion of per-replication values to rows, for any statistic, with paired differences."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from simstat.core.cell import Array, Block, Cell, RowKey
from simstat.core.rows import RobustAlternative, Row
from simstat.inference.batches import BatchSums, encode_batch_errors, encode_median_errors
from simstat.inference.intervals import (
    build_iqr_row,
    build_median_row,
    build_smooth_rows,
    iter_rate_rows,
)
from simstat.inference.measure import Measure
from simstat.inference.moments import Moments
from simstat.inference.statistics import Statistic

MAX_RETAINED_REPLICATIONS = 100_000
_MAX_SLICE_ELEMENTS = 1 << 17  # so that temporary arrays stay in the processor's cache
_MAX_UNREDUCED_ELEMENTS = 1 << 13  # with more, the overhead of NumPy's calls is negligible


def find_reference_pairs(keys: Sequence[RowKey], reference: RowKey | None) -> Array:
    """Return (P, 2) indices: each key, and the one reference key matching its other labels.

    A key with several matches, as along a λ path, has no pair: any choice would be arbitrary.
    """
    if reference is None:
        return np.empty((0, 2), dtype=int)
    reference_indices = [i for i, key in enumerate(keys) if reference.items() <= key.items()]
    indices_by_estimand: dict[object, list[int]] = {}
    for b in reference_indices:
        indices_by_estimand.setdefault(keys[b].get("estimand"), []).append(b)
    pairs = []
    for i in sorted({*range(len(keys))} - {*reference_indices}):
        other_labels = [(name, value) for name, value in keys[i].items() if name not in reference]
        candidates = reference_indices
        if None not in indices_by_estimand and "estimand" in keys[i]:
            candidates = indices_by_estimand.get(keys[i]["estimand"], [])
        matches = (b for b in candidates if all(keys[b].get(k, v) == v for k, v in other_labels))
        if len(first_two := list(islice(matches, 2))) == 1:
            pairs.append((i, *first_two))
    return np.array(pairs, dtype=int).reshape(-1, 2)


class SeriesAccumulatorFactory:
    """Builds accumulators of `measures` for K labelled series of per-replication values.

    The first `max_retained` replications are stored for medians, skewness and tail diagnostics.
    Later ones are summed by batch, so that any two series can be paired afterwards.
    """

    def __init__(
        self,
        cell: Cell,
        keys: Sequence[RowKey],
        measures: Iterable[Measure],
        max_retained: int = MAX_RETAINED_REPLICATIONS,
    ) -> None:
        self.keys, self.measures, self.max_retained = list(keys), tuple(measures), max_retained
        has_pairing = any(measure.statistic.supports_pairing for measure in self.measures)
        self.pairs = find_reference_pairs(self.keys, cell.reference if has_pairing else None)

    def accumulate(self, block: Block, values: Array) -> SeriesAccumulator:
        """Return the accumulator of `values`, (K, R) or (K, q, R) for q variables.

        A non-finite value counts as a failure.
        """
        values = np.asarray(values, dtype=float)
        retained = values[..., : max(0, self.max_retained - block.start)].copy()
        state: _Sums | Array
        if block.start or not 0 < values.size <= _MAX_UNREDUCED_ELEMENTS:
            state = self.reduce_values(block.start, values)
        else:
            state = retained if retained.shape == values.shape else values.copy()
        return SeriesAccumulator(self, values.shape[-1], (retained,), state)

    def reduce_values(self, start: int, values: Array) -> _Sums:
        """Return the sums of `values`, whose first replication has the index `start`."""
        values = values[:, None] if values.ndim == 2 else values
        moments, retained_count = Moments.from_values(values), max(0, self.max_retained - start)
        pair_moments = later_sums = None
        if len(self.pairs):
            pair_moments = Moments.from_values(_stack_pairs(values, self.pairs))
        if retained_count < values.shape[-1] and any(m.is_compared for m in self.measures):
            later_sums = BatchSums.from_values(
                values[..., retained_count:], start + retained_count, moments.mean
            )
        return _Sums(moments, pair_moments, later_sums)


def _stack_pairs(values: Array, pairs: Array) -> Array:
    return values[pairs].reshape(len(pairs), 2 * values.shape[1], values.shape[2])


class _Sums(NamedTuple):
    moments: Moments
    pair_moments: Moments | None  # each pair's stacked variables, on common successes
    later_sums: BatchSums | None  # of the replications that are not retained

    def merge(self, later: _Sums) -> _Sums:
        return _Sums(
            *(a.merge(b) if a and b else a or b for a, b in zip(self, later, strict=True))  # type: ignore[arg-type]
        )


@dataclass(frozen=True)
class SeriesAccumulator:
    """The mergeable moments and the first values of K series."""

    factory: SeriesAccumulatorFactory
    total_count: int
    retained_chunks: tuple[Array, ...]
    # A small first block keeps its values unreduced, so that `stacking.py` can stack them.
    state: _Sums | Array
    precomputed_rows: list[Row] = field(default_factory=list, init=False)

    def merge(self, later: Self) -> Self:
        return type(self)(
            self.factory,
            self.total_count + later.total_count,
            self.retained_chunks + tuple(chunk for chunk in later.retained_chunks if chunk.size),
            self._sums.merge(later._sums),
        )

    @cached_property
    def _sums(self) -> _Sums:
        state = self.state
        return state if isinstance(state, _Sums) else self.factory.reduce_values(0, state)

    @property
    def moments(self) -> Moments:
        return self._sums.moments

    @property
    def pair_moments(self) -> Moments | None:
        return self._sums.pair_moments

    @cached_property
    def retained_values(self) -> Array:
        """The values of the first replications, in the shape of the input."""
        return np.concatenate(self.retained_chunks, axis=-1)

    @property
    def _retained_values_3d(self) -> Array:
        values = self.retained_values
        return values[:, None] if values.ndim == 2 else values

    @cached_property
    def _batch_sums(self) -> BatchSums:
        sums = BatchSums.from_values(self._retained_values_3d, 0, self.moments.mean)
        return sums.merge(self._sums.later_sums) if self._sums.later_sums else sums

    def compute_rows(self) -> list[Row]:
        """Return a row for each measure and series, and for each paired difference."""
        return [*self.precomputed_rows] or [row for rows in self.list_row_groups() for row in rows]

    @np.errstate(all="ignore")
    def list_row_groups(self) -> list[list[Row]]:
        """Return each measure's rows by series, and then any by pair."""
        retained, groups = self._retained_values_3d, []
        for measure in self.factory.measures:
            groups.append(rows := list(self._iter_unpaired_rows(measure, retained)))
            if measure.is_compared and measure.statistic.statistic_type in ("smooth", "rate"):
                _, gradient = _evaluate_statistic(measure.statistic, self.moments)
                errors = self._batch_sums.compute_errors(gradient)
                _set_batch_errors(rows, encode_batch_errors(errors, [row.mcse for row in rows]))
            if self.pair_moments is not None and measure.statistic.supports_pairing:
                paired_rows = self._iter_paired_rows(
                    measure.name, measure.statistic, retained, self.pair_moments
                )
                groups.append(list(paired_rows))
        return groups

    def _iter_unpaired_rows(self, measure: Measure, retained: Array) -> Iterator[Row]:
        keys, moments, statistic = self.factory.keys, self.moments, measure.statistic
        if statistic.statistic_type in ("median", "quartiles"):
            for chunk in _iter_slices(len(keys), retained[:1].size):
                yield from self._build_quantile_rows(measure, chunk)
            return
        estimate, gradient = _evaluate_statistic(statistic, moments)
        if statistic.statistic_type == "rate":
            yield from iter_rate_rows(keys, measure.name, estimate, moments.count, self.total_count)
            return
        mcse = _compute_mcse(moments, gradient, statistic.is_centred)
        term_scale = _compute_term_scale(moments, gradient)
        # In a ratio of two equal quantities the terms cancel, leaving only rounding error.
        is_cancelled = mcse * np.sqrt(moments.count) < 1e-7 * term_scale
        mcse[is_cancelled] = 0
        estimate = np.where(is_cancelled & (abs(estimate) < 1e-12 * term_scale), 0.0, estimate)
        for chunk in _iter_slices(len(keys), retained[:1].size):
            influence = _compute_influence(retained[chunk], moments.mean[chunk], gradient[chunk])
            rows = build_smooth_rows(
                keys[chunk], measure.name, estimate[chunk], mcse[chunk], moments.count[chunk],
                self.total_count, influence, statistic.is_nonnegative,
                values=retained[chunk, statistic.variables[0], None],
            )  # fmt: skip
            for k, row in enumerate(rows, chunk.start):
                if robust := measure.robust:
                    compute = partial(self._build_quantile_row, robust, k)
                    row.robust_alternative = RobustAlternative(robust.name, compute)
                yield row

    def _build_quantile_row(self, measure: Measure, k: int) -> Row:
        return self._build_quantile_rows(measure, slice(k, k + 1))[0]

    def _build_quantile_rows(self, measure: Measure, chunk: slice) -> list[Row]:
        """Return the median or interquartile range of each series in `chunk`."""
        statistic, retained = measure.statistic, self._retained_values_3d[chunk]
        is_finite = np.isfinite(retained).all(axis=1)
        values = np.where(is_finite, retained[:, statistic.variables[0]], np.nan)
        if statistic.transform:
            values = statistic.transform(values)
        failure_counts = (self.total_count - self.moments.count[chunk]).astype(int).tolist()
        series = zip(self.factory.keys[chunk], values, is_finite, failure_counts, strict=True)
        if statistic.statistic_type == "quartiles":
            return [build_iqr_row(key, measure.name, v[mask], n) for key, v, mask, n in series]
        rows = [build_median_row(key, measure.name, v, n) for key, v, _, n in series]
        if measure.is_compared:
            quantiles = np.array([(row.estimate, row.low, row.high) for row in rows])
            _set_batch_errors(rows, encode_median_errors(values, *quantiles.T[..., None]))
        return rows

    def _iter_paired_rows(
        self, measure: str, statistic: Statistic, retained: Array, pair_moments: Moments
    ) -> Iterator[Row]:
        pairs, q = self.factory.pairs, self.moments.q
        keys, reference_keys = ([self.factory.keys[i] for i in side] for side in pairs.T)
        method_estimate, method_gradient = _evaluate_statistic(statistic, pair_moments)
        reference_estimate, reference_gradient = _evaluate_statistic(
            statistic, pair_moments, offset=q
        )
        estimate = method_estimate - reference_estimate
        gradient = method_gradient - reference_gradient
        mcse = _compute_mcse(pair_moments, gradient, statistic.is_centred)
        # Methods that are equal in exact arithmetic still differ by rounding, and an MCSE far
        # below the methods' own is lost in the subtraction of their covariances.
        method_mcse = _compute_mcse(pair_moments, method_gradient, False)
        tolerances = 1e-12 * (abs(method_estimate) + abs(reference_estimate)) + 1e-6 * method_mcse
        if statistic.statistic_type == "median":
            tolerances = np.zeros(len(pairs))
        for chunk in _iter_slices(len(pairs), 2 * retained[:1].size):
            values = _stack_pairs(retained, pairs[chunk])
            count = pair_moments.count[chunk]
            if statistic.statistic_type == "median":
                variable_indices = [statistic.variables[0], statistic.variables[0] + q]
                differences = [
                    _compute_median_difference(_drop_failures(pair)[variable_indices])
                    for pair in values
                ]
                estimate[chunk], mcse[chunk], tolerances[chunk], count = np.array(differences).T
                influence, rare_event_size = np.empty((len(values), 0)), np.zeros(len(values))
            else:
                method_influence, reference_influence = (
                    _compute_influence(values, pair_moments.mean[chunk], side[chunk])
                    for side in (method_gradient, reference_gradient)
                )
                # Methods that nearly always agree may, rarely, differ by as much as their own
                # values vary.
                rare_event_size = 2 * np.fmax.reduce(
                    np.fmax(abs(method_influence), abs(reference_influence)), axis=1, initial=0
                )
                rare_event_size = (
                    np.maximum(rare_event_size, 1)
                    if statistic.statistic_type == "rate"
                    else rare_event_size
                )
                influence = method_influence - reference_influence
            is_equal = np.maximum(abs(estimate[chunk]), mcse[chunk]) <= tolerances[chunk]
            estimate[chunk][is_equal] = mcse[chunk][is_equal] = 0
            rows = build_smooth_rows(
                keys[chunk], measure, estimate[chunk], mcse[chunk], count, self.total_count,
                influence, references=reference_keys[chunk], rare_event_size=rare_event_size,
            )  # fmt: skip
            for row, common_count, tolerance in zip(
                rows, pair_moments.count[chunk].tolist(), tolerances[chunk].tolist(), strict=True
            ):
                if statistic.statistic_type == "rate" and row.mcse == 0:  # this has an exact test
                    row.test_type = "exact"
                row.failures, row.tolerance = self.total_count - int(common_count), tolerance
                yield row


def _set_batch_errors(rows: Sequence[Row], encoded_errors: Sequence[bytes]) -> None:
    for row, batch_errors in zip(rows, encoded_errors, strict=True):
        row.batch_errors = batch_errors


def _iter_slices(series_count: int, elements_per_series: int) -> Iterator[slice]:
    slice_length = max(1, _MAX_SLICE_ELEMENTS // max(elements_per_series, 1))
    return (slice(start, start + slice_length) for start in range(0, series_count, slice_length))


def _drop_failures(values: Array) -> Array:
    return values[:, np.isfinite(values).all(axis=0)]


def _evaluate_statistic(
    statistic: Statistic, moments: Moments, offset: int = 0
) -> tuple[Array, Array]:
    """Return the estimate and its gradient with respect to all features of `moments`."""
    variables = [offset + v for v in statistic.variables]
    estimate, partial_gradient = statistic.function(moments.select_variables(variables))
    gradient = np.zeros((len(estimate), 2 * moments.q))
    gradient[:, variables + [moments.q + v for v in variables]] = partial_gradient
    return np.where(moments.count > 0, estimate, np.nan), gradient


def _compute_mcse(moments: Moments, gradient: Array, is_centred: bool) -> Array:
    count, q = moments.count, moments.q
    # An overflowed moment must not affect a statistic that does not use it.
    is_used = (gradient != 0)[:, :, None] & (gradient != 0)[:, None, :]
    covariance = moments.covariance
    terms = gradient[:, :, None] * np.where(is_used, covariance, 0) * gradient[:, None, :]
    # Unlike that of `einsum`, this order of summation does not depend on the number of series.
    first_order = terms.reshape(len(terms), 4 * q * q).cumsum(axis=1)[:, -1]
    has_overflowed = ~np.isfinite(first_order) & np.isfinite(gradient).all(axis=1)
    first_order = np.where(has_overflowed, np.inf, np.maximum(first_order, 0))
    if not is_centred:
        return np.where(count > 1, np.sqrt(first_order / (count - 1)), np.nan)
    # For one variance this makes (m₄ − m₂²(R − 3)/(R − 1))/R. The first-order part alone
    # vanishes where d² is constant, though the estimate still varies.
    scaled = gradient[:, q:, None] * covariance[:, :q, :q]
    second_order = 2 * np.einsum("kij,kji->k", scaled, scaled).clip(0) / (count - 1)
    return np.where(count > 1, np.sqrt((first_order + second_order) / count), np.nan)


def _compute_term_scale(moments: Moments, gradient: Array) -> Array:
    """Return the largest SD among an influence value's terms; an overflow counts as 0."""
    feature_sds = np.sqrt(np.diagonal(moments.covariance, axis1=1, axis2=2))
    return np.nan_to_num(abs(gradient) * feature_sds, posinf=0).max(axis=1)


def _compute_influence(values: Array, mean: Array, gradient: Array) -> Array:
    d, q = values - mean[..., None], mean.shape[1]
    return (d * (gradient[:, :q, None] + gradient[:, q:, None] * d)).sum(axis=1)


def _compute_median_difference(pair: Array) -> tuple[float, float, float, int]:
    """Return the difference of two medians, its MCSE, rounding tolerance and count.

    A median's influence is the sign of the deviation, so the signs give the correlation.
    """
    a, b = (build_median_row({}, "", values, 0) for values in pair)
    signs = np.sign(pair - [[a.estimate], [b.estimate]])
    scale = np.sqrt((signs[0] @ signs[0]) * (signs[1] @ signs[1]))
    correlation = signs[0] @ signs[1] / scale if scale else 0.0
    variance = a.mcse**2 + b.mcse**2 - 2 * correlation * a.mcse * b.mcse
    mcse, tolerance = np.sqrt(np.maximum(variance, 0)), 1e-12 * abs(a.estimate) + 1e-6 * a.mcse
    return a.estimate - b.estimate, mcse, tolerance, a.replications
