"""Double-double arithmetic: a number is the unevaluated sum of two doubles (32 digits).

Arrays hold a batch of R problems, with the high and low words on axis 1, so a vector has
shape (R, 2, m). All are float64 in C order. Every inner loop runs along the last axis with
no reduction, so it is vectorised without reordering the additions whose rounding errors are
recovered.
"""

from typing import Any

import numpy as np
from numba import float64
from numba.extending import intrinsic

from simstat.core.cell import Array
from simstat.numerics.compiler.jit import jit

UNIT_ROUNDOFF = 2.0**-106
_jit_inline = jit(no_cpython_wrapper=True, forceinline=True)


def _define_fma(context: Any, a: Any, b: Any, c: Any) -> Any:
    """Define a b + c with one rounding: `_fma(a, b, -(a * b))` is the product's error."""
    return float64(float64, float64, float64), lambda _, builder, __, args: builder.fma(*args)


_fma = intrinsic(_define_fma)


@_jit_inline
def _add_with_error(a: float, b: float) -> tuple[float, float]:
    """Return the rounded sum of `a` and `b` and its exact error (Knuth's TwoSum)."""
    total = a + b
    b_rounded = total - a
    return total, (a - (total - b_rounded)) + (b - b_rounded)


@_jit_inline
def _add_product(
    s: float, s_low: float, a: float, a_low: float, b: float, b_low: float
) -> tuple[float, float]:
    """Return s + a b, with an error of a few `UNIT_ROUNDOFF` times |s| + |a b|."""
    product = a * b
    total, error = _add_with_error(s, product)
    error += s_low + _fma(a, b_low, _fma(a_low, b, _fma(a, b, -product)))
    high = total + error
    return high, error - (high - total)


def compute_binary_scale(values: Array) -> Array:
    """Return the power of two that scales each column's largest entry to about 1."""
    max_magnitude = np.maximum(values.max(axis=0), -values.min(axis=0))
    return np.ldexp(1.0, -np.frexp(np.maximum(max_magnitude, 1e-300, dtype=float))[1])


def to_double_double(v: Array) -> Array:
    """Convert doubles `v` (R, m) to double-doubles (R, 2, m) with low words of 0."""
    result = np.zeros((len(v), 2, v.shape[1]))
    result[:, 0] = v
    return result


def combine_rows(a: Array, v: Array, initial: Array | None = None) -> Array:
    """Return `initial` + Σᵢ vᵢ aᵢ over the rows of `a` (R, m, k), overwriting `initial`.

    `v` has shape (R, 2, m), and the result (R, 2, k). The sum is accumulated in three words,
    so it retains 32 digits even if 16 cancel.
    """
    total = np.zeros((len(a), 2, a.shape[2])) if initial is None else initial
    _combine_rows_kernel(a, v, total, np.empty(a.shape[2]))
    return total


_ONE = to_double_double(np.ones((1, 1)))


def add_in_place(total: Array, increment: Array) -> Array:
    """Add the doubles `increment` (R, k) to `total` (R, 2, k) in place, and return it."""
    ones = _ONE.repeat(len(increment), axis=0)
    return combine_rows(np.ascontiguousarray(increment[:, None], dtype=float), ones, total)


@jit()
def _combine_rows_kernel(a: Array, v: Array, total: Array, third_words: Array) -> None:
    batch_size, term_count, length = a.shape
    for r in range(batch_size):
        for k in range(length):
            third_words[k] = 0.0
        for i in range(term_count):
            high, low = v[r, 0, i], v[r, 1, i]
            for k in range(length):
                entry = a[r, i, k]
                high_product, low_product = entry * high, entry * low
                first_word, carry = _add_with_error(total[r, 0, k], high_product)
                second_word, e1 = _add_with_error(carry, _fma(entry, high, -high_product))
                second_word, e2 = _add_with_error(second_word, low_product)
                second_word, e3 = _add_with_error(total[r, 1, k], second_word)
                third_words[k] += (e1 + e2) + (e3 + _fma(entry, low, -low_product))
                total[r, 0, k], total[r, 1, k] = first_word, second_word
        for k in range(length):
            first_word, second_word = _add_with_error(total[r, 0, k], total[r, 1, k])
            total[r, 0, k], total[r, 1, k] = _add_with_error(
                first_word, second_word + third_words[k]
            )


def compute_gram_matrix(rows: Array) -> Array:
    """Return the lower triangle of XᵀX, (R, 2, p, p), for X = `rows` (R, n, p)."""
    product = np.zeros((len(rows), 2, rows.shape[2], rows.shape[2]))
    _accumulate_gram(rows, product)
    return product


@jit()
def _accumulate_gram(rows: Array, g: Array) -> None:
    batch_size, n, p = rows.shape
    for r in range(batch_size):
        for i in range(n):
            for j in range(p):
                entry = rows[r, i, j]
                for k in range(j + 1):
                    g[r, 0, j, k], g[r, 1, j, k] = _add_product(
                        g[r, 0, j, k], g[r, 1, j, k], entry, 0.0, rows[r, i, k], 0.0
                    )


def solve_positive_definite(g: Array, b: Array) -> tuple[Array, Array]:
    """Solve Gx = `b` (R, 2, p), where `g` is the lower triangle of a positive definite G.

    Return x rounded to (R, p), and the lower triangle M of G = Mᵀ diag(M)⁻¹ M rounded to
    (R, p, p).
    """
    factor, solution = g.copy(), b.copy()
    _factorise_and_solve(factor, solution)
    return solution[:, 0], factor[:, 0]


@jit()
def _factorise_and_solve(g: Array, b: Array) -> None:
    """Run root-free Cholesky in place, last variable first so that loops start at 0."""
    batch_size, _, p = b.shape
    for r in range(batch_size):
        for offset in range(p):
            j = p - 1 - offset
            for i in range(j):
                m, m_low = _divide_double_double(
                    -g[r, 0, j, i], -g[r, 1, j, i], g[r, 0, j, j], g[r, 1, j, j]
                )
                b[r, 0, i], b[r, 1, i] = _add_product(
                    b[r, 0, i], b[r, 1, i], m, m_low, b[r, 0, j], b[r, 1, j]
                )
                for k in range(i + 1):
                    g[r, 0, i, k], g[r, 1, i, k] = _add_product(
                        g[r, 0, i, k], g[r, 1, i, k], m, m_low, g[r, 0, j, k], g[r, 1, j, k]
                    )
        for j in range(p):
            s, s_low = b[r, 0, j], b[r, 1, j]
            for k in range(j):
                s, s_low = _add_product(
                    s, s_low, -g[r, 0, j, k], -g[r, 1, j, k], b[r, 0, k], b[r, 1, k]
                )
            b[r, 0, j], b[r, 1, j] = _divide_double_double(s, s_low, g[r, 0, j, j], g[r, 1, j, j])


@_jit_inline
def _divide_double_double(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    quotient = a / b
    return quotient, (_fma(-quotient, b, a) + _fma(-quotient, b_low, a_low)) / b


@jit()
def multiply_by_difference(high: Array, low: Array, x: Array, node: float) -> None:
    """Multiply the vector `high` + `low` by `x` − `node`, in place."""
    for i in range(len(x)):
        d, d_low = _add_with_error(x[i], -node)
        high[i], low[i] = _add_product(0.0, 0.0, high[i], low[i], d, d_low)
