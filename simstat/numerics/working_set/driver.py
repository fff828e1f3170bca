"""Exact minimisers of  loss(Xw) + λ₁‖w‖₁ + ½λ₂‖w‖²  along decreasing penalties.

The loss is ½‖y − Xw‖², or the summed log loss. With the signs of the working set's weights
fixed, and all other weights at 0, the objective is smooth. So at each level:

1. extrapolate the weights from the previous levels;
2. add the columns that violate |xᵀ(y − μ)| ≤ λ₁;
3. take a Newton step, and remove any column whose weight reaches 0;
4. repeat from 2 until every column satisfies its optimality (KKT) condition.

Every step decreases the objective. Warm starts and approximate Hessians affect only the run
time: a level terminates only on the optimality conditions.
"""

from functools import lru_cache

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.jit import jit
from simstat.numerics.compiler.size_pipeline import jit_optimize_size, make_reference
from simstat.numerics.kernels import ZERO
from simstat.numerics.working_set.extrapolation import apply_warm_start, compute_lagrange_weights
from simstat.numerics.working_set.hessian_factor import (
    HessianFactor,
    allocate_hessian_factor,
    compute_newton_direction,
    estimate_excess_steps,
    estimate_factorisation_steps,
    invalidate_if_stale,
)
from simstat.numerics.working_set.iterate import (
    Iterate,
    allocate_iterate,
    compute_kkt_violation,
    load_problem,
    recompute_fit,
)
from simstat.numerics.working_set.line_search import (
    SearchState,
    allocate_search_state,
    run_line_search,
    update_direction,
)
from simstat.numerics.working_set.membership import add_violators, remove_zero_columns
from simstat.numerics.working_set.preconditioner import (
    Preconditioner,
    allocate_preconditioner,
    apply_preconditioner,
    estimate_leading_direction,
)
from simstat.numerics.working_set.screen import (
    Screen,
    allocate_screen,
    find_violators,
    reset_screen,
)

UNSOLVED = -1  # sentinel step count
MAX_NEWTON_STEPS = 1000  # per level
PRECONDITIONER_COLUMN_THRESHOLD = 48  # up to this count, a Hessian factor's cost is negligible
MIN_EXCESS_STEPS = 25  # preconditioned steps beyond a factor's cost, before switching to one
MAX_CACHED_ELEMENTS = 1 << 20  # scratch arrays are reused for problems up to this size
MAX_WARM_STEPS = 10  # after this many steps, a level is treated as a cold start

SolverState = tuple[Iterate, HessianFactor, Screen, SearchState, Preconditioner]


