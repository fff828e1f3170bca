"""Evaluation of a study's cells. With user code, it runs in the supervised process."""

import textwrap
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from simstat.core.cell import Block, Method, MethodGroup, Span
from simstat.core.kind import DATA_ROLE, SCORING_ROLE, SUMMARY_ROLE
from simstat.core.rows import Accumulators
from simstat.core.values import CallResults
from simstat.execution.block_aggregation import BlockAggregator, compute_result_rows
from simstat.execution.cell_result import AccumulatedCell, CellResult, RoleProbe, to_stored_row
from simstat.inference.counts import FailureCounts
from simstat.inference.stability import (
    add_robust_rows,
    iter_instability_records,
    propagate_instability,
)
from simstat.inference.stacking import precompute_rows
from simstat.planning.cell_plan import CellPlan
from simstat.planning.study_inputs import StudyInputs
from simstat.studies import registry
from simstat.usercode.error_locations import describe_error
from simstat.usercode.rng.duplicate_detection import compute_checksums
from simstat.usercode.runtime.method_runner import MethodRunner
from simstat.usercode.runtime.session import UserCodeSession

# NumPy's default error handling, which a user's file may have changed.
_DEFAULT_ERRSTATE: Any = {"all": "warn", "under": "ignore"}
_MAX_DESCRIPTION_LENGTH = 500


class CellEvaluator:
    """Calls, scores and summarises cells. It caches the setup of the most recent cell."""

    def __init__(
        self, inputs: StudyInputs, content: Any, session: UserCodeSession | None = None
    ) -> None:
        self.inputs, self.content, self.session = inputs, content, session
        self.kind = registry.load_kind(inputs.kind_package)
        self._role_seconds = 0.0  # of the last `_attribute_to_role` block, without its imports
        self._aggregator: tuple[str, BlockAggregator] | None = None
        self._method_runner: tuple[str, MethodRunner] | None = None

    def get_method_runner(self, cell_plan: CellPlan) -> MethodRunner:
        """Return the runner of user methods for `cell_plan`, creating it if necessary."""
        assert self.session is not None and self.kind.create_call_spec is not None
        if self._method_runner is None or self._method_runner[0] != cell_plan.cache_key:
            with self._attribute_to_role(DATA_ROLE):
                call_spec = self.kind.create_call_spec(cell_plan.cell, self.content)
            self._method_runner = (
                cell_plan.cache_key,
                MethodRunner(self.session, cell_plan.cell, cell_plan.cost, call_spec),
            )
        return self._method_runner[1]

    def run_calls(
        self, cell_plan: CellPlan, methods: Sequence[Method], span: Span, total: int
    ) -> None:
        """Call `methods` on the replications in `span`, of `total` in the cell."""
        self.get_method_runner(cell_plan).run_span(methods, span, total)

    def describe_exception(
        self, cell_plan: CellPlan, method: Method, index: int, total: int
    ) -> str:
        """Call `method` on replication `index` of `total`, and describe any exception it raises."""
        runner = self.get_method_runner(cell_plan)
        start = index - index % (cell_plan.cost.batch_size or 1)
        starts, sizes, data = runner.generate_datasets((start, start + 1), total)
        runner.run_steps_alone(method, starts, sizes, data)
        error = runner.call_method(method, starts, sizes, data).error
        return (
            ""
            if error is None
            else textwrap.shorten(describe_error(error), _MAX_DESCRIPTION_LENGTH)
        )

    def score_block(
        self,
        cell_plan: CellPlan,
        span: Span,
        group_indices: Sequence[int],
        call_results: Mapping[Method, CallResults],
    ) -> tuple[list[Accumulators], float]:
        """Return the accumulators of `span` for each of `group_indices`, and the seconds taken."""
        if self._aggregator is None or self._aggregator[0] != cell_plan.cache_key:
            self._aggregator = (
                cell_plan.cache_key,
                BlockAggregator(cell_plan.cell, self.kind, self.content),
            )
        start_time, block = time.perf_counter(), Block(cell_plan.cell, span[0], span[1] - span[0])
        with self._attribute_to_role(SCORING_ROLE), np.errstate(**_DEFAULT_ERRSTATE):
            accumulators = self._aggregator[1].aggregate_block(
                block, group_indices, call_results.__getitem__
            )
        return accumulators, time.perf_counter() - start_time

    def summarise_cells(self, cells: Sequence[AccumulatedCell]) -> list[CellResult]:
        """Call `summarise_cell` for each of `cells`, with their inference done in shared arrays."""
        with np.errstate(**_DEFAULT_ERRSTATE):
            precompute_rows([cell.by_group for cell in cells])
        return [self.summarise_cell(*cell) for cell in cells]

    def summarise_cell(
        self,
        cell_plan: CellPlan,
        by_group: Mapping[MethodGroup, Accumulators],
        replications: int,
        seconds: float,
    ) -> CellResult:
        """Compute a cell's result rows and details from its merged accumulators."""
        cell = cell_plan.cell
        with self._attribute_to_role(SUMMARY_ROLE), np.errstate(**_DEFAULT_ERRSTATE):
            summary = self.kind.summarise_cell(
                cell, self.content, by_group, compute_result_rows(cell, by_group)
            )
        accumulators = (item for named in by_group.values() for item in named.values())
        failures = [r for a in accumulators if isinstance(a, FailureCounts) for r in a.to_records()]
        rows = add_robust_rows(
            propagate_instability(summary.rows, registry.load_measures(self.inputs.kind_package)),
            cell.requested_measures,
        )
        details = {
            "failures": failures,
            "unstable": list(iter_instability_records(rows)),
            **summary.details,
        }
        stored_rows = [to_stored_row(row) for row in rows]
        return CellResult(stored_rows, details, replications, seconds, self._role_seconds)

    def probe_role(self, cell_plan: CellPlan, role: str) -> RoleProbe:
        """Evaluate the probe of `role` in one cell."""
        with self._attribute_to_role(role), np.errstate(**_DEFAULT_ERRSTATE):
            value = self.inputs.source.probes[role](cell_plan.cell, self.content)
        return RoleProbe(compute_checksums(value), self._role_seconds)

    @contextmanager
    def _attribute_to_role(self, role: str) -> Iterator[None]:
        """Attribute file accesses to `role`, or to `DATA_ROLE` if `role` has no user code."""
        roles = self.inputs.source.roles
        if self.session:
            self.session.activate_code(roles.get(role) or roles.get(DATA_ROLE))
        start_time = time.perf_counter()
        yield
        if self.session:
            self._role_seconds = time.perf_counter() - start_time - self.session.finish_call()
