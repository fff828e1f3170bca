"""Performance measures, on each method's successes and on those common to all methods."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched, groupby
from typing import Any, Self

import numpy as np

from simstat.core.cell import Array, Block, Cell, RowKey
from simstat.core.rows import Accumulators, Row
from simstat.core.values import WARNING_PREFIX
from simstat.inference.counts import FailureCounts, FirstValueAccumulator, SumAccumulator
from simstat.inference.estimates import (
    FIELDS,
    InferenceAccumulator,
    InferenceAccumulatorFactory,
    compute_limits,
    mask_invalid_fields,
)
from simstat.inference.intervals import iter_rate_rows
from simstat.inference.measure import define_mean_measure
from simstat.inference.null_region import NullRegion
from simstat.inference.series import (
    MAX_RETAINED_REPLICATIONS,
    SeriesAccumulator,
    SeriesAccumulatorFactory,
)
from simstat.studies.custom.across_estimands import accumulate_across
from simstat.studies.custom.aligned_results import (
    AlignedResults,
    Estimand,
    build_row_keys,
    flatten_series,
)
from simstat.studies.custom.distributions import summarise_distributions
from simstat.studies.custom.replication_table import ReplicationTable
from simstat.studies.custom.settings import BLOCK_SIZE

SAMPLE_SIZE = 1000  # replications that figures plot individually
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_VALUES = 200, 100_000  # the latter over all estimands of a method
_MAX_STACK_VALUES = 1 << 19  # of one field, which bounds the size of temporary arrays
DISTRIBUTIONS = "distributions"  # the name of the accumulator of `summarise_distributions`


@dataclass(frozen=True)
class ReplicationSample:
    """The first replications of K methods, minus the truth or else the median estimate."""

    keys: Sequence[RowKey]
    centre: float
    has_truth: bool  # `centre` comes from the true values
    returns_p_values: Array  # (K,)
    values: Array  # (K, 3, n): estimate, lower and upper limit, in single precision

    @property
    def estimand(self) -> Estimand:
        return self.keys[0].get("estimand")

    @property
    def has_p_values(self) -> bool:
        return bool(self.returns_p_values.any())

    def iter_test_records(self, truth_varies: bool) -> Iterator[dict[str, Any]]:
        """Yield each method's record of the detail table `tests`.

        A test that is derived from a one-sided interval has a one-sided null.
        """
        truth = self.centre if self.has_truth and not truth_varies else np.nan
        for key, has_p, values in zip(self.keys, self.returns_p_values, self.values, strict=True):
            has_lower, has_upper = np.isfinite(values[1:]).any(axis=1)
            is_one_sided = has_lower != has_upper and not has_p
            shape = ("at_most" if has_lower else "at_least") if is_one_sided else ""
            yield {**key, "(truth)": truth, "(has p)": bool(has_p), "(implied null)": shape}


@dataclass(frozen=True)
class PerformanceAccumulator:
    """The accumulated results of K methods for E estimands, as E K series."""

    per_method: InferenceAccumulator
    common: InferenceAccumulator | None  # None while no method has failed
    extras: Mapping[str, SeriesAccumulator]
    is_reported: Array  # (E, K) whether each method reports each estimand
    has_failures: Array  # (E,)
    samples: tuple[ReplicationSample, ...]  # by estimand
    # The first results by block, for user measures.
    retained_results: tuple[Mapping[str, Array], ...]

    def merge(self, later: Self) -> Self:
        extras = dict(self.extras)
        for name, extra in later.extras.items():
            extras[name] = extras[name].merge(extra) if name in extras else extra
        common = None
        if self.common or later.common:
            common = (self.common or self.per_method).merge(later.common or later.per_method)
        return type(self)(
            self.per_method.merge(later.per_method),
            common,
            extras,
            self.is_reported | later.is_reported,
            self.has_failures | later.has_failures,
            self.samples,
            self.retained_results + later.retained_results,
        )

    def compute_rows(self) -> list[Row]:
        return []  # which rows apply depends on all estimands; see `summarise_cell`

    def pad_with_failures(self, cell: Cell, replication_count: int) -> Self:
        """Return a copy extended to `replication_count` replications with failures.

        These are the replications in which no method returned this estimand.
        """
        if (missing_count := replication_count - self.per_method.total_count) == 0:
            return self
        is_failed = np.ones((self.is_reported.size, missing_count), dtype=bool)
        padding = self.per_method.factory.accumulate(
            Block(cell, self.per_method.total_count, missing_count), None, is_failed
        )
        return self.merge(
            replace(self, per_method=padding, common=None, extras={}, retained_results=())
        )

    def iter_estimand_results(self) -> Iterator[tuple[Sequence[RowKey], dict[str, Array]]]:
        """Yield each estimand's keys and retained results (K, n), with NaN where missing."""
        blocks = self.retained_results
        columns = {
            name: np.hstack([b.get(name, np.full_like(b["truth"], np.nan)) for b in blocks])
            for name in dict.fromkeys(name for block in blocks for name in block)
        }
        method_count = self.is_reported.shape[1]
        for index, sample in enumerate(self.samples):
            rows = slice(index * method_count, (index + 1) * method_count)
            yield sample.keys, {name: values[rows] for name, values in columns.items()}

    def compute_measure_rows(self, reserved_names: Collection[str]) -> list[Row]:
        """Return the rows of the standard measures and of the means of extra keys, by estimand.

        An extra key that a standard measure or one of `reserved_names` has gets a prefix.
        """
        rows = [row for row in self.per_method.compute_rows() if row.replications]
        standard_measures = {(row.key.get("estimand"), row.measure) for row in rows}
        for name, extra in self.extras.items():
            for row in _iter_mean_rows(extra):
                is_reserved = (row.key.get("estimand"), name) in standard_measures
                measure = f"mean_{name}" if is_reserved or name in reserved_names else name
                failures = self.per_method.total_count - row.replications
                if row.replications:
                    rows.append(replace(row, measure=measure, failures=failures))
        return self._sort_by_estimand(rows)

    def compute_common_rows(self) -> list[Row]:
        """Return the rows on the common successes, of the estimands for which a method failed."""
        estimands = {self.samples[i].estimand for i in np.flatnonzero(self.has_failures)}
        rows = self.common.compute_rows() if self.common else []
        return self._sort_by_estimand([r for r in rows if r.key.get("estimand") in estimands])

    def _sort_by_estimand(self, rows: Sequence[Row]) -> list[Row]:
        order = {sample.estimand: index for index, sample in enumerate(self.samples)}
        return sorted(rows, key=lambda row: order[row.key.get("estimand")])


