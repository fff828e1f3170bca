"""Bias² and variance of a fitted function, averaged over T test points.

With b the mean error over √T and C the covariance of the predictions over T, from R replications:

    variance = tr C             MCSE² = (var ‖e − b‖² + 2 tr(C²)/(R − 1))/R
    bias² = ‖b‖² − tr(C)/R      MCSE² = 4 max(0, bᵀCb − tr(C²)/R)/R + 2 tr(C²)/R²

The estimates use every replication. C enters only the MCSEs, so it is estimated from the
first `MAX_RETAINED_CURVES` replications, and no cost grows as T².
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from simstat.core.cell import Array, Block, Cell, RowKey
from simstat.core.rows import Row
from simstat.inference.intervals import Z95, build_smooth_rows
from simstat.inference.measure import Measure
from simstat.inference.series import SeriesAccumulator, SeriesAccumulatorFactory

MAX_RETAINED_CURVES = 1_000


class FunctionSpace:
    """Coordinates for functions on the test points.

    If every fit lies in the span of the orthonormal columns of `basis`, its coordinates replace
    its T values. Without a basis the coordinates are those values.
    """

    def __init__(self, truth: Array, basis: Array | None = None) -> None:
        self.basis, self.point_count = basis, len(truth)
        self.truth_coordinates = self.to_coordinates(truth)
        # The approximation error outside the span. A second projection removes the rounding error
        # that a large truth leaves.
        residual = self.to_values(self.truth_coordinates) - truth
        self.approximation_error = residual - self.to_values(self.to_coordinates(residual))

    def to_coordinates(self, values: Array) -> Array:
        return values if self.basis is None else values @ self.basis

    def to_values(self, coordinates: Array) -> Array:
        return coordinates if self.basis is None else coordinates @ self.basis.T

    def sum_squares(self, coordinates: Array) -> Array:
        """Return the sum of squares at each test point of the functions `coordinates` (R, m)."""
        if self.basis is None:
            return np.einsum("rt,rt->t", coordinates, coordinates)
        return np.vecdot(self.basis @ (coordinates.T @ coordinates), self.basis).clip(0)


@dataclass(frozen=True)
class ErrorCurve:
    """The mergeable moments of one method's error at each test point."""

    count: int
    mean: Array  # (T,)
    squared_deviations: Array  # (T,)
    mean_coordinates: Array  # (m,) the mean in coordinates
    retained_errors: Array  # (retained, m) in coordinates; NaN for failures

    @classmethod
    @np.errstate(all="ignore")
    def from_errors(cls, block: Block, space: FunctionSpace, errors: Array) -> tuple[Self, Array]:
        """Return the curve of `errors` (R, m), and each replication's variance contribution."""
        is_finite = np.isfinite(errors @ np.ones(errors.shape[1]))
        count = int(is_finite.sum())
        finite_errors = errors if count == len(errors) else errors[is_finite]
        mean_coordinates = np.ones(count) @ finite_errors / max(count, 1)
        deviations = finite_errors - mean_coordinates
        variance_terms = np.full(len(errors), np.nan)
        if count > 1:
            scale = count / (count - 1) / space.point_count
            variance_terms[is_finite] = np.einsum("ri,ri->r", deviations, deviations) * scale
        retained_errors = errors[: max(0, MAX_RETAINED_CURVES - block.start)].copy()
        mean = space.to_values(mean_coordinates) + space.approximation_error
        return cls(
            count, mean, space.sum_squares(deviations), mean_coordinates, retained_errors
        ), variance_terms

    @np.errstate(all="ignore")
    def merge(self, later: Self) -> Self:
        count = self.count + later.count
        weight = later.count / max(count, 1)
        delta = later.mean - self.mean
        return type(self)(
            count,
            self.mean + weight * delta,
            self.squared_deviations + later.squared_deviations + self.count * weight * delta**2,
            self.mean_coordinates + weight * (later.mean_coordinates - self.mean_coordinates),
            np.concatenate([self.retained_errors, later.retained_errors])
            if len(later.retained_errors)
            else self.retained_errors,
        )

    @property
    def variance(self) -> Array:
        """(T,) with divisor R − 1."""
        return self.squared_deviations / (self.count - 1 if self.count > 1 else np.nan)

    @property
    def bias_squared(self) -> Array:
        """(T,) the squared mean minus its sampling variance. It may be negative."""
        return self.mean**2 - self.variance / max(self.count, 1)

    @cached_property
    def deviations(self) -> Array:
        """The retained successes over √T, centred, and scaled to the full run's variance."""
        finite_errors = self.retained_errors[np.isfinite(self.retained_errors).all(axis=1)]
        finite_errors = finite_errors - finite_errors.sum(axis=0) / max(len(finite_errors), 1)
        sum_of_squares = np.vdot(finite_errors, finite_errors)
        return (
            finite_errors
            * np.sqrt(self.variance.mean() * (len(finite_errors) - 1) / sum_of_squares)
            if sum_of_squares
            else finite_errors
        )


