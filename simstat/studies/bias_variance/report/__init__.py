"""The report section of `kind: bias_variance`."""

from collections.abc import Iterator, Mapping
from typing import Any

from simstat.findings import regression_setup
from simstat.findings.design import iter_design_paragraphs
from simstat.findings.headline import build_findings
from simstat.findings.section import Formula, Section
from simstat.populations.factory import LINEAR
from simstat.populations.predictors import Predictors
from simstat.studies.bias_variance.report.claims import (
    get_error_measure,
    is_classification,
    iter_findings,
)
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults

_DECOMPOSITION_FORMULA = Formula(
    r"\mathrm{E}(y - \hat{f}(x))^2 = (\mathrm{E}\hat{f}(x) - f(x))^2"
    r" + \mathrm{Var}\,\hat{f}(x) + \sigma^2",
    "Test error is bias² + variance + noise, each averaged over the test points. Test error is "
    "measured on its own, with fresh noise, and the decomposition gap is what the sum leaves over.",
)
_SMOOTHER_FORMULA = Formula(
    r"\hat{f} = S y, \quad \text{bias} = S f - f, \quad"
    r" \mathrm{Var}\,\hat{f}(x_t) = \sigma^2 \sum_i S_{ti}^2",
    "On a fixed design a linear smoother is a matrix S, which gives the exact values.",
)
_DOUBLE_DESCENT_FORMULA = Formula(
    r"\frac{\sigma^2 p}{n - p - 1} \quad (p < n - 1), \qquad"
    r" \|w\|^2 \left(1 - \frac{n}{p}\right) + \frac{\sigma^2 n}{p - n - 1} \quad (p > n + 1)",
    "Bias² + variance of minimum-norm least squares on p Gaussian features. It is infinite where "
    "p is within 1 of n. Features that the model does not see add to the bias² and to σ².",
)


_ZERO_ONE_FORMULA = Formula(
    r"P(\hat{y} \ne y \mid x) = N + (1 - 2N)\left(B + (1 - 2B) V\right)",
    "At each test point, N is the error of predicting the more probable class. The bias B is 1 if "
    "most fits predict the other class, and otherwise 0. The variance V is the share of fits that "
    "differ from their majority, and (1 − 2B)V is the net variance. The error rate is measured on "
    "its own, with fresh classes, and the decomposition gap is what this formula leaves over.",
)


def build_section(results: StudyResults) -> Section:
    """Build the findings, formulas and set-up text from `results`."""
    findings = build_findings(results, iter_findings(results), [get_error_measure(results)])
    if is_classification(results):
        question = "How do bias, variance and noise make up a classifier's error rate?"
        formulas = [_ZERO_ONE_FORMULA]
    else:
        question = "How much of a fitted function's test error is bias, variance and noise?"
        formulas = [_DECOMPOSITION_FORMULA, *_select_formulas(results)]
    return Section(
        findings=findings,
        question=question,
        formulas=formulas,
        setup=[*_describe_setup(results), *iter_design_paragraphs(results)],
    )


def _select_formulas(results: StudyResults) -> Iterator[Formula]:
    combinations = {
        (_has_isotropic_features(cell.settings), cell.settings["design"], method.name)
        for cell in results.cells
        for method in cell.methods
        if "model" not in method.settings
    }
    if any(design == "fixed" for _, design, _ in combinations):
        yield _SMOOTHER_FORMULA
    if (True, "random", "min_norm") in combinations:
        yield _DOUBLE_DESCENT_FORMULA


def _has_isotropic_features(settings: Mapping[str, Any]) -> bool:
    return settings["function"] == LINEAR and Predictors(settings).is_standard_normal


def _describe_setup(results: StudyResults) -> Iterator[tuple[str, str]]:
    if is_classification(results):
        response_text = "classes, each of which is 1 with log-odds f(x)"
        measures_text = (
            "Each measure but the training error rate is a mean over the test points. Bias is "
            "measured against the more probable class, not against noisy ones. The MCSEs of bias "
            "and variance come from a bootstrap."
        )
    else:
        response_text = f"responses y = f(x) + ε, with {regression_setup.describe_noise(results)}"
        measures_text = (
            "Bias is measured against f, not against noisy responses. Bias² has the variance of "
            "the mean fit taken off, so it may fall below 0."
        )
    n = design_text.format_setting_levels(results.cells, "n")
    data_text = f"Each replication draws n = {n} {response_text}."
    yield "Data", " ".join([data_text, *regression_setup.describe_signal(results.cells)])
    shared_data_text = "In a cell, every fit sees the same training sets."
    yield "Models", " ".join([shared_data_text, *regression_setup.describe_methods(results)])
    yield "Measures", f"From {design_text.describe_replications(results)}. {measures_text}"
