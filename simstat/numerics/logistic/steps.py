"""Compiled kernels for one Newton step of logistic regression.

A problem is a signed design `a` (d, n), whose column i is row i of the design times its
label ±1. The margins are m = aᵀw, the residuals r = 1/(1 + exp(m)), the score a r and the
information a diag(r(1 − r)) aᵀ. Square matrices use their upper triangle.

Only loops without stores may reorder sums: the choice between a loop's vector and scalar
forms can depend on addresses, and results must not.
"""

import math

import numpy as np

from simstat.core.cell import Array
from simstat.numerics.compiler.blas import bind_fortran_routine
from simstat.numerics.compiler.jit import jit
from simstat.numerics.gram import CHUNK_SIZE, LOWER, compute_weighted_gram
from simstat.numerics.kernels import combine_rows, jit_kernel

MAX_LOOP_SIZE = 16  # up to this size plain loops beat a call to LAPACK

dpotrf = bind_fortran_routine("lapack", "dpotrf")
jit_reduction = jit(fastmath={"contract", "reassoc"}, no_cpython_wrapper=True, _nrt=False)

_EVEN_COEFFICIENTS, _ODD_COEFFICIENTS = (
    tuple(1 / math.factorial(k) for k in range(top, -1, -2)) for top in (12, 13)
)
_LOG2 = math.log(2.0)


@jit_kernel
def compute_negative_exp(t: float) -> float:
    """Return exp(−t) for `t` ≥ 0, as 2⁻ᵏ exp(k log 2 − t). `exp` would not vectorise."""
    t = t if t < 600.0 else 600.0
    k = np.int32(t * (1 / _LOG2) + 0.5)
    remainder, even, odd = k * _LOG2 - t, _EVEN_COEFFICIENTS[0], _ODD_COEFFICIENTS[0]
    for coefficient in _EVEN_COEFFICIENTS[1:]:  # two independent Horner chains run in parallel
        even = even * (remainder * remainder) + coefficient
    for coefficient in _ODD_COEFFICIENTS[1:]:
        odd = odd * (remainder * remainder) + coefficient
    return (even + remainder * odd) * np.int64((1023 - k) << 52).view(np.float64)


@jit_kernel
def compute_margins(
    a: Array, rows: Array, w: Array, margins: Array, residuals: Array, exp_terms: Array
) -> None:
    """Fill `margins`, `residuals` and `exp_terms` = exp(−|m|) at weights `w`."""
    combine_rows(a, rows, len(a), w, margins)
    compute_margin_terms(margins, residuals, exp_terms)


@jit_kernel
def compute_margin_terms(margins: Array, residuals: Array, exp_terms: Array) -> None:
    """Fill `residuals` and `exp_terms` = exp(−|m|) from `margins`."""
    for i in range(len(margins)):
        exp_terms[i] = exp_term = compute_negative_exp(abs(margins[i]))
        residuals[i] = (exp_term if margins[i] > 0.0 else 1.0) / (1.0 + exp_term)


@jit_kernel
def _split_loss(margin: float, exp_term: float) -> tuple[float, float]:
    """Return (factor, term) with log(1 + exp(−m)) = log(factor) + term.

    Many factors can then share one logarithm.
    """
    is_tiny = exp_term < 1e-5  # 1 + exp_term would lose its precision
    term = (exp_term - 0.5 * exp_term * exp_term if is_tiny else 0.0) + 0.5 * (abs(margin) - margin)
    return 1.0 if is_tiny else 1.0 + exp_term, term


def sum_losses(eta: Array, y: Array) -> Array:
    """Return the summed log loss and error count, (B, 2, L), of `eta` (B, m, L).

    An η of 0 counts as half an error.
    """
    totals, factors = np.zeros((2, *eta[:, 0].shape)), np.empty(eta[:, 0].shape)
    eta, y = np.ascontiguousarray(eta), np.ascontiguousarray(y)
    for start in range(0, eta.shape[1], CHUNK_SIZE):
        factors[:] = 1.0
        _accumulate_losses(eta, y, start, factors, *totals)
        totals[0] += np.log(factors)
    return totals.swapaxes(0, 1)