class CurveAccumulatorFactory:
    """Builds accumulators of `bias_squared` and `variance` for K keys, with differences."""

    def __init__(self, cell: Cell, keys: Sequence[RowKey]) -> None:
        self.series_factory = SeriesAccumulatorFactory(
            cell, keys, [Measure("variance", "variance")]
        )

    def accumulate(
        self, block: Block, values: Sequence[tuple[ErrorCurve, Array]]
    ) -> CurveAccumulator:
        """Return the accumulator of `values`, one `ErrorCurve.from_errors` result per key."""
        curves, variance_terms = zip(*values, strict=True)
        return CurveAccumulator(
            curves, self.series_factory.accumulate(block, np.array(variance_terms))
        )


@dataclass(frozen=True)
class CurveAccumulator:
    """The mergeable error curves of K methods."""

    curves: tuple[ErrorCurve, ...]
    variance_terms: SeriesAccumulator

    def merge(self, later: Self) -> Self:
        merged = tuple(a.merge(b) for a, b in zip(self.curves, later.curves, strict=True))
        return type(self)(merged, self.variance_terms.merge(later.variance_terms))

    @np.errstate(all="ignore")
    def compute_rows(self) -> list[Row]:
        """Return `bias_squared` and `variance` for each key and each paired difference."""
        terms, factory = self.variance_terms, self.variance_terms.factory
        rows: list[Row] = []
        for i, curve in enumerate(self.curves):
            rows += self._iter_curve_rows(
                i, None, terms.retained_values[i], terms.moments.m2[i, 0], [curve]
            )
        for pair, (i, reference_index) in enumerate(factory.pairs):
            pair_curves = [self.curves[i], self.curves[reference_index]]
            # The two means must be over the same replications for their errors to cancel.
            if terms.pair_moments and all(
                curve.count == terms.total_count for curve in pair_curves
            ):
                (method_variance, covariance), (_, reference_variance) = (
                    terms.pair_moments.covariance[pair, :2, :2]
                )
                influence = terms.retained_values[i] - terms.retained_values[reference_index]
                rows += self._iter_curve_rows(
                    i,
                    reference_index,
                    influence,
                    max(method_variance + reference_variance - 2 * covariance, 0),
                    pair_curves,
                )
        return rows

    def _iter_curve_rows(
        self,
        i: int,
        reference_index: int | None,
        influence: Array,
        term_variance: float,
        curves: Sequence[ErrorCurve],
    ) -> Iterator[Row]:
        """Yield the rows of one of `curves`, or of the first minus the second."""
        keys, count = self.variance_terms.factory.keys, np.float64(curves[0].count)
        signs = np.array([1.0, -1.0][: len(curves)])

        def build_row(
            measure: str, squared_mcse: float, influence: Array, is_nonnegative: bool
        ) -> Row:
            estimate = signs @ [getattr(curve, measure).mean() for curve in curves]
            references = None if reference_index is None else [keys[reference_index]]
            (row,) = build_smooth_rows(
                [keys[i]], measure, np.array([estimate]), np.sqrt([squared_mcse]),
                np.array([count]), self.variance_terms.total_count, influence[None],
                is_nonnegative, references,
            )  # fmt: skip
            return row

        form = _QuadraticForm.from_curves(curves, signs)
        squared_mcse = (term_variance + 2 * form.trace / (count - 1)) / count
        variance = build_row(
            "variance", squared_mcse, influence, is_nonnegative=reference_index is None
        )
        first_order = 4 * max(0.0, form.linear_variance - form.trace / count) / count
        bias = build_row(
            "bias_squared", first_order + 2 * form.trace / count**2, form.influence, False
        )
        yield replace(_adjust_for_curvature(bias, form), instability=variance.instability)
        yield variance


