"""User-defined measures: functions of one method's replications in one cell."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from simstat import usercode
from simstat.core.cell import Array, Cell, RowKey
from simstat.core.errors import SimstatError, suggest_names
from simstat.core.rows import Row
from simstat.inference.bootstrap import BootstrapStatistic, build_bootstrap_row
from simstat.inference.series import find_reference_pairs
from simstat.studies.custom.arguments import get_method_arguments
from simstat.studies.custom.performance import PerformanceAccumulator
from simstat.studies.custom.signatures import inspect_signature


def iter_user_measure_rows(
    cell: Cell, performances: Sequence[PerformanceAccumulator]
) -> Iterator[Row]:
    """Yield the rows of every user measure in `cell`.

    A method has no row for a measure whose required arguments it does not return.
    """
    estimand_results = [
        item
        for performance in (performances if cell.settings["measures"] else ())
        for item in performance.iter_estimand_results()
    ]
    for name, settings in cell.settings["measures"].items():
        function = usercode.resolve_reference(settings["code"])
        for keys, columns in estimand_results:
            yield from _iter_bootstrap_rows(cell, name, function, keys, columns)
        result_keys = {key for _, columns in estimand_results for key in columns}
        if result_keys - {"truth"}:  # otherwise every replication failed
            _validate_measure_arguments(cell, name, function, result_keys)


def _iter_bootstrap_rows(
    cell: Cell, name: str, function: Any, keys: Sequence[RowKey], columns: Mapping[str, Array]
) -> Iterator[Row]:
    """Yield the rows of the measure `name`: one per method, then the paired differences."""
    statistics = []
    for k, (key, method) in enumerate(zip(keys, cell.methods, strict=True)):
        arrays = {n: values[k] for n, values in columns.items() if not np.isnan(values[k]).all()}
        available_arguments = {
            **cell.settings.get("factors", {}),
            **get_method_arguments(method),
            **arrays,
        }
        measure_signature = inspect_signature(function)
        if measure_signature.select_arguments(arrays) and available_arguments.keys() >= set(
            measure_signature.required
        ):
            statistics.append(
                _create_bootstrap_statistic(
                    cell,
                    name,
                    key,
                    function,
                    measure_signature.select_arguments(available_arguments),
                    arrays,
                )
            )
    index_pairs = find_reference_pairs(
        [statistic.key for statistic in statistics], cell.reference
    ).tolist()
    for indices in (*([k] for k in range(len(statistics))), *index_pairs):
        selected = [statistics[k] for k in indices]
        # All rows use the same stream, so none depends on which other methods are present.
        yield build_bootstrap_row(
            name, selected, cell.create_rng("bootstrap"), len(selected[0].is_usable)
        )


def _create_bootstrap_statistic(
    cell: Cell,
    name: str,
    key: RowKey,
    function: Any,
    arguments: Mapping[str, Any],
    arrays: Mapping[str, Array],
) -> BootstrapStatistic:
    """Wrap `function` as a statistic of resampled replications of `arrays`."""
    used_arrays = {n: values for n, values in arrays.items() if n in arguments}

    @np.errstate(all="ignore")
    def evaluate_measure(indices: Array) -> float:
        try:
            value = function(**{**arguments, **{n: v[indices] for n, v in used_arrays.items()}})
            if np.size(value) != 1:
                raise ValueError(f"it must return one number, not {np.size(value):,}")
            return np.nan if value is None else float(np.asarray(value).item())
        except (Exception, SystemExit) as error:
            raise usercode.build_fatal_error(name, {**cell.labels, **key}, error) from error

    return BootstrapStatistic(
        key, np.isnan(list(used_arrays.values())).sum(axis=0) == 0, evaluate_measure
    )


def _validate_measure_arguments(
    cell: Cell, name: str, function: Any, result_keys: set[str]
) -> None:
    """Raise an error if `function` requires an unknown argument or takes no result."""
    settings = (key for method in cell.methods for key in get_method_arguments(method))
    valid_names = sorted({*result_keys, *cell.settings.get("factors", {}), *settings})
    for argument in inspect_signature(function).required:
        if argument not in valid_names:
            hint = suggest_names(argument, valid_names)
            raise SimstatError(f"{name}() takes '{argument}', which no method returns. {hint}")
    if not inspect_signature(function).select_arguments(dict.fromkeys(result_keys)):
        parameter_list = ", ".join(inspect.signature(function).parameters) or "nothing"
        raise SimstatError(
            f"{name}() takes {parameter_list}, and so no result. {suggest_names('', result_keys)}"
        )
