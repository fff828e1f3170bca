"""Adapters that call the functions of a custom study, and tables of their results."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from simstat import usercode
from simstat.core.cell import Block, Cell, Method
from simstat.core.kind import CallSpec
from simstat.core.rows import TableParts
from simstat.core.values import CallResults, InvalidReturnError
from simstat.studies.custom import return_values
from simstat.studies.custom.arguments import (
    TRUTH_METHOD,
    get_available_arguments,
    get_method_arguments,
    get_stream_name,
)
from simstat.studies.custom.packed_results import pack_result, unpack_arrays
from simstat.studies.custom.program import UserProgram
from simstat.studies.custom.replication_table import MethodBlock, build_replication_table
from simstat.studies.custom.signatures import Function, inspect_signature
from simstat.studies.custom.truth import find_estimands, get_block_truth
from simstat.usercode.loading import R_SUFFIXES
from simstat.usercode.r.functions import RFunction
from simstat.usercode.r.serialization import RObject
from simstat.usercode.r.step_results import convert_value
from simstat.usercode.runtime.data_copy import copy_data
from simstat.usercode.runtime.function_runner import describe_failure, flatten_result


class DroppedResultWarning(UserWarning):
    """A method returned an extra value that cannot be stored."""


def _warn_dropped_result(cause: str) -> None:
    """Call `showwarning` directly, so that user warning filters cannot hide the loss."""
    message = f"{cause}, so it is not stored. Return each number under a key of its own"
    warnings.showwarning(DroppedResultWarning(message), DroppedResultWarning, "", 0)


def create_calls(cell: Cell, program: UserProgram) -> CallSpec:
    """Return the `CallSpec` for the functions of `program` in `cell`."""
    generate = _bind_arguments(
        program.find_role_function("generate") or _generate_no_data, cell.settings["factors"], False
    )
    scoring_dependents: set[Method] = set()
    estimand_cache: list[list[str]] = []

    def bind_method(method: Method) -> Function:
        function = usercode.resolve_reference(program.references[method.name])
        if method.name in program.steps and isinstance(function, RFunction):
            users = (name for name, f in cell.facts["functions"].items() if method.name in f.steps)
            files = (program.references[name].rpartition(":")[0] for name in users)
            function = function.as_step(not all(file.endswith(R_SUFFIXES) for file in files))
        return _bind_arguments(function, get_available_arguments(cell, method))

    def extract_values(method: Method, result: Any, data: Any, size: int | None) -> Any:
        def get_estimands() -> list[str] | None:
            """Return the estimands. Call lazily: it makes `method` depend on `truth`."""
            if method == TRUTH_METHOD:
                return None
            scoring_dependents.add(method)
            if not estimand_cache:
                estimand_cache.append(find_estimands(cell, program, data, size))
            return estimand_cache[0]

        if result is None:
            raise InvalidReturnError("is None")
        values = return_values.normalise_result(
            result, get_estimands, size, None if method == TRUTH_METHOD else _warn_dropped_result
        )
        if size and method != TRUTH_METHOD:
            return_values.validate_batch_result(flatten_result(values), get_estimands)
        return values if size else pack_result(values, get_estimands)

    return CallSpec(
        None,
        bind_method,
        generate,
        partial(get_stream_name, cell),
        extract_values,
        scoring_dependents,
    )


def _generate_no_data() -> None:
    pass


def _bind_arguments(
    function: Function, available_arguments: Mapping[str, Any], pass_data: bool = True
) -> Function:
    """Return a function of (data, rng, size, steps) that passes on what `function` accepts."""
    function_signature = inspect_signature(function)
    bound_arguments = function_signature.select_arguments(available_arguments)
    pass_rng = function_signature.accepts_argument("rng")
    pass_data = pass_data and function_signature.accepts_argument("data")
    pass_size = function_signature.accepts_argument("size")
    is_python = not isinstance(function, RFunction)
    # Copy mutable arguments, so that one call cannot change them for the next.
    needs_copy = not all(
        isinstance(value, int | float | str | None) for value in bound_arguments.values()
    )

    def call_function(
        data: Any, rng: np.random.Generator, size: int | None = None, steps: Mapping[str, Any] = {}
    ) -> Any:
        call_arguments = copy_data(bound_arguments) if needs_copy else bound_arguments.copy()
        if pass_data:
            call_arguments["data"] = data
        if pass_rng:
            call_arguments["rng"] = rng
        if size and pass_size:
            call_arguments["size"] = size
        for name, result in steps.items():
            call_arguments[name] = (
                convert_value(result.description)
                if is_python and type(result) is RObject
                else result
            )
        return function(**call_arguments)

    return call_function


def build_call_tables(
    block: Block, cell_truth: TableParts, get_call_results: Callable[[Method], CallResults]
) -> list[Any]:
    """Return the replication table of `block` for each method of its cell.

    `cell_truth` has the true values, unless they vary by replication.
    """
    cell = block.cell
    truth = get_block_truth(block, cell_truth, get_call_results)
    estimands = [name for name in truth if name is not None]
    tables = []
    for method in cell.methods:
        call_results, failures = get_call_results(method), {}
        try:
            groups = return_values.group_by_estimand(
                unpack_arrays(call_results.arrays) or {(): np.full(block.size, np.nan)}, estimands
            )
        except InvalidReturnError as error:
            groups, failures = {None: {}}, dict.fromkeys(range(block.size), describe_failure(error))
        method_block = MethodBlock(
            block,
            groups,
            truth,
            call_results.total_seconds,
            {**failures, **call_results.failures},
            call_results.warnings,
        )
        tables.append(
            build_replication_table(
                [method_block], {*cell.settings["factors"], *get_method_arguments(method)}
            )
        )
    return tables