def minimise_path(
    rows: Array,
    penalties: Array,
    l1_ratio: float,
    *,
    logistic: bool = False,
    intercept: bool = False,
    max_steps: int = MAX_NEWTON_STEPS,
) -> tuple[Array, Array]:
    """Return weights (B, L, d) and step counts (B, L) for `rows` = [X y], (B, n, p + 1).

    `penalties` holds λ₁ + λ₂ > 0. With `intercept`, which is for log loss only, weight 0 is the
    intercept. A level that needs more than `max_steps` has the step count `UNSOLVED`.
    """
    problems = np.ascontiguousarray(rows.mT, float)  # no copy for cross-validation training sets
    n, d = rows.shape[1], rows.shape[2] - 1 + intercept
    l1, l2 = l1_ratio * penalties, (1 - l1_ratio) * penalties
    extrapolation_weights = compute_lagrange_weights(
        tuple(penalties.tolist()), l1_ratio == 1 and not logistic
    )

    def solve_batch(problems: Array, capacity: int) -> tuple[Array, Array]:
        shape = len(problems), len(penalties)
        path, step_counts = np.zeros((*shape, d)), np.zeros(shape, int)
        state = (_get_cached_state if n * d <= MAX_CACHED_ELEMENTS else _allocate_state)(
            n, d, capacity, logistic, intercept
        )
        _solve_paths_kernel(
            problems, l1, l2, extrapolation_weights, max_steps, path, step_counts, state
        )
        return path, step_counts

    path, step_counts = solve_batch(problems, capacity := min(d, n + max(n // 4, 32)))
    # Woodbury's identity cancels if λ₂ is tiny relative to the data, so retry those problems with
    # capacity for the primal factor. Squared error has a more robust fallback in `correction`.
    if (
        logistic
        and l2.any()
        and capacity < d
        and (needs_retry := (step_counts == UNSOLVED).any(axis=1)).any()
    ):
        path[needs_retry], step_counts[needs_retry] = solve_batch(problems[needs_retry], d)
    return path, step_counts


def _allocate_state(n: int, d: int, capacity: int, logistic: bool, intercept: bool) -> SolverState:
    iterate = allocate_iterate(n, d, logistic, intercept)
    return (
        iterate,
        allocate_hessian_factor(n, d, capacity),
        allocate_screen(n, d),
        allocate_search_state(n, d),
        allocate_preconditioner(n, d),
    )


_get_cached_state = lru_cache(maxsize=3)(_allocate_state)  # two fold sizes and the full data


@jit(_nrt=False)
def _solve_paths_kernel(
    problems: Array, l1: Array, l2: Array, extrapolation_weights: Array, max_steps: int,
    path: Array, step_counts: Array, state: SolverState,
) -> None:  # fmt: skip
    iterate, hessian = make_reference(state[0]), make_reference(state[1])
    screen, search = make_reference(state[2]), make_reference(state[3])
    scalars, preconditioner = iterate.scalars, make_reference(state[4])
    # The second level has a warm start.
    is_fine_grid = len(l1) > 1 and extrapolation_weights[1, 0, 0] != 0.0
    use_preconditioner = (
        is_fine_grid and l2[0] > 0.0 and len(iterate.columns) > PRECONDITIONER_COLUMN_THRESHOLD
    )
    for b in range(len(problems)):
        load_problem(iterate, problems[b])
        reset_screen(screen, iterate, l1[0] > 0.0)
        hessian.scalars.is_valid = False
        hessian.scalars.use_preconditioner = use_preconditioner
        hessian.scalars.excess_steps = 0.0
        if use_preconditioner:
            recompute_fit(iterate)
            estimate_leading_direction(preconditioner, iterate, screen.all_columns)
        for level in range(len(l1)):
            scalars.l1, scalars.l2 = l1[level], l2[level]
            apply_warm_start(iterate, path[b], level, extrapolation_weights[level])
            step_counts[b, level] = _solve_level(
                iterate, hessian, screen, search, preconditioner, max_steps
            )
            solution, working_set, w = path[b, level], iterate.working_set, iterate.w
            for k in range(scalars.active_count):
                solution[working_set[k]] = w[k]


@jit_optimize_size
def _solve_level(
    iterate: Iterate,
    hessian: HessianFactor,
    screen: Screen,
    search: SearchState,
    preconditioner: Preconditioner,
    max_steps: int,
) -> int:
    """Solve one level. Return the number of unblocked steps, or `UNSOLVED`."""
    step_count, steps_since_change, previous_violation = ZERO, ZERO, 0.0
    has_changed, is_blocked = True, False
    remove_zero_columns(iterate, hessian, screen, iterate.w)
    for iteration in range(max_steps + 4 * len(iterate.w)):
        violation = compute_kkt_violation(iterate, step_count)
        is_converged = violation == 0.0
        if is_converged or (has_changed and not is_blocked):
            violator_count = find_violators(screen, iterate)
            if is_converged and not violator_count:
                hessian.scalars.excess_steps = estimate_excess_steps(hessian, iterate, iteration)
                return step_count
            has_changed = violator_count > 0 and add_violators(
                iterate, hessian, screen, violator_count, is_converged
            )
        if step_count == max_steps:
            break
        excess_steps = estimate_excess_steps(hessian, iterate, iteration)
        if hessian.scalars.use_preconditioner and excess_steps > max(
            MIN_EXCESS_STEPS, estimate_factorisation_steps(iterate)
        ):
            hessian.scalars.use_preconditioner, has_changed = False, True
        steps_since_change = ZERO if has_changed else steps_since_change
        is_cold = iterate.scalars.is_cold_start == 1 or (
            step_count > MAX_WARM_STEPS and not hessian.scalars.use_preconditioner
        )
        invalidate_if_stale(
            hessian,
            iterate,
            steps_since_change >= 2,
            is_cold and not is_blocked and violation > 0.01 * previous_violation,
        )
        is_blocked = _take_newton_step(
            iterate, hessian, screen, search, preconditioner, steps_since_change == 0
        )
        if is_cold:  # long or many steps accumulate rounding error in η
            recompute_fit(iterate)
        has_changed, previous_violation = has_changed or is_blocked, violation
        step_count, steps_since_change = (
            (step_count, ZERO) if is_blocked else (step_count + 1, steps_since_change + 1)
        )
    return UNSOLVED


@jit_optimize_size
def _take_newton_step(
    iterate: Iterate,
    hessian: HessianFactor,
    screen: Screen,
    search: SearchState,
    preconditioner: Preconditioner,
    is_first: bool,
) -> bool:
    """Take one Newton step. Return True if it was blocked by a weight reaching 0.

    `is_first` marks the first step on the current working set.
    """
    use_conjugate = (
        hessian.scalars.is_valid + hessian.scalars.use_preconditioner > 0 and not is_first
    )
    needs_direction = True
    while needs_direction:  # a new column is removed if its direction contradicts its sign
        if hessian.scalars.use_preconditioner:
            apply_preconditioner(preconditioner, iterate, search.newton_direction)
        else:
            compute_newton_direction(hessian, iterate, search.newton_direction)
        needs_direction = is_first and remove_zero_columns(
            iterate, hessian, screen, search.newton_direction
        )
    update_direction(search, iterate, use_conjugate)
    return run_line_search(search, iterate) and remove_zero_columns(
        iterate, hessian, screen, iterate.w
    )
