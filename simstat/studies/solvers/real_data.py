"""Solvers on a user's table, compared with its exact fit.

The problem consists of the table's values in the cell's precision, with exact powers.
Rounding the powers is therefore part of a solver's error, as it is in practice.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from simstat.core.cell import Array, Block, Cell, Method, MethodGroup, RowKey
from simstat.core.kind import Simulator, Source
from simstat.core.rows import Accumulators, CellSummary, Row, TableParts
from simstat.core.values import BlockValues, CallResults, Quantity
from simstat.data import table_source
from simstat.data.dataset import Dataset, Term
from simstat.inference.counts import FirstValueAccumulator
from simstat.inference.measure import Measure
from simstat.inference.series import SeriesAccumulatorFactory
from simstat.numerics.accuracy import (
    compute_backward_errors,
    compute_forward_errors,
    count_correct_digits,
)
from simstat.numerics.exact_fit import ExactFit, compute_exact_fit
from simstat.numerics.lapack import BreakdownError
from simstat.numerics.least_squares import SOLVERS
from simstat.studies.solvers.problems import augment_with_penalty
from simstat.studies.solvers.solver_runs import (
    SolverRun,
    build_solver_values,
    compute_solver_measures,
    compute_timings,
    convert_call_results,
    get_built_in_solver,
    run_solver,
)

_MEASURE_NAMES = ("correct_digits", "forward_error", "backward_error", "failure_rate")


def load_source(spec: Mapping[str, Any]) -> Source:
    """Load the table, and record its largest absolute value and that value's column."""
    source = table_source.load_source(spec)
    data = source.content
    max_magnitudes = [*np.maximum(data.x.max(axis=0), -data.x.min(axis=0)), np.abs(data.y).max()]
    largest_value = [
        (*data.names, spec["response"])[np.argmax(max_magnitudes)],
        float(max(max_magnitudes)),
    ]
    return replace(source, facts={**source.facts, "largest_value": largest_value})


class _TableProblem(NamedTuple):
    """The problem of one cell: its terms are the `(column, power)` pairs `powers` of `x`."""

    x: Array
    y: Array
    powers: list[tuple[int, int]]
    term_names: list[str]


def _build_problem(cell: Cell, data: Dataset) -> _TableProblem:
    dtype, has_intercept = np.dtype(cell.settings["precision"]), cell.settings["intercept"]
    x, y = data.x.astype(dtype, copy=False), data.y.astype(dtype, copy=False)
    terms = [Term("intercept", 0, 0)] if has_intercept else []
    terms += data.list_terms(cell.settings["data"]["degree"])
    powers = [(term.column, term.power) for term in terms]
    if penalty := cell.settings["lambda"]:
        # The penalty rows are not powers of a column, so the rounded powers define the problem.
        x, y = augment_with_penalty(_build_design_matrix(x, powers), y, penalty, has_intercept)
        x, y = x.astype(dtype), y.astype(dtype)
        powers = [(column, 1) for column in range(len(terms))]
    return _TableProblem(x, y, powers, [term.name for term in terms])


@np.errstate(all="ignore")
def build_rounded_problem(cell: Cell, data: Dataset) -> tuple[Array, Array]:
    """Return the design matrix and the response of `cell`, rounded to its precision."""
    x, y, powers, _ = _build_problem(cell, data)
    return _build_design_matrix(x, powers).astype(x.dtype, copy=False), y


def create_simulator(cell: Cell, data: Dataset) -> Simulator:
    """Return the simulator that fits `data` with each solver and with exact arithmetic."""
    x, y, powers, term_names = _build_problem(cell, data)

    @np.errstate(all="ignore")
    def simulate_block(
        block: Block,
        method_groups: Sequence[MethodGroup],
        get_call_results: Callable[[Method], CallResults],
    ) -> list[BlockValues]:
        fit, design = compute_exact_fit(x, y, powers), _build_design_matrix(x, powers)
        if cell.settings["lambda"]:  # the standard errors of least squares do not hold for ridge
            fit = replace(fit, se=np.full(len(powers), np.nan), residual_sd=np.nan)
        methods = [method for (method,) in method_groups]
        runs = [
            _time_solver(_create_solve_function(method, x, powers, design), x, y, len(powers))
            if get_built_in_solver(method)
            else convert_call_results(get_call_results(method), len(powers))
            for method in methods
        ]
        backward_errors = compute_backward_errors(design, y, np.concatenate([r.w for r in runs]))
        rounded_design = design.astype(x.dtype, copy=False)
        return [
            _build_values(
                method.key, term_names, fit, run, backward_error,
                compute_solver_measures(method, run, [rounded_design]),
            )
            for method, run, backward_error in zip(methods, runs, backward_errors, strict=True)
        ]  # fmt: skip

    return simulate_block


