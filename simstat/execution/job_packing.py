"""Packing of uncached work into jobs. Results do not depend on the packing."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import heapreplace
from pathlib import Path

from simstat.execution.block_runner import BlockRunner
from simstat.execution.cell_cache import CellCache
from simstat.execution.cell_runner import CellRunner, plan_runs
from simstat.execution.cost_estimation import measure_cell_costs
from simstat.execution.evaluator_proxy import EvaluatorProxy
from simstat.execution.solve_runner import SearchScenario, group_scenarios
from simstat.planning.cell_plan import CellPlan
from simstat.planning.plan import StudyPlan
from simstat.planning.study_inputs import StudyInputs

_DEFAULT_CALL_SECONDS = 1e-3  # per call of user code, for the progress bar
_TASKS_PER_BATCH = 100  # more cells than this balance the load with fewer shards


@dataclass(frozen=True)
class PackingOptions:
    """The concurrency and the bounds on job duration that packing aims for."""

    slot_count: int  # jobs that can run at once
    min_seconds: float = 0.5  # amortises process start-up and queueing
    max_seconds: float = 120.0
    is_cluster: bool = False  # on a cluster, time limits follow from the estimates

    @classmethod
    def for_cluster(cls, slot_count: int) -> PackingOptions:
        return cls(slot_count, min_seconds=300.0, max_seconds=3600.0, is_cluster=True)

    def choose_job_seconds(self, total_seconds: float) -> float:
        """Return the target duration of a job, for `total_seconds` of work.

        Up to four jobs per slot offset poor cost estimates, if their overhead is small.
        """
        affordable_rounds = total_seconds // (self.slot_count * 10 * self.min_seconds)
        rounds = min(4, max(1, affordable_rounds)) if self.slot_count > 1 else 1
        return min(
            max(total_seconds / (rounds * self.slot_count), self.min_seconds), self.max_seconds
        )


@dataclass(frozen=True)
class Task:
    """One shard of a cell, or of a search, with its estimated duration."""

    cell_plan: CellPlan
    shard_index: int
    shard_count: int
    seconds: float
    search: SearchScenario | None = None  # with `solve`; `cell_plan` is its largest
    is_interleaved: bool = True  # see `CellPlan.iter_shard_spans`


@dataclass(frozen=True)
class TaskBatch:
    """The tasks of one simulate job."""

    inputs: StudyInputs
    tasks: Sequence[Task]

    @property
    def seconds(self) -> float:
        return sum(task.seconds for task in self.tasks)

    @property
    def memory_bytes(self) -> float:
        return max(task.cell_plan.cost.memory_bytes for task in self.tasks)


def pack_batches(
    study: StudyPlan, packing: PackingOptions, ignore_cache: bool = False
) -> list[TaskBatch]:
    """Pack the uncached work of `study` into batches of about equal duration.

    With `ignore_cache`, pack all of its work.
    """
    if study.solve_spec:
        return [
            TaskBatch(study.inputs, tasks) for tasks in _pack_searches(study, packing, ignore_cache)
        ]
    cache = CellCache(study.inputs)
    cell_plans = [
        plan
        for plan in study.cell_plans
        if ignore_cache or not cache.get_result_entry(plan).exists()
    ]
    if any(plan.has_user_methods for plan in cell_plans):
        return [
            TaskBatch(study.inputs, tasks)
            for tasks in _pack_round_robin(study.inputs, cell_plans, packing)
        ]
    job_seconds = packing.choose_job_seconds(
        sum(estimate_seconds(plan) for plan in cell_plans if _has_known_cost(plan))
    )
    return [
        TaskBatch(study.inputs, tasks)
        for tasks in _pack_longest_first(cell_plans, job_seconds, packing)
    ]


def run_batch(batch: TaskBatch, on_progress: Callable[[float], None]) -> None:
    """Run and cache the tasks of `batch`. `on_progress` receives fractional increments."""
    total_seconds = batch.seconds
    whole_cells = [task for task in batch.tasks if task.shard_count == 1 and not task.search]
    seconds_by_key = {task.cell_plan.cache_key: task.seconds for task in whole_cells}

    def report_progress(task_seconds: float, fraction: float) -> None:
        on_progress(fraction * task_seconds / total_seconds)

    with CellRunner(batch.inputs) as runner:
        for task in batch.tasks:
            shard = task.shard_index, task.shard_count, partial(report_progress, task.seconds)
            if task.search:
                task.search.run_shard(runner, *shard)
            elif task.shard_count > 1:
                runner.run_shard(task.cell_plan, *shard, task.is_interleaved)
        runner.run_cells(
            [task.cell_plan for task in whole_cells],
            lambda plan, fraction: report_progress(seconds_by_key[plan.cache_key], fraction),
        )


def iter_block_runners(study: StudyPlan) -> Iterator[BlockRunner]:
    """Yield a runner for each cell of `study`, and for each pilot that the cache implies."""
    proxy = EvaluatorProxy(study.inputs)
    for cell_plan in _list_known_cells(study, proxy.cache):
        for run_plan, replications in plan_runs(cell_plan, proxy.cache.read_result):
            yield BlockRunner(run_plan, replications, proxy)


def _list_known_cells(study: StudyPlan, cache: CellCache) -> list[CellPlan]:
    """Return the planned cells and, with `solve`, those that its searches have reached."""
    cell_plans = list(study.cell_plans)
    for search in group_scenarios(study) if study.solve_spec else ():
        cell_plans += search.replay_from_cache(cache)[0]
    return list({cell_plan.cache_key: cell_plan for cell_plan in cell_plans}.values())


def collect_record_keys(studies: Iterable[StudyPlan]) -> dict[Path, set[str]]:
    """Return the keys of the records that `studies` may use, by the directory of their log."""
    keys: dict[Path, set[str]] = defaultdict(set)
    for runner in (runner for study in studies for runner in iter_block_runners(study)):
        for cell_log, key in runner.iter_record_keys():
            keys[cell_log.shared_log.directory].add(cell_log.cell_key + key)
    return keys


def estimate_row_count(study: StudyPlan) -> int:
    return 5 * sum(len(cell_plan.cell.methods) for cell_plan in study.cell_plans)


def _has_known_cost(cell_plan: CellPlan) -> bool:
    return cell_plan.cost.seconds is not None and isinstance(cell_plan.replications, int)


def estimate_seconds(cell_plan: CellPlan) -> float:
    """Estimate the cost of running and summarising a cell. Only ratios are meaningful."""
    method_count = len(cell_plan.cell.methods)
    is_cost_unknown = cell_plan.has_user_methods or cell_plan.cost.seconds is None
    replication_seconds = (cell_plan.cost.seconds or 0.0) + (
        _DEFAULT_CALL_SECONDS * method_count if is_cost_unknown else 0.0
    )
    return (
        2e-3
        + 1e-4 * method_count
        + replication_seconds * cell_plan.max_replications
        + 1e-7 * min(cell_plan.max_replications, 100_000) * min(method_count, 10)
    )


def _pack_searches(
    study: StudyPlan, packing: PackingOptions, ignore_cache: bool
) -> list[list[Task]]:
    """Pack the searches of `solve` into jobs.

    A search's rounds are sequential, so it runs in one job, or locally in a few concurrent
    jobs.
    """
    cache = CellCache(study.inputs)
    pending = [
        search
        for search in group_scenarios(study)
        if ignore_cache or not search.replay_from_cache(cache)[1]
    ]
    if not pending:
        return []
    largest_cells = [
        max(search.grid, key=lambda plan: plan.cost.memory_bytes) for search in pending
    ]
    has_user_methods, goal = any(plan.has_user_methods for plan in largest_cells), pending[0].goal
    typical_cells = [search.grid[len(search.grid) * 2 // 3] for search in pending]
    costs = (
        measure_cell_costs(study.inputs, typical_cells)
        if has_user_methods and packing.is_cluster
        else map(estimate_seconds, typical_cells)
    )
    seconds = [cost * goal.budget / goal.grid_replications for cost in costs]
    job_count = math.ceil(sum(seconds) / packing.choose_job_seconds(sum(seconds)) - 1e-9)
    job_count = packing.slot_count if has_user_methods and not packing.is_cluster else job_count
    shard_count = (
        1 if packing.is_cluster else max(1, min(job_count, packing.slot_count) // len(pending))
    )
    tasks = [
        Task(plan, shard_index, shard_count, cost / shard_count, search)
        for search, plan, cost in zip(pending, largest_cells, seconds, strict=True)
        for shard_index in range(shard_count)
    ]
    return [tasks[offset::job_count] for offset in range(min(job_count, len(tasks)))]


def _pack_round_robin(
    inputs: StudyInputs, cell_plans: Sequence[CellPlan], packing: PackingOptions
) -> list[list[Task]]:
    """Give every job a shard of each cell, because user code may be slow in any cell.

    Costs are measured only for a cluster, where they set the job count and time limits.
    """
    job_count, costs = packing.slot_count, list(map(estimate_seconds, cell_plans))
    if packing.is_cluster:
        costs = measure_cell_costs(inputs, cell_plans)
        job_count = math.ceil(sum(costs) / packing.choose_job_seconds(sum(costs)) - 1e-9)
    max_shards = min(job_count, math.ceil(_TASKS_PER_BATCH * job_count / len(cell_plans)))
    tasks, proxy = [], EvaluatorProxy(inputs)
    for plan, cost in zip(cell_plans, costs, strict=True):
        shard_count = plan.count_shards(max_shards)
        is_interleaved = shard_count > 1 and _may_be_partly_cached(plan, proxy)
        tasks += [
            Task(plan, i, shard_count, cost / shard_count, is_interleaved=is_interleaved)
            for i in range(shard_count)
        ]
    return [tasks[offset::job_count] for offset in range(min(job_count, len(tasks)))]


def _may_be_partly_cached(cell_plan: CellPlan, proxy: EvaluatorProxy) -> bool:
    """Return whether some method of `cell_plan` may have only some of its replications cached."""
    if not isinstance(total := cell_plan.replications, int):
        return True
    missing_counts = BlockRunner(cell_plan, total, proxy).count_missing().values()
    return any(0 < count < total for count in missing_counts)


def _pack_longest_first(
    cell_plans: Sequence[CellPlan], job_seconds: float, packing: PackingOptions
) -> list[list[Task]]:
    """Assign each task, longest first, to the least loaded job.

    The job count is chosen to keep all slots busy.
    """
    if not cell_plans:
        return []
    total_seconds, slot_count = sum(map(estimate_seconds, cell_plans)), packing.slot_count
    job_count = math.ceil(total_seconds / job_seconds - 1e-9)
    if not all(map(_has_known_cost, cell_plans)):
        # The cost may be far above the estimate, so use many jobs, but not an entire cluster queue.
        max_jobs = math.ceil(100 * total_seconds / packing.min_seconds)
        job_count = min(slot_count * min(4, math.ceil(len(cell_plans) / 50)), max_jobs)
    elif job_count > 1:
        job_count = (
            math.ceil(job_count / slot_count) * slot_count
            if job_count > slot_count / 2
            else job_count
        )
    tasks = [
        task for plan in cell_plans for task in _split_into_tasks(plan, total_seconds / job_count)
    ]
    bins: list[tuple[float, int, list[Task]]] = [
        (0.0, i, []) for i in range(min(job_count, len(tasks)))
    ]
    for task in sorted(tasks, key=lambda task: -task.seconds):
        load, index, job_tasks = bins[0]
        job_tasks.append(task)
        heapreplace(bins, (load + task.seconds, index, job_tasks))
    return [job_tasks for _, _, job_tasks in bins]


def _split_into_tasks(cell_plan: CellPlan, job_seconds: float) -> Iterator[Task]:
    seconds = estimate_seconds(cell_plan)
    # A cell that takes at least 1/8 of a job is split into shards smaller than a job, to balance
    # the load.
    max_shards = 1 if seconds < job_seconds / 8 else math.ceil(seconds / job_seconds - 1e-9)
    if seconds / job_seconds >= 1 / 8 and abs(seconds / job_seconds - max_shards) > 0.05:
        max_shards = math.ceil(8 * seconds / job_seconds)
    shard_count = cell_plan.count_shards(max_shards)
    return (
        Task(cell_plan, index, shard_count, seconds / shard_count) for index in range(shard_count)
    )
