"""True values, per replication or per cell. A cell's `truth` may itself be a simulation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from simstat import usercode
from simstat.core.cell import Array, Block, Cell, Method
from simstat.core.errors import SimstatError
from simstat.core.hashing import hash_json
from simstat.core.rows import Row, TableParts
from simstat.core.values import ArraysByPath, CallResults
from simstat.studies.custom.arguments import TRUTH_METHOD, get_stream_name
from simstat.studies.custom.packed_results import unpack_arrays
from simstat.studies.custom.program import UserProgram
from simstat.studies.custom.return_values import normalise_result
from simstat.studies.custom.signatures import Function, inspect_signature
from simstat.usercode.error_locations import format_label_suffix
from simstat.usercode.fingerprint.components import hash_references
from simstat.usercode.fingerprint.dependency_graph import DependencyHasher
from simstat.usercode.rng.streams import patch_entropy_source
from simstat.usercode.runtime.data_copy import copy_data
from simstat.usercode.runtime.function_runner import flatten_result, stack_results

TRUE_VALUES = "true_values"  # key of the details table with `estimand`, `value` and `mcse`
TRUTH_DRAW_COUNT = 10  # calls averaged for a simulated truth
# Relative to the MCSE of the bias. An error of this size inflates any MCSE by about 5%, so it is
# added only to the measures that it shifts directly.
MAX_TRUTH_ERROR_RATIO = 1 / 3
_SHIFTED_MEASURES = ("bias", "median_error", "relative_bias")


@lru_cache(maxsize=1)
def _hash_truth(reference: str, truth: Function) -> DependencyHasher:
    """Hash `reference` once for all cells. `truth` is a new object after each import."""
    return hash_references([reference])


def _create_truth_sampler(
    cell: Cell, program: UserProgram, **extra_arguments: Any
) -> Callable[[int], Any]:
    """Return a function that calls `truth` on the random stream with a given index."""
    truth = program.find_role_function("truth")
    assert truth is not None
    stream_name = hash_json(cell.stream_id, "truth", get_stream_name(cell, TRUTH_METHOD))
    streams = _hash_truth(program.roles["truth"], truth).create_streams(stream_name)

    def draw_truth(index: int) -> Any:
        streams.seed_call(streams.begin_batch(index, 1)[0])
        available_arguments = {
            **copy_data({**cell.settings["factors"], **extra_arguments}),
            "rng": streams.rng,
        }
        try:
            with patch_entropy_source():
                result = truth(**inspect_signature(truth).select_arguments(available_arguments))
            return normalise_result(result, lambda: None, extra_arguments.get("size"))
        except (Exception, SystemExit) as error:
            raise usercode.build_fatal_error("truth", cell.labels, error) from error
        finally:
            streams.finish_batch()

    return draw_truth


def find_estimands(cell: Cell, program: UserProgram, data: Any, size: int | None) -> list[str]:
    """Return the keys of the result of `truth`, or an empty list if it is no mapping."""
    if "truth" not in program.roles:
        return []
    batch_arguments = {"size": size} if size else {}
    extra_arguments = {"data": data, **batch_arguments} if cell.facts["truth_varies"] else {}
    result = _create_truth_sampler(cell, program, **extra_arguments)(0)
    return list(result) if type(result) is dict else []


def probe_truth(cell: Cell, program: UserProgram) -> Any:
    """Return one result of a `truth` that does not vary by replication, for verification."""
    return _create_truth_sampler(cell, program)(0)


def compute_cell_truth(cell: Cell, program: UserProgram) -> TableParts:
    """Return the true value and its MCSE for each estimand of `cell`.

    The result is empty if there is no `truth`, or if it varies by replication. A `truth` that
    returns None marks the value as unknown in this cell.
    """
    if "truth" not in program.roles or cell.facts["truth_varies"]:
        return []
    draw_truth = _create_truth_sampler(cell, program)
    draws = [draw_truth(0), draw_truth(1)]
    first, second = (list(flatten_result(result).values()) for result in draws)
    if is_simulated := not np.array_equal(first, second, equal_nan=True):
        draws += map(draw_truth, range(2, TRUTH_DRAW_COUNT))
    return [
        {
            "estimand": name,
            "value": float(values.mean() if is_simulated else values[0]),
            "mcse": float(values.std(ddof=1)) / math.sqrt(TRUTH_DRAW_COUNT)
            if is_simulated
            else 0.0,
        }
        for name, values in _key_by_estimand(stack_results(draws), np.isinf, None).items()
    ]


def get_block_truth(
    block: Block, cell_truth: TableParts, get_call_results: Callable[[Method], CallResults]
) -> dict[str | None, Array]:
    """Return the true values of `block` by estimand: per replication, or else per cell."""
    if block.cell.facts["truth_varies"]:
        return _key_by_estimand(
            unpack_arrays(get_call_results(TRUTH_METHOD).arrays),
            lambda v: ~np.isfinite(v),
            block.start,
        )
    return {record["estimand"]: np.array(record["value"]) for record in cell_truth} or {
        None: np.array(np.nan)
    }


def _key_by_estimand(
    values_by_path: ArraysByPath, mask_invalid: Callable[[Array], Array], start: int | None
) -> dict[str | None, Array]:
    """Return `values_by_path` by estimand. Raise an error on invalid or nested values."""
    for path, values in values_by_path.items():
        if (is_invalid := mask_invalid(values)).any() or path[1:]:
            location = (
                "" if start is None else f" in replication {start + int(np.argmax(is_invalid)) + 1}"
            )
            estimand_suffix = f" for {path[0]}" if path else ""
            rule = "truth() must give a finite number, or one for each estimand"
            raise SimstatError(f"{rule};{location} it did not{estimand_suffix}.")
    return {path[0] if path else None: values for path, values in values_by_path.items()}


def add_truth_error(cell: Cell, rows: Sequence[Row], cell_truth: TableParts) -> list[Row]:
    """Return `rows` with the Monte Carlo error of a simulated truth added to their MCSEs.

    Raise `SimstatError` if it exceeds `MAX_TRUTH_ERROR_RATIO` times the MCSE of a bias.
    """
    simulated_truths = {record["estimand"]: record for record in cell_truth if record["mcse"] > 0}
    adjusted_rows = []
    for row in rows:
        record = simulated_truths.get(row.key.get("estimand"), simulated_truths.get(None))
        if record and row.measure in _SHIFTED_MEASURES and row.reference is None and row.mcse > 0:
            error = record["mcse"] / (abs(record["value"]) if row.measure == "relative_bias" else 1)
            if row.measure == "bias" and error > MAX_TRUTH_ERROR_RATIO * row.mcse:
                raise _create_imprecise_truth_error(cell, row, error)
            row = _inflate_mcse(row, math.hypot(row.mcse, error) / row.mcse)
        adjusted_rows.append(row)
    return adjusted_rows


def _inflate_mcse(row: Row, factor: float) -> Row:
    """Return `row` with its MCSE, interval and test rescaled by `factor`."""
    low, high = (row.estimate + factor * (limit - row.estimate) for limit in (row.low, row.high))
    test = row.p_value and partial(_compute_rescaled_p_value, row.p_value, row.estimate, factor)
    return replace(row, mcse=factor * row.mcse, low=low, high=high, p_value=test)


def _compute_rescaled_p_value(
    test: Callable[[float], float], estimate: float, factor: float, theory: float
) -> float:
    return test(estimate + (theory - estimate) / factor)


def _create_imprecise_truth_error(cell: Cell, row: Row, error: float) -> SimstatError:
    draw_multiplier = 10 ** math.ceil(
        math.log10(2 * (error / (MAX_TRUTH_ERROR_RATIO * row.mcse)) ** 2)
    )
    return SimstatError(
        f"truth() is itself simulated, and is too imprecise{format_label_suffix(cell.labels)}: "
        f"the mean of {TRUTH_DRAW_COUNT} calls has a Monte Carlo error of {error:.2g}, and the "
        f"bias of {row.key['method']} has an MCSE of {row.mcse:.2g}. Let it draw "
        f"{draw_multiplier:,} times as much, or return the exact value. If each data set has its "
        "own true value, let it take `data`. The methods' replications stay cached."
    )
