"""Subset searches and least squares on subsets, against brute force and R's leaps."""

import itertools
import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstat.numerics.subsets.branch_and_bound import select_best_subsets
from simstat.numerics.subsets.least_squares import fit_subsets, select_forward

DESIGNS = {
    "correlated": lambda rng, n, p: rng.normal(size=(n, p)) + 2 * rng.normal(size=(n, 1)),
    "duplicates": lambda rng, n, p: rng.normal(size=(n, p))[:, rng.integers(0, p, p)],
    "dummies": lambda rng, n, p: np.eye(p)[rng.integers(0, p, n)],
    "scales": lambda rng, n, p: rng.normal(size=(n, p)) * 10 ** rng.uniform(-6, 6, p),
    "powers": lambda rng, n, p: np.linspace(0.1, 1, n)[:, None] ** np.arange(p),
}
PROBLEMS = st.tuples(
    st.sampled_from(list(DESIGNS)), st.integers(2, 20), st.integers(1, 8), st.integers(0, 1000)
)


def draw_rows(design, n, p, seed):
    rng = np.random.default_rng(seed)
    x = DESIGNS[design](rng, n, p)
    return np.column_stack([x, x[:, 0] / (np.abs(x[:, 0]).max() or 1) + rng.normal(size=n)])


def compute_rss(rows, columns):
    x, y = rows[:, list(columns)], rows[:, -1]
    x = x / np.maximum(np.linalg.norm(x, axis=0), 1e-300)
    return np.sum((y - x @ np.linalg.lstsq(x, y, rcond=1e-11)[0]) ** 2)


def compute_fitted_rss(rows, masks):
    weights = fit_subsets(rows[None], masks)[0]
    assert not weights[~masks[0]].any()
    return np.sum((rows[:, -1] - weights @ rows[:, :-1].T) ** 2, axis=1)


@given(PROBLEMS)
def test_best_subsets_match_brute_force(problem):
    rows = draw_rows(*problem)
    sizes = np.arange(rows.shape[1])
    masks = select_best_subsets(rows[None], sizes)
    expected = [
        min(compute_rss(rows, subset) for subset in itertools.combinations(sizes[:-1], size))
        for size in sizes
    ]
    assert masks[0].sum(axis=1).tolist() == sizes.tolist()
    np.testing.assert_allclose(compute_fitted_rss(rows, masks), expected, atol=1e-7)


@given(PROBLEMS)
def test_each_forward_step_adds_the_best_column(problem):
    rows = draw_rows(*problem)
    p = rows.shape[1] - 1
    masks = select_forward(rows[None], np.arange(p + 1))
    expected = [
        min(compute_rss(rows, {*np.flatnonzero(mask), j}) for j in range(p))
        for mask in masks[0, :-1]
    ]
    assert (masks[0, 1:] >= masks[0, :-1]).all()
    np.testing.assert_allclose(compute_fitted_rss(rows, masks)[1:], expected, atol=1e-7)


@given(PROBLEMS)
def test_fits_of_arbitrary_subset_sequences_are_least_squares(problem):
    rows = draw_rows(*problem)
    masks = np.random.default_rng(0).random((1, 12, rows.shape[1] - 1)) < 0.6
    expected = [compute_rss(rows, np.flatnonzero(mask)) for mask in masks[0]]
    np.testing.assert_allclose(compute_fitted_rss(rows, masks), expected, atol=1e-7)


@pytest.mark.parametrize(("n", "p"), [(10, 26), (60, 45)])
def test_small_best_subsets_of_many_columns_match_brute_force(n, p):
    """With this many columns, nodes below the root are sorted too."""
    rows = draw_rows("correlated", n, p, 0)
    expected = min(itertools.combinations(range(p), 2), key=lambda s: compute_rss(rows, s))
    assert tuple(np.flatnonzero(select_best_subsets(rows[None], np.array([2])))) == expected


def test_selections_match_leaps(rscript, tmp_path):
    rows = draw_rows("correlated", 60, 22, 1)
    np.savetxt(tmp_path / "rows.txt", rows)
    code = """
    rows <- as.matrix(read.table("rows.txt"))
    for (method in c("exhaustive", "forward")) {
      fit <- leaps::regsubsets(rows[, 1:22], rows[, 23], nvmax = 22, method = method)
      cat(t(summary(fit)$which[, -1]) + 0, "")
    }"""
    output = subprocess.check_output(["Rscript", "-e", code], cwd=tmp_path, text=True)
    best, forward = np.array(output.split(), int).reshape(2, 22, 22)
    centred, sizes = (rows - rows.mean(axis=0))[None], np.arange(1, 23)
    assert (best != forward).any()
    np.testing.assert_array_equal(select_best_subsets(centred, sizes)[0], best)
    np.testing.assert_array_equal(select_forward(centred, sizes)[0], forward)
