"""`simstat check`: validates a config, probes some cells, and estimates time and disk."""

import os
import random
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import chdir
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

from simstat.aggregation import rerun_reasons
from simstat.commands.progress import format_bytes, format_duration
from simstat.core.cell import Block
from simstat.core.errors import SimstatError
from simstat.execution.block_runner import BlockRunner
from simstat.execution.cell_runner import CellRunner, plan_runs
from simstat.execution.cost_estimation import PROBE_BUDGET_SECONDS, CostEstimate, probe_cell
from simstat.execution.failures import Failure, extract_failures, summarise_failures
from simstat.execution.job_packing import estimate_row_count, estimate_seconds
from simstat.planning.cell_plan import CellPlan
from simstat.planning.plan import StudyPlan, load_plan
from simstat.verification.verifier import verify_plan
from simstat.workflow.staleness import find_stale_steps

MAX_PROBED_CELLS = 16  # per study

# Seconds on one core that do not depend on the replications.
_STARTUP_SECONDS, _PAGE_SECONDS, _STUDY_SECONDS, _ROW_SECONDS = 0.8, 0.7, 0.8, 3e-5


class _Sample(NamedTuple):
    """The failures in one cell's trial or stored replications."""

    unit: CellPlan
    failures: Sequence[Failure]


def check_config(config: Path, cores: int | None, verify: bool = False) -> str:
    """Validate `config`, and return a summary with the estimated time on `cores` cores."""
    replan, cores = partial(load_plan, config), cores or os.cpu_count() or 1
    plan = verify_plan(replan(), replan, force=verify)
    lines, cpu_seconds, critical_path, disk_bytes = [], 0.0, 0.0, 2e6
    causes: list[str] = []
    broken_methods: list[str] = []
    with chdir(plan.directory):
        stale_stages = find_stale_steps(plan)
        for name, study in plan.studies.items():
            try:
                with CellRunner(study.inputs) as runner:
                    samples: list[_Sample] = []
                    line, seconds, study_bytes = _estimate_study(study, runner, samples)
                    failures = [failure for sample in samples for failure in sample.failures]
                    summaries = summarise_failures(failures, runner.proxy)
            except SimstatError as error:
                raise SimstatError(f"{name}: {error}") from None
            is_stale = any(stage.study == name for stage in stale_stages)
            report_seconds = (
                _STUDY_SECONDS + _ROW_SECONDS * estimate_row_count(study) if is_stale else 0
            )
            cpu_seconds, critical_path = (
                cpu_seconds + seconds + report_seconds,
                max(critical_path, seconds / cores + report_seconds),
            )
            disk_bytes += study_bytes
            lines += [line, *(f"    {s.message}" for s in summaries if not s.is_systematic)]
            lines += [f"    {note}" for note in (*study.presentation.notes, *study.forecast_notes)]
            causes += [f"{name}: {s.message}" for s in summaries if s.is_systematic]
            broken_methods += [f"{m} in {name}" for m in _find_broken_methods(study, samples)]
        row_count = sum(map(estimate_row_count, plan.studies.values()))
        page_seconds = _PAGE_SECONDS + _ROW_SECONDS * row_count if stale_stages else 0
    if broken_methods:
        verdict = f"{plan.config_name} names methods that do not work: {', '.join(broken_methods)}."
        raise SimstatError("\n".join([*causes, verdict]))
    status = "has cells in which a method fails" if causes else "is valid"
    lines = [*causes, f"{plan.config_name} {status}.", *plan.notes, *lines]
    wall_seconds = _STARTUP_SECONDS + max(cpu_seconds / cores, critical_path) + page_seconds
    cores_text = _format_count(cores, "core")
    return "\n".join(
        [
            *lines,
            f"Forecast: about {format_duration(wall_seconds)} on {cores_text}, "
            f"and up to {format_bytes(disk_bytes)} of disk.",
        ]
    )


def _find_broken_methods(study: StudyPlan, samples: Sequence[_Sample]) -> Iterator[str]:
    """Users' methods that raised a programming error, or any exception in every sampled call."""
    for name in study.inputs.source.methods:
        total_failures, has_programming_error = [], False
        for unit, failures in samples:
            method_failures = [
                f for f in failures if f.exception_name and f.key.get("method") == name
            ]
            has_programming_error |= any(
                failure.is_programming_error for failure in method_failures
            )
            if level_count := sum(method.name == name for method in unit.cell.methods):
                failure_rate = sum(Fraction(f.count, f.replication_count) for f in method_failures)
                total_failures.append(failure_rate >= level_count)
        if has_programming_error or (total_failures and all(total_failures)):
            yield name


