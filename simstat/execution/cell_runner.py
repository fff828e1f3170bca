"""Execution of entire cells: choosing the replication count, running and summarising."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Self

from simstat.cache.append_log import FLUSH_INTERVAL
from simstat.execution.block_runner import BlockRunner
from simstat.execution.cell_result import AccumulatedCell, CellResult
from simstat.execution.evaluator_proxy import EvaluatorProxy
from simstat.inference.intervals import Z95
from simstat.planning.cell_plan import CellPlan, PrecisionTarget
from simstat.planning.study_inputs import StudyInputs

FIRST_PILOT_SIZE = 500
SAFETY_FACTOR = 1.2  # on the replication count, as the pilot's MCSE is an estimate

ProgressCallback = Callable[[float], None]  # receives fractional increments


def _ignore_progress(fraction: float) -> None:
    pass


class CellRunner:
    """Runs the cells of one study. Leaving its `with` block stops the user-code process."""

    def __init__(self, inputs: StudyInputs) -> None:
        self.proxy = EvaluatorProxy(inputs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.proxy.close()

    def run_shard(
        self,
        cell_plan: CellPlan,
        index: int,
        shard_count: int,
        on_progress: ProgressCallback,
        is_interleaved: bool = True,
    ) -> None:
        """Run shard `index` of `shard_count`, with spans as in `CellPlan.iter_shard_spans`."""
        if shard_count == 1:
            self.run_cell(cell_plan, on_progress)
            return
        if cell_plan.has_user_methods:  # every shard needs the entire pilot, so shard its calls too
            for pilot, size in plan_runs(cell_plan, lambda pilot: None):
                if pilot is not cell_plan:
                    BlockRunner(pilot, size, self.proxy).run_shard(
                        index, shard_count, _ignore_progress
                    )
        BlockRunner(cell_plan, self.resolve_replications(cell_plan), self.proxy).run_shard(
            index, shard_count, on_progress, is_interleaved
        )

    def run_cell(
        self, cell_plan: CellPlan, on_progress: ProgressCallback = _ignore_progress
    ) -> CellResult:
        """Return the result of `cell_plan`, computing and caching it if necessary."""
        return (
            self.proxy.cache.read_result(cell_plan)
            or (self._summarise_cells([self._accumulate_cell(cell_plan, on_progress)])[0])
        )

    def run_cells(
        self,
        cell_plans: Iterable[CellPlan],
        on_progress: Callable[[CellPlan, float], None] = lambda cell_plan, fraction: None,
    ) -> None:
        """Compute and cache the missing results of `cell_plans`.

        The cells that finish within `FLUSH_INTERVAL` are summarised together, which is faster.
        """
        pending: list[AccumulatedCell] = []
        start_time = time.monotonic()
        for cell_plan in cell_plans:
            if not self.proxy.cache.get_result_entry(cell_plan).exists():
                pending.append(self._accumulate_cell(cell_plan, partial(on_progress, cell_plan)))
            if pending and time.monotonic() - start_time > FLUSH_INTERVAL:
                self._summarise_cells(pending)
                pending, start_time = [], time.monotonic()
        if pending:
            self._summarise_cells(pending)

    def _accumulate_cell(
        self, cell_plan: CellPlan, on_progress: ProgressCallback
    ) -> AccumulatedCell:
        runner = BlockRunner(cell_plan, self.resolve_replications(cell_plan), self.proxy)
        return runner.accumulate_all(on_progress)

    def _summarise_cells(self, cells: Sequence[AccumulatedCell]) -> list[CellResult]:
        results = self.proxy.call_with_retry("summarise_cells", cells)
        for cell, result in zip(cells, results, strict=True):
            (entry := self.proxy.cache.get_result_entry(cell.cell_plan)).append_value(result)
        entry.cell_log.flush()  # a study has one log of results
        return results

    def resolve_replications(self, cell_plan: CellPlan) -> int:
        """Return the replication count of `cell_plan`, running pilots for an MCSE target."""
        return plan_runs(cell_plan, self.run_cell)[-1][1]


def plan_runs(
    cell_plan: CellPlan, get_result: Callable[[CellPlan], CellResult | None]
) -> list[tuple[CellPlan, int]]:
    """Return the pilots of a cell and then the cell, each with its replication count.

    The list ends early at a pilot for which `get_result` returns None. The count for an MCSE
    target comes from independent pilots, because stopping on a run's own MCSE would bias it.
    """
    target = cell_plan.replications
    if isinstance(target, int):
        return [(cell_plan, target)]
    runs = [(cell_plan.create_pilot(size := min(FIRST_PILOT_SIZE, target.max_replications)), size)]
    while pilot := get_result(runs[-1][0]):
        required = _compute_required_replications(pilot, target)
        if len(runs) > 1 or required <= 20 * FIRST_PILOT_SIZE:
            return [*runs, (cell_plan, required)]
        # a long run justifies a larger pilot.
        runs.append((cell_plan.create_pilot(required // 20), required // 20))
    return runs


def _compute_required_replications(pilot: CellResult, target: PrecisionTarget) -> int:
    required = float(FIRST_PILOT_SIZE)
    for row in pilot.rows:
        # The interval width is more reliable for a rate with no events yet, and under skew.
        error = max(row.mcse, (row.high - row.low) / (2 * Z95))
        if row.reference is None and not row.unstable and math.isfinite(error):
            ratio = min(error / target.get_mcse(row.measure, row.key), 1e9)
            required = max(required, SAFETY_FACTOR * pilot.replications * ratio**2)
    step = 10 ** (int(math.log10(required)) - 1)
    return min(target.max_replications, math.ceil(required / step) * step)
