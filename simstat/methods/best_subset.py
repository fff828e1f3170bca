"""Best subset selection minimises the RSS over all subsets of `size` predictors."""

from collections.abc import Iterator
from math import comb
from typing import Any

from simstat.core.cell import Array
from simstat.methods.base.regression import FitCost, FitTask, Levels, ValidationIssue
from simstat.methods.base.sparse import SubsetRegression

MAX_PRUNED_PREDICTORS = 40  # at any size, if there are more rows than predictors
MAX_PREDICTORS = 100
MAX_SUBSETS = 1_000_000  # where the bounds may prune nothing


class BestSubset(SubsetRegression):
    """Least squares on the subset of `size` predictors that fits best, found exactly."""

    title = "best subset selection"
    description = "least squares on the subset of predictors with the least RSS for its size"

    def select_columns(self, rows: Array, sizes: Array) -> Array:
        from simstat.numerics.subsets.branch_and_bound import select_best_subsets

        return select_best_subsets(rows, sizes)

    def validate_settings(self, task: FitTask, level: Any) -> Iterator[ValidationIssue]:
        yield from super().validate_settings(task, level)
        p = self.count_features(task, [level])
        if p > MAX_PREDICTORS:
            problem = f"takes at most {MAX_PREDICTORS} predictors, and there are {p:,}."
            yield None, f"{problem} Use forward_stepwise."
        elif not _can_prune(task, p):
            limit = max(k for k in range(p + 1) if _count_subsets(p, k) <= MAX_SUBSETS)
            if limit < self.get_max_size(task, [level]):
                message = (
                    f"cannot exceed {limit} with {p} predictors and {task.n:,} training rows: the "
                    f"search would compare over {MAX_SUBSETS:,} subsets. Use size: "
                    f"{{from: 0, to: {limit}}}, or forward_stepwise."
                )
                yield "size", message

    def estimate_cost(self, task: FitTask, levels: Levels) -> FitCost:
        p = self.count_features(task, levels)
        node_count = _count_subsets(p, self.get_max_size(task, levels))
        if _can_prune(task, p):
            node_count = min(node_count, round(1.4**p))
        seconds, element_count = super().estimate_cost(task, levels)
        return FitCost(seconds + 2e-8 * p * node_count, element_count + (p + 1) ** 3)


def _can_prune(task: FitTask, p: int) -> bool:
    """Return whether the search is fast at any size. An exact fit gives no useful bound."""
    return p <= MAX_PRUNED_PREDICTORS and p < task.n - task.has_intercept


def _count_subsets(p: int, max_size: int) -> int:
    return sum(comb(p, size) for size in range(min(p, max_size) + 1))
