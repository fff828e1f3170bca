"""The variable selection methods, against closed forms, optimality conditions and libraries."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.linear_model import Lasso, Ridge

from simstat.core.cell import Method
from simstat.core.errors import SimstatError
from simstat.methods.base.registry import create_regression
from simstat.numerics.logistic.fits import LogisticBatch
from simstat.numerics.logistic.separation import FITTED, is_separated

DESIGNS = {
    "independent": lambda rng, n, p: rng.normal(size=(n, p)),
    "correlated": lambda rng, n, p: 0.1 * rng.normal(size=(n, p)) + rng.normal(size=(n, 1)),
    "duplicates": lambda rng, n, p: rng.normal(size=(n, p))[:, rng.integers(0, p, p)],
    "dummies": lambda rng, n, p: np.eye(p)[rng.integers(0, p, n)],
    "scales": lambda rng, n, p: rng.normal(size=(n, p)) * 10 ** rng.uniform(-2, 2, p),
    "powers": lambda rng, n, p: rng.random((n, 1)) ** np.arange(1, p + 1),
}
PROBLEMS = st.tuples(
    st.sampled_from(list(DESIGNS)), st.integers(5, 80), st.integers(1, 40), st.integers(0, 1000)
)
CONCAVE_METHODS = st.sampled_from([("mcp", 1.5), ("mcp", 3), ("scad", 2.5), ("scad", 3.7)])
LAMBDAS = np.geomspace(1, 0.002, 12)


def draw_sample(design, n, p, seed, is_binary=False):
    rng = np.random.default_rng(seed)
    x = DESIGNS[design](rng, n, p)
    x = x - x.mean(axis=0)
    signal = x[:, :3] @ (np.array([1.5, -1, 0.5])[:p] / np.maximum(x[:, :3].std(axis=0), 1e-3))
    if is_binary:
        return x, 1.0 * (rng.random(n) < expit(signal + 0.3))
    y = signal + rng.normal(size=n)
    return x, y - y.mean()


def fit_linear(name, x, y, levels, **settings):
    return create_regression(Method(name, settings)).fit_path(x[None], y[None], levels)[0]


def fit_logistic(name, x, y, levels, **settings):
    batch = LogisticBatch(x[None], y[None], True)
    fit = create_regression(Method(name, settings)).fit_logistic_path(batch, levels)
    return fit.coefficients[0], fit.status[0]


def soft_threshold(z, threshold):
    return np.sign(z) * np.maximum(np.abs(z) - threshold, 0)


def compute_penalty_slopes(name, gamma, w, lambdas):
    lam = lambdas[:, None]
    if name == "mcp":
        return np.maximum(lam - np.abs(w) / gamma, 0)
    return np.where(np.abs(w) <= lam, lam, np.maximum(gamma * lam - np.abs(w), 0) / (gamma - 1))


def assert_stationary(x, residuals, w, slopes):
    correlations = residuals @ x / len(x)
    violations = np.where(
        w == 0, np.abs(correlations) - slopes, np.abs(correlations - np.sign(w) * slopes)
    )
    scale = 1e-8 + 1e-13 * (np.abs(w) @ x.std(axis=0))[:, None]  # with the rounding error of Xw
    assert (violations <= scale * x.std(axis=0)).all()


def test_concave_penalties_match_closed_forms_on_orthogonal_columns():
    x = np.linalg.qr(np.random.default_rng(0).normal(size=(60, 41))).Q * np.sqrt(60)
    z, lam = np.linspace(-4, 4, 41), LAMBDAS[:, None]
    mcp = np.where(np.abs(z) <= 3 * lam, soft_threshold(z, lam) / (1 - 1 / 3), z)
    scad = np.select(
        [np.abs(z) <= 2 * lam, np.abs(z) <= 3.7 * lam],
        [soft_threshold(z, lam), soft_threshold(z, 3.7 * lam / 2.7) / (1 - 1 / 2.7)],
        z,
    )
    np.testing.assert_allclose(fit_linear("mcp", x, x @ z, LAMBDAS, gamma=3), mcp, atol=1e-12)
    np.testing.assert_allclose(fit_linear("scad", x, x @ z, LAMBDAS, gamma=3.7), scad, atol=1e-12)


@given(PROBLEMS, CONCAVE_METHODS)
def test_concave_fits_are_stationary(problem, method):
    (x, y), (name, gamma) = draw_sample(*problem), method
    w = fit_linear(name, x, y, LAMBDAS, gamma=gamma)
    assert_stationary(x, y - w @ x.T, w, compute_penalty_slopes(name, gamma, w, LAMBDAS))


@given(PROBLEMS, CONCAVE_METHODS)
def test_logistic_concave_fits_are_stationary_or_separated(problem, method):
    (x, y), (name, gamma) = draw_sample(*problem, is_binary=True), method
    coefficients, status = fit_logistic(name, x, y, LAMBDAS, gamma=gamma)
    is_fitted = status == FITTED
    assert (is_fitted | is_separated(status)).all()
    if not is_fitted.all():
        assert is_separated(LogisticBatch(x[None], y[None], True).fit_mle().status)
    intercepts, w = coefficients[is_fitted, :1], coefficients[is_fitted, 1:]
    residuals = y - expit(intercepts + w @ x.T)
    np.testing.assert_allclose(residuals.mean(axis=1), 0, atol=1e-8)
    assert_stationary(x, residuals, w, compute_penalty_slopes(name, gamma, w, LAMBDAS[is_fitted]))


def test_logistic_concave_fit_fails_where_an_unpenalised_dummy_separates():
    x, y = draw_sample("independent", 200, 3, 0, is_binary=True)
    dummy = y * (np.arange(200) < 60)
    x[:, 2] = (dummy - dummy.mean()) / dummy.std()
    _, status = fit_logistic("mcp", x, y, [1.0, 0.01], gamma=3)
    assert status[0] == FITTED and is_separated(status[1])


def test_nonconvex_fit_does_not_depend_on_other_levels():
    x, y = draw_sample("correlated", 30, 60, 0)
    path = fit_linear("mcp", x, y, LAMBDAS, gamma=1.5)
    for lam, w in zip(LAMBDAS, path, strict=True):
        np.testing.assert_allclose(fit_linear("mcp", x, y, [lam], gamma=1.5)[0], w, atol=1e-9)


@pytest.mark.parametrize(("name", "gamma"), [("mcp", 3.0), ("scad", 3.7)])
def test_concave_fits_match_skglm_on_a_convex_problem(name, gamma):
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    x, y = draw_sample("independent", 200, 12, 0)
    assert np.linalg.eigvalsh(x.T @ x / 200)[0] > 1 / (gamma - 1)
    penalty_class = penalties.MCPenalty if name == "mcp" else penalties.SCAD
    solver = solvers.AndersonCD(tol=1e-11, fit_intercept=False)
    for lam, w in zip(LAMBDAS, fit_linear(name, x, y, LAMBDAS, gamma=gamma), strict=True):
        model = GeneralizedLinearEstimator(datafits.Quadratic(), penalty_class(lam, gamma), solver)
        np.testing.assert_allclose(w, model.fit(x, y).coef_, atol=1e-8)


@given(st.integers(5, 60), st.integers(1, 40), st.integers(0, 1000))
def test_adaptive_lasso_is_optimal_for_its_pilot(n, p, seed):
    x, y = draw_sample("independent", n, p, seed)
    pilot = Ridge(0.1 * n * (p >= n), fit_intercept=False, solver="svd").fit(x, y).coef_
    w = fit_linear("adaptive_lasso", x, y, LAMBDAS, pilot_lambda=0.1)
    assert_stationary(x, y - w @ x.T, w, LAMBDAS[:, None] / np.abs(pilot))


def test_logistic_adaptive_lasso_is_optimal_for_the_mle_pilot():
    x, y = draw_sample("independent", 150, 6, 0, is_binary=True)
    pilot = sm.Logit(y, sm.add_constant(x)).fit(disp=0, tol=1e-12).params[1:]
    coefficients, _ = fit_logistic("adaptive_lasso", x, y, LAMBDAS, pilot_lambda=0.1)
    residuals = y - expit(coefficients @ sm.add_constant(x).T)
    assert_stationary(x, residuals, coefficients[:, 1:], LAMBDAS[:, None] / np.abs(pilot))


def test_adaptive_weights_are_computed_inside_each_training_fold(study, tmp_path):
    x, y = draw_sample("independent", 40, 15, 0)
    folds = np.arange(40) % 4
    pd.DataFrame(x).add_prefix("x").assign(y=y, fold=folds).to_parquet(tmp_path / "table.parquet")
    data = {"file": "table.parquet", "response": "y", "fold_column": "fold", "test_fraction": 0}
    results = study(
        kind="cross_validation", data=data, methods={"adaptive_lasso": {"lambda": 0.05}}
    )

    def compute_cv_error(is_pilot_leaked):
        errors = []
        for is_train in (folds != fold for fold in range(4)):
            pilot_rows = is_train | is_pilot_leaked
            z = x * np.abs(sm.OLS(y[pilot_rows], sm.add_constant(x[pilot_rows])).fit().params[1:])
            model = Lasso(0.05, tol=1e-13, max_iter=10**6).fit(z[is_train], y[is_train])
            errors.append(np.mean((model.predict(z[~is_train]) - y[~is_train]) ** 2))
        return np.mean(errors)

    assert compute_cv_error(True) < 0.9 * compute_cv_error(False)
    assert results.select_rows("cv_error")["estimate"].item() == pytest.approx(
        compute_cv_error(False)
    )


@given(st.integers(5, 60), st.integers(1, 80), st.integers(0, 1000))
def test_relaxed_lasso_blends_the_lasso_and_its_refit(n, p, seed):
    x, y = draw_sample("correlated", n, p, seed)
    lasso = fit_linear("lasso", x, y, LAMBDAS)
    refits = np.array([np.linalg.lstsq(x * (w != 0), y)[0] for w in lasso])
    relaxed = fit_linear("relaxed_lasso", x, y, LAMBDAS, gamma=0.25)
    np.testing.assert_allclose(relaxed, 0.25 * lasso + 0.75 * refits, atol=1e-7)


def test_logistic_relaxed_lasso_refits_by_maximum_likelihood():
    x, y = draw_sample("independent", 150, 6, 0, is_binary=True)
    lasso, _ = fit_logistic("lasso", x, y, LAMBDAS)
    relaxed, _ = fit_logistic("relaxed_lasso", x, y, LAMBDAS, gamma=0)
    for is_active, w in zip(lasso != 0, relaxed, strict=True):
        expected = sm.Logit(y, sm.add_constant(x)[:, is_active]).fit(disp=0).params
        np.testing.assert_allclose(w[is_active], expected, atol=1e-7)
        assert not w[~is_active].any()


@pytest.mark.parametrize("name", ["best_subset", "forward_stepwise"])
def test_subset_fit_is_accurate_on_ill_conditioned_columns(name):
    x = np.linspace(0, 1, 50)[:, None] ** np.arange(1, 10)
    np.testing.assert_allclose(fit_linear(name, x, x.sum(axis=1), [9])[0], 1, atol=1e-8)


def test_auto_sizes_run_from_the_empty_fit_to_least_squares(study):
    results = study(kind="cross_validation", p=6, n=40, replications=200, methods=["best_subset"])
    nonzero, test_errors = results.select_rows("nonzero"), results.select_rows("test_error")
    assert nonzero["size"].tolist() == nonzero["estimate"].tolist() == list(range(7))
    assert test_errors["theory"].iloc[-1] == pytest.approx((1 + 1 / 40) * 38 / 32)
    assert "disagrees" not in set(results.table["verdict"])
    assert len(results.select_rows("size_1se", "true_positive_rate_min")) == 2


@pytest.mark.parametrize(
    ("settings", "method", "message"),
    [
        ({"p": 101, "n": 200}, {"best_subset": {"size": 1}}, "at most 100 predictors"),
        ({"p": 41, "n": 200}, {"best_subset": {}}, "cannot exceed 5 with 41 predictors"),
        ({"p": 30, "n": 20}, {"best_subset": {"size": 7}}, "cannot exceed 6 with 30 predictors"),
        ({"p": 5}, {"forward_stepwise": {"size": 6}}, "cannot exceed the 5 predictors"),
        ({"p": 30, "n": 10}, {"forward_stepwise": {"size": 9}}, "cannot exceed 8 with 9 training"),
        ({}, {"scad": {"gamma": 2}}, "gamma"),
        ({"model": "logistic"}, {"best_subset": {}}, "cannot be fitted to two classes"),
    ],
)
def test_impossible_selection_is_refused(study, settings, method, message):
    with pytest.raises(SimstatError, match=message):
        study(kind="cross_validation", methods=method, **settings)
