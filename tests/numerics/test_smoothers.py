import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import make_lsq_spline
from sklearn.neighbors import KNeighborsRegressor

from simstat.numerics.smoothers import fit_nearest_neighbours, fit_spline, sort_by_x

X_TEST = np.linspace(-1, 1, 17)


def draw_sample(seed, is_x_shared):
    rng = np.random.default_rng(seed)
    return rng.uniform(-1, 1, (1 if is_x_shared else 2, 40)), rng.normal(size=(2, 40))


@given(st.integers(1, 40), st.booleans(), st.integers(0, 99))
def test_nearest_neighbours_match_scikit_learn(k, is_x_shared, seed):
    x, y = draw_sample(seed, is_x_shared)
    predictions, losses = fit_nearest_neighbours(*sort_by_x(x, y), X_TEST, k)
    model = KNeighborsRegressor(k, algorithm="kd_tree").fit(x[-1][:, None], y[1])
    np.testing.assert_allclose(predictions[1], model.predict(X_TEST[:, None]), atol=1e-12)
    assert losses[1] == pytest.approx(np.mean((model.predict(x[-1][:, None]) - y[1]) ** 2))


def test_tie_resolves_to_left_neighbour():
    x = np.linspace(-1, 1, 11)
    predictions, _ = fit_nearest_neighbours(x[None], np.arange(11.0)[None], (x[1:] + x[:-1]) / 2, 1)
    assert predictions[0].tolist() == list(range(10))


@given(st.integers(0, 6), st.integers(1, 4), st.booleans(), st.integers(0, 99))
def test_spline_matches_scipy(knot_count, degree, is_x_shared, seed):
    x, y = sort_by_x(*draw_sample(seed, is_x_shared))
    predictions, losses = fit_spline(x, y, X_TEST, knot_count, degree)
    interior_knots = np.quantile(x[-1], np.linspace(0, 1, knot_count + 2)[1:-1])
    fit = make_lsq_spline(x[-1], y[1], np.pad([-1, *interior_knots, 1], degree, "edge"), degree)
    np.testing.assert_allclose(predictions[1], fit(X_TEST), rtol=1e-8, atol=1e-10)
    assert losses[1] == pytest.approx(np.mean((fit(x[-1]) - y[1]) ** 2))
