"""Newton's method for the likelihood, and for Firth's: the likelihood × √det(information).

Each kernel takes a batch `a` (R, d, n) of signed designs as defined in `steps`, and updates
`w` (R, d) in place.
"""

import math

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.blas import bind_fortran_routine
from simstat.numerics.compiler.jit import jit
from simstat.numerics.compiler.simd import LANE_COUNT, broadcast_scalar, view_vectors
from simstat.numerics.compiler.size_pipeline import jit_optimize_size
from simstat.numerics.gram import CHUNK_SIZE, LOWER, NO_TRANSPOSE, RIGHT, TRANSPOSE
from simstat.numerics.kernels import ZERO, combine_rows, jit_kernel, multiply_rows
from simstat.numerics.logistic.separation import COMPLETE_SEPARATION, FITTED, UNCONVERGED
from simstat.numerics.logistic.steps import (
    MAX_LOOP_SIZE,
    compute_information,
    compute_margin_terms,
    compute_margins,
    compute_total_loss,
    factorise_cholesky,
    have_margins_changed,
    jit_reduction,
    solve_cholesky,
)

dtrsm, dtrtri = bind_fortran_routine("blas", "dtrsm"), bind_fortran_routine("lapack", "dtrtri")

MIN_PIVOT_RATIO = 1e-7  # a smaller pivot relative to its diagonal requires a new basis
OBJECTIVE_TOLERANCE = 1e-10  # relative increase attributed to rounding error
MAX_HALVINGS = 100
MAX_DECREMENT_RATIO = 0.1  # a conjugate gradient step that reduces the decrement less is slow


def allocate_workspace(d: int, n: int, matrix_count: int) -> tuple[Array, ...]:
    """Return scratch arrays and all row indices. Allocating in Numba is slow to compile."""
    shapes = (6, n), (6, d), (matrix_count, d, d), (d + 1, min(n, CHUNK_SIZE))
    return *(np.zeros(shape) for shape in shapes), np.arange(d, dtype=np.uint64)


@jit(_nrt=False)
def maximise_likelihood(
    a: Array,
    w: Array,
    status: Array,
    step_counts: Array,
    max_steps: int,
    slow_step_limit: int,
    squared_norms: Array,
    ridge: Array,
    covariance_factors: Array,
    workspace: tuple[Array, ...],
) -> None:
    """Compute the MLE, with a certificate for each `status` except `UNCONVERGED`.

    A Newton step Δ solves a diag(v) aᵀ Δ = a r, so u = r − v aᵀΔ has a u = 0. If u > 0, no
    direction separates the classes (Stiemke's lemma). Positive margins prove separation.

    Conjugate gradient steps, which need no information matrix, precede each Newton step until
    they converge or `slow_step_limit` of them have been slow. `max_steps` excludes them. Their
    preconditioner is the last information matrix, and at first the rows' `squared_norms` (R, d).

    Unless it is empty, the zeroed `covariance_factors` (R, d, d) receives B at the final `w`,
    where BBᵀ = (information + diag(`ridge`))⁻¹, or NaN if that is singular. A kernel of its own
    would compile the same callees again.
    """
    n_vectors, d_vectors, matrices, buffer, rows = workspace
    margins = n_vectors[0]
    residuals = n_vectors[1]
    exp_terms = n_vectors[2]
    weights = n_vectors[3]
    previous_margins = n_vectors[4]
    margin_changes = n_vectors[5]
    score, step, factor, (_, d, n) = d_vectors[0], d_vectors[1], matrices[0], a.shape
    for r in range(len(a)):
        problem, coefficients = a[r], w[r]
        compute_margins(problem, rows, coefficients, margins, residuals, exp_terms)
        loss, decrement = compute_total_loss(margins, exp_terms), math.inf
        newton_count, slow_count, is_newton = ZERO, ZERO, slow_step_limit == 0
        status[r] = UNCONVERGED
        while newton_count < max_steps:
            multiply_rows(problem, rows, d, residuals, score)
            previous_decrement, step_size = decrement, 1.0
            if is_newton:
                compute_information(problem, rows, exp_terms, weights, factor, buffer)
                if not factorise_cholesky(factor, d, MIN_PIVOT_RATIO, step):
                    break
                newton_count, slow_count, previous_decrement = newton_count + 1, ZERO, math.inf
            if newton_count:
                solve_cholesky(factor, d, score, d_vectors[3])
            decrement, descent_rate = _update_direction(
                d_vectors, squared_norms[r], newton_count > 0, previous_decrement
            )
            combine_rows(problem, rows, d, step, margin_changes)
            if not is_newton:
                step_size = descent_rate / _compute_curvature(residuals, margin_changes)
                if not abs(step_size) < math.inf:  # a column or the score is 0
                    is_newton = True
                    continue
            step_counts[r] += 1
            previous_margins, margins, previous_loss = margins, previous_margins, loss
            for _ in range(MAX_HALVINGS):
                _add_scaled(previous_margins, step_size, margin_changes, margins)
                compute_margin_terms(margins, residuals, exp_terms)
                loss = compute_total_loss(margins, exp_terms)
                if loss <= previous_loss * (1 + OBJECTIVE_TOLERANCE):
                    break
                step_size *= 0.5
            _add_scaled(coefficients, step_size, step, coefficients)
            separated_count = certified_count = ZERO
            for i in range(n):
                separated_count += margins[i] > 1e-3
                certified_count += weights[i] * margin_changes[i] < 0.5 * residuals[i]
            if separated_count == n:
                status[r] = COMPLETE_SEPARATION
                break
            # After a full Newton step, the error is the square of the step.
            is_converged = not have_margins_changed(previous_margins, margins, 1e-7)
            if is_converged and is_newton and step_size == 1.0 and certified_count == n:
                status[r] = FITTED
                break
            slow_count += not decrement < MAX_DECREMENT_RATIO * previous_decrement
            is_newton = is_converged or slow_count >= slow_step_limit
        if len(covariance_factors):
            out = covariance_factors[r]
            compute_information(problem, rows, exp_terms, weights, out, buffer)
            for j in range(d):
                out[j, j] += ridge[j]
            if factorise_cholesky(out, d, 1e-14, step):
                dtrtri(LOWER, NO_TRANSPOSE, d, out, d, 0)
            else:
                for j in range(d):
                    out[j, j] = math.nan


