"""Tests of both exact solvers, and of the error measures, against rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from flint import fmpq, fmpq_mat
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from simstat.numerics import integer_gram
from simstat.numerics.accuracy import (
    TOLERANCE,
    LeastSquaresBatch,
    compute_forward_errors,
    count_correct_digits,
)
from simstat.numerics.double_double import combine_rows, to_double_double
from simstat.numerics.exact_fit import compute_exact_fit, compute_exact_solution
from simstat.numerics.least_squares import SOLVERS
from simstat.studies.solvers.problems import draw_random_problems

to_fractions = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])


def solve_rationally(x, y):
    a, b = (
        fmpq_mat([[fmpq(*v.as_integer_ratio()) for v in row] for row in m.tolist()])
        for m in (x, y[:, None])
    )
    w = (a.transpose() * a).solve(a.transpose() * b)
    return np.array([Fraction(int(v.p), int(v.q)) for v in w.entries()])


def compute_relative_error(double_double, exact):
    error = to_fractions(double_double).sum(axis=0) - exact
    return float((error @ error) / (exact @ exact)) ** 0.5


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("residual", [0, 1e-3, 1e6])
@pytest.mark.parametrize("condition", [1, 1e8, 1e13, 1e14, 3e14, 1e16, 1e40])
def test_exact_solution_matches_rational_solution(condition, residual, dtype):
    x, y = (
        v.astype(dtype)
        for v in draw_random_problems(np.random.default_rng(1), 4, 30, 6, condition, residual)
    )
    for solution, a, b in zip(LeastSquaresBatch(x, y).compute_exact_solutions(), x, y, strict=True):
        assert compute_relative_error(solution, solve_rationally(a, b)) < TOLERANCE


@pytest.mark.parametrize(("condition", "expected"), [(1, True), (1e14, True), (1e16, False)])
def test_double_double_is_certified_only_if_convergence_is_proven(condition, expected):
    _, is_certified = LeastSquaresBatch(
        *draw_random_problems(np.random.default_rng(2), 20, 100, 10, condition, 0.1)
    ).refine_solutions()
    assert (is_certified == expected).all()


@pytest.mark.parametrize("scale", [1e-200, 1e-155, 1e200])
def test_exact_solution_handles_scales_whose_squares_overflow(scale):
    x, y = draw_random_problems(np.random.default_rng(3), 1, 8, 3, 1e3, 1)
    solution = LeastSquaresBatch(x * scale, y).compute_exact_solutions()[0]
    assert compute_relative_error(solution, solve_rationally(x[0] * scale, y[0])) < TOLERANCE


def test_exact_solution_is_independent_of_batch():
    well_conditioned, ill_conditioned = (
        draw_random_problems(np.random.default_rng(4), 1, 20, 4, k, 0.1) for k in (10, 1e13)
    )
    solutions = LeastSquaresBatch(
        *map(np.concatenate, zip(well_conditioned, ill_conditioned, strict=True))
    ).compute_exact_solutions()
    assert np.array_equal(
        solutions[0], LeastSquaresBatch(*well_conditioned).compute_exact_solutions()[0]
    )


def test_combine_rows_retains_32_digits_under_cancellation():
    rng = np.random.default_rng(5)
    a, v = rng.normal(size=(1, 50, 3)), to_double_double(rng.normal(size=(1, 50)))
    v[:, 1] = v[:, 0] * 1e-17 * rng.normal(size=50)
    initial = -(v[:, 0] @ a[0])
    exact = to_fractions(initial[0]) + to_fractions(v[0]).sum(axis=0) @ to_fractions(a[0])
    assert compute_relative_error(combine_rows(a, v, to_double_double(initial))[0], exact) < 1e-28


@given(arrays(float, (5, 3), elements=st.floats(allow_nan=False, allow_infinity=False)))
def test_integer_gram_is_exact_for_any_doubles(table):
    terms = [(0, 0), (0, 1), (0, 2), (1, 1)]
    gram, exponents = integer_gram.compute_integer_gram(table[:, :2], table[:, 2], terms)
    z = np.column_stack([to_fractions(table[:, c]) ** k for c, k in [*terms, (2, 1)]])
    scales = np.array([Fraction(2) ** exponent for exponent in exponents])
    assert (gram * np.outer(scales, scales) == z.T @ z).all()


def test_integer_gram_is_exact_across_chunks_of_maximal_digits():
    n, value = 3 * integer_gram.CHUNK_SIZE + 1, 2**40 - 1
    gram, exponents = integer_gram.compute_integer_gram(
        np.full((n, 1), float(value)), np.ones(n), [(0, 1)]
    )
    assert (gram.tolist(), exponents) == ([[n * value**2, n * value], [n * value, n]], [0, 0])


@pytest.mark.parametrize("shape", [(12, 5), (3, 5)])
def test_dependent_columns_give_minimum_norm_solution(shape):
    rng = np.random.default_rng(6)
    x, y = rng.integers(-9, 9, shape) * [1, 0.25, 1, 8, 1], rng.normal(size=shape[0])
    x[:, 2] = x[:, 0] - 3 * x[:, 1]
    assert compute_exact_solution(x, y)[0] == pytest.approx(np.linalg.pinv(x, 1e-12) @ y, rel=1e-11)


def test_only_identifiable_coefficients_have_standard_errors():
    rng = np.random.default_rng(7)
    x, y = rng.normal(size=(12, 2)), rng.normal(size=12)
    full_rank_fit = compute_exact_fit(x, y, [(0, 1), (1, 1)])
    fit = compute_exact_fit(np.c_[x, 2 * x[:, 0], np.zeros(12)], y, [(j, 1) for j in range(4)])
    assert fit.dependent_terms == [2, 3]
    assert fit.se == pytest.approx([np.nan, full_rank_fit.se[1], np.nan, np.nan], nan_ok=True)
    assert full_rank_fit.condition_number == pytest.approx(
        np.linalg.cond(x / np.linalg.norm(x, axis=0))
    )


def test_zero_coefficients_are_exactly_zero():
    x = np.array([[-1.0], [0], [1], [3]])
    fit = compute_exact_fit(x, 3 * x[:, 0] ** 2, [(0, 0), (0, 1), (0, 2)])
    assert (fit.w[0].tolist(), fit.residual_sd) == ([0, 0, 3], 0)
    assert not compute_exact_fit(0 * x, x[:, 0], [(0, 1)]).w.any()


@pytest.mark.parametrize("residual", [0, 0.1])
@pytest.mark.parametrize("method", ["inverse", "cholesky", "truncated_svd"])
def test_backward_error_is_near_optimal_perturbation(method, residual):
    """Compare with Waldén, Karlson and Sun's formula, on errors that float64 can resolve."""
    x, y = (
        v.astype(np.float32)
        for v in draw_random_problems(np.random.default_rng(8), 5, 15, 4, 300, residual)
    )
    w = np.array([SOLVERS[method].solve(a, b) for a, b in zip(x, y, strict=True)], float)
    estimates = LeastSquaresBatch(x, y).estimate_backward_errors(w)
    for a, b, v, estimate in zip(x.astype(float), y, w, estimates, strict=True):
        r = b - a @ v
        phi = np.linalg.norm(r) / np.linalg.norm(v)
        augmented = np.c_[a, phi * (np.eye(len(r)) - np.outer(r, r) / (r @ r))]
        optimal = min(phi, np.linalg.svd(augmented, compute_uv=False)[-1]) / np.linalg.norm(a)
        assert 1 - 1e-6 < optimal / estimate < 2**0.5 + 1e-6


def test_errors_use_low_word_and_handle_zero_solutions():
    exact = np.array([[3.0, 4.0, 0.0], [5e-20, 0.0, 0.0]])
    assert compute_forward_errors(exact[:1], exact[None]) == pytest.approx([1e-20], abs=0)
    assert compute_forward_errors(exact[:1], 0 * exact[None]) == [5]
    digit_counts = count_correct_digits(np.array([3.0, 4.004, 2e-7]), exact, np.full(3, 2.0))
    assert digit_counts == pytest.approx([15, 3, 7])
