from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstat.numerics.accuracy import (
    LeastSquaresBatch,
    compute_forward_errors,
    count_correct_digits,
)
from simstat.numerics.exact_fit import compute_exact_fit
from simstat.numerics.lapack import BreakdownError
from simstat.numerics.least_squares import SOLVERS, cholesky, qr, refined, svd, truncated_svd
from simstat.numerics.refinement import refine_polynomial_fit
from simstat.studies.solvers.problems import draw_random_problems

DIRECT_SOLVERS = [name for name, solver in SOLVERS.items() if not solver.is_iterative]


def measure_forward_errors(solve, condition, residual, dtype=np.float64):
    problems = draw_random_problems(np.random.default_rng(1), 21, 40, 6, condition, residual)
    x, y = (v.astype(dtype) for v in problems)
    w = np.array([solve(a, b) for a, b in zip(x, y, strict=True)])
    assert w.dtype == dtype
    return compute_forward_errors(w, LeastSquaresBatch(x, y).compute_exact_solutions())


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", DIRECT_SOLVERS)
def test_forward_error_matches_algorithm_and_precision(name, dtype):
    """The lower bound fails for a solver that works in a wider precision than it claims."""
    power = {"inverse": 2, "cholesky": 2, "classical_gram_schmidt": 2, "refined": 0}.get(name, 1)
    expected = np.finfo(dtype).eps * 1e3**power
    assert (
        expected / 100
        < np.median(measure_forward_errors(SOLVERS[name].solve, 1e3, 0, dtype))
        < expected
    )


@pytest.mark.parametrize("name", DIRECT_SOLVERS)
@given(st.integers(1, 6), st.integers(0, 30), st.integers(0, 99), st.sampled_from("CF"))
def test_solvers_solve_well_conditioned_problems_without_mutation(name, p, extra_rows, seed, order):
    x, y = draw_random_problems(
        np.random.default_rng(seed), 1, p + extra_rows, p, 5, min(extra_rows, 1)
    )
    a, b = x[0].copy(order), y[0].copy()
    assert SOLVERS[name].solve(a, b) == pytest.approx(np.linalg.pinv(a) @ b, abs=1e-12)
    assert np.array_equal(a, x[0])
    assert np.array_equal(b, y[0])


def test_normal_equations_square_condition_number():
    x = np.array([[1, 1], [1e-8, 0], [0, 1e-8]])
    assert qr(x, x @ [1, 2]) == pytest.approx([1, 2], rel=1e-7)
    with pytest.raises(BreakdownError, match="not positive definite"):
        cholesky(x, x @ [1, 2])
    with pytest.raises(BreakdownError, match="singular"):
        SOLVERS["inverse"].solve(x, x @ [1, 2])


def test_truncation_follows_rcond_and_rank():
    s = np.array([1, 1e-3, 1e-25])
    x = np.diag(s)
    for solve in (svd, SOLVERS["pivoted_qr"].solve):
        assert solve(x, s) == pytest.approx([1, 1, 1])
        assert solve(x, s, rcond=1e-2) == pytest.approx([1, 0, 0])
    assert truncated_svd(x, s) == pytest.approx([1, 1, 0])
    assert truncated_svd(x, s, rcond=1e-2) == pytest.approx([1, 0, 0])
    assert truncated_svd(x, s, rank=1) == pytest.approx([1, 0, 0])
    assert truncated_svd(x, s, rank=3) == pytest.approx([1, 1, 1])


@pytest.mark.parametrize("name", ["qr", "pivoted_qr", "svd", "truncated_svd"])
def test_wide_problem_gives_minimum_norm_solution(name):
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(3, 7)), rng.normal(size=3)
    assert SOLVERS[name].solve(x, y) == pytest.approx(np.linalg.pinv(x) @ y)


@pytest.mark.parametrize("residual", [0, 1, 1e6])
@pytest.mark.parametrize(("dtype", "condition"), [(np.float64, 1e14), (np.float32, 1e5)])
def test_refined_reaches_machine_precision_for_any_residual(dtype, condition, residual):
    assert measure_forward_errors(refined, condition, residual, dtype).max() < np.finfo(dtype).eps


def test_refined_raises_on_singular_matrix():
    x, y = draw_random_problems(np.random.default_rng(3), 1, 40, 10, 1e6, 1)
    x[0, :, -1] = x[0, :, 0]
    with pytest.raises(BreakdownError):
        refined(x[0], y[0])


_rng = np.random.default_rng(4)
YEARS = np.arange(1950.0, 2021)
ILL_CONDITIONED_FITS = {  # x, y, degree
    "years": (YEARS, np.sin(YEARS / 9), 10),
    "years, exact polynomial": (YEARS, 1 + YEARS + YEARS**2 + YEARS**3 + YEARS**4, 6),
    "raw powers": (YEARS[50:], ((YEARS[50:] - 2010) / 10) ** 5, 5),
    "months": (2000 + np.arange(120) / 12, _rng.normal(size=120), 8),
    "timestamps": (1.7e9 + _rng.uniform(0, 60, 50), _rng.normal(size=50), 3),
    "degree 30": (np.linspace(0, 1, 80), np.exp(np.linspace(0, 1, 80)), 30),
    "skewed": (_rng.lognormal(0, 3, 100), _rng.normal(size=100), 12),
    "large residuals": (np.arange(21.0), np.arange(21.0) + 1e12 * _rng.normal(size=21), 7),
    "extreme scales": (_rng.normal(size=(40, 4)) * [1e-90, 1, 1e9, 1e90], _rng.normal(size=40), 1),
    "an offset": (_rng.normal([1e9, 0, 0], size=(60, 3)), _rng.normal(size=60), 3),
}


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("name", ILL_CONDITIONED_FITS)
def test_refined_gives_14_digits_on_ill_conditioned_fits(name, intercept):
    x, y, degree = ILL_CONDITIONED_FITS[name]
    x = x.reshape(len(y), -1)
    terms = [(0, 0)] * intercept + [(j, k + 1) for j in range(x.shape[1]) for k in range(degree)]
    fit = compute_exact_fit(x, y, terms)
    assert (
        count_correct_digits(
            refine_polynomial_fit(x, y, terms), fit.w, fit.coefficient_scales
        ).min()
        >= 14
    )


def test_refined_needs_intercept_for_two_offset_columns():
    """Without an intercept, each column's cubics span a constant to within 1e-18."""
    rng = np.random.default_rng(5)
    x, y = rng.normal([1e9, -1e6], size=(60, 2)), rng.normal(size=60)
    terms = [(0, 0), *((j, k) for j in (0, 1) for k in (1, 2, 3))]
    assert refine_polynomial_fit(x, y, terms) == pytest.approx(
        compute_exact_fit(x, y, terms).w[0], 1e-14, 0
    )
    with pytest.raises(BreakdownError, match="did not converge"):
        refine_polynomial_fit(x, y, terms[1:])


def test_single_predictor_matches_closed_form():
    x, y = (np.array([Fraction(v) for v in vs]) for vs in ([0.1, 0.7, 2.3, 3], [1.0, 0.3, 4, 2.2]))
    slope = (x - x.mean()) @ (y - y.mean()) / ((x - x.mean()) @ (x - x.mean()))
    actual = refine_polynomial_fit(x.astype(float)[:, None], y.astype(float), [(0, 0), (0, 1)])
    assert actual.tolist() == [float(y.mean() - slope * x.mean()), float(slope)]
