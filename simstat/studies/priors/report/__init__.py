"""The report section of `kind: priors`."""

from collections.abc import Iterator

from simstat.findings import regression_setup
from simstat.findings.design import iter_design_paragraphs
from simstat.findings.headline import build_findings
from simstat.findings.section import Formula, Section
from simstat.studies.priors.report.claims import choose_risk_measure, iter_findings
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults

_POSTERIOR_FORMULA = Formula(
    r"-\log p(w \mid y) = \frac{\|y - Xw\|^2}{2\sigma^2} - \log p(w) + \text{constant}",
    "With Gaussian noise, maximum likelihood is least squares, and a prior adds a penalty.",
)
_RISK_FORMULAS = (
    Formula(
        r"\lambda_{\text{ridge}} = \frac{\sigma^2}{n\tau^2}, \qquad"
        r" \lambda_{\text{lasso}} = \frac{\sigma^2}{n\tau}",
        "The implied λ. With it ridge is the MAP under a Gaussian prior of SD τ, and lasso under "
        "a Laplace prior of scale τ.",
    ),
    Formula(
        r"\mathrm{E}\|\hat{w} - w\|^2 = \mathrm{E} \sum_j"
        r" \frac{v (n\lambda)^2 + \sigma^2 s_j}{(s_j + n\lambda)^2}",
        "Ridge's risk, over the eigenvalues s of XᵀX. It is least at λ = σ²/(nv), where v is the "
        "prior's variance: τ² if it is Gaussian and 2τ² if it is Laplace.",
    ),
)


def build_section(results: StudyResults) -> Section:
    """Build the findings, formulas, set-up text and notes from `results`."""
    return Section(
        findings=build_findings(results, iter_findings(results), [choose_risk_measure(results)]),
        question="Which penalty does a prior imply, and what does it gain over least squares?",
        formulas=[
            _POSTERIOR_FORMULA,
            *regression_setup.iter_penalty_formulas(results, "linear", has_intercept=False),
            *_RISK_FORMULAS,
        ],
        setup=[*_describe_setup(results), *iter_design_paragraphs(results)],
        notes=list(_iter_notes(results)),
    )


def _describe_setup(results: StudyResults) -> Iterator[tuple[str, str]]:
    cells = results.cells
    prior = regression_setup.describe_distributions(results, "prior")
    n, jitter = (design_text.format_setting_levels(cells, key) for key in ("n", "jitter"))
    yield (
        "Data",
        f"Each replication draws weights w from a {prior} prior, then n = {n} rows of "
        f"{regression_setup.describe_predictors(cells)}, and y = Xw plus "
        f"{regression_setup.describe_noise(results)}.",
    )
    preprocessing_text = "The linear fits have no intercept and no scaling."
    yield "Methods", " ".join([*regression_setup.describe_methods(results), preprocessing_text])
    yield (
        "Measures",
        f"From {design_text.describe_replications(results)}. Risk is the squared error in the "
        "weights, E‖ŵ − w‖², which the tables call coefficient MSE. Excess risk "
        "is over the same method at its implied λ, or for a method without one over ridge at its "
        "implied λ. The risk slope is the derivative in log λ there; the excess risks at half and "
        f"double that λ stand beside it. Sensitivity is the mean squared change in a "
        f"prediction when each input gets noise of SD δ = {jitter}.",
    )


def _iter_notes(results: StudyResults) -> Iterator[str]:
    if any(
        cell.settings["p"] > cell.settings["n"] and method.name == "ols"
        for cell in results.cells
        for method in cell.methods
    ):
        yield "Where p > n many weights fit exactly, and ols is the solution of least norm."
