"""The report section of `kind: estimators`."""

from collections.abc import Iterator, Sequence

from simstat.core.cell import Method
from simstat.findings import regression_setup
from simstat.findings.design import iter_design_paragraphs
from simstat.findings.headline import build_findings
from simstat.findings.section import Formula, Section
from simstat.studies.estimators.methods import get_interval_name, resolve_estimator
from simstat.studies.estimators.report.claims import PRIMARY_MEASURES, iter_findings
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults

_MSE_FORMULA = Formula(
    r"\operatorname{E}(\hat\theta - \theta)^2 = (\operatorname{E}\hat\theta - \theta)^2"
    r" + \operatorname{Var}\hat\theta",
    "The mean squared error is the squared bias plus the variance.",
)
_EFFICIENCY_FORMULA = Formula(
    r"\frac{1 / (m \, I(\theta))}{\operatorname{Var}\hat\theta}",
    "The efficiency of an unbiased estimator: the Cramér–Rao bound over its variance. I(θ) is the "
    "Fisher information of one value.",
)
_INTERVAL_DESCRIPTIONS = {
    "wald": "The Wald interval is the mean plus or minus a normal quantile times its estimated "
    "standard error.",
    "wilson": "The Wilson interval holds every proportion that the score test does not reject.",
    "exact": "The Clopper–Pearson interval holds every proportion that neither one-sided binomial "
    "test rejects.",
    "t": "The t interval is the mean plus or minus a quantile of Student's t times its estimated "
    "standard error.",
    "bootstrap": "The bootstrap interval runs between two percentiles of the estimates from "
    "resamples.",
    "chi_square": "The χ² interval divides the sum of squared deviations by two χ² quantiles, and "
    "assumes normal data.",
}


def build_section(results: StudyResults) -> Section:
    """Build the findings, formulas and set-up text from `results`."""
    methods = list(dict.fromkeys(method for cell in results.cells for method in cell.methods))
    question = "How far is each estimator from its target, on average and from sample to sample?"
    setup = [("Set-up", " ".join(_iter_setup_sentences(results, methods)))]
    if interval_names := list(dict.fromkeys(filter(None, map(get_interval_name, methods)))):
        question = "How often does each interval contain the true value, and how wide is it?"
        levels = design_text.format_setting_levels(results.cells, "level")
        descriptions = (_INTERVAL_DESCRIPTIONS[name] for name in interval_names)
        setup.append(("Intervals", " ".join([f"The confidence level is {levels}.", *descriptions])))
    return Section(
        findings=build_findings(results, iter_findings(results), PRIMARY_MEASURES),
        question=question,
        formulas=list(dict.fromkeys(_iter_formulas(results, methods))),
        setup=[*setup, *iter_design_paragraphs(results)],
    )


def _iter_formulas(results: StudyResults, methods: Sequence[Method]) -> Iterator[Formula]:
    yield _MSE_FORMULA
    for method in methods:
        if (estimator := resolve_estimator(method)).latex:
            text = regression_setup.describe_method(results, method.name, estimator.description)
            if method.settings.get("prior_family") == "normal":
                text += " The prior has mean μ₀ and SD τ, and σ is known."
            yield Formula(estimator.latex, text)
    if len(results.select_rows("efficiency")):
        yield _EFFICIENCY_FORMULA


def _iter_setup_sentences(results: StudyResults, methods: Sequence[Method]) -> Iterator[str]:
    distribution_names = regression_setup.describe_distributions(results, "distribution")
    sizes = design_text.format_setting_levels(results.cells, "m")
    yield (
        f"A replication draws m = {sizes} independent values from the {distribution_names} "
        "distribution, and gives the same sample to every estimator."
    )
    yield f"The study ran {design_text.describe_replications(results)}."
    for name in dict.fromkeys(method.name for method in methods):
        levels = [method.settings for method in methods if method.name == name]
        label, settings = results.display_labels.format_level("method", name), levels[0]
        if "code" in settings:
            yield f"The function {label} is judged against {_describe_target(settings['target'])}."
        elif "formula" in settings:
            formulas = design_text.join_items((level["formula"] for level in levels), "or")
            target = _describe_target(settings["target"])
            yield f"The formula for {label} is {formulas}, and is judged against {target}."
        elif "prior" in settings:
            priors = design_text.join_items((level["prior"] for level in levels), "or")
            yield f"The prior of {label} is {priors}."


def _describe_target(target: str | float) -> str:
    return f"the true {target}" if isinstance(target, str) else f"the value {target:g}"