@jit_optimize_size
def _add_scaled(origin: Array, scale: float, direction: Array, out: Array) -> None:
    origins, directions, results = view_vectors(origin), view_vectors(direction), view_vectors(out)
    for c in range(len(results)):
        results[c] = origins[c] + broadcast_scalar(scale) * directions[c]
    for i in range(LANE_COUNT * len(results), len(out)):
        out[i] = origin[i] + scale * direction[i]


@jit_optimize_size
def _update_direction(
    vectors: Array, diagonal: Array, is_solved: bool, previous_decrement: float
) -> tuple[float, float]:
    """Update the step s for the score g and preconditioner M. Return gᵀM⁻¹g and gᵀs.

    `vectors` holds g, s, the previous g and, if `is_solved`, M⁻¹g; otherwise M is `diagonal`.
    s is conjugate to the previous step (Polak and Ribière) if `previous_decrement` is finite.
    """
    decrement = previous_product = descent_rate = 0.0
    for j in range(vectors.shape[1]):
        vectors[3, j] = solution = vectors[3, j] if is_solved else vectors[0, j] / diagonal[j]
        decrement += vectors[0, j] * solution
        previous_product += vectors[2, j] * solution
    beta = (decrement - previous_product) / previous_decrement
    for j in range(vectors.shape[1]):
        vectors[1, j] = step = vectors[3, j] + (beta * vectors[1, j] if beta > 0.0 else 0.0)
        vectors[2, j] = vectors[0, j]
        descent_rate += vectors[0, j] * step
    return decrement, descent_rate


@jit_reduction
def _compute_curvature(residuals: Array, margin_changes: Array) -> float:
    """Return the second derivative of the loss along `margin_changes`."""
    total = 0.0
    for i in range(len(residuals)):
        total += residuals[i] * (1.0 - residuals[i]) * margin_changes[i] * margin_changes[i]
    return total


