import numpy as np
import pytest

from simstat.core.errors import ConfigError
from simstat.studies.estimators.formulas import evaluate_formula, find_affine_form
from simstat.studies.estimators.samples import Samples, compute_jackknife_estimates


def test_formula_and_its_jackknife_match_numpy():
    formula = "min + 2max + max(mean, 1) * median - sum / m² + sd * var"

    def compute_expected(x):
        spread = x.std(axis=0, ddof=1) ** 3
        centre = np.maximum(x.mean(axis=0), 1) * np.median(x, axis=0)
        return x.min(axis=0) + 2 * x.max(axis=0) + centre - x.mean(axis=0) / len(x) + spread

    x = np.random.default_rng(0).exponential(size=(6, 5))
    np.testing.assert_allclose(evaluate_formula(formula, Samples(x)), compute_expected(x))
    leave_one_out = np.mean([compute_expected(np.delete(x, i, 0)) for i in range(6)], axis=0)
    np.testing.assert_allclose(
        compute_jackknife_estimates(lambda s: evaluate_formula(formula, s), Samples(x)),
        6 * compute_expected(x) - 5 * leave_one_out,
    )


@pytest.mark.parametrize(
    "formula",
    ["mean^2", "abs(mean)", "max + min", "1/(sum + 1)", "mean > 0", "1/max", "sum * mean"],
)
def test_nonlinear_formula_has_no_affine_form(formula):
    assert find_affine_form(formula, 5) is None


def test_tank_estimators_have_textbook_bias_and_variance(study):
    results = study(
        kind="estimators",
        replications=5000,
        distribution={"name": "uniform", "low": 0, "high": 250},
        m=5,
        methods={
            "corrected": {"formula": "max * (1 + 1/m)", "target": "max"},
            "doubled": {"formula": "2mean", "target": "max"},
            "smallest": {"formula": "(m + 1) min", "target": "max"},
        },
    )
    assert set(results.table["verdict"]) == {"agrees"}
    assert list(results.select_rows("bias")["theory"]) == [0, 0, 0]
    variances = results.select_rows("variance").set_index("method")["theory"] / 250**2
    assert dict(variances) == pytest.approx(
        {"corrected": 1 / 35, "doubled": 1 / 15, "smallest": 5 / 7}
    )
    assert results.select_rows("efficiency").empty  # the uniform family is not regular


def test_undefined_formula_is_counted_as_failure(study):
    methods = {"odds": {"formula": "mean / (1 - mean)", "target": 1}}
    results = study(kind="estimators", distribution="bernoulli", m=2, methods=methods)
    (failure,) = results.details["failures"].to_dict("records")
    assert failure["reason"] == "the formula is undefined"
    assert abs(failure["count"] - 250) < 4 * np.sqrt(1000 * 0.25 * 0.75)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ({"formula": "maen", "target": "mean"}, "mine.formula: .*Did you mean 'mean'"),
        ({"formula": "max(1 + 1/m)", "target": 1}, r"write max \* \(...\)"),
        ({"formula": "mean"}, "mine.target: is missing"),
        ({"formula": "max", "target": "max"}, "needs a distribution with an upper end"),
        ({"formula": "sd", "target": "sd"}, "mine needs m of 2 or more"),
    ],
)
def test_invalid_formula_raises_actionable_error(study, method, message):
    with pytest.raises(ConfigError, match=message):
        study(kind="estimators", m=1, methods={"mine": method})