def _build_values(
    key: RowKey,
    term_names: list[str],
    fit: ExactFit,
    run: SolverRun,
    backward_error: float,
    solver_measures: Mapping[str, Array],
) -> BlockValues:
    """Return the errors and coefficients of one solver's `run`, relative to the exact `fit`."""
    w = run.w[0]
    has_failed, digits = np.isnan(w[0]), count_correct_digits(w, fit.w, fit.coefficient_scales)
    errors = [digits.min(), compute_forward_errors(run.w, fit.w[None])[0], backward_error]
    values = [
        *zip(_MEASURE_NAMES, [*np.where(has_failed, np.nan, errors), has_failed], strict=True),
        *((name, value) for name, (value,) in solver_measures.items()),
    ]
    quantities = {
        name: Quantity(
            partial(SeriesAccumulatorFactory, measures=[Measure(name, name)]),
            [key],
            np.array([[value]]),
        )
        for name, value in values
    }
    # The standard errors are those of the exact fit, so they apply only to estimates close to it.
    se = np.where((digits >= 2) | (np.abs(w - fit.w[0]) <= fit.se / 10), fit.se, np.nan)
    solver_details = {
        "coefficients": [{**key, "term": term_names, "estimate": w, "se": se}],
        "digits": [] if has_failed else [{**key, "term": term_names, "digits": digits}],
    }
    return build_solver_values(
        key,
        quantities,
        [run],
        details=FirstValueAccumulator(solver_details),
        exact=FirstValueAccumulator(_build_exact_fit_details(term_names, fit)),
    )


def _build_design_matrix(x: Array, powers: Sequence[tuple[int, int]]) -> Array:
    """Return the `(column, power)` terms of `x` as a column-major float64 matrix."""
    design = np.empty((len(x), len(powers)), order="F")
    for j, (column, power) in enumerate(powers):
        np.power(x[:, column], power, out=design[:, j], dtype=float)
    return design


def _create_solve_function(
    method: Method, x: Array, powers: Sequence[tuple[int, int]], design: Array
) -> Callable[[Array, Array], Array]:
    """Return the solve function of `method`.

    A solver that does not compute the powers from `x` gets `design` rounded to the precision
    of `x`, as a library would.
    """
    solver = SOLVERS[method.name]
    if solver.solve_polynomial:
        return partial(solver.solve_polynomial, terms=powers)
    rounded_design = design.astype(x.dtype, copy=False)
    is_finite = np.isfinite(rounded_design).all()

    def solve_rounded_design(_: Array, y: Array) -> Array:
        if not is_finite:
            raise BreakdownError(f"the powers overflow in {x.dtype}")
        return solver.solve(rounded_design, y, **method.settings)

    return solve_rounded_design


def _time_solver(solve: Callable[[Array, Array], Array], x: Array, y: Array, p: int) -> SolverRun:
    """Return the fastest of several runs of `solve`, since the first may load code.

    A table of 10⁷ or more values is solved once.
    """
    if (value_count := len(x) * p) >= 10**7:
        return run_solver(solve, [x], y[None], p)
    run_count = 10 if value_count < 10**5 else 2
    return min(
        (run_solver(solve, [x], y[None], p) for _ in range(run_count)),
        key=lambda run: run.cpu_seconds,
    )


def _build_exact_fit_details(term_names: list[str], fit: ExactFit) -> dict[str, TableParts]:
    is_dependent = [j in fit.dependent_terms for j in range(len(term_names))]
    return {
        "exact": [
            {"term": term_names, "coefficient": fit.w[0], "se": fit.se, "dependent": is_dependent}
        ],
        "fit": [
            {
                "terms": len(term_names),
                "rank": len(term_names) - len(fit.dependent_terms),
                "scaled_condition": fit.condition_number,
                "residual_sd": fit.residual_sd,
            }
        ],
    }


def summarise_cell(
    cell: Cell, outcomes: Mapping[MethodGroup, Accumulators], rows: Sequence[Row]
) -> CellSummary:
    """Return `rows` with the coefficients, exact fit and timings as details."""
    details = {
        name: [part for outcome in outcomes.values() for part in outcome["details"].value[name]]
        for name in ("coefficients", "digits")
    }
    exact_details = next(iter(outcomes.values()))["exact"].value
    return CellSummary(rows, {**details, **exact_details, "timings": compute_timings(outcomes)})
