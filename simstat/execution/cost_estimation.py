"""Cost estimation by timing a few replications, without writing to the cache."""

import pickle
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from simstat.core.cell import Block
from simstat.core.values import CallResults, sum_call_seconds
from simstat.execution.block_runner import BlockRunner
from simstat.execution.call_store import CallStore
from simstat.execution.evaluator_proxy import EvaluatorProxy
from simstat.execution.failures import Failure, extract_failures
from simstat.inference.series import MAX_RETAINED_REPLICATIONS
from simstat.planning.cell_plan import CellPlan
from simstat.planning.study_inputs import StudyInputs
from simstat.usercode.runtime.supervised_process import WorkerTerminatedError

MIN_TIMING_SECONDS = 0.03  # the shortest timing that gives a usable rate
PROBE_TIMEOUT_SECONDS = 20.0  # for one call of user code
PROBE_BUDGET_SECONDS = 5.0  # per study; the remaining cells are extrapolated
_SLOW_CALL_SECONDS = 0.2  # a slower call is timed once, even if it is compiling
_TIMED_OUT_CALL_SECONDS = 600.0  # assumed for a call that exceeds the probe timeout
_ASSUMED_REPLICATIONS = 10_000  # if an MCSE target determines the count


@dataclass(frozen=True)
class CostEstimate:
    """The measured cost of a cell, and the failures that occurred while measuring."""

    replication_seconds: float
    summary_seconds: float = 0.0
    disk_bytes: float = 0.0  # for the entire cell
    failures: Sequence[Failure] = ()
    is_complete: bool = True  # if False, `replication_seconds` is a lower bound


def probe_cell(cell_plan: CellPlan, replications: int, proxy: EvaluatorProxy) -> CostEstimate:
    """Time a few replications of `cell_plan`, and estimate the cost of `replications`."""
    with tempfile.TemporaryDirectory() as directory:
        runner = BlockRunner(cell_plan, replications, proxy)
        runner.call_store = CallStore(cell_plan, replications, proxy, directory=Path(directory))
        runner.call_store.probe_timeout_seconds = PROBE_TIMEOUT_SECONDS
        try:
            return _run_probe(runner)
        except WorkerTerminatedError:
            return CostEstimate(
                PROBE_TIMEOUT_SECONDS / runner.call_store.batch_size, is_complete=False
            )


def _run_probe(runner: BlockRunner) -> CostEstimate:
    cell_plan, total = runner.cell_plan, runner.replications
    group_indices = range(len(runner.group_keys))
    size, call_seconds, call_bytes = (
        _probe_calls(runner.call_store) if cell_plan.has_user_methods else (1, 0.0, 0.0)
    )
    max_size = size if cell_plan.has_user_methods else min(cell_plan.cost.block_size, total)
    while True:
        runner.run_block(block := Block(cell_plan.cell, 0, size), group_indices)  # warm-up
        seconds, aggregates = _time_call(runner.run_block, block, group_indices)
        if seconds > MIN_TIMING_SECONDS or size == max_size:
            break
        size = min(8 * size, max_size)
    accumulators = dict(
        zip(runner.method_groups.groups, (p.accumulators for p in aggregates), strict=True)
    )
    runner.proxy.call_with_retry("summarise_cell", cell_plan, accumulators, size, 0.0)
    summary_seconds, result = _time_call(
        runner.proxy.call_with_retry, "summarise_cell", cell_plan, accumulators, size, 0.0
    )
    failures = extract_failures(cell_plan, result)
    # Exported calls are stored three times: in the log, the stage's Parquet file and the published
    # one.
    disk_bytes = (
        len(pickle.dumps(accumulators)) * min(total, MAX_RETAINED_REPLICATIONS) / size
        + 3 * call_bytes * total
    )
    if cell_plan.has_user_methods:  # too few replications to measure the cost of aggregation
        return CostEstimate(
            call_seconds + (cell_plan.cost.seconds or 0.0),
            summary_seconds + seconds,
            disk_bytes,
            failures,
        )
    return CostEstimate(seconds / size, summary_seconds, disk_bytes, failures)


def _probe_calls(calls: CallStore) -> tuple[int, float, float]:
    """Return the replications run, and the seconds and bytes per replication."""
    methods = calls.select_user_methods(calls.cell_plan.cell.methods)
    start, stop = 0, min(calls.batch_size, calls.total)
    while True:
        wall_seconds, results = _time_call(calls.load_results, methods, (start, stop))
        call_seconds = sum_call_seconds(results)
        max_stop = min(calls.total, calls.cell_plan.cost.block_size)
        if (
            call_seconds > _SLOW_CALL_SECONDS
            or (start and wall_seconds > MIN_TIMING_SECONDS)
            or stop == max_stop
        ):
            seconds = wall_seconds if start else call_seconds  # the first includes process start-up
            return stop, seconds / (stop - start), len(pickle.dumps(results)) / (stop - start)
        start, stop = stop, min(4 * stop, max_stop)


def _time_call[T](function: Callable[..., T], *arguments: object) -> tuple[float, T]:
    start_time = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start_time, result


def measure_cell_costs(inputs: StudyInputs, cell_plans: Sequence[CellPlan]) -> list[float]:
    """Estimate each cell's seconds from its cached calls, or else from a probe.

    Probing starts at the last cell, which is often the largest. Cells not probed within the
    time budget are assigned the slowest measured rate.
    """
    proxy, deadline = EvaluatorProxy(inputs), time.monotonic() + PROBE_BUDGET_SECONDS
    counts = [
        p.max_replications
        if isinstance(p.replications, int)
        else min(p.max_replications, _ASSUMED_REPLICATIONS)
        for p in cell_plans
    ]
    rates: dict[int, float] = {}
    try:
        for index in reversed(range(len(cell_plans))):
            rate = _estimate_rate_from_cache(CallStore(cell_plans[index], counts[index], proxy))
            if rate is None and (not rates or time.monotonic() < deadline):
                estimate = probe_cell(cell_plans[index], counts[index], proxy)
                rate = (
                    estimate.replication_seconds
                    if estimate.is_complete
                    else _TIMED_OUT_CALL_SECONDS
                    * estimate.replication_seconds
                    / PROBE_TIMEOUT_SECONDS
                )
            rates |= {} if rate is None else {index: rate}
    finally:
        proxy.close()
    slowest_rate = max(rates.values())
    return [0.01 + rates.get(index, slowest_rate) * count for index, count in enumerate(counts)]


def _estimate_rate_from_cache(calls: CallStore) -> float | None:
    methods = calls.select_user_methods(calls.cell_plan.cell.methods)
    results = {
        m: CallResults.concatenate(list(calls.iter_cached_results(m, (0, min(calls.total, 1000)))))
        for m in methods
    }
    if not (count := min((len(r.seconds) for r in results.values()), default=0)):
        return None
    seconds = sum_call_seconds({m: r.slice_replications(0, count) for m, r in results.items()})
    return seconds / count + (calls.cell_plan.cost.seconds or 0.0)
