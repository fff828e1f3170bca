import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import enet_path

from simstat.numerics.logistic.loss import compute_log_loss, compute_zero_one_loss
from simstat.numerics.logistic.steps import sum_losses
from simstat.numerics.scaling import standardise_columns
from simstat.numerics.working_set import driver
from simstat.numerics.working_set.driver import UNSOLVED, minimise_path
from simstat.numerics.working_set.extrapolation import MAX_DEGREE, compute_lagrange_weights
from simstat.numerics.working_set.sketch import (
    SKETCH_SCALE,
    allocate_sketches,
    compute_cosine_bounds,
    compute_sketch,
)
from simstat.populations.gaussian import draw_predictors

DESIGNS = {
    "correlated": lambda rng, n, p: draw_predictors(rng, (n, p), rng.choice([0, 0.5, 0.99])),
    "duplicates": lambda rng, n, p: (
        rng.integers(-1, 2, (n, p))[:, rng.integers(0, 1 + p // 3, p)] * 1.0
    ),
    "dummies": lambda rng, n, p: np.eye(p)[rng.integers(0, p, n)],
    "scales": lambda rng, n, p: rng.standard_normal((n, p)) * 10 ** rng.uniform(-3, 3, p),
    "powers": lambda rng, n, p: standardise_columns(rng.uniform(1, 3, (n, 1)) ** np.arange(1, 11))[
        0
    ],
    "outlier": lambda rng, n, p: rng.standard_normal((n, p)) * np.r_[1e4, np.ones(n - 1)][:, None],
}


def draw_problem(seed, n, p, logistic, design="correlated"):
    rng = np.random.default_rng(seed)
    x = DESIGNS[design](rng, n, p)
    x -= x.mean(axis=0)
    y = standardise_columns(x[:, :3])[0].sum(axis=1) + rng.standard_normal(n)
    return x, np.r_[0, 1, y[2:] > 0] * 1.0 if logistic else y - y.mean()


def build_penalty_grid(x, y, alpha, min_ratio=1e-2, level_count=100):
    max_correlation = max(np.abs((y - y.mean()) @ x).max(), 1e-3)
    return max_correlation / (alpha or 1e-2) * np.geomspace(1.1, min_ratio, level_count)


def solve_and_verify(x, y, penalties, alpha, logistic):
    """Return the path and its step counts, after asserting the optimality conditions."""
    rows = np.column_stack([x, y])[None]
    (path,), (step_counts,) = minimise_path(
        rows, penalties, alpha, logistic=logistic, intercept=logistic
    )
    assert (step_counts != UNSOLVED).all()
    w, levels = path[:, int(logistic) :].astype(np.longdouble), penalties[:, None]
    residuals = y - (expit(w @ x.T + path[:, :1]) if logistic else w @ x.T)
    negative_gradient = residuals @ x - (1 - alpha) * levels * w
    violations = np.where(
        w,
        np.abs(negative_gradient - alpha * levels * np.sign(w)),
        np.abs(negative_gradient) - alpha * levels,
    )
    # Rounding the exact weights to float64 moves the gradient by about this much.
    rounding_error = 2.0**-52 * (np.abs(w) @ np.abs(x).T @ np.abs(x)).max(axis=1, keepdims=True)
    assert (violations <= np.maximum(1e-7 * levels, 4 * rounding_error)).all()
    assert not logistic or (np.abs(residuals.sum(axis=1)) <= 1e-7 * penalties).all()
    return path, step_counts


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
@given(
    st.integers(0, 2**32), st.integers(4, 60), st.integers(1, 150),
    st.sampled_from([0.02, 0.5, 0.99, 1]), st.sampled_from([2, 9, 70]),
)  # fmt: skip
def test_paths_satisfy_optimality_conditions(design, logistic, seed, n, p, alpha, level_count):
    x, y = draw_problem(seed, n, p, logistic, design)
    solve_and_verify(x, y, build_penalty_grid(x, y, alpha, 1e-5, level_count), alpha, logistic)


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("alpha", [0.02, 0.5, 1])
@pytest.mark.parametrize("shape", [(90, 1000), (180, 20), (1100, 70)])
def test_fine_grid_needs_few_steps_for_any_shape(shape, alpha, logistic):
    x, y = draw_problem(2, *shape, logistic)
    path, step_counts = solve_and_verify(
        x,
        y,
        build_penalty_grid(x, y, alpha, 1e-2 if shape[0] < shape[1] else 1e-3),
        alpha,
        logistic,
    )
    assert np.count_nonzero(path[-1]) > 5
    assert step_counts.mean() < (2 if alpha == 1 and not logistic else 6)


@pytest.mark.parametrize("alpha", [0.05, 0.5, 1])
def test_wide_paths_match_scikit_learn(alpha):
    x, y = draw_problem(1, 30, 200, False)
    penalties = build_penalty_grid(x, y, alpha, level_count=50)
    path, _ = solve_and_verify(x, y, penalties, alpha, False)
    expected = enet_path(x, y, l1_ratio=alpha, alphas=penalties / 30, tol=1e-14, max_iter=10**6)[
        1
    ].T
    np.testing.assert_allclose(path, expected, atol=1e-7)
    np.testing.assert_array_equal(path != 0, expected != 0)


@pytest.mark.parametrize("logistic", [False, True])
def test_lasso_selects_one_of_two_duplicate_columns(logistic):
    x, y = draw_problem(3, 40, 30, logistic)
    penalties = build_penalty_grid(x, y, 1)
    original_path, duplicated_path = (
        solve_and_verify(z, y, penalties, 1, logistic)[0] for z in (x, np.hstack([x, x]))
    )
    first, second = duplicated_path[:, -60:-30], duplicated_path[:, -30:]
    assert not (first * second).any()
    np.testing.assert_allclose(first + second, original_path[:, -30:], atol=1e-6)


@pytest.mark.parametrize("alpha", [0.02, 1])
def test_path_is_independent_of_batch_and_earlier_failure(alpha):
    rows = np.stack([np.column_stack(draw_problem(seed, 21, 90, True)) for seed in range(4)])
    penalties = build_penalty_grid(rows[0, :, :-1], rows[0, :, -1], alpha, level_count=30)
    rows[2, :, 5] *= 1e200
    batch_paths, single_path = (
        minimise_path(r, penalties, alpha, logistic=True)[0] for r in (rows, rows[3:])
    )
    assert single_path.any()
    np.testing.assert_array_equal(batch_paths[3:], single_path)


@given(
    st.integers(0, 2**32), st.integers(5, 60), st.integers(2, 150), st.booleans(),
    st.sampled_from([0, 0.05, 0.6, 1]), st.sampled_from([np.nan, np.inf, 1e200, 1e150, 1e-200]),
)  # fmt: skip
def test_reused_scratch_arrays_give_bit_identical_paths(seed, n, p, logistic, alpha, extreme_value):
    rows, corrupted_rows = (
        np.column_stack(draw_problem(s, n, p, logistic))[None] for s in (seed, seed + 1)
    )
    penalties = build_penalty_grid(rows[0, :, :-1], rows[0, :, -1], alpha, level_count=30)
    corrupted_rows[0, :, seed % p] *= extreme_value

    def solve_path(rows):
        return minimise_path(
            rows, penalties, alpha, logistic=logistic, intercept=logistic, max_steps=50
        )[0]

    driver._get_cached_state.cache_clear()
    expected = solve_path(rows)
    solve_path(corrupted_rows)
    np.testing.assert_array_equal(solve_path(rows), expected)


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
@given(
    st.integers(0, 2**32), st.integers(20, 120), st.integers(50, 300), st.sampled_from([0, 0.05])
)
def test_preconditioned_paths_satisfy_optimality_conditions(design, logistic, seed, n, p, alpha):
    x, y = draw_problem(seed, n, p, logistic, design)
    solve_and_verify(x, y, build_penalty_grid(x, y, alpha, 1e-3, 40), alpha, logistic)


def test_level_exceeding_max_steps_is_unsolved():
    rows = np.column_stack(draw_problem(0, 50, 10, True))[None]
    assert minimise_path(rows, np.array([0.1]), 0.5, logistic=True, max_steps=2)[1] == UNSOLVED


def test_extrapolation_is_exact_for_polynomials_and_skips_long_steps():
    lambdas = np.r_[np.geomspace(100, 10, 20), 0.1]
    weights = compute_lagrange_weights(tuple(lambdas), False)
    nodes = np.log(lambdas[14::-1][: MAX_DEGREE + 1])
    for degree in range(MAX_DEGREE + 1):
        assert weights[15, degree] @ nodes**degree == pytest.approx(np.log(lambdas[15]) ** degree)
    assert not weights[0].any() and not weights[-1].any()


@pytest.mark.parametrize("row_count", [1, 20, 1500])
def test_sum_losses_matches_direct_sums(row_count):
    rng = np.random.default_rng(row_count)
    eta = rng.standard_normal((2, row_count, 7)) * [0, 1e-9, 1, 10, 100, 1e4, np.nan]
    y = rng.integers(0, 2, (2, row_count, 1)) * 1.0
    expected = np.stack(
        [loss(eta, y).sum(axis=1) for loss in (compute_log_loss, compute_zero_one_loss)], axis=1
    )
    np.testing.assert_allclose(sum_losses(eta, y[..., 0]), expected, rtol=1e-10, atol=1e-200)


@numba.njit
def bound_cosines_by_sketch(vectors, sketches, rows, out):
    for j in range(len(vectors)):
        compute_sketch(vectors[j], np.sqrt(np.sum(vectors[j] ** 2)), sketches[j])
    compute_cosine_bounds(sketches, rows, len(rows), sketches[0], out)


@given(st.integers(0, 2**32), st.integers(1, 3000), st.sampled_from([0, 1, 8]))
def test_sketches_give_tight_upper_bounds_on_cosines(seed, n, log_scale_sd):
    rng = np.random.default_rng(seed)
    vectors = rng.standard_normal((6, n)) * 10 ** (log_scale_sd * rng.standard_normal((6, n)))
    vectors[1], vectors[2] = -3 * vectors[0], np.sign(vectors[0])  # the largest sums and errors
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    sketches, bounds = allocate_sketches(6, n), np.empty(6)
    bound_cosines_by_sketch(vectors, sketches, np.arange(6, dtype=np.uint64), bounds)
    excess = bounds - np.abs(unit_vectors @ unit_vectors[0])
    assert (excess >= 0).all() and (excess <= 4.1 * np.sqrt(sketches.shape[1]) / SKETCH_SCALE).all()
