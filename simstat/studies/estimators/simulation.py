"""Simulation of `kind: estimators`: estimation errors and their exact values."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from simstat.core.cell import Array, Block, Cell, Method, MethodGroup
from simstat.core.kind import CallSpec, Kind, Simulator
from simstat.core.rows import Accumulators, CellSummary, Row
from simstat.core.values import BlockValues, CallResults, Quantity
from simstat.inference.performance import COVERAGE, RMSE, WIDTH
from simstat.inference.series import SeriesAccumulator, SeriesAccumulatorFactory
from simstat.populations.distribution_factory import get_distribution
from simstat.populations.distributions import Distribution
from simstat.studies.estimators import user_estimators
from simstat.studies.estimators.histograms import summarise_errors
from simstat.studies.estimators.intervals import compute_bounds
from simstat.studies.estimators.measures import ERROR_MEASURES
from simstat.studies.estimators.methods import get_interval_name, resolve_estimator
from simstat.studies.estimators.samples import Samples, compute_corrected_estimates
from simstat.studies.estimators.theory import attach_exact_values

_VALUES_PER_SLICE = 32_768  # a slice and its deviations fit in the CPU cache
_ERROR_SERIES = partial(SeriesAccumulatorFactory, measures=ERROR_MEASURES)
_COVERAGE_SERIES = partial(SeriesAccumulatorFactory, measures=[COVERAGE])
_WIDTH_SERIES = partial(SeriesAccumulatorFactory, measures=[WIDTH])


def create_simulator(cell: Cell, content: None) -> Simulator:
    """Return the simulator that computes each estimator's errors in a block of `cell`."""
    distribution = get_distribution(cell.settings["distribution"])

    def simulate_block(
        block: Block,
        method_groups: Sequence[MethodGroup],
        get_call_results: Callable[[Method], CallResults],
    ) -> Iterator[BlockValues]:
        methods = [method for (method,) in method_groups]
        outputs = _compute_outputs(methods, distribution, block)
        for method in methods:
            if method in outputs:
                estimates, *bounds = outputs[method]
                is_formula = "formula" in method.settings
                reason = "the formula is undefined" if is_formula else "the estimate overflowed"
                failure_masks = {reason: ~np.isfinite(estimates)}
            else:
                call_results, bounds = get_call_results(method), []
                estimates = call_results.to_array().copy()
                is_non_finite = ~np.isfinite(estimates)
                is_non_finite[list(call_results.failures)] = False
                failure_masks = call_results.build_failure_masks()
                failure_masks["no finite estimate"] = is_non_finite
            target = np.nan_to_num(resolve_estimator(method).target.evaluate(distribution))
            estimates -= target
            quantities = {"errors": Quantity(_ERROR_SERIES, [method.key], estimates[None])}
            if bounds:
                low, high = bounds
                is_finite = np.isfinite(low) & np.isfinite(high)
                failure_masks["the interval is not finite"] = ~is_finite & np.isfinite(estimates)
                covers = np.where(is_finite, (low <= target) & (target <= high), np.nan)
                widths = np.subtract(high, low, out=np.full_like(low, np.nan), where=is_finite)
                quantities["coverage"] = Quantity(_COVERAGE_SERIES, [method.key], covers[None])
                quantities["width"] = Quantity(_WIDTH_SERIES, [method.key], widths[None])
            yield BlockValues(quantities, [(method.key, failure_masks)])

    return simulate_block


@np.errstate(all="ignore")
def _compute_outputs(
    methods: Sequence[Method], distribution: Distribution, block: Block
) -> dict[Method, Array]:
    """Return an array (1 or 3, block.size) for each of `methods` that is not user code.

    Its rows are the estimates and, if the method has an interval, the lower and upper bounds.
    """
    cell_settings, outputs, tasks = block.cell.settings, {}, []
    for method in methods:
        estimator = resolve_estimator(method, distribution.variance)
        if estimate := estimator.estimate:
            outputs[method] = np.empty((3 if get_interval_name(method) else 1, block.size))
            rng = block.create_rng("bootstrap")
            tasks.append((outputs[method], estimator, estimate, method.settings, rng))
    slices = _iter_sample_slices(distribution, cell_settings["m"], block) if tasks else ()
    for columns, samples in slices:
        for output, estimator, estimate, settings, rng in tasks:
            output[0, columns] = compute_corrected_estimates(estimate, samples, settings, rng)
            if "interval" in settings:
                output[1:, columns] = compute_bounds(
                    estimator, settings, samples, distribution, cell_settings["level"], rng
                )
    return outputs


