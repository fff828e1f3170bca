"""Adding and removing working-set columns, with updates of the Hessian factor and screen."""

import math

from simstat.core.cell import Array
from simstat.numerics.compiler.size_pipeline import jit_optimize_size
from simstat.numerics.working_set.hessian_factor import (
    ENTRY_BATCH_SIZE,
    HessianFactor,
    append_column,
    compute_batch_products,
    refactorise_hessian,
    remove_column,
)
from simstat.numerics.working_set.iterate import Iterate
from simstat.numerics.working_set.screen import Screen, select_worst_violator


@jit_optimize_size
def add_violators(
    iterate: Iterate,
    hessian: HessianFactor,
    screen: Screen,
    violator_count: int,
    is_converged: bool,
) -> bool:
    """Add the largest violators to the working set. Return whether any was added.

    Adding all could far exceed the solution's support. A column in the span of the working
    set enters only if `is_converged`, and then alone. So a duplicate stays out of the lasso,
    and a necessary column displaces another.
    """
    scalars, initial_count = iterate.scalars, iterate.scalars.active_count
    entering_count = (
        min(violator_count, max(4, initial_count // 2)) if scalars.l1 > 0.0 else violator_count
    )
    if scalars.l1 == 0.0 or (
        scalars.l2 > 0.0 and entering_count > 8 + min(initial_count, len(iterate.y)) // 4
    ):
        hessian.scalars.is_valid = False  # refactorising is cheaper than this many updates
    # The lasso needs a factor for the span test.
    elif scalars.l2 == 0.0 and not hessian.scalars.is_valid:
        refactorise_hessian(hessian, iterate)
    for index in range(entering_count if scalars.l1 > 0.0 else 0):
        select_worst_violator(screen, iterate, index, violator_count)
    for index in range(entering_count):
        if index % ENTRY_BATCH_SIZE == 0:
            compute_batch_products(
                hessian,
                iterate,
                screen.candidates[index : min(index + ENTRY_BATCH_SIZE, entering_count)],
            )
        k = scalars.active_count
        j = screen.candidates[index]
        correlation = screen.correlations[index]
        iterate.working_set[k] = j
        iterate.w[k] = 0.0
        iterate.active_norms[k] = iterate.column_norms[j]
        iterate.signs[k] = math.copysign(1.0, correlation) if scalars.l1 > 0.0 else 0.0
        iterate.kkt_residuals[k] = correlation - scalars.l1 * iterate.signs[k]
        is_independent = append_column(hessian, iterate, k, index % ENTRY_BATCH_SIZE)
        if is_independent or (is_converged and k == initial_count):
            scalars.active_count = k + 1
            scalars.stable_level_count = 0
            screen.inactive_norms[j] = 0.0
            if not is_independent:
                break
    return scalars.active_count > initial_count


@jit_optimize_size
def remove_zero_columns(
    iterate: Iterate, hessian: HessianFactor, screen: Screen, direction: Array
) -> bool:
    """Remove columns of weight 0, unless `direction` agrees with their signs.

    Return whether any was removed.
    """
    scalars, initial_count = iterate.scalars, iterate.scalars.active_count
    working_set = iterate.working_set
    w = iterate.w
    signs = iterate.signs
    kkt_residuals = iterate.kkt_residuals
    norms = iterate.active_norms
    for k in range(initial_count - 1, -1, -1):
        if w[k] == 0.0 and signs[k] != 0.0 and direction[k] * signs[k] <= 0.0:
            remove_column(hessian, iterate, k)
            scalars.active_count = scalars.active_count - 1
            scalars.stable_level_count = 0
            screen.inactive_norms[working_set[k]] = norms[k]
            for i in range(k, scalars.active_count):
                working_set[i], w[i], norms[i] = working_set[i + 1], w[i + 1], norms[i + 1]
                signs[i], kkt_residuals[i] = signs[i + 1], kkt_residuals[i + 1]
    return scalars.active_count < initial_count
