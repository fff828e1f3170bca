"""Measures that summarise all estimands within each replication: curves and multiple tests.

A measure's *family* is the estimands for which some method has the values that it needs. A
replication in which a method lacks a value for one of them is left out for that method.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from simstat.core.cell import Array, Block, Cell
from simstat.core.rows import Row
from simstat.inference import estimates
from simstat.inference.intervals import iter_rate_rows
from simstat.inference.null_region import NullRegion, is_null_declared, mask_null_estimands
from simstat.inference.performance import ACROSS_MEASURES, ALL_ESTIMANDS
from simstat.inference.series import SeriesAccumulator, SeriesAccumulatorFactory
from simstat.studies.custom.aligned_results import AlignedResults, build_row_keys

REJECT_KEY = "reject"  # a returned key with a method's own decisions, as 0 or 1

# A measure's name, its values (K, R), and the mask (K,) of the methods to which it applies.
_Quantity = tuple[str, Array, Array]


@dataclass(frozen=True)
class AcrossAccumulator:
    """The accumulated values of one measure across estimands, for all methods."""

    per_method: SeriesAccumulator
    common: SeriesAccumulator | None  # on the common successes; None while no method has failed
    is_applicable: Array  # (K,)

    def merge(self, later: Self) -> Self:
        common = None
        if self.common or later.common:
            common = (self.common or self.per_method).merge(later.common or later.per_method)
        is_applicable = self.is_applicable | later.is_applicable
        return type(self)(self.per_method.merge(later.per_method), common, is_applicable)

    def compute_rows(self) -> list[Row]:
        return []  # see `summarise_cell`

    def iter_measure_rows(self, replication_count: int) -> Iterator[Row]:
        """Yield the rows of the methods to which the measure applies, and their differences."""
        keys = [self.per_method.factory.keys[k] for k in np.flatnonzero(self.is_applicable)]
        for row in self.per_method.compute_rows():
            if row.replications or (row.reference is None and row.key in keys):
                yield replace(_bound_share(row), failures=replication_count - row.replications)


def _bound_share(row: Row) -> Row:
    """Return `row` with an interval that suits a mean of values in [0, 1], if it is one.

    Values that are all 0 or all 1 get the Wilson interval, as a rare event may be unobserved.
    """
    if row.reference or ACROSS_MEASURES[row.measure].unit != "share":
        return row
    if row.estimate not in (0, 1):
        return replace(row, high=np.minimum(row.high, 1.0))
    rate, count = np.array([row.estimate]), np.array([row.replications])
    (rate_row,) = iter_rate_rows([row.key], row.measure, rate, count, row.replications)
    return replace(rate_row, batch_errors=row.batch_errors)


@np.errstate(all="ignore")
def accumulate_across(block: Block, results: AlignedResults) -> dict[str, AcrossAccumulator]:
    """Return an accumulator for each measure across the named estimands of `results`."""
    cell, is_named = block.cell, np.array([name is not None for name in results.estimands])
    # Without ids, the estimands' rows of one data set cannot be identified.
    if is_named.sum() < 2 or not cell.facts.get("paired", True):
        return {}
    results = results if is_named.all() else results.select_estimands(is_named)
    keys, has_failure = build_row_keys(cell, ALL_ESTIMANDS), results.has_any_failure.any(axis=0)
    accumulators = {}
    for name, values, is_applicable in _iter_quantities(cell, results):
        factory = SeriesAccumulatorFactory(cell, keys, [ACROSS_MEASURES[name]])
        common_values = np.where(has_failure, np.nan, values)
        accumulators[f"across {name}"] = AcrossAccumulator(
            factory.accumulate(block, values),
            factory.accumulate(block, common_values) if has_failure.any() else None,
            is_applicable,
        )
    return accumulators


def _iter_quantities(cell: Cell, results: AlignedResults) -> Iterator[_Quantity]:
    truth, level, null = (
        results.truth,
        cell.settings["level"],
        NullRegion.from_settings(cell.settings),
    )
    fields = estimates.mask_invalid_fields(results.series_fields, np.array(False))
    if "estimate" in fields:
        squared_errors = (results.fields["estimate"] - truth) ** 2
        if (is_member := _mask_family(squared_errors)).any():
            total, is_applicable = (
                squared_errors[is_member].sum(axis=0),
                _mask_methods(squared_errors),
            )
            yield "integrated_mse", total / is_member.sum(), is_applicable
            yield "total_mse", total, is_applicable
    lower = upper = np.full_like(truth, np.nan)
    if interval := estimates.compute_limits(fields, level):
        lower, upper = (np.reshape(limit, truth.shape) for limit in np.broadcast_arrays(*interval))
        covered = estimates.compute_coverage_indicator(lower, truth, upper)
        if (is_member := _mask_family(covered)).any():
            yield "simultaneous_coverage", covered[is_member].min(axis=0), _mask_methods(covered)
    rejected = estimates.compute_rejections(fields, interval, level, null)
    rejected = np.full_like(truth, np.nan) if rejected is None else rejected.reshape(truth.shape)
    has_own_test = _mask_series(results.fields, "p", truth)
    if REJECT_KEY in fields:
        decisions = results.fields[REJECT_KEY]
        is_binary = (np.isnan(decisions) | (decisions == 0) | (decisions == 1)).all(axis=(0, 2))
        has_decisions = _mask_series(results.fields, REJECT_KEY, truth) & is_binary[:, None]
        rejected, has_own_test = (
            np.where(has_decisions, decisions, rejected),
            has_own_test | has_decisions,
        )
    if "null_scenarios" in cell.settings:
        is_null = np.broadcast_to(
            mask_null_estimands(cell, results.estimands)[:, None, None], truth.shape
        )
    else:
        is_null, rejected = null.contains(truth), np.where(np.isnan(truth), np.nan, rejected)
        if null.shape == "equal":  # a one-sided interval makes the null one-sided
            has_lower, has_upper = (
                np.isfinite(x).any(axis=2, keepdims=True) for x in (lower, upper)
            )
            is_implied = np.where(has_lower, truth < null.bounds[0], truth > null.bounds[0])
            is_null |= is_implied & (has_lower != has_upper) & ~has_own_test
    # Intervals are no tests unless a null is declared, or the default one is true somewhere.
    if has_own_test.any() or is_null_declared(cell.settings) or is_null.any():
        yield from _iter_test_quantities(rejected, is_null)


def _iter_test_quantities(rejected: Array, is_null: Array) -> Iterator[_Quantity]:
    if not (is_member := _mask_family(rejected)).any():
        return
    rejected, is_null, is_applicable = (
        rejected[is_member],
        is_null[is_member],
        _mask_methods(rejected),
    )
    false_count, count = (rejected * is_null).sum(axis=0), rejected.sum(axis=0)
    yield "fwer", np.minimum(false_count, 1), is_applicable
    yield "fdr", false_count / np.maximum(count, 1), is_applicable
    if (has_false_null := (~is_null & ~np.isnan(rejected)).any(axis=(0, 2))).any():
        yield "average_power", (count - false_count) / (~is_null).sum(axis=0), has_false_null


def _mask_family(values: Array) -> Array:
    """Return the mask (E,) of the estimands that have `values`, or none if only one has."""
    is_member = ~np.isnan(values).all(axis=(1, 2))
    return is_member & (is_member.sum() > 1)


def _mask_methods(values: Array) -> Array:
    """Return the mask (K,) of the methods that have `values`."""
    return ~np.isnan(values).all(axis=(0, 2))


def _mask_series(fields: Mapping[str, Array], name: str, truth: Array) -> Array:
    """Return the mask (E, K, 1) of the series that have the key `name`."""
    if name not in fields:
        return np.zeros((*truth.shape[:2], 1), dtype=bool)
    return ~np.isnan(fields[name]).all(axis=2, keepdims=True)