@jit(fastmath={"contract"}, _nrt=False)
def _accumulate_losses(
    eta: Array, y: Array, start: int, factors: Array, terms: Array, errors: Array
) -> None:
    for b in range(len(eta)):
        for i in range(start, min(start + CHUNK_SIZE, eta.shape[1])):
            label = 2.0 * y[b, i] - 1.0
            for s in range(eta.shape[2]):
                margin = label * eta[b, i, s]
                factor, term = _split_loss(margin, compute_negative_exp(abs(margin)))
                factors[b, s] *= factor
                terms[b, s] += term
                errors[b, s] += 1.0 if margin < 0.0 else 0.0 if margin > 0.0 else 0.5 + margin


@jit_reduction
def compute_total_loss(margins: Array, exp_terms: Array) -> float:
    """Return Σ log(1 + exp(−m)), using one logarithm per chunk."""
    total = 0.0
    for start in range(0, len(margins), CHUNK_SIZE):
        product = 1.0
        for k in range(min(CHUNK_SIZE, len(margins) - start)):
            i = np.uint64(start + k)
            factor, term = _split_loss(margins[i], exp_terms[i])
            product, total = product * factor, total + term
        total += math.log(product)
    return total


@jit_kernel
def compute_information(
    a: Array, rows: Array, exp_terms: Array, weights: Array, out: Array, buffer: Array
) -> None:
    """Write the information matrix to `out`, and r(1 − r) to `weights`."""
    for i in range(len(exp_terms)):
        weights[i] = exp_terms[i] / ((1.0 + exp_terms[i]) * (1.0 + exp_terms[i]))
    compute_weighted_gram(a, rows, len(a), weights, out, buffer)


@jit_kernel
def factorise_cholesky(h: Array, size: int, min_pivot_ratio: float, thresholds: Array) -> bool:
    """Overwrite `h` with U, where h = UᵀU.

    Return False if a squared pivot is at most `min_pivot_ratio` times its diagonal entry.
    """
    for j in range(size):
        thresholds[j] = min_pivot_ratio * h[j, j]
    if size > MAX_LOOP_SIZE:
        # LAPACK stops at a pivot that is not positive, and leaves it on the diagonal.
        dpotrf(LOWER, size, h, len(h), 0)
    else:
        for j in range(size):
            h[j, j] = math.sqrt(h[j, j])
            for k in range(j + 1, size):
                h[j, k] /= h[j, j]
                for i in range(j + 1, k + 1):
                    h[i, k] -= h[j, i] * h[j, k]
    is_valid = True
    for j in range(size):
        is_valid &= h[j, j] > 0.0 and h[j, j] * h[j, j] > thresholds[j]
    return is_valid


@jit_reduction
def solve_cholesky(factor: Array, size: int, rhs: Array, out: Array) -> None:
    """Compute `out` = (UᵀU)⁻¹ `rhs`, where U is `factor`."""
    for j in range(size):
        out[j] = rhs[j]
    for j in range(size):
        value = out[j] / factor[j, j]
        out[j] = value
        for k in range(np.uint64(j + 1), np.uint64(size)):
            out[k] -= factor[j, k] * value
    for j in range(size - 1, -1, -1):
        total = out[j]
        for k in range(np.uint64(j + 1), np.uint64(size)):
            total -= factor[j, k] * out[k]
        out[j] = total / factor[j, j]


@jit_kernel
def have_margins_changed(previous_margins: Array, margins: Array, tolerance: float) -> bool:
    """Return whether any margin m changed by more than `tolerance` × (1 + |m|)."""
    changed_count = 0
    for i in range(len(previous_margins)):
        changed_count += abs(margins[i] - previous_margins[i]) > tolerance * (
            1.0 + abs(previous_margins[i])
        )
    return changed_count > 0
