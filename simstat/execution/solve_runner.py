"""Execution of `solve`: one search per method and scenario, creating cells on demand.

Each level that a search evaluates is an ordinary cached cell. The search itself is not
stored, because replaying it from the cached cells is cheap.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

from simstat.core.cell import Method, RowKey, are_keys_compatible
from simstat.core.errors import SimstatError, suggest_names
from simstat.core.goal import FIRST_REACHED_COLUMNS, SolveGoal
from simstat.core.rows import TableParts
from simstat.inference.measure import Measure
from simstat.planning.cell_plan import CellPlan
from simstat.planning.plan import StudyPlan, build_cell_plans
from simstat.studies import registry

if TYPE_CHECKING:
    from simstat.execution.cell_cache import CellCache
    from simstat.execution.cell_result import CellResult, StoredRow
    from simstat.execution.cell_runner import CellRunner
    from simstat.inference.adaptive_search import LevelEstimate, SearchResult
    from simstat.inference.roots import Link

type RunCell = Callable[[CellPlan], CellResult]


class Solution(NamedTuple):
    """The result of one search."""

    labels: RowKey  # of the scenario, the method and the estimand
    result: SearchResult
    is_null: bool  # the rejection rate appears to be a test's size, not its power


@dataclass(frozen=True)
class SearchScenario:
    """The cells of a study that differ only in the setting to solve for."""

    study: StudyPlan
    labels: RowKey
    grid: Sequence[CellPlan]

    @property
    def goal(self) -> SolveGoal:
        assert self.study.solve_spec is not None
        return self.study.solve_spec.goal

    @cached_property
    def measure(self) -> Measure:
        name = self.goal.measure
        return registry.load_measures(self.study.inputs.kind_package).get(name) or Measure(
            name, name
        )

    def run_searches(self, run_cell: RunCell) -> tuple[list[CellPlan], list[Solution]]:
        """Run every search. Return the cells with all replications used, and the solutions."""
        rows = [row for plan in self.grid for row in self._select_goal_rows(run_cell(plan))]
        link = self._choose_link(rows)
        counts_by_level: dict[float, dict[Method, int]] = {
            plan.cell.labels[self.goal.setting]: dict.fromkeys(
                plan.cell.methods, plan.max_replications
            )
            for plan in self.grid
        }
        solutions = []
        for key in {repr(row.key): row.key for row in rows}.values():
            result = self._run_search(key, link, run_cell)
            solutions.append(
                Solution({**self.labels, **key}, result, self._is_null_scenario(rows, key))
            )
            for level, count in result.replications_by_level.items():
                counts = counts_by_level.setdefault(level, {})
                counts |= {m: max(counts.get(m, 0), count) for m in self._select_methods(key)}
        cell_plans = [
            plan
            for level in sorted(counts_by_level)
            for plan in self._plan_cells_at_level(level, counts_by_level[level])
        ]
        return cell_plans, solutions

    def replay_from_cache(self, cache: CellCache) -> tuple[list[CellPlan], bool]:
        """Return the cells requested up to the first cache miss, and whether none occurred."""
        requested = []

        def read_cached_result(cell_plan: CellPlan) -> CellResult:
            requested.append(cell_plan)
            if (result := cache.read_result(cell_plan)) is None:
                raise FileNotFoundError
            return result

        with suppress(FileNotFoundError):
            for cell_plan in self.run_searches(read_cached_result)[0]:
                read_cached_result(cell_plan)
            return requested, True
        return requested, False

    def run_shard(
        self,
        runner: CellRunner,
        shard_index: int,
        shard_count: int,
        on_progress: Callable[[float], None],
    ) -> None:
        """Run the searches, simulating shard `shard_index` of each cell first.

        Jobs that share a scenario all run the same searches. None waits for another: after
        its own shard, a job simulates whatever is still uncached.
        """
        used_counts: dict[tuple[str, str], int] = {}
        remaining_fraction, budget = 1.0, self.goal.budget * len(self.grid[0].cell.methods)

        def run_cell(plan: CellPlan) -> CellResult:
            nonlocal remaining_fraction
            keys = [(plan.data_key, repr(method.key)) for method in plan.cell.methods]
            fraction = min(
                remaining_fraction,
                sum(max(0, plan.max_replications - used_counts.get(k, 0)) for k in keys) / budget,
            )
            used_counts.update(
                {key: max(plan.max_replications, used_counts.get(key, 0)) for key in keys}
            )
            remaining_fraction -= fraction
            if shard_index < (cell_shards := plan.count_shards(shard_count)):
                runner.run_shard(
                    plan,
                    shard_index,
                    cell_shards,
                    lambda increment: on_progress(fraction * increment),
                )
            return runner.run_cell(plan)

        for cell_plan in self.run_searches(run_cell)[0]:
            run_cell(cell_plan)
        on_progress(remaining_fraction)

    def _run_search(self, key: RowKey, link: Link, run_cell: RunCell) -> SearchResult:
        from simstat.inference.adaptive_search import LevelEstimate, search_target_level

        def estimate_level(level: float, count: int) -> LevelEstimate:
            grid_cell = (
                self._find_grid_cell(level) if count == self.goal.grid_replications else None
            )
            rows = self._select_goal_rows(
                run_cell(grid_cell or self._plan_cell(level, self._select_methods(key), count))
            )
            row = next((row for row in rows if row.key == key), None)
            if row is None or row.unstable:
                return LevelEstimate(math.nan, math.nan, 0)
            return LevelEstimate(row.estimate, row.mcse, row.replications)

        return search_target_level(
            self.goal, link, estimate_level, may_be_test_size=self.measure.target == "size"
        )

    def _is_null_scenario(self, rows: Sequence[StoredRow], key: RowKey) -> bool:
        """Return whether a rejection rate is low and constant over the grid, like a size."""
        method_rows = [row for row in rows if row.key == key and row.replications]
        if self.measure.target != "size" or len(method_rows) < 2:
            return False
        half, mean = len(method_rows) // 2, fmean(row.estimate for row in method_rows)
        increase = fmean(x.estimate for x in method_rows[-half:]) - fmean(
            x.estimate for x in method_rows[:half]
        )
        standard_error = math.sqrt(2 * mean * (1 - mean) / (half * self.goal.grid_replications))
        return mean < 0.3 and abs(increase) <= 3 * standard_error

    def _select_goal_rows(self, result: CellResult) -> list[StoredRow]:
        return [
            row for row in result.rows if row.measure == self.goal.measure and row.reference is None
        ]

    def _choose_link(self, rows: Iterable[StoredRow]) -> Link:
        """Choose the link function. A binary user measure is detected by its binomial MCSE."""
        if 0 < self.goal.target < 1 and all(map(_has_binomial_mcse, rows)):
            return "probit"
        return (
            "log" if self.measure.statistic.is_nonnegative and self.goal.target > 0 else "identity"
        )

    def _select_methods(self, key: RowKey) -> tuple[Method, ...]:
        """Return the methods that row `key` needs: a level or a path, and any reference."""
        cell = self.grid[0].cell
        keys = (
            [key, cell.reference]
            if self.measure.depends_on_differences and cell.reference
            else [key]
        )
        return tuple(m for m in cell.methods if any(are_keys_compatible(m.key, k) for k in keys))

    def _plan_cells_at_level(self, level: float, counts: Mapping[Method, int]) -> list[CellPlan]:
        groups: dict[int, list[Method]] = {}
        for method in self.grid[0].cell.methods:
            if method in counts:
                groups.setdefault(counts[method], []).append(method)
        return [self._plan_cell(level, tuple(groups[n]), n) for n in sorted(groups, reverse=True)]

    def _find_grid_cell(self, level: float) -> CellPlan | None:
        return next((p for p in self.grid if p.cell.labels[self.goal.setting] == level), None)

    def _plan_cell(self, level: float, methods: tuple[Method, ...], count: int) -> CellPlan:
        from simstat.config.scenarios import build_study
        from simstat.config.solve_settings import replace_levels
        from simstat.config.sweep_expansion import expand_cells

        plan, model = self.study, registry.find_study_model(self.study.kind)
        assert plan.solve_spec and model
        _, key_path, raw_settings, scenarios = plan.solve_spec
        study = build_study(model, replace_levels(raw_settings, key_path, [level]), scenarios)
        cells = expand_cells(study, plan.seed, plan.inputs.source.facts)
        cell = next(cell for cell in cells if are_keys_compatible(cell.labels, self.labels))
        if issue := next(iter(study.validate_cell(cell)), None):
            raise SimstatError(f"`solve` tried {self.goal.setting} = {level}: {issue.message}")
        has_reference = cell.reference and any(
            are_keys_compatible(m.key, cell.reference) for m in methods
        )
        cell = replace(cell, methods=methods, reference=cell.reference if has_reference else None)
        return replace(
            next(build_cell_plans(study, [cell], plan.inputs, plan.solve_spec)), replications=count
        )


def group_scenarios(study: StudyPlan) -> list[SearchScenario]:
    """Group the initial cells of `study` by all labels but the setting to solve for."""
    assert study.solve_spec
    grids: dict[str, tuple[RowKey, list[CellPlan]]] = {}
    for cell_plan in study.cell_plans:
        labels = {
            k: v for k, v in cell_plan.cell.labels.items() if k != study.solve_spec.goal.setting
        }
        grids.setdefault(repr(labels), (labels, []))[1].append(cell_plan)
    return [SearchScenario(study, labels, grid) for labels, grid in grids.values()]


def solve_study(study: StudyPlan, run_cell: RunCell) -> tuple[StudyPlan, list[Solution]]:
    """Return `study` with every cell that its searches ran, and their solutions."""
    if study.solve_spec is None:
        return study, []
    results = [scenario.run_searches(run_cell) for scenario in group_scenarios(study)]
    if not any(solutions for _, solutions in results):
        goal = study.solve_spec.goal
        measures = dict.fromkeys(row.measure for row in run_cell(study.cell_plans[0]).rows)
        hint = suggest_names(goal.measure, measures)
        raise SimstatError(f"`solve` needs {goal.measure}, which no method gave. {hint}")
    cell_plans = [plan for items, _ in results for plan in items]
    return replace(study, cell_plans=cell_plans), [
        solution for _, items in results for solution in items
    ]


def build_solution_tables(solutions: Sequence[Solution]) -> dict[str, TableParts]:
    """Return the tables `solved`, for tables/, and `searches`, with each search's outcome."""
    fields = ("estimate", "mcse", "low", "high")
    return {
        "solved": [
            {**labels, **{name: getattr(result, name) for name in fields}}
            | {"replications": sum(result.replications_by_level.values())}
            | dict(zip(FIRST_REACHED_COLUMNS, result.first_reached or (), strict=False))
            for labels, result, _ in solutions
        ],
        "searches": [
            {**labels, "outcome": result.outcome, "monotone": result.is_monotone}
            for labels, result, _ in solutions
        ],
    }


def _has_binomial_mcse(row: StoredRow) -> bool:
    proportion, count = row.estimate, row.replications
    return not count or (
        0 <= proportion <= 1
        and math.isclose(row.mcse**2 * count, proportion * (1 - proportion), abs_tol=1e-12)
    )
