"""Idiomatic Python baselines. Each returns the estimate that its workload compares.

python -m benchmarks.peers FUNCTION REPLICATIONS [ARGUMENT ...] prints CPU seconds and estimate.
"""

import sys
import time

import flint
import numpy as np
import statsmodels.api as sm
from mlxtend.evaluate import bias_variance_decomp
from numpy.polynomial.legendre import legvander
from scipy import linalg
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression, RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
lazy from skglm import datafits, penalties, solvers

from benchmarks import dataframe_study

rng = np.random.default_rng(1)
GRID = np.linspace(-1, 1, 200)
DEGREES = range(13)


def run_numpy_estimators(replications):
    errors = []
    for start in range(0, replications, 100_000):
        x = rng.standard_normal((min(100_000, replications - start), 20))
        mle = x.var(axis=1)
        errors.append([x.mean(axis=1), mle - 1, mle * (20 / 19) - 1])
    errors = np.hstack(errors)
    bias, _variance = errors.mean(axis=1), errors.var(axis=1, ddof=1)
    return bias[1]


def draw_sine_data(shape):
    x = rng.uniform(-1, 1, shape)
    return x, np.sin(np.pi * x) + 0.3 * rng.standard_normal(shape)


class SubsampledPolynomial:
    """Fits the first `n` rows. mlxtend resamples a large pool, so these are a new sample."""

    def __init__(self, degree, n):
        self.n = n
        self.model = make_pipeline(PolynomialFeatures(degree), LinearRegression())

    def fit(self, x, y):
        return self.model.fit(x[: self.n], y[: self.n])


def run_mlxtend_decomposition(replications, n):
    x, y = draw_sine_data(3000)
    data = (x[:, None], y, GRID[:, None], np.sin(np.pi * GRID))
    decompositions = [
        bias_variance_decomp(
            SubsampledPolynomial(d, n), *data, loss="mse", num_rounds=replications, random_seed=1
        )
        for d in DEGREES
    ]
    return decompositions[3][2]


def run_numpy_decomposition(replications, n):
    """Fit all degrees from one batched QR factorisation."""
    basis, sums = legvander(GRID, 12), np.zeros((2, 13, 200))
    for start in range(0, replications, 500):
        x, y = draw_sine_data((min(500, replications - start), n))
        q, r = np.linalg.qr(legvander(x, 12))
        increments = np.linalg.inv(r) * (y[:, None] @ q)
        fits = np.cumsum(increments, axis=2).mT @ basis.T
        sums += fits.sum(axis=0), np.einsum("rdt,rdt->dt", fits, fits)
    mean, mean_square = sums / replications
    return (mean_square - mean**2).mean(axis=1)[3]


def run_scipy_solvers(replications):
    flint.ctx.prec, errors = 256, []
    for _ in range(replications):
        u, v = (np.linalg.qr(rng.standard_normal((k, 10)))[0] for k in (100, 10))
        x = u * np.geomspace(1, 1e-6, 10) @ v.T
        y = x @ rng.standard_normal(10)
        a, b = flint.arb_mat(x.tolist()), flint.arb_mat(y[:, None].tolist())
        exact = np.array((a.transpose() * a).solve(a.transpose() * b).entries(), dtype=float)
        gram, moment = x.T @ x, x.T @ y
        rotated, r = linalg.qr_multiply(x, y)
        left, s, right = linalg.svd(x, full_matrices=False, check_finite=False)
        fits = [
            np.linalg.inv(gram) @ moment,
            linalg.cho_solve(linalg.cho_factor(gram, check_finite=False), moment),
            linalg.solve_triangular(r, rotated, check_finite=False),
            right.T @ (left.T @ y / s),
        ]
        errors.append(np.linalg.norm(fits - exact, axis=1) / np.linalg.norm(exact))
    return np.median(errors, axis=0)[2]


def compute_tuned_test_error(replications, n, p, model):
    w, errors = np.r_[3, 1.5, 2, -1, 0.5, np.zeros(p - 5)], []
    for _ in range(replications):
        x = (rng.standard_normal((n, p)) + rng.standard_normal((n, 1))) * 0.5**0.5
        y = x @ w + 2 * rng.standard_normal(n)
        scaler = StandardScaler()
        model.fit(scaler.fit_transform(x), y)
        slope = model.coef_ / scaler.scale_
        weight_error, intercept = slope - w, model.intercept_ - slope @ scaler.mean_
        errors.append(
            4 + 0.5 * (weight_error @ weight_error + weight_error.sum() ** 2) + intercept**2
        )
    return np.mean(errors)


