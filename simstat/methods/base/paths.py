"""Paths: groups of methods that differ only in the tuned setting, fitted together."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from simstat.core.cell import Array, Method, RowKey
from simstat.core.hashing import hash_json
from simstat.core.rows import TableParts
from simstat.core.values import Quantity
from simstat.inference.measure import Measure
from simstat.inference.series import SeriesAccumulatorFactory
from simstat.methods.base.auto_grid import LambdaRange
from simstat.methods.base.registry import create_regression
from simstat.methods.base.regression import FitTask, Levels, Regression

MAX_RETAINED = 5_000  # replications for the tail diagnostic; few enough for a wide grid of λ


@dataclass(frozen=True, eq=False)
class FitPath:
    """A regression method with the levels of its tuned setting."""

    regression: Regression
    levels: Sequence[Any]
    keys: Sequence[RowKey]  # the row key of each level
    key: RowKey  # the key of the rows that describe the entire path

    def expand_auto(self, task: FitTask, get_range: Callable[[], LambdaRange]) -> Levels:
        """Return `levels`, with `auto` replaced by the method's own grid."""
        if not (self.regression.auto_field and "auto" in self.levels):
            return self.levels
        return [*self.regression.build_auto_levels(task, get_range), *set(self.levels) - {"auto"}]

    def create_quantity(
        self, measure: Measure, values: Array, max_retained: int = MAX_RETAINED
    ) -> Quantity:
        """Wrap `values` of shape (R, L) by level, or (R,) for the entire path."""
        create_factory = partial(
            SeriesAccumulatorFactory, measures=[measure], max_retained=max_retained
        )
        if values.ndim == 1:
            return Quantity(create_factory, [self.key], values[None])
        return Quantity(create_factory, self.keys, np.ascontiguousarray(values.T))

    def split_failure_masks(
        self, masks: Mapping[str, Array]
    ) -> list[tuple[RowKey, Mapping[str, Array]]]:
        """Return `BlockValues.failures`, from `masks` of shape (R, L) by reason."""
        nonempty_masks = {reason: mask for reason, mask in masks.items() if mask.any()}
        levels = enumerate(self.keys) if nonempty_masks else ()
        return [
            (key, {reason: mask[:, i] for reason, mask in nonempty_masks.items()})
            for i, key in levels
        ]


def concatenate_batches(batches: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Concatenate the named arrays (R, ...) of consecutive `batches` of replications."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def merge_details(
    details_by_path: Iterable[Mapping[str, TableParts]], shared_names: Collection[str]
) -> dict[str, list[Any]]:
    """Merge the detail tables that each path gives for the first data set.

    Tables in `shared_names` describe the data and not the path, and are included once.
    """
    details: dict[str, list[Any]] = {}
    for path_details in details_by_path:
        for name, parts in path_details.items():
            details[name] = [*(() if name in shared_names else details.get(name, ())), *parts]
    return details


def get_path_key(method: Method, ignored_keys: Collection[str] = ()) -> object:
    """Return the settings that the methods of one path share, for `Kind.get_group_key`."""
    tuning = create_regression(method).tuning
    omitted = {*ignored_keys, tuning.key if tuning else None}
    return [method.name, {k: value for k, value in method.settings.items() if k not in omitted}]


def create_path(method_group: Sequence[Method]) -> FitPath:
    """Return the path of `method_group`, with its levels in config order."""
    first_method, regression = method_group[0], create_regression(method_group[0])
    tuned_column = first_method.columns.get(regression.tuning.key) if regression.tuning else None
    return FitPath(
        regression,
        [create_regression(method).level for method in method_group],
        [method.key for method in method_group],
        {column: value for column, value in first_method.key.items() if column != tuned_column},
    )


def group_into_paths(methods: Iterable[Method]) -> list[FitPath]:
    """Group `methods` into paths, in order of first appearance."""
    method_groups: dict[str, list[Method]] = {}
    for method in methods:
        method_groups.setdefault(hash_json(get_path_key(method)), []).append(method)
    return [create_path(method_group) for method_group in method_groups.values()]
