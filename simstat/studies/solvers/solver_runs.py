"""Runs one solver on a batch of problems, recording its CPU time and breakdowns."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from simstat.core.cell import Array, Method, MethodGroup, RowKey
from simstat.core.rows import Accumulators, TableParts
from simstat.core.values import WARNING_PREFIX, BlockValues, CallResults, Quantity
from simstat.inference.counts import SumAccumulator
from simstat.numerics.accuracy import compute_orthogonality_loss
from simstat.numerics.iterative_solvers import IterativeSolution
from simstat.numerics.lapack import BreakdownError
from simstat.numerics.least_squares import SOLVERS, Solver
from simstat.studies.solvers.measures import ITERATIONS, ORTHOGONALITY_LOSS

NOT_FINITE_REASON = "the solution is not finite"


@dataclass(frozen=True)
class SolverRun:
    """The results of one solver on R problems."""

    w: Array  # (R, p); NaN where the solver broke down
    failure_reasons: Array  # (R,); "" where the solver succeeded
    cpu_seconds: float  # total for all R problems
    iteration_counts: Array  # (R,); NaN unless an iterative solver converged
    warning_masks: Mapping[str, Array] = field(default_factory=dict)  # of user code, by message


def get_built_in_solver(method: Method) -> Solver | None:
    """Return the solver of `method`, or None if it is user code, which may have a built-in name."""
    return None if "code" in method.settings else SOLVERS[method.name]


@np.errstate(all="ignore")
def run_solver(
    solve: Callable[[Array, Array], Any], xs: Iterable[Array], ys: Array, p: int
) -> SolverRun:
    """Apply `solve` to each matrix of `xs` and response of `ys` (R, n).

    `p` is the number of coefficients. A breakdown or a non-finite solution gives a row of
    NaN and a failure reason.
    """
    w, failure_reasons = np.full((len(ys), p), np.nan), np.full(len(ys), "", object)
    iteration_counts = np.full(len(ys), np.nan)
    start_time = time.process_time()
    for index, (x, y) in enumerate(zip(xs, ys, strict=True)):
        try:
            solution = solve(x, y)
        except BreakdownError as breakdown:
            failure_reasons[index] = str(breakdown)
            continue
        if isinstance(solution, IterativeSolution):
            solution, iteration_counts[index] = solution
        w[index] = solution
    cpu_seconds = time.process_time() - start_time
    _mark_non_finite(w, failure_reasons)
    iteration_counts[failure_reasons != ""] = np.nan
    return SolverRun(w, failure_reasons, cpu_seconds, iteration_counts)


def convert_call_results(call_results: CallResults, p: int) -> SolverRun:
    """Return the run of a user's solver, whose calls each returned `p` weights or failed."""
    w = call_results.to_array(p).copy()
    failure_reasons = np.array([call_results.failures.get(i, "") for i in range(len(w))], object)
    _mark_non_finite(w, failure_reasons)
    warning_masks = {
        reason: mask
        for reason, mask in call_results.build_failure_masks().items()
        if reason.startswith(WARNING_PREFIX)
    }
    seconds, iteration_counts = float(call_results.seconds.sum()), np.full(len(w), np.nan)
    return SolverRun(w, failure_reasons, seconds, iteration_counts, warning_masks)


def _mark_non_finite(w: Array, failure_reasons: Array) -> None:
    """Set each non-finite row of `w` to NaN and give it a failure reason, in place."""
    failure_mask = ~np.isfinite(w).all(axis=1)
    w[failure_mask] = np.nan
    failure_reasons[failure_mask & (failure_reasons == "")] = NOT_FINITE_REASON


@np.errstate(all="ignore")
def compute_solver_measures(
    method: Method, run: SolverRun, xs: Iterable[Array]
) -> dict[str, Array]:
    """Return the values (R,) of the measures that only some solvers have; NaN at a breakdown.

    `xs` are the matrices of `run`. They are factored again, so that forming Q is not timed.
    """
    solver, values = get_built_in_solver(method), {}
    if solver and solver.compute_q:
        losses = (
            np.nan if reason else compute_orthogonality_loss(solver.compute_q(x))
            for x, reason in zip(xs, run.failure_reasons, strict=True)
        )
        values[ORTHOGONALITY_LOSS.name] = np.fromiter(losses, float)
    if solver and solver.is_iterative:
        values[ITERATIONS.name] = run.iteration_counts
    return values


def build_solver_values(
    key: RowKey, quantities: Mapping[str, Quantity], runs: Sequence[SolverRun], **accumulators: Any
) -> BlockValues:
    """Return a solver's values for a block, with the failure reasons and time of `runs`."""
    reasons = np.concatenate([run.failure_reasons for run in runs])
    failure_masks = {reason: reasons == reason for reason in dict.fromkeys(reasons) if reason}
    if any(run.warning_masks for run in runs):
        (user_run,) = runs  # the calls of a block are one run
        failure_masks |= user_run.warning_masks
    timing_accumulators = {
        "seconds": SumAccumulator(sum(run.cpu_seconds for run in runs)),
        "solves": SumAccumulator(len(reasons)),
    }
    return BlockValues(quantities, [(key, failure_masks)], timing_accumulators | accumulators)


def compute_timings(outcomes: Mapping[MethodGroup, Accumulators]) -> TableParts:
    """Return each method's mean CPU seconds per solve."""
    return [
        {**method.key, "seconds": outcome["seconds"].total / outcome["solves"].total}
        for (method,), outcome in outcomes.items()
    ]
