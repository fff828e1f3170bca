import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet

from simstat.numerics import ridge
from simstat.numerics.correction import correct_solution
from simstat.numerics.penalised import fit_linear_path
from simstat.numerics.ridge import solve_ridge_by_svd
from simstat.numerics.scaling import standardise_columns
from simstat.numerics.tridiagonal import MAX_GRAM_CONDITION
from simstat.populations.gaussian import draw_predictors

A, B = np.array([-1.0, -1, 1, 1]), np.array([-1.0, 1, -1, 1])


def fit_single_path(x, y, lambdas, l1_ratio):
    return fit_linear_path(
        np.asarray(x, float)[None], np.asarray(y, float)[None], lambdas, l1_ratio
    )[0]


def assert_optimal(x, y, l1_ratio, min_ratio=1e-6):
    """Assert the optimality conditions along a path, and return its last weights."""
    max_correlation = np.abs(x.T @ y).max() / len(y)
    lambdas = max(max_correlation, 1e-3) * np.geomspace(2, min_ratio, 40)
    x_long = x.astype(np.longdouble)
    for lam, w in zip(lambdas, fit_single_path(x, y, lambdas, l1_ratio), strict=True):
        negative_gradient = x_long.T @ (y - x_long @ w) / len(y) - lam * (1 - l1_ratio) * w
        violation = np.where(
            w == 0,
            np.abs(negative_gradient) - lam * l1_ratio,
            abs(negative_gradient - lam * l1_ratio * np.sign(w)),
        )
        # Rounding the exact weights to float64 moves the gradient by about this much.
        rounding_error = 2.0**-52 * (np.abs(x.T) @ np.abs(x) @ np.abs(w)).max() / len(y)
        assert violation.max() <= max(1e-7 * lam, 1e-13 * max_correlation, 4 * rounding_error)
    return w


def draw_sample(seed, n, p, correlation=0.5):
    rng = np.random.default_rng(seed)
    x = draw_predictors(rng, (n, p), correlation)
    return x, x[:, :3] @ [3, -2, 1][:p] + rng.standard_normal(n)


@pytest.mark.parametrize("l1_ratio", [0, 0.05, 0.5, 1])
@pytest.mark.parametrize(
    ("n", "p", "correlation"),
    [(100, 20, 0.5), (21, 20, 0.9), (20, 20, 0), (15, 120, 0.5), (50, 8, 1 - 1e-9), (9, 1, 0)],
)
def test_paths_satisfy_optimality_conditions(n, p, correlation, l1_ratio):
    for seed in range(3):
        assert assert_optimal(*draw_sample(seed, n, p, correlation), l1_ratio, min_ratio=1e-9).any()


@given(st.integers(0, 10**6), st.integers(2, 12), st.integers(1, 16), st.sampled_from([0, 0.5, 1]))
def test_paths_are_optimal_with_ties_duplicates_and_zero_columns(seed, n, p, l1_ratio):
    rng = np.random.default_rng(seed)
    for _ in range(5):
        x = rng.integers(-1, 2, (n, p)).astype(float)[:, rng.integers(0, p, p)]
        assert_optimal(x, rng.integers(-2, 3, n).astype(float), l1_ratio)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("noise_scale", [1e-4, 1e-8, 1e-12, 1e-15])
def test_paths_are_optimal_with_near_duplicate_columns(noise_scale, l1_ratio):
    for seed in range(5):
        x, y = draw_sample(seed, 30, 5)
        noise = np.random.default_rng(seed + 100).standard_normal(x.shape)
        assert_optimal(np.hstack([x, x + noise_scale * noise]), y, l1_ratio, min_ratio=1e-5)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
@pytest.mark.parametrize("noise_scale", [1e-6, 1e-8, 1e-10])
def test_paths_are_optimal_for_nearly_rank_three_design(noise_scale, l1_ratio):
    for rng in map(np.random.default_rng, range(15)):
        x = rng.standard_normal((19, 3)) @ rng.standard_normal((3, 22))
        x += noise_scale * rng.standard_normal(x.shape)
        assert_optimal(x, x[:, 0] + rng.standard_normal(19), l1_ratio, min_ratio=1e-9)


@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize("shape", [(30, 8), (8, 20)])
def test_correction_converges_from_poor_initial_weights(shape, l2):
    (x, y), n = draw_sample(5, *shape), shape[0]
    expected = fit_single_path(x, y, [(0.5 + l2) / n], 0.5 / (0.5 + l2))[0]
    np.testing.assert_allclose(
        correct_solution(x, y, 0.5, l2, -np.ones(shape[1])), expected, atol=1e-7
    )


@pytest.mark.parametrize("l1_ratio", [0.3, 1])
@pytest.mark.parametrize("shape", [(60, 10), (20, 40)])
def test_paths_match_scikit_learn(shape, l1_ratio):
    x, y = draw_sample(1, *shape)
    lambdas = [0.05, 1, 0.3]
    for lam, w in zip(lambdas, fit_single_path(x, y, lambdas, l1_ratio), strict=True):
        reference_model = ElasticNet(
            lam, l1_ratio=l1_ratio, fit_intercept=False, tol=1e-14, max_iter=10**6
        )
        np.testing.assert_allclose(w, reference_model.fit(x, y).coef_, atol=1e-9)


@pytest.mark.parametrize("shape", [(60, 10), (20, 40), (450, 410), (410, 450)])
def test_ridge_matches_direct_solve(shape, monkeypatch):
    monkeypatch.delattr("simstat.numerics.ridge.solve_ridge_by_svd")
    x, y = draw_sample(2, *shape)
    for lam, w in zip([1, 0.01], fit_single_path(x, y, [1, 0.01], 0), strict=True):
        expected = np.linalg.solve(x.T @ x + len(x) * lam * np.eye(shape[1]), x.T @ y)
        np.testing.assert_allclose(w, expected, atol=1e-10)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("shape", [(30, 5), (5, 30)])