def _iter_mean_rows(extra: SeriesAccumulator) -> Iterator[Row]:
    """Yield the rows of `extra`. A key with only 0 and 1 values gets a rate's interval."""
    keys, mean, count = extra.factory.keys, extra.moments.mean[:, 0], extra.moments.count
    is_binary = (
        (extra.retained_values == 0)
        | (extra.retained_values == 1)
        | np.isnan(extra.retained_values)
    ).all(axis=1)
    is_binary &= np.isclose(
        extra.moments.gram[:, 0, 2], count * mean * (1 - mean), rtol=1e-9, atol=0
    )
    rows = extra.compute_rows()
    for k, row in enumerate(rows[: len(keys)]):
        method_slice = slice(k, k + 1)
        yield from (
            iter_rate_rows(keys[method_slice], "", mean[method_slice], count[method_slice], 0)
            if is_binary[k]
            else [row]
        )
    yield from rows[len(keys) :]


def accumulate_block(block: Block, tables: Sequence[Any]) -> Accumulators:
    """Return the accumulators of `block`, from one replication table per method."""
    method_tables = [ReplicationTable(table) for table in tables]
    failures = warnings = FailureCounts()
    for method, method_table in zip(block.cell.methods, method_tables, strict=True):
        failures = failures.merge(
            _count_reasons(method.key, method_table.failures, method_table.replication, "")
        )
        warnings = warnings.merge(
            _count_reasons(
                method.key, method_table.warnings, method_table.replication, WARNING_PREFIX
            )
        )
    accumulators: dict[str, Any] = {
        "failures": failures,
        "warnings": warnings,
        "count": SumAccumulator(block.size),
    }
    results = AlignedResults.from_tables(block, method_tables)
    sample_size = np.clip(
        _MAX_SAMPLE_VALUES // len(results.estimands), _MIN_SAMPLE_SIZE, SAMPLE_SIZE
    )
    for stack in _iter_stacks(block, results):
        accumulators[f"estimands {stack.estimands}"] = _accumulate_stack(block, stack, sample_size)
    if block.start == 0:
        accumulators[DISTRIBUTIONS] = FirstValueAccumulator(summarise_distributions(block, results))
    return accumulators | accumulate_across(block, results)


def _count_reasons(
    key: RowKey, messages_by_row: Mapping[int, str], replication: Array, prefix: str
) -> FailureCounts:
    """Count replications by message. Each counts once, however many estimands it has."""
    replications_by_reason: dict[str, set[int]] = {}
    for row, lines in messages_by_row.items():
        for line in lines.split("\n"):
            replications_by_reason.setdefault(prefix + line, set()).add(int(replication[row]))
    counts = {
        reason: (len(numbers), min(numbers)) for reason, numbers in replications_by_reason.items()
    }
    return FailureCounts({tuple(key.items()): counts} if counts else {})