@dataclass(frozen=True)
class _QuadraticForm:
    """The terms of the error of bᵀJb, where J is +1 on a curve and −1 on its reference."""

    influence: Array  # bᵀJ(e − b) for each retained replication
    linear_variance: float  # bᵀJCJb
    trace: float  # tr (JC)²
    curvature: float  # one replication's variance along the error direction of bᵀJb

    @classmethod
    def from_curves(cls, curves: Sequence[ErrorCurve], signs: Array) -> Self:
        u = np.hstack([curve.deviations for curve in curves])
        if (sample_size := len(u)) < 2:
            return cls(np.empty(0), math.nan, math.nan, math.nan)
        j = np.repeat(signs, [len(curve.mean_coordinates) for curve in curves])
        b = np.concatenate([curve.mean_coordinates for curve in curves]) / math.sqrt(
            len(curves[0].mean)
        )
        influence = u @ (j * b)
        linear_variance = influence @ influence / (sample_size - 1)
        direction = influence @ u / (sample_size - 1)
        product = j[:, None] * (u.T @ u) if len(j) < sample_size else (u * j) @ u.T
        # Omitting each replication's product with itself removes a bias of (tr C)²/sample_size.
        cross_sum = np.vdot(product, product.T) - np.sum((u**2 @ j) ** 2)
        trace = max(cross_sum, 0) / (sample_size * (sample_size - 1))
        return cls(
            influence,
            linear_variance,
            trace,
            direction**2 @ j / linear_variance if linear_variance else 0.0,
        )


def _adjust_for_curvature(row: Row, form: _QuadraticForm) -> Row:
    """Adjust the interval and test of `row`: a squared mean's MCSE grows with its value.

    Estimate ± 1.96 MCSE covers as little as 80% if the bias is two of its own standard errors.
    So each limit uses the mean of the MCSEs at the estimate and at that limit, which in one
    dimension gives the exact (|b| ± 1.96 se)².
    """
    if not (row.mcse > 0 and row.p_value):
        return row
    shift = form.curvature / row.replications
    quadratic_scale = math.sqrt(form.trace) / row.replications
    # The MCSE formula subtracts noise from bᵀCb, but (|b| ± 1.96 se)² does not: add it back.
    second_order = math.sqrt(2) * quadratic_scale
    mcse = math.sqrt(row.mcse**2 + min(max(row.mcse**2 - second_order**2, 0), second_order**2))
    # The MCSE changes by 2z·shift from the estimate to a limit, but retains its second-order part.
    # A difference of squares is a saddle, whose MCSE also grows away from the line of steepest
    # ascent.
    min_mcse = second_order if row.reference is None else math.hypot(row.mcse, 2 * quadratic_scale)
    limit_mcses = (max(mcse + 2 * z * shift, min_mcse) for z in (-Z95, Z95))
    lower_widening, upper_widening = (
        Z95 * ((mcse + limit_mcse) / 2 - row.mcse) for limit_mcse in limit_mcses
    )
    test = partial(_compute_quadratic_p_value, row.p_value, row.estimate, row.mcse, quadratic_scale)
    return replace(
        row,
        low=row.low + shift - lower_widening,
        high=row.high + shift + upper_widening,
        p_value=test,
    )


def _compute_quadratic_p_value(
    linear_test: Callable[[float], float],
    estimate: float,
    mcse: float,
    quadratic_scale: float,
    theory: float,
) -> float:
    """Compare the difference with z·MCSE + (z² + 1)·scale, Laurent and Massart's χ² bound."""
    distance = max(0.0, abs(theory - estimate) - quadratic_scale) / mcse
    z = 2 * distance / (1 + math.sqrt(1 + 4 * distance * quadratic_scale / mcse))
    return linear_test(estimate + math.copysign(z * mcse, theory - estimate))
