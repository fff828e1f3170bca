import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simstat.numerics.folds import FoldScores, compute_fold_order, compute_fold_sizes, select_levels


@given(st.integers(0, 10**6), st.integers(2, 10), st.integers(10, 50))
def test_folds_are_stratified_by_class(seed, fold_count, n):
    rng = np.random.default_rng(seed)
    classes = 1.0 * (rng.random(n) < 0.3)
    order = compute_fold_order(rng.random(n), fold_count, classes)
    assert sorted(order) == list(range(n))
    folds = np.split(classes[order], np.cumsum(compute_fold_sizes(n, fold_count))[:-1])
    for label in (0, 1):
        assert np.ptp([np.sum(fold == label) for fold in folds]) <= 1


def test_scores_weight_by_fold_size_and_tolerate_offset():
    means = 1e9 + np.array([[1.0, 2, 4, 9]])
    scores = FoldScores()
    scores.add_folds(means[:, :1], 3)
    scores.add_folds(means[:, 1:], 2)
    assert scores.mean_loss[0] - 1e9 == pytest.approx(33 / 9, abs=1e-6)
    assert scores.se[0] == pytest.approx(np.std([1, 2, 4, 9], ddof=1) / 2)


@given(st.permutations(range(4)))
def test_one_se_rule_is_order_invariant(order):
    lambdas, errors = np.array([[0.01, 0.1, 1, 10], [1.05, 1, 1.08, 1.5]])[:, order]
    assert lambdas[[*select_levels(errors, np.full(4, 0.1), lambdas)]].tolist() == [0.1, 1]


def test_selection_skips_nan_and_breaks_ties_by_simplicity():
    errors = np.array([[np.nan, 2, 2], [np.nan, np.inf, np.nan]])
    best, simplest = select_levels(errors, np.zeros((2, 3)), np.array([3, 1, 2]))
    assert best.tolist() == simplest.tolist() == [2, -1]
