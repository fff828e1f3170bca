import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from simstat.numerics.logistic.fits import LogisticBatch, compute_variances, fit_logistic_path
from simstat.numerics.logistic.loss import compute_log_loss, compute_zero_one_loss
from simstat.numerics.logistic.separation import (
    COLLINEAR,
    COMPLETE_SEPARATION,
    FITTED,
    ONE_CLASS,
    QUASI_SEPARATION,
)


def draw_sample(n, p, seed=0, batch_size=1):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((batch_size, n, p)) + 0.7 * rng.standard_normal((batch_size, n, 1))
    y = rng.random((batch_size, n)) < expit(x[..., :3] @ [1, -1, 0.5][:p] + 0.3)
    return x - x.mean(axis=1, keepdims=True), y * 1.0


def add_intercept_column(x):
    return np.column_stack([np.ones(len(x)), x])


def assert_optimal(x, y, lambdas, alpha, intercept=True):
    """Assert the optimality conditions in extended precision, and return the path."""
    fit = fit_logistic_path(x[None], y[None], lambdas, alpha, intercept)
    assert (fit.status == FITTED).all()
    max_correlation = np.abs(x.T @ (y - (y.mean() if intercept else 0.5))).max() / len(y)
    for lam, coefficients in zip(lambdas, fit.coefficients[0].astype(np.longdouble), strict=True):
        w, residual = coefficients[1:], y - expit(add_intercept_column(x) @ coefficients)
        negative_gradient = x.T @ residual / len(y) - lam * (1 - alpha) * w
        violation = np.where(
            w,
            np.abs(negative_gradient - lam * alpha * np.sign(w)),
            np.abs(negative_gradient) - lam * alpha,
        )
        tolerance = max(1e-7 * lam, 1e-13 * max_correlation)
        assert violation.max() <= tolerance
        assert abs(residual.mean()) <= tolerance if intercept else coefficients[0] == 0
    return fit.coefficients[0]


def test_log_loss_does_not_overflow_or_round_to_zero():
    eta, y = np.array([-800.0, 800, 800, 40]), np.array([1.0, 1, 0, 1])
    np.testing.assert_allclose(compute_log_loss(eta, y), [800, 0, 800, np.exp(-40)], rtol=1e-15)
    zero_one_loss = compute_zero_one_loss(np.array([-2.0, 0, 3, np.nan]), np.ones(4))
    np.testing.assert_array_equal(zero_one_loss, [1, 0.5, 0, np.nan])


@pytest.mark.parametrize(("n", "p"), [(200, 5), (1100, 20), (1500, 60)])
def test_mle_and_standard_errors_match_statsmodels(n, p):
    x, y = draw_sample(n, p)
    fit = LogisticBatch(x, y, True).fit_mle(with_covariance=True)
    reference_fit = sm.Logit(y[0], add_intercept_column(x[0])).fit(disp=0, tol=1e-13)
    np.testing.assert_allclose(fit.coefficients[0], reference_fit.params, atol=1e-11)
    np.testing.assert_allclose(
        compute_variances(fit.covariance_factors, np.zeros((1, p)))[0],
        reference_fit.bse**2,
        rtol=1e-10,
    )


@given(st.integers(0, 999), st.integers(33, 60), st.sampled_from([0, 3]), st.booleans())
def test_conjugate_gradient_mle_matches_plain_newton(seed, p, scale_exponent, is_correlated):
    x, y = draw_sample(10 * p, p, seed)
    scales = np.logspace(-scale_exponent, scale_exponent, p)
    batch = LogisticBatch((x.cumsum(axis=2) if is_correlated else x) * scales, y, True)
    expected = batch.compute_iterates(15, 0.0, 0.0)[0, -1]
    np.testing.assert_allclose(
        batch.fit_mle().coefficients[0, 1:] * scales, expected[1:] * scales, atol=1e-11
    )


def test_conjugate_gradient_mle_classifies_degenerate_data_sets_independently():
    x, y = draw_sample(400, 40, batch_size=5)
    y[0] = x[0].sum(axis=1) > 0
    x[1, :, 0] = (np.arange(400) < 20) * y[1]
    x[2, :, 0], x[3, :, 0] = x[2, :, 1] - x[2, :, 2], 0.0
    fit = LogisticBatch(x, y, True).fit_mle()
    assert fit.status.tolist() == [COMPLETE_SEPARATION, QUASI_SEPARATION, COLLINEAR, FITTED, FITTED]
    assert fit.coefficients[3, 1] == 0
    last_fit = LogisticBatch(x[4:], y[4:], True).fit_mle()
    np.testing.assert_array_equal(fit.coefficients[4:], last_fit.coefficients)


