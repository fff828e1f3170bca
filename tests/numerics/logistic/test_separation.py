import numpy as np
import pytest
from scipy.optimize import linprog

from simstat.numerics.logistic.fits import LogisticBatch
from simstat.numerics.logistic.separation import (
    COMPLETE_SEPARATION,
    FITTED,
    ONE_CLASS,
    QUASI_SEPARATION,
    classify_separation,
)
from simstat.numerics.scaling import standardise_columns


def compute_mle_status(x, y):
    z = standardise_columns(np.array(x, float).reshape(1, len(y), -1))[0]
    return LogisticBatch(z, np.array([y], float), True).fit_mle().status[0]


def build_signed_design(x, y):
    return np.column_stack([np.ones(len(y)), x]).T * (2 * y - 1)


def classify_by_feasibility(x, y):
    """Classify by LP: overlap has a positive null vector (Stiemke); separation, margins ≥ 1."""
    a, n = build_signed_design(x, y), len(y)
    if linprog(np.zeros(n), A_eq=a, b_eq=np.zeros(len(a)), bounds=(1, None)).success:
        return FITTED
    is_complete = linprog(np.zeros(len(a)), -a.T, -np.ones(n), bounds=(None, None)).success
    return COMPLETE_SEPARATION if is_complete else QUASI_SEPARATION


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-8, 0), (1e8, 0), (1, 1e6)])
@pytest.mark.parametrize(
    ("x", "expected"),
    [
        ([-2, -1, 1, 2], COMPLETE_SEPARATION),
        ([-2, 0, 0, 2], QUASI_SEPARATION),
        ([-2, 1, -1, 2], FITTED),
        ([-2, -1e-7, 1e-7, 2], COMPLETE_SEPARATION),
        ([-2, 1e-7, -1e-7, 2], FITTED),
    ],
)
def test_small_margins_are_classified_at_any_scale_and_shift(x, expected, scale, shift):
    assert compute_mle_status(np.array(x) * scale + shift, [0, 0, 1, 1]) == expected


@pytest.mark.parametrize("has_ties", [False, True])
def test_statuses_match_linear_programming(has_ties):
    rng = np.random.default_rng(1)
    x = rng.integers(-1, 2, (150, 14, 3)) if has_ties else rng.standard_normal((150, 14, 3))
    y = 1.0 * (rng.logistic(size=(150, 14)) < x @ [2, -1, 0])
    actual = LogisticBatch(standardise_columns(x)[0], y, True).fit_mle().status
    expected = [classify_by_feasibility(*pair) for pair in zip(x, y, strict=True)]
    assert np.where(actual == ONE_CLASS, COMPLETE_SEPARATION, actual).tolist() == expected
    assert set(expected) == {FITTED, COMPLETE_SEPARATION, *[QUASI_SEPARATION] * has_ties}
    assert [
        classify_separation(build_signed_design(*pair)) for pair in zip(x[:30], y[:30], strict=True)
    ] == expected[:30]


def test_rare_single_class_category_is_quasi_separation():
    rng = np.random.default_rng(2)
    x = np.column_stack([rng.standard_normal((20_000, 4)), np.arange(20_000) < 2])
    y = rng.logistic(size=20_000) < x[:, 0]
    y[:2] = True
    assert compute_mle_status(x, y) == QUASI_SEPARATION
    y[0] = False
    assert compute_mle_status(x, y) == FITTED


def test_wide_data_are_separated_unless_duplicate_rows_conflict():
    x, y = np.random.default_rng(3).standard_normal((6, 20)), [0, 1, 0, 1, 1, 0]
    assert compute_mle_status(x, y) == COMPLETE_SEPARATION
    x[1] = x[0]
    assert compute_mle_status(x, y) == QUASI_SEPARATION