def create_calls(cell: Cell, content: None) -> CallSpec:
    """Return the hooks that call user-defined estimators on the samples of `cell`."""
    distribution, m = get_distribution(cell.settings["distribution"]), cell.settings["m"]

    def draw_samples(block: Block) -> list[Array]:
        slices = _iter_sample_slices(distribution, m, block)
        return [x for _, samples in slices for x in np.ascontiguousarray(samples.x.T)]

    return CallSpec(draw_samples, user_estimators.create_replication_function)


def _iter_sample_slices(
    distribution: Distribution, m: int, block: Block
) -> Iterator[tuple[slice, Samples]]:
    """Yield the samples of `block` in batches, each with its slice of replications."""
    rng, batch_size = block.create_rng(), max(1, _VALUES_PER_SLICE // m)
    for start in range(0, block.size, batch_size):
        size = min(batch_size, block.size - start)
        # NumPy is fastest when its inner loop runs along the longer axis.
        x = (
            distribution.draw(rng, (m, size))
            if m < batch_size
            else distribution.draw(rng, (size, m)).T
        )
        yield slice(start, start + size), Samples(x)


def summarise_cell(
    cell: Cell, content: None, outcomes: Mapping[MethodGroup, Accumulators], rows: Sequence[Row]
) -> CellSummary:
    """Attach exact values to `rows`, and add the histograms and targets as details."""
    distribution = get_distribution(cell.settings["distribution"])
    error_accumulators = {method: outcome["errors"] for (method,), outcome in outcomes.items()}
    targets = {method.name: resolve_estimator(method).target for method in cell.methods}
    target_values = {name: target.evaluate(distribution) for name, target in targets.items()}
    methods_without_target = {name for name, value in target_values.items() if math.isnan(value)}

    histograms = [
        {**method.key, **summarise_errors(accumulator.retained_values[0], distribution.is_discrete)}
        | {"target": float(target_values[method.name]), "aim": targets[method.name].category}
        for method, accumulator in error_accumulators.items()
        if method.name not in methods_without_target
    ]
    target_details = [
        {**method.key, "size": cell.settings["m"], "lowest": distribution.support_min}
        | {"aim": targets[method.name].category, "value": float(target_values[method.name])}
        for method in cell.methods
    ]
    details = {"histograms": histograms, "targets": target_details}
    if RMSE.name in cell.requested_measures:
        rows = [*rows, *_iter_rmse_rows(cell, error_accumulators)]
    rows = attach_exact_values(cell, rows, methods_without_target)
    if "relative_bias" in cell.requested_measures:
        rows += list(_iter_relative_bias_rows(rows, target_values))
    return CellSummary(rows, details)


def _iter_rmse_rows(cell: Cell, accumulators: Mapping[Method, SeriesAccumulator]) -> Iterator[Row]:
    for method, accumulator in accumulators.items():
        factory = SeriesAccumulatorFactory(cell, accumulator.factory.keys, [RMSE])
        rows = replace(accumulator, factory=factory).compute_rows()
        yield from (row for row in rows if row.key == method.key)


def _iter_relative_bias_rows(rows: Sequence[Row], targets: Mapping[str, float]) -> Iterator[Row]:
    """Yield each bias divided by its target. A difference needs methods with the same target."""
    for row in rows:
        target, method = targets[row.key["method"]], (row.reference or row.key)["method"]
        if row.measure == "bias" and 0 < abs(target) < math.inf and targets[method] == target:
            yield _divide_row(row, "relative_bias", target)


def _divide_row(row: Row, measure: str, divisor: float) -> Row:
    low, high = sorted((row.low / divisor, row.high / divisor))
    compute_p_value = row.p_value
    return replace(
        row, measure=measure, estimate=row.estimate / divisor, mcse=row.mcse / abs(divisor),
        low=low, high=high, theory=row.theory / divisor, tolerance=row.tolerance / abs(divisor),
        p_value=compute_p_value and (lambda value: compute_p_value(value * divisor)),
        robust_alternative=None,
    )  # fmt: skip


KIND = Kind(
    create_simulator, summarise_cell, user_estimators.load_source, create_call_spec=create_calls
)