def _estimate_study(
    study: StudyPlan, cell_runner: CellRunner, samples: list[_Sample]
) -> tuple[str, float, float]:
    """Appends to `samples` the failures of the stored cells with users' methods, and of trials."""
    cell_count, method_count = len(study.cell_plans), max(len(cell.methods) for cell in study.cells)
    size_text = f"{_format_count(cell_count, 'cell')}, {_format_count(method_count, 'method')}"
    heading = f"  {study.name} ({study.kind}): {size_text}"
    pending = []
    for plan in study.cell_plans:
        is_cached = cell_runner.proxy.cache.get_result_entry(plan).exists()
        runner = None if is_cached else _create_block_runner(plan, cell_runner)
        if runner and any((missing := runner.count_missing()).values()):
            pending.append((runner, missing))
        elif plan.has_user_methods:
            stored = runner.cell_plan if runner else plan
            samples.append(_Sample(stored, extract_failures(stored, cell_runner.run_cell(stored))))
    if not pending:
        lines = [f"{heading}; all cached", *rerun_reasons.describe_reruns(study, ())]
        return "\n    ".join(lines), 0.0, 0.0
    seconds, disk_bytes, probes = (
        0.0,
        0.0,
        _probe_cells([runner for runner, _ in pending], cell_runner),
    )
    for index, (estimate, weight, count) in probes.items():
        runner, missing_keys = pending[index]
        samples.append(_Sample(runner.cell_plan, estimate.failures))
        missing_fraction = sum(missing_keys.values()) / (len(missing_keys) * runner.replications)
        seconds += weight * (
            missing_fraction * count * estimate.replication_seconds + estimate.summary_seconds
        )
        disk_bytes += weight * missing_fraction * estimate.disk_bytes
    counts = [count for _, _, count in probes.values()]
    count_range = " to ".join(f"{n:,}" for n in sorted({min(counts), max(counts)}))
    cached_text = f", {cell_count - len(pending):,} cached" if len(pending) < cell_count else ""
    qualifier = (
        "" if all(estimate.is_complete for estimate, _, _ in probes.values()) else "at least "
    )
    lines = [
        f"{heading}, {count_range} replications{cached_text}; "
        f"{qualifier}{format_duration(seconds)} on one core",
        *rerun_reasons.describe_reruns(study, [missing_keys for _, missing_keys in pending]),
    ]
    return "\n    ".join(lines), seconds, disk_bytes


def _create_block_runner(cell_plan: CellPlan, cell_runner: CellRunner) -> BlockRunner:
    """Return the runner of a cell. User code may be slow, so an uncached pilot replaces it."""
    if not cell_plan.has_user_methods:
        return BlockRunner(
            cell_plan, cell_runner.resolve_replications(cell_plan), cell_runner.proxy
        )
    return BlockRunner(
        *plan_runs(cell_plan, cell_runner.proxy.cache.read_result)[-1],
        cell_runner.proxy,
    )


def _probe_cells(
    runners: Sequence[BlockRunner], cell_runner: CellRunner
) -> dict[int, tuple[CostEstimate, float, int]]:
    """Probe a sample of cells, drawn with probability proportional to estimated cost.

    Return the estimate, sampling weight and replication count by runner index. Slow user code
    gets fewer probes.
    """
    costs = [estimate_seconds(runner.cell_plan) for runner in runners]
    weights = dict.fromkeys(range(len(runners)), 1.0)
    if len(runners) > MAX_PROBED_CELLS:
        draw_counts = Counter(
            random.Random(0).choices(range(len(runners)), costs, k=MAX_PROBED_CELLS)
        )
        weights = {
            i: n * sum(costs) / (MAX_PROBED_CELLS * costs[i]) for i, n in draw_counts.items()
        }
    probes, deadline = {}, time.monotonic() + PROBE_BUDGET_SECONDS
    for index in random.Random(0).sample(list(weights), len(weights)):
        cell_plan, count = runners[index].cell_plan, runners[index].replications
        if not cell_plan.has_user_methods:
            # Load libraries before limiting threads.
            runners[index].run_block(Block(cell_plan.cell, 0, 1), [0])
        with threadpool_limits(1):
            probes[index] = probe_cell(cell_plan, count, cell_runner.proxy), weights[index], count
        if cell_plan.has_user_methods and time.monotonic() > deadline:
            break
    scale = sum(weights.values()) / sum(weights[index] for index in probes)
    return {i: (estimate, scale * weight, count) for i, (estimate, weight, count) in probes.items()}


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
