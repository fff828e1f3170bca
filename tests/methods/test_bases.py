"""Bases of the linear methods, and the textbook experiments on one x."""

import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline
from scipy.optimize import brentq
from sklearn.linear_model import Ridge

from simstat.core.errors import SimstatError

SINE = {"kind": "bias_variance", "function": "sin(2 * pi * x)", "x_range": [0, 1], "noise_sd": 0.3}


def build_gaussian_features(x, centre_count, width):
    return np.exp(-((x[:, None] - np.linspace(0, 1, centre_count)) ** 2) / (2 * width**2))


def assert_matches_smoother(results, smoother, x, x_test):
    """Compare the exact and simulated errors with those of the matrix `smoother` (T, n)."""
    expected = {
        "bias_squared": np.mean(
            (smoother @ np.sin(2 * np.pi * x) - np.sin(2 * np.pi * x_test)) ** 2
        ),
        "variance": 0.3**2 * np.mean(np.sum(smoother**2, axis=1)),
    }
    for row in results.select_rows(*expected).itertuples():
        assert row.theory == pytest.approx(expected[row.measure], rel=1e-6)
        assert abs(row.estimate - row.theory) < 4 * row.mcse
    assert "disagrees" not in set(results.table["verdict"])


@pytest.mark.parametrize(
    ("keys", "build_features"),
    [
        (
            {"basis": "gaussian", "centres": 24, "lambda": 0.03},
            lambda x: build_gaussian_features(x, 24, 1 / 23),
        ),
        (
            {"basis": "gaussian", "centres": 40, "width": 0.1, "lambda": 0.003},
            lambda x: build_gaussian_features(x, 40, 0.1),
        ),
        (
            {"basis": "monomial", "degree": 9, "lambda": 1e-6},
            lambda x: x[:, None] ** np.arange(1, 10),
        ),
    ],
)
def test_ridge_errors_match_scikit_learn(study, keys, build_features):
    x, x_test = np.linspace(0, 1, 25), np.linspace(0, 1, 200)
    model = Ridge(25 * keys["lambda"], solver="svd").fit(build_features(x), np.eye(25))
    results = study(SINE, n=25, methods={"ridge": keys}, replications=400)
    assert_matches_smoother(results, model.predict(build_features(x_test)), x, x_test)


def test_smoothing_spline_errors_match_scipy(study):
    x, x_test = np.linspace(0, 1, 25), np.linspace(0, 1, 200)

    def fit_unit_vectors(log_penalty):
        return make_smoothing_spline(x, np.eye(25), lam=np.exp(log_penalty))

    log_penalty = brentq(lambda value: np.trace(fit_unit_vectors(value)(x)) - 5.5, -15, 0)
    results = study(SINE, n=25, methods={"smoothing_spline": {"df": 5.5}}, replications=400)
    assert_matches_smoother(results, fit_unit_vectors(log_penalty)(x_test), x, x_test)


def test_unpenalised_monomials_and_legendre_polynomials_give_same_fit(study):
    methods = {"ols": {"basis": ["legendre", "monomial"], "degree": 9}, "polynomial": {"degree": 9}}
    results = study(
        SINE, n=10, x_range=[0, 10], function="sin(x)", methods=methods, replications=50
    )
    errors = results.select_rows("test_error")["estimate"]
    np.testing.assert_allclose(errors, [errors.iloc[0]] * 3, rtol=1e-6)


def test_constant_beats_line_on_two_points(study):
    """The line through (a, sin πa) and (b, sin πb) has less bias and far more variance."""
    results = study(
        kind="bias_variance", function="sin(pi * x)", design="random", n=2, noise_sd=0,
        test_points=2000, methods={"polynomial": {"degree": [0, 1]}}, replications=4000,
    )  # fmt: skip
    nodes, weights = np.polynomial.legendre.leggauss(40)
    other_nodes, other_weights = np.polynomial.legendre.leggauss(41)
    a, b, x = nodes[:, None, None], other_nodes[:, None], np.linspace(-1, 1, 2000)
    lines = np.sin(np.pi * a) + (np.sin(np.pi * b) - np.sin(np.pi * a)) / (b - a) * (x - a)
    mean, mean_square = (other_weights @ np.tensordot(weights, lines**k, 1) / 4 for k in (1, 2))
    expected = {
        "bias_squared": [np.mean(np.sin(np.pi * x) ** 2), np.mean((mean - np.sin(np.pi * x)) ** 2)],
        "variance": [0.25, np.mean(mean_square - mean**2)],
    }
    for measure, values in expected.items():
        rows = results.select_rows(measure)
        assert (abs(rows["estimate"] - values) < 4 * rows["mcse"]).all()
        assert "unstable" not in set(rows["verdict"])


def test_automatic_grid_contains_best_lambda_for_every_basis(study):
    methods = {"ridge": {"basis": ["legendre", "monomial", "gaussian"]}}
    results = study(
        SINE, kind="cross_validation", n=40, standardize=False, methods=methods, replications=20
    )
    for _, rows in results.select_rows("test_error").groupby("basis"):
        assert 0 < rows["theory"].argmin() < len(rows) - 1
    assert "disagrees" not in set(results.table["verdict"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": {"ridge": {"centres": 5}}}, "only to basis: gaussian"),
        ({"methods": {"ridge": {"basis": "gaussian", "degree": 5}}}, "legendre or monomial"),
        (
            {"function": "x1", "methods": {"lasso": {"basis": "gaussian"}}},
            "only to a function of x",
        ),
        (
            {"x_range": [0, 1e9], "methods": {"ridge": {"basis": "monomial"}}},
            "x\\^12 is out of range",
        ),
        ({"n": 10, "methods": {"smoothing_spline": {"df": 10}}}, "below the 10 training points"),
        ({"n": 3000, "methods": ["smoothing_spline"]}, "at most 2,000"),
    ],
)
def test_invalid_settings_are_rejected(study, settings, message):
    with pytest.raises(SimstatError, match=message):
        study(kind="bias_variance", **settings)