def test_fits_are_accurate_for_nearly_collinear_columns():
    x, y = draw_sample(300, 3)
    mixing = np.array([[1, 1, 0], [0, 1e-7, 0], [0, 0, 1]])
    for name in ("fit_mle", "fit_firth"):
        original_fit, mixed_fit = (
            getattr(LogisticBatch(z, y, True), name)(with_covariance=True) for z in (x, x @ mixing)
        )
        np.testing.assert_allclose(
            mixing @ mixed_fit.coefficients[0, 1:], original_fit.coefficients[0, 1:], 1e-6
        )
        standard_errors = [
            np.linalg.norm(fit.covariance_factors[0, 2]) for fit in (original_fit, mixed_fit)
        ]
        assert standard_errors[1] * 1e-7 == pytest.approx(standard_errors[0], rel=1e-6)


def test_correctly_classified_outlier_does_not_change_mle():
    x, y = draw_sample(80, 2)
    expected = LogisticBatch(x, y, True).fit_mle().coefficients[0, 1:]
    x_with_outlier = np.concatenate([x, [[[1e7, 0]]]], axis=1)
    fit = LogisticBatch(
        x_with_outlier - x_with_outlier.mean(axis=1), np.append(y, 1)[None], True
    ).fit_mle()
    np.testing.assert_allclose(fit.coefficients[0, 1:], expected, rtol=1e-6)


@pytest.mark.parametrize(("n", "p"), [(12, 2), (30, 5), (600, 18)])
def test_firth_maximises_penalised_likelihood(n, p):
    x, y = draw_sample(n, p, batch_size=4)
    fits = LogisticBatch(x, y, True).fit_firth().coefficients
    for design, labels, w in zip(map(add_intercept_column, x), y, fits, strict=True):

        def compute_objective(v, design=design, labels=labels):
            eta = design @ v
            information = (design.T * expit(eta) * expit(-eta)) @ design
            return (np.logaddexp(0, eta) - labels * eta).sum() - np.linalg.slogdet(information)[
                1
            ] / 2

        np.testing.assert_allclose(minimize(compute_objective, np.zeros(p + 1)).x, w, atol=2e-4)
        probabilities = expit(design @ w)
        leverage = (
            np.linalg.qr(design * np.sqrt(probabilities * (1 - probabilities))[:, None])[0] ** 2
        ).sum(1)
        assert (
            np.abs(design.T @ (labels - probabilities + leverage * (0.5 - probabilities))).max()
            < 1e-9
        )


def test_firth_adds_half_to_each_count_of_separated_table():
    x, y = np.repeat([0.0, 1], [5, 7]), np.repeat([0.0, 1, 1], [3, 2, 7])
    b, w = LogisticBatch(x[None, :, None], y[None], True).fit_firth().coefficients[0]
    np.testing.assert_allclose([b, b + w], np.log([2.5 / 3.5, 7.5 / 0.5]), rtol=1e-10)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
@pytest.mark.parametrize(
    ("n", "p", "intercept"), [(100, 8, True), (40, 150, True), (60, 30, False)]
)
def test_paths_are_optimal(alpha, n, p, intercept):
    (x,), (y,) = draw_sample(n, p)
    path = assert_optimal(x, y, [*np.geomspace(2, 1e-4, 40), 1e-7], alpha, intercept)
    assert np.count_nonzero(path[-1]) > 5
    assert (path[0, 1:] == 0).all() == (alpha > 0)


@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_paths_match_scikit_learn(alpha):
    (x,), (y,) = draw_sample(100, 8)
    lambdas = [0.003, 0.1, 0.02]
    for lam, coefficients in zip(lambdas, assert_optimal(x, y, lambdas, alpha), strict=True):
        reference_model = LogisticRegression(
            alpha=100 * lam,
            l1_ratio=alpha,
            solver="saga",
            tol=1e-13,
            max_iter=10**5,
            random_state=0,
        ).fit(x, y)
        np.testing.assert_allclose(
            coefficients, [*reference_model.intercept_, *reference_model.coef_[0]], atol=1e-8
        )


