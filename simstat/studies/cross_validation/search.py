"""Searches: the fits among which a rule selects, over one or two tuned settings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from simstat.core.cell import Array, Cell, Method, MethodGroup
from simstat.core.errors import ConfigIssue
from simstat.methods.base.auto_grid import LambdaRange
from simstat.methods.base.paths import FitPath, get_path_key
from simstat.methods.base.registry import create_regression
from simstat.methods.base.regression import FitTask
from simstat.methods.base.tuning import Tuning
from simstat.studies.cross_validation.grid import TuningGrid, create_grid


class TunedSetting(NamedTuple):
    """A setting that a search tunes."""

    tuning: Tuning
    column: str
    levels: Sequence[Any]  # its level in each fit of the search


@dataclass(frozen=True, eq=False)
class Search(FitPath):
    """The concatenation of `grids`, one for each level of the second tuned setting, if any.

    `key` omits the tuned settings, and `levels` are those of the first.
    """

    grids: Sequence[TuningGrid]
    methods: MethodGroup  # by grid
    settings: Sequence[TunedSetting]  # empty for an untuned method
    simplicity: Array  # of each fit: by the first setting, with ties broken by the second

    def concatenate_results(
        self, grid_results: Sequence[Mapping[str, Array]], level_axis: int = 1
    ) -> dict[str, Array]:
        """Join the arrays that all `grid_results` have, along `level_axis`."""
        if len(grid_results) == 1:
            return dict(grid_results[0])
        return {
            name: np.concatenate([results[name] for results in grid_results], level_axis)
            for name in grid_results[0]
            if all(name in results for results in grid_results)
        }


def get_search_key(method: Method) -> object:
    """Return the settings that the methods of one search share, for `Kind.get_group_key`."""
    secondary = create_regression(method).secondary_tuning
    return get_path_key(method, [secondary.key] if secondary else [])


def validate_searches(methods: Sequence[Method]) -> Iterator[ConfigIssue]:
    """Yield an error for each method with two tuned settings whose levels differ in their keys."""
    key_sets: dict[str, set[frozenset[str]]] = {}
    for method in methods:
        if create_regression(method).secondary_tuning:
            key_sets.setdefault(method.name, set()).add(frozenset(method.settings))
    for name, sets in key_sets.items():
        if partial_keys := frozenset.union(*sets) - frozenset.intersection(*sets):
            message = (
                f"needs the same settings in every fit, and only some have '{min(partial_keys)}'. "
                "Give one basis."
            )
            yield ConfigIssue(("methods", name, "tune"), message)


def create_search(
    method_group: MethodGroup,
    cell: Cell,
    task: FitTask,
    compute_lambda_range: Callable[[FitPath], LambdaRange],
) -> Search:
    """Create the search of `method_group`. Only `lambda: auto` calls `compute_lambda_range`."""
    secondary = create_regression(method_group[0]).secondary_tuning
    groups = _split_by_level(method_group, secondary) if secondary else [method_group]
    grids = [create_grid(group, cell, task, compute_lambda_range) for group in groups]
    regression, key, settings = grids[0].regression, dict(grids[0].key), []
    levels = [level for grid in grids for level in grid.levels]
    if regression.tuning and grids[0].column:
        settings.append(TunedSetting(regression.tuning, grids[0].column, levels))
    if secondary:
        column = method_group[0].columns[secondary.key]
        secondary_levels = [
            grid.regression.settings[secondary.key] for grid in grids for _ in grid.levels
        ]
        settings.append(TunedSetting(secondary, column, secondary_levels))
        del key[column]
    grid_indices = [index for index, grid in enumerate(grids) for _ in grid.levels]
    simplicity = -(_rank_levels(grids, method_group) * len(grids) + grid_indices)
    keys = [row_key for grid in grids for row_key in grid.keys]
    methods = tuple(method for group in groups for method in group)
    return Search(regression, levels, keys, key, grids, methods, settings, simplicity)


def _split_by_level(method_group: MethodGroup, tuning: Tuning) -> list[MethodGroup]:
    """Split `method_group` by its level of `tuning`, simplest first."""
    levels = {repr(level := method.settings[tuning.key]): level for method in method_group}
    return [
        tuple(method for method in method_group if repr(method.settings[tuning.key]) == repr(level))
        for level in tuning.sort_levels(list(levels.values()))
    ]


def _rank_levels(grids: Sequence[TuningGrid], method_group: MethodGroup) -> Array:
    """Return the rank of each fit's level of the first tuned setting, from the simplest.

    `auto` grids can differ in scale, so their levels are ranked by position.
    """
    tuning = grids[0].regression.tuning
    if (
        tuning is None
        or len(grids) == 1
        or any(m.settings[tuning.key] == "auto" for m in method_group)
    ):
        return np.concatenate([np.arange(len(grid.levels)) for grid in grids])
    levels = {repr(level := method.settings[tuning.key]): level for method in method_group}
    ranks = {repr(level): i for i, level in enumerate(tuning.sort_levels(list(levels.values())))}
    return np.array([ranks[repr(level)] for grid in grids for level in grid.levels])