def run_sklearn_ridge(replications, n, p):
    alphas = 0.9 * n * np.geomspace(1e-3, 1e3, 100)
    return compute_tuned_test_error(
        replications, n, p, RidgeCV(alphas, cv=10, scoring="neg_mean_squared_error")
    )


def run_sklearn_lasso(replications, n, p):
    return compute_tuned_test_error(replications, n, p, LassoCV(cv=10))


class ConcavePenaltyCV:
    """Ten-fold CV over 100 values of λ, from skglm's warm-started paths at its own tolerance."""

    def __init__(self, penalty):
        self.penalty, self.datafit = penalty, datafits.Quadratic()

    def fit(self, x, y):
        n, p = x.shape
        lambdas = np.abs(y @ x).max() / n * np.geomspace(1, 1e-3 if p < n else 1e-2, 100)
        squared_errors = np.zeros(len(lambdas))
        for train, test in KFold(10).split(x):
            slopes, intercepts = self._fit_path(x[train], y[train], lambdas)
            squared_errors += ((y[test, None] - x[test] @ slopes - intercepts) ** 2).sum(axis=0)
        slopes, intercepts = self._fit_path(x, y, lambdas)
        best_index = squared_errors.argmin()
        self.coef_, self.intercept_ = slopes[:, best_index], intercepts[best_index]

    def _fit_path(self, x, y, lambdas):
        scaler, solver = StandardScaler(), solvers.AndersonCD(fit_intercept=False)
        z = scaler.fit_transform(x)
        weights = solver.path(z, y - y.mean(), self.datafit, self.penalty, lambdas)[1]
        slopes = weights / scaler.scale_[:, None]
        return slopes, y.mean() - scaler.mean_ @ slopes


def run_skglm_mcp(replications, n, p):
    model = ConcavePenaltyCV(penalties.MCPenalty(1.0, gamma=3.0))
    return compute_tuned_test_error(replications, n, p, model)


def run_skglm_scad(replications, n, p):
    model = ConcavePenaltyCV(penalties.SCAD(1.0, gamma=3.7))
    return compute_tuned_test_error(replications, n, p, model)


def run_statsmodels_logistic(replications, n, p):
    w, fits = np.r_[0, 1, -1, 0.5, np.zeros(p - 3)], []
    for _ in range(replications):
        x = np.column_stack([np.ones(n), rng.standard_normal((n, p))])
        fit = sm.Logit(rng.random(n) < 1 / (1 + np.exp(-x @ w)), x).fit(disp=0)
        fits.append((fit.params[1], fit.bse[1]))
    return np.mean(fits, axis=0)[0] - 1


def run_sklearn_logistic(replications, n, p):
    """Fit as accurately as scikit-learn's L-BFGS can, without standard errors.

    It stops when the loss is constant to rounding, which is still short of simstat's accuracy.
    """
    w, slopes = np.r_[1, -1, 0.5, np.zeros(p - 3)], []
    for _ in range(replications):
        x = rng.standard_normal((n, p))
        fit = LogisticRegression(alpha=0, tol=1e-12).fit(
            x, rng.random(n) < 1 / (1 + np.exp(-x @ w))
        )
        slopes.append(fit.coef_[0, 0])
    return np.mean(slopes) - 1


def run_dataframe_loop(replications, n, p):
    datasets = (dataframe_study.generate(rng, n, p) for _ in range(replications))
    results = [(dataframe_study.t_test(data), dataframe_study.known_sd(data)) for data in datasets]
    return np.mean([t_test["estimate"] for t_test, _ in results])


if __name__ == "__main__":
    function, count, *arguments = globals()[f"run_{sys.argv[1]}"], *map(int, sys.argv[2:])
    function(max(1, count // 20), *arguments)  # warm-up for lazy imports
    start_time = time.process_time()
    estimate = function(count, *arguments)
    print(time.process_time() - start_time, estimate)