def _iter_stacks(block: Block, results: AlignedResults) -> Iterator[AlignedResults]:
    """Yield the results of consecutive estimands that share one accumulator.

    Accumulators of different blocks merge only if their estimands are equal, so estimands are
    stacked only in a block that is too short to have a successor.
    """
    max_count = 1
    if block.start == 0 and block.size <= BLOCK_SIZE // 2:
        max_count = max(1, _MAX_STACK_VALUES // results.truth[0].size)
    has_truth = ~np.isnan(results.truth).all(axis=(1, 2))
    for _, indices in groupby(range(len(has_truth)), has_truth.__getitem__):
        for stack in batched(indices, max_count, strict=False):
            yield results.select_estimands(slice(stack[0], stack[-1] + 1))


@np.errstate(all="ignore")
def _accumulate_stack(
    block: Block, results: AlignedResults, sample_size: int
) -> PerformanceAccumulator:
    cell = block.cell
    keys = [key for estimand in results.estimands for key in build_row_keys(cell, estimand)]
    fields, is_failed = results.series_fields, flatten_series(results.is_failed)
    truth = None if np.isnan(results.truth).all() else flatten_series(results.truth)
    standard_fields = {name: fields[name] for name in FIELDS if name in fields}
    inference = InferenceAccumulatorFactory(
        cell, keys, level=cell.settings["level"], null=NullRegion.from_settings(cell.settings)
    )
    # Without ids, the data sets common to the methods cannot be identified.
    any_failed = results.has_any_failure & cell.facts.get("paired", True)
    common = None
    if any_failed.any():
        is_excluded = flatten_series(results.is_failed | any_failed[:, None])
        common = inference.accumulate(block, truth, is_excluded, **standard_fields)
    extras = {
        name: SeriesAccumulatorFactory(cell, keys, [define_mean_measure(name, name)]).accumulate(
            block, fields[name]
        )
        for name in sorted(fields.keys() - FIELDS)
    }
    return PerformanceAccumulator(
        inference.accumulate(block, truth, is_failed, **standard_fields),
        common,
        extras,
        results.is_reported,
        any_failed.any(axis=1),
        tuple(_iter_samples(inference, results, sample_size)),
        _retain_results(block, fields, flatten_series(results.truth), is_failed),
    )


def _retain_results(
    block: Block, fields: Mapping[str, Array], truth: Array, is_failed: Array
) -> tuple[dict[str, Array], ...]:
    """Return the results of `block` that user measures need, with NaN for failures."""
    if not block.cell.settings["measures"] or block.start >= MAX_RETAINED_REPLICATIONS:
        return ()
    results = {**fields, "truth": truth}
    if interval := compute_limits(fields, block.cell.settings["level"]):
        results |= {"lower": interval[0], "upper": interval[1]}
    retained_slice = np.s_[:, : MAX_RETAINED_REPLICATIONS - block.start]
    return (
        {
            name: np.where(is_failed, np.nan, values)[retained_slice]
            for name, values in results.items()
        },
    )


def _iter_samples(
    inference: InferenceAccumulatorFactory, results: AlignedResults, sample_size: int
) -> Iterator[ReplicationSample]:
    """Yield the sample of each estimand. It is empty if there are no estimates or intervals."""
    truth = results.truth[..., :sample_size]
    fields = {name: values[:, :sample_size] for name, values in results.series_fields.items()}
    fields = mask_invalid_fields(fields, np.array(False))
    nan_array = np.full_like(flatten_series(truth), np.nan)
    limits = compute_limits(fields, inference.level) or [nan_array] * 2
    stacked = np.stack(np.broadcast_arrays(fields.get("estimate", nan_array), *limits), axis=1)
    stacked = stacked.reshape(*truth.shape[:2], 3, -1)
    returns_p_values = np.isfinite(results.series_fields.get("p", nan_array)).any(axis=1)
    has_truth, method_count = not np.isnan(results.truth).all(), truth.shape[1]
    for index, values in enumerate(stacked):
        baseline = truth[index] if has_truth else values[:, 0]
        finite = baseline[np.isfinite(baseline)]
        centre = float(np.median(finite)) if finite.size else 0.0
        values = (values - (baseline[:, None] if has_truth else centre)).astype(np.float32)
        rows = slice(index * method_count, (index + 1) * method_count)
        yield ReplicationSample(
            inference.keys[rows], centre, has_truth, returns_p_values[rows],
            values if fields.keys() & {"estimate", "lower", "upper"} else values[..., :0].copy(),
        )  # fmt: skip
