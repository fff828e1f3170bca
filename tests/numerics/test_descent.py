import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import ElasticNet

from simstat.numerics.descent import run_gradient_descent
from simstat.numerics.logistic.fits import fit_logistic_path


def draw_sample(n, p):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, n, p))
    return x, 1.0 * (rng.logistic(size=(2, n)) < x[..., 0] + 0.5)


def run_naive_descent(x, y, iteration_count, lam, alpha, logistic, intercept, step):
    design = np.column_stack([np.full(len(y), intercept), x])
    curvature = np.linalg.norm(design, 2) ** 2 / len(y) / (4 if logistic else 1)
    step, w = step or 1 / (curvature + lam * (1 - alpha)), np.zeros(design.shape[1])
    for _ in range(iteration_count):
        gradient = design.T @ ((expit(design @ w) if logistic else design @ w) - y) / len(y)
        gradient[1:] += lam * (1 - alpha) * w[1:]
        w = w - step * gradient
        w[1:] = np.sign(w[1:]) * np.maximum(np.abs(w[1:]) - step * lam * alpha, 0)
    return w


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize(
    ("p", "intercept", "step"), [(4, True, None), (40, False, None), (4, True, 0.1)]
)
def test_iterates_match_naive_loop(logistic, p, intercept, step):
    (x, y), iteration_counts, lambdas = draw_sample(30, p), [7, 1, 20], [0.0, 0.05]
    actual = run_gradient_descent(
        x, y, iteration_counts, lambdas, 0.5, logistic=logistic, intercept=intercept, step=step
    )
    expected = [
        [
            run_naive_descent(x[1], y[1], count, lam, 0.5, logistic, intercept, step)
            for count in iteration_counts
        ]
        for lam in lambdas
    ]
    np.testing.assert_allclose(actual[1], expected, atol=1e-12)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_descent_matches_newton_optimum_and_sparsity(alpha):
    x, y = draw_sample(100, 6)
    actual = run_gradient_descent(x, y, [600], [0, 0.05], alpha, logistic=True, intercept=True)[
        :, :, 0
    ]
    optimum = fit_logistic_path(x, y, [0, 0.05], alpha, True).coefficients
    np.testing.assert_allclose(actual, optimum, atol=1e-9)
    np.testing.assert_array_equal(actual == 0, optimum == 0)


def test_linear_descent_matches_scikit_learn_elastic_net():
    x, y = draw_sample(100, 6)
    actual = run_gradient_descent(x, y, [300], [0.05], 0.5, logistic=False, intercept=True)[0, 0, 0]
    reference_model = ElasticNet(0.05, l1_ratio=0.5, tol=1e-14).fit(x[0], y[0])
    np.testing.assert_allclose(
        actual, [reference_model.intercept_, *reference_model.coef_], atol=1e-10
    )


def test_overflowing_step_gives_nan():
    coefficients = run_gradient_descent(
        *draw_sample(30, 3), [1, 1000], logistic=False, intercept=True, step=100.0
    )
    assert np.isfinite(coefficients[:, :, 0]).all()
    assert np.isnan(coefficients[:, :, 1]).all()