@given(
    st.integers(0, 2**32), st.integers(4, 40), st.integers(1, 50), st.sampled_from([0, 0.3, 1]),
    st.floats(-7, 0),
)  # fmt: skip
def test_ties_duplicates_and_wide_data_are_solved_exactly(seed, n, p, alpha, exponent):
    rng = np.random.default_rng(seed)
    x = rng.integers(-1, 2, (n, p))[:, rng.integers(0, p, p)] * 1.0
    x[:2, 0], y = (5, -50), np.append([1, 0], rng.integers(0, 2, n - 2)) * 1.0
    assert_optimal(x - x.mean(axis=0), y, [10**exponent], alpha)


def test_level_is_independent_of_rest_of_path():
    x, y = draw_sample(80, 10, batch_size=5)
    grid = np.geomspace(0.5, 1e-3, 30)
    full_path, single_level = (
        fit_logistic_path(x, y, g, 1.0, True).coefficients for g in (grid, grid[20:21])
    )
    np.testing.assert_allclose(full_path[:, 20], single_level[:, 0], atol=1e-9)


def test_intercept_is_not_penalised():
    x, y = draw_sample(10, 2)[0], np.repeat([[1.0, 0]], [7, 3], axis=1)
    for alpha in (0, 1):
        coefficients = fit_logistic_path(x, y, [1e15], alpha, True).coefficients[0, 0]
        np.testing.assert_allclose(coefficients, [np.log(7 / 3), 0, 0], atol=1e-12)


def test_separated_data_have_map_estimate_but_no_mle():
    x, y = np.array([[[-2.0], [-1], [1], [2]]]), np.array([[0.0, 0, 1, 1]])
    fit = fit_logistic_path(x, y, [0, 1 / 4], 0, True)
    assert fit.status.tolist() == [[COMPLETE_SEPARATION, FITTED]]
    assert np.isnan(fit.coefficients[0, 0]).all()
    assert fit.coefficients[0, 1, 1] == pytest.approx(1.0065943149, abs=1e-10)


def test_single_class_fails_only_with_unpenalised_intercept():
    x, y = draw_sample(10, 2)[0], np.ones((1, 10))
    assert fit_logistic_path(x, y, [0.1, 0], 0, True).status.tolist() == [[ONE_CLASS] * 2]
    assert fit_logistic_path(x, y, [0.1], 0, False).status == FITTED
    assert LogisticBatch(x, y, True).fit_firth().status == FITTED


def test_collinear_columns_fail_and_zero_columns_get_zero_weight():
    x, y = draw_sample(100, 3)
    collinear = LogisticBatch(np.concatenate([x, x[..., :1] - 2 * x[..., 1:2]], axis=2), y, True)
    assert collinear.fit_mle().status == collinear.fit_firth().status == COLLINEAR
    padded, unpadded = LogisticBatch(np.insert(x, 0, 0, axis=2), y, True), LogisticBatch(x, y, True)
    for fit in (
        LogisticBatch.fit_mle,
        LogisticBatch.fit_firth,
        lambda p: p.fit_path(np.array([0.01]), 0.0),
    ):
        expected = np.insert(fit(unpadded).coefficients, 1, 0, axis=-1)
        np.testing.assert_allclose(fit(padded).coefficients, expected, rtol=1e-8)


@pytest.mark.parametrize(("p", "intercept"), [(4, True), (50, True), (50, False)])
def test_ridge_variances_match_inverse_posterior_hessian(p, intercept):
    x, y = draw_sample(20, p)
    batch, origin = LogisticBatch(x, y, intercept), np.linspace(-1, 1, p)[None]
    w = batch.fit_path(np.array([0.05]), 0.0).coefficients[:, 0]
    design, start = add_intercept_column(x[0]), 1 - intercept
    probabilities = expit(design @ w[0])
    hessian = (design.T * probabilities * (1 - probabilities)) @ design + np.diag(
        [0] + [20 * 0.05] * p
    )
    contrasts = np.vstack([add_intercept_column(origin), np.eye(p + 1)[1:]])[:, start:]
    expected = np.diag(contrasts @ np.linalg.solve(hessian[start:, start:], contrasts.T))
    np.testing.assert_allclose(
        batch.compute_ridge_variances(w, 0.05, origin)[0], expected, rtol=1e-9
    )


def test_fit_is_independent_of_batch():
    x, y = draw_sample(25, 4, batch_size=60)
    for fit in (
        LogisticBatch.fit_mle,
        LogisticBatch.fit_firth,
        lambda p: p.fit_path(np.array([0.1, 0.01]), 1.0),
    ):
        full_fit, subset_fit = (
            fit(LogisticBatch(x[s], y[s], True)) for s in (slice(60), slice(37, 60))
        )
        np.testing.assert_array_equal(full_fit.coefficients[37:], subset_fit.coefficients)
