"""Baseline scripts for some features, written with the usual libraries.

Each takes a size and computes only the main measure, with no MCSEs, checks or report.
python -m benchmarks.features.baselines FEATURE SIZE prints the CPU seconds per unit of size.
"""

import sys
import time

import numpy as np
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.tree import DecisionTreeRegressor

from benchmarks.features import mine

rng = np.random.default_rng(1)
GRID = np.linspace(0, 1, 200)[:, None]
DEPTHS = [1, 2, 4, 8]


def _draw_sine_data():
    x = rng.random((60, 1))
    return x, np.sin(2 * np.pi * x[:, 0]) + 0.3 * rng.standard_normal(60)


def run_custom(size):
    samples = (mine.generate(rng, 30, 0.3) for _ in range(size))
    return [(mine.t_test(data), mine.known_sd(data)) for data in samples]


def run_user_measure(size):
    estimates = np.array([[values["estimate"] for values in pair] for pair in run_custom(size)])

    def compute_error(estimate):
        return mine.typical_error(estimate, 0.3)

    return [
        stats.bootstrap([values], compute_error, n_resamples=200, method="basic")
        for values in estimates.T
    ]


def run_jackknife(size):
    estimates = []
    for data in rng.gamma(4, size=(size, 20)):
        leave_one_out = [mine.variation(np.delete(data, i)) for i in range(20)]
        estimates.append(20 * mine.variation(data) - 19 * np.mean(leave_one_out))
    return np.mean(estimates)


def run_scipy_distribution(size):
    x = stats.weibull_min(1.5).rvs((size, 20), random_state=rng)
    return x.mean(axis=1).mean(), x.var(axis=1).mean()


def run_tree(size):
    fits = [
        [DecisionTreeRegressor(max_depth=depth).fit(*data).predict(GRID) for depth in DEPTHS]
        for data in (_draw_sine_data() for _ in range(size))
    ]
    return np.var(fits, axis=0).mean(axis=1)


def run_tuned_tree(size):
    search = GridSearchCV(
        DecisionTreeRegressor(), {"max_depth": DEPTHS}, scoring="neg_mean_squared_error"
    )
    return [search.fit(*_draw_sine_data()).predict(GRID) for _ in range(size)]


def run_degree(size):
    """Fit all degrees from one QR factorisation per fold."""
    selected_indices = []
    for _ in range(size):
        x, y = _draw_sine_data()
        basis, errors = np.polynomial.legendre.legvander(2 * x[:, 0] - 1, 9), 0
        for train, test in KFold(5).split(x):
            q, r = np.linalg.qr(basis[train])
            weights = np.cumsum(np.linalg.inv(r) * (y[train] @ q), axis=1)
            errors += ((basis[test] @ weights - y[test, None]) ** 2).sum(axis=0)
        selected_indices.append(np.argmin(errors))
    return np.mean(selected_indices)


def run_components(size):
    """Fit all component counts from one PCA per fold."""
    selected_indices = []
    for _ in range(size):
        x, errors = rng.standard_normal((100, 30)), 0
        y = x[:, :3].sum(axis=1) + rng.standard_normal(100)
        for train, test in KFold(10).split(x):
            scores = (pca := PCA()).fit_transform(x[train])
            slopes = y[train] @ scores / (scores**2).sum(axis=0)
            fits = y[train].mean() + np.cumsum(pca.transform(x[test]) * slopes, axis=1)
            errors += ((fits - y[test, None]) ** 2).sum(axis=0)
        selected_indices.append(np.argmin(errors))
    return np.mean(selected_indices)


def run_logistic_prior(size):
    fits = []
    for x in rng.standard_normal((size, 100, 3)):
        y = rng.random(100) < 1 / (1 + np.exp(-x @ [1, -1, 0.5]))
        fits.append([LogisticRegression(alpha=alpha).fit(x, y).coef_ for alpha in (0, 1)])
    return np.mean(fits, axis=0)


if __name__ == "__main__":
    function, size = globals()[f"run_{sys.argv[1]}"], int(sys.argv[2])
    function(max(5, size // 20))  # warm-up for lazy imports
    start_time = time.process_time()
    function(size)
    print((time.process_time() - start_time) / size)
