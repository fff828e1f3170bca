"""Solvers on simulated problems: median errors and breakdown rates.

A breakdown ranks as the largest possible error. A median over successes only would favour
a solver that succeeds only on the easiest problems.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from simstat.core.cell import Array, Block, Cell, Method, MethodGroup, RowKey
from simstat.core.kind import Simulator
from simstat.core.rows import Accumulators, CellSummary, Instability, Row
from simstat.core.values import BlockValues, CallResults, Quantity
from simstat.inference.measure import FAILURE_RATE
from simstat.inference.series import SeriesAccumulatorFactory
from simstat.numerics.accuracy import LeastSquaresBatch, compute_forward_errors
from simstat.studies.solvers.measures import ERROR_MEASURES, MEASURES
from simstat.studies.solvers.problems import (
    augment_with_penalty,
    choose_batch_size,
    compute_condition_number,
    create_problem_sampler,
)
from simstat.studies.solvers.solver_runs import (
    SolverRun,
    build_solver_values,
    compute_solver_measures,
    compute_timings,
    convert_call_results,
    get_built_in_solver,
    run_solver,
)

# Replaces an infinite error, which a `Series` would exclude. Its fourth power is finite.
BREAKDOWN_SENTINEL = 1e70

_FAILURE_SERIES = partial(SeriesAccumulatorFactory, measures=[FAILURE_RATE], max_retained=0)


def iter_problem_batches(block: Block) -> Iterator[tuple[Array, Array]]:
    """Yield X (R, n, p) and y (R, n) for consecutive batches of `block`, as solvers get them."""
    settings, rng = block.cell.settings, block.create_rng()
    draw_batch = create_problem_sampler(settings)
    batch_size = choose_batch_size(settings["n"], settings["p"])
    for start in range(0, block.size, batch_size):
        x, y = draw_batch(rng, min(batch_size, block.size - start))
        x, y = augment_with_penalty(x, y, settings["lambda"])
        yield (
            x.astype(settings["precision"], copy=False),
            y.astype(settings["precision"], copy=False),
        )


def create_simulator(cell: Cell) -> Simulator:
    """Return the simulator that runs each solver on the random problems of `cell`."""
    p, dtype = cell.settings["p"], np.dtype(cell.settings["precision"])

    def simulate_block(
        block: Block,
        method_groups: Sequence[MethodGroup],
        get_call_results: Callable[[Method], CallResults],
    ) -> Iterator[BlockValues]:
        methods = [method for (method,) in method_groups]
        solve_functions = {
            method: partial(solver.solve, **method.settings)
            for method in methods
            if (solver := get_built_in_solver(method))
        }
        for solve in solve_functions.values():  # warm up, to exclude import and compilation time
            run_solver(solve, np.ones((1, 3, 1), dtype), np.ones((1, 3), dtype), 1)
        runs = {
            method: []
            if method in solve_functions
            else [convert_call_results(get_call_results(method), p)]
            for method in methods
        }
        batch_values: dict[Method, list[dict[str, Array]]] = {method: [] for method in methods}
        start = 0
        for x, y in iter_problem_batches(block):
            for method, solve in solve_functions.items():
                runs[method].append(run_solver(solve, x, y, p))
            systems = LeastSquaresBatch(x, y)
            exact_solutions = systems.compute_exact_solutions()
            for method in methods:
                run = runs[method][-1]
                w = run.w if method in solve_functions else run.w[start : start + len(y)]
                errors = (
                    compute_forward_errors(w, exact_solutions),
                    systems.estimate_backward_errors(w),
                )
                batch_values[method].append(
                    {"errors": np.array(errors), **compute_solver_measures(method, run, x)}
                )
            start += len(y)
        return (_build_values(m.key, batch_values[m], runs[m]) for m in methods)

    return simulate_block


def _build_values(
    key: RowKey, batch_values: Sequence[Mapping[str, Array]], runs: Sequence[SolverRun]
) -> BlockValues:
    quantities = {}
    for name in batch_values[0]:
        values = np.concatenate([batch[name] for batch in batch_values], axis=-1)
        measures = ERROR_MEASURES if name == "errors" else [MEASURES[name]]
        create_factory = partial(SeriesAccumulatorFactory, measures=measures)
        quantities[name] = Quantity(
            create_factory, [key], np.fmin(values, BREAKDOWN_SENTINEL)[None]
        )
    failure_mask = np.concatenate([run.failure_reasons != "" for run in runs])
    breakdowns = Quantity(_FAILURE_SERIES, [key], failure_mask[None])
    quantities = {"errors": quantities["errors"], "breakdowns": breakdowns} | quantities
    return build_solver_values(key, quantities, runs)


def summarise_cell(
    cell: Cell, outcomes: Mapping[MethodGroup, Accumulators], rows: Sequence[Row]
) -> CellSummary:
    """Adjust `rows` for breakdowns, and add timings and the condition number as details."""
    details = {
        "timings": compute_timings(outcomes),
        "conditions": [{"kappa": compute_condition_number(cell.settings)}],
    }
    return CellSummary(list(_adjust_for_breakdowns(outcomes, rows)), details)


def _adjust_for_breakdowns(
    outcomes: Mapping[MethodGroup, Accumulators], rows: Sequence[Row]
) -> Iterator[Row]:
    """Yield `rows` with breakdown counts, and NaN for values based on `BREAKDOWN_SENTINEL`."""
    outcome_by_key = {repr(method.key): outcome for (method,), outcome in outcomes.items()}
    unpaired_rows = {(repr(row.key), row.measure): row for row in rows if row.reference is None}
    for row in rows:
        if row.measure == FAILURE_RATE.name:
            yield row
            continue
        operands = [
            unpaired_rows[repr(key), row.measure] for key in (row.key, row.reference) if key
        ]
        if any(_is_sentinel_value(operand.estimate) for operand in operands):
            row = replace(row, estimate=math.nan, mcse=math.nan, low=math.nan, high=math.nan)
        elif any(_is_sentinel_value(operand.high) for operand in operands):
            low = row.low if row.reference is None else math.nan
            row = replace(
                row, mcse=math.nan, low=low, high=math.nan, instability=Instability("dominated")
            )
        operand_outcomes = [outcome_by_key[repr(operand.key)] for operand in operands]
        breakdown_count = int(
            np.any(
                [
                    outcome["errors"].retained_values[0, 0] == BREAKDOWN_SENTINEL
                    for outcome in operand_outcomes
                ],
                axis=0,
            ).sum()
        )
        failure_rate = max(outcome["breakdowns"].moments.mean[0, 0] for outcome in operand_outcomes)
        failure_count = max(
            breakdown_count, round(failure_rate * operand_outcomes[0]["errors"].total_count)
        )
        yield replace(row, replications=row.replications - breakdown_count, failures=failure_count)


def _is_sentinel_value(value: float) -> bool:
    """Return whether `value` derives from `BREAKDOWN_SENTINEL`.

    The median of an even number of errors may be half the sentinel.
    """
    return value >= BREAKDOWN_SENTINEL / 2