@jit(_nrt=False)
def maximise_firth_likelihood(
    a: Array,
    w: Array,
    status: Array,
    step_counts: Array,
    max_evaluations: int,
    workspace: tuple[Array, ...],
) -> None:
    """Solve a (r + h (r − ½)) = 0, where h holds the leverages.

    Fisher scoring converges slowly in small samples, so the Hessian of the penalty is
    estimated by quasi-Newton updates.
    """
    n_vectors, d_vectors, matrices, buffer, rows = workspace
    margins = n_vectors[0]
    residuals = n_vectors[1]
    exp_terms = n_vectors[2]
    weights = n_vectors[3]
    previous_margins = n_vectors[4]
    score = d_vectors[0]
    step = d_vectors[1]
    penalty_gradient = d_vectors[2]
    gradient_change = d_vectors[3]
    scratch = d_vectors[4]
    factor, hessian, penalty_hessian, (_, d, n) = matrices[0], matrices[1], matrices[2], a.shape
    for r in range(len(a)):
        problem, coefficients, best_objective, halving_count = a[r], w[r], math.inf, 0
        status[r] = UNCONVERGED
        for _ in range(max_evaluations):
            compute_margins(problem, rows, coefficients, margins, residuals, exp_terms)
            compute_information(problem, rows, exp_terms, weights, factor, buffer)
            is_first = best_objective == math.inf
            for j in range(d):
                for k in range(d):
                    hessian[j, k] = factor[j, k]
            objective = (
                compute_total_loss(margins, exp_terms)
                if factorise_cholesky(factor, d, MIN_PIVOT_RATIO, scratch)
                else math.nan
            )
            for j in range(d):
                objective -= math.log(factor[j, j])
            if not objective <= best_objective + OBJECTIVE_TOLERANCE * (1 + abs(best_objective)):
                if is_first:
                    break
                halving_count += 1
                for j in range(d):
                    step[j] *= 0.5
                    coefficients[j] -= step[j]
                continue
            if not (
                is_first or halving_count or have_margins_changed(previous_margins, margins, 1e-11)
            ):
                status[r] = FITTED
                break
            best_objective, halving_count = objective, 0
            for i in range(n):
                previous_margins[i] = margins[i]
            _compute_firth_adjustment(problem, factor, residuals, weights, buffer, n_vectors[5])
            multiply_rows(problem, rows, d, n_vectors[5], scratch)
            multiply_rows(problem, rows, d, residuals, score)
            for j in range(d):
                gradient_change[j] = penalty_gradient[j] - scratch[j]
                penalty_gradient[j] = scratch[j]
                score[j] += penalty_gradient[j]
            _update_penalty_hessian(penalty_hessian, hessian, step, gradient_change, is_first)
            is_indefinite = not factorise_cholesky(hessian, d, MIN_PIVOT_RATIO, scratch)
            if is_indefinite:
                _update_penalty_hessian(
                    penalty_hessian, hessian, step, gradient_change, is_indefinite
                )
            solve_cholesky(factor if is_indefinite else hessian, d, score, step)
            step_counts[r] += 1
            for j in range(d):
                coefficients[j] += step[j]


@jit_kernel
def _compute_firth_adjustment(
    a: Array, factor: Array, residuals: Array, weights: Array, buffer: Array, out: Array
) -> None:
    """Compute `out` = h (r − ½), where hᵢ is `weights`[i] × ‖U⁻ᵀ aᵢ‖² and U is `factor`."""
    d, n = a.shape
    for start in range(0, n, CHUNK_SIZE):
        chunk_length = min(CHUNK_SIZE, n - start)
        for k in range(chunk_length):
            buffer[d, k] = 0.0
        for j in range(d):
            for k in range(chunk_length):
                buffer[j, k] = a[j, np.uint64(start + k)]
        if d > MAX_LOOP_SIZE:
            dtrsm(
                RIGHT,
                LOWER,
                TRANSPOSE,
                NO_TRANSPOSE,
                chunk_length,
                d,
                1.0,
                factor,
                d,
                buffer,
                buffer.shape[1],
            )
        for j in range(d):
            if d <= MAX_LOOP_SIZE:
                for row in range(j):
                    weight = factor[row, j]
                    for k in range(chunk_length):
                        buffer[j, k] -= weight * buffer[row, k]
                weight = 1 / factor[j, j]
                for k in range(chunk_length):
                    buffer[j, k] *= weight
            for k in range(chunk_length):
                buffer[d, k] += buffer[j, k] * buffer[j, k]
        for k in range(chunk_length):
            i = np.uint64(start + k)
            out[i] = buffer[d, k] * weights[i] * (residuals[i] - 0.5)


@jit_kernel
def _update_penalty_hessian(
    penalty_hessian: Array, hessian: Array, step: Array, gradient_change: Array, reset: bool
) -> None:
    """Apply a symmetric rank-one update to `penalty_hessian`, and add it to `hessian`.

    Afterwards `penalty_hessian` `step` = `gradient_change`. With `reset`, it is set to 0.
    """
    d = len(step)
    denominator = squared_error = squared_step = 0.0
    for j in range(d):
        for k in range(d):
            gradient_change[j] -= penalty_hessian[j, k] * step[k]
        denominator += gradient_change[j] * step[j]
        # Scaled to be unit-invariant.
        squared_error += gradient_change[j] * gradient_change[j] / hessian[j, j]
        squared_step += step[j] * step[j] * hessian[j, j]
    scale = (
        1 / denominator if denominator * denominator > 1e-8 * squared_error * squared_step else 0.0
    )
    for j in range(d):
        for k in range(d):
            penalty_hessian[j, k] = (
                0.0
                if reset
                else penalty_hessian[j, k] + scale * gradient_change[j] * gradient_change[k]
            )
            hessian[j, k] += penalty_hessian[j, k]