def test_zero_penalty_gives_least_squares(shape, l1_ratio):
    x, y = draw_sample(3, *shape)
    np.testing.assert_allclose(
        fit_single_path(x, y, [0, 1, 0], l1_ratio)[::2], [np.linalg.pinv(x) @ y] * 2, atol=1e-11
    )


def test_least_squares_is_equivariant_to_column_scales():
    x, y = draw_sample(4, 30, 4)
    scales = np.array([1e-8, 1, 1e8, 1e3])
    np.testing.assert_allclose(
        fit_single_path(x * scales, y, [0], 0) * scales, fit_single_path(x, y, [0], 0), rtol=1e-9
    )


def test_small_problems_match_closed_form():
    assert fit_single_path(A[:, None], 2 * A, [1], 0) == pytest.approx(1)
    assert fit_single_path(A[:, None], 2 * A, [1], 1) == pytest.approx(1)
    assert fit_single_path([[1, 0, 1], [0, 1, 1]], [1, 1], [1e-6], 1)[0] == pytest.approx(
        [0, 0, 0.999999]
    )
    assert fit_single_path(np.c_[A, B], A + B, [0.5], 1)[0] == pytest.approx([0.5, 0.5])
    duplicate_weights = fit_single_path(np.c_[A, A], 2 * A, [0.5], 1)[0]
    assert duplicate_weights.min() >= 0 and duplicate_weights.sum() == pytest.approx(1.5)
    lauchli = np.array([[1, 1], [1e-8, 0], [0, 1e-8]])
    assert fit_single_path(lauchli, lauchli @ [1, 2], [0], 0)[0] == pytest.approx([1, 2])


def test_diabetes_active_set_changes_match_published_order(reference):
    expected = json.loads((reference / "diabetes/expected.json").read_text())
    table = np.loadtxt(reference / "diabetes/diabetes_lars.csv", delimiter=",", skiprows=1)
    x = standardise_columns(table[:, :10])[0] / np.sqrt(len(table))
    y, knots = table[:, 10] - table[:, 10].mean(), np.array(expected["computed_knots_alpha"])
    np.testing.assert_allclose(
        fit_single_path(x, y, knots, 1), expected["computed_coef_at_knots"], atol=1e-6
    )
    is_active = fit_single_path(x, y, [3, *(knots[1:] + knots[:-1]) / 2], 1) != 0
    changes = np.diff(is_active.astype(int), axis=0) @ np.arange(1, 11)
    assert changes.tolist() == expected["published_lasso_moves"]


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("has_duplicate", [False, True])
def test_paths_are_optimal_for_tall_design_with_many_columns(has_duplicate, l1_ratio):
    x, y = draw_sample(6, 520, 150 if l1_ratio else 410)
    x[:, 7], x[:, 9] = 0.0, x[:, 0 if has_duplicate else 9]
    w = assert_optimal(x, y, l1_ratio, min_ratio=1e-4 if l1_ratio else 1e-9)
    assert w[7] == 0 and np.count_nonzero(w) > 100


def test_wide_least_squares_is_exact_without_svd(monkeypatch):
    monkeypatch.delattr("simstat.numerics.ridge.solve_ridge_by_svd")
    for seed in range(3):
        x, y = draw_sample(seed, 108, 600)
        x, y = standardise_columns(x)[0], y - y.mean()
        np.testing.assert_allclose(
            fit_single_path(x, y, [0], 0)[0], np.linalg.pinv(x, 1e-10) @ y, atol=1e-14
        )


@pytest.mark.parametrize(
    ("n", "p", "correlation"),
    [(400, 500, 0.85), (200, 202, 0.99), (200, 199, 0.99), (330, 320, 0.99), (120, 120, 0.999)],
)
def test_ill_conditioned_ridge_path_is_refined_without_svd(n, p, correlation, monkeypatch):
    x, y = draw_sample(0, n, p, correlation)
    x, y = standardise_columns(x)[0], y - y.mean()
    lambdas = np.random.default_rng(0).permutation(np.geomspace(1, 1e-8, 30))
    expected = solve_ridge_by_svd(np.column_stack([x, y]), n, n * lambdas)
    monkeypatch.setattr(ridge, "solve_ridge_by_svd", None)
    assert_optimal(x, y, 0, min_ratio=1e-8)
    errors = np.linalg.norm(fit_single_path(x, y, lambdas, 0) - expected, axis=1)
    assert (errors < MAX_GRAM_CONDITION * 2.0**-52 * np.linalg.norm(expected, axis=1)).all()


@pytest.mark.parametrize("defect", ["duplicate column", "duplicate row", "unequal scales"])
@pytest.mark.parametrize("shape", [(130, 110), (110, 130)])
def test_large_degenerate_ridge_paths_are_optimal_and_match_svd(shape, defect):
    x, y = draw_sample(7, *shape, 0.9)
    if defect == "duplicate column":
        x[:, 1] = x[:, 0] - x[:, 2]
    elif defect == "duplicate row":
        x[1] = x[0]
    else:
        x *= np.geomspace(1e-2, 1e2, shape[1])
    for min_ratio in (1e-5, 1e-8, 1e-14):
        assert_optimal(x, y, 0, min_ratio)
    for lambdas in ([0, 1, 0], [1e-6], [1e-9]):
        expected = solve_ridge_by_svd(np.column_stack([x, y]), len(x), len(x) * np.array(lambdas))
        errors = np.linalg.norm(fit_single_path(x, y, lambdas, 0) - expected, axis=1)
        assert (errors < 1e-8 * np.linalg.norm(expected, axis=1)).all()
