"""Shared steps: the order of their dependencies, and their settings as those of methods."""

from collections.abc import Iterator, Mapping, Sequence
from graphlib import TopologicalSorter
from itertools import islice, product
from typing import Any

from simstat.core.cell import MAX_METHODS, Method
from simstat.core.rows import FIXED_COLUMNS
from simstat.studies.custom.arguments import FunctionInterface

StepGraph = Mapping[str, Sequence[str]]  # the steps that each method or step takes


def list_upstream_steps(name: str, graph: StepGraph) -> list[str]:
    """Return all steps that `name` depends on, in order. Raise `CycleError` on a cycle."""
    sorter, pending, visited = TopologicalSorter[str](), [name], {name}
    for current in pending:
        sorter.add(current, *graph[current])
        pending += [step for step in graph[current] if step not in visited]
        visited.update(graph[current])
    return list(sorter.static_order())[:-1]


def attach_steps(
    method: Method,
    sweeps: Mapping[str, Mapping[str, Any]],
    functions: Mapping[str, FunctionInterface],
) -> Iterator[Method]:
    """Yield `method` at each combination of the levels of its steps' settings.

    `sweeps` has the `Sweep` of each setting of each step.
    """
    graph = {name: function.steps for name, function in functions.items()}
    names = list_upstream_steps(method.name, graph)
    for levels in product(*(_expand_step(name, sweeps[name]) for name in names)):
        linked: dict[str, Method] = {}
        for function in (*levels, method):
            steps = tuple(linked[name] for name in graph[function.name])
            parts = function, *steps
            linked[function.name] = Method(
                function.name,
                {key: value for part in parts for key, value in part.settings.items()},
                {key: column for part in parts for key, column in part.columns.items()},
                steps,
            )
        yield linked[method.name]


def _expand_step(name: str, sweeps: Mapping[str, Any]) -> list[Method]:
    keys = sorted(sweeps)
    columns = {k: f"{name}.{k}" if k in FIXED_COLUMNS else k for k in keys if sweeps[k].is_swept}
    levels = product(*({repr(level): level for level in sweeps[key]}.values() for key in keys))
    return [
        Method(name, dict(zip(keys, level, strict=True)), columns)
        for level in islice(levels, MAX_METHODS + 1)  # the caller reports the excess
    ]
