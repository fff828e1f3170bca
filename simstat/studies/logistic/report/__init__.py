"""The report section of `kind: logistic`."""

from collections.abc import Iterator

from simstat.data import table_source
from simstat.findings import regression_setup
from simstat.findings.design import iter_design_paragraphs
from simstat.findings.headline import build_findings
from simstat.findings.section import Formula, Section
from simstat.populations.factory import get_signal_type, has_sobol_test_points
from simstat.studies.logistic.report import claims, figures, fit_figures, table_claims
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults

_PRIOR_DESCRIPTIONS = {
    "ridge": "A ridge penalty is a Gaussian prior of variance 1/(nλ), and ridge's standard errors "
    "approximate the posterior SD.",
    "lasso": "A lasso penalty is a Laplace prior of scale 1/(nλ).",
}


def build_section(results: StudyResults) -> Section:
    """Build the section for a user's table or for simulated data."""
    return _build_real_data_section(results) if results.facts else _build_simulated_section(results)


def _build_simulated_section(results: StudyResults) -> Section:
    return Section(
        findings=build_findings(results, claims.iter_findings(results), claims.PRIMARY_MEASURES),
        question="How well does logistic regression estimate its coefficients and predict new "
        "data, and when does maximum likelihood fail?",
        formulas=[*_select_model_formulas(results), *_select_simulation_formulas(results)],
        setup=[
            ("Data", _describe_design(results)),
            *iter_design_paragraphs(results),
            _describe_methods(results),
            ("Measures", " ".join(_describe_measures(results))),
        ],
        notes=list(_iter_simulation_notes(results)),
    )


def _describe_measures(results: StudyResults) -> Iterator[str]:
    signal_types = {get_signal_type(cell.settings) for cell in results.cells}
    if "linear" in signal_types:
        yield (
            "Each coefficient has its bias and spread, and the coverage of its 95% Wald interval "
            "where there is a standard error."
        )
    if "multivariate" in signal_types:
        yield "Where f is an expression, the fits have no true coefficients to be compared with."
    if not any(has_sobol_test_points(cell.settings) for cell in results.cells):
        yield (
            "Log loss and error rate are integrated over the predictors' distribution, so they "
            "carry no noise from a test set."
        )
    yield "The separation rate describes the data, and is the same for every method."


def _build_real_data_section(results: StudyResults) -> Section:
    facts, scored_rows_text = results.facts, figures.describe_scored_rows(results)
    data_text = (
        f"The probability that {fit_figures.describe_positive_class(results)} is modelled from "
        f"{design_text.join_items(facts['names'])}. The study uses "
        f"{design_text.format_count(facts['table']['rows_used'], 'row')} of "
        f"{facts['table']['file']}, and fits the model to those that are not test rows. Log loss "
        f"and error rate are measured on {scored_rows_text}."
    )
    return Section(
        findings=build_findings(
            results, table_claims.iter_findings(results), claims.PRIMARY_MEASURES
        ),
        question=(
            f"How does the chance that {fit_figures.describe_positive_class(results)} depend on "
            "the predictors?"
        ),
        formulas=list(_select_model_formulas(results)),
        setup=[
            ("Data", " ".join([data_text, *_describe_groups(results)])),
            *iter_design_paragraphs(results),
            _describe_methods(results),
        ],
        notes=list(_iter_real_data_notes(results, scored_rows_text)),
    )


def _describe_groups(results: StudyResults) -> Iterator[str]:
    if not (group_column := results.cells[0].settings["data"]["fold_column"]):
        return
    group_counts = [
        table_source.compute_split_counts(cell).test_group_count for cell in results.cells
    ]
    if any(group_counts):
        yield (
            f"The test rows are whole groups of {group_column}: "
            f"{design_text.format_levels(group_counts, 'or')} of them, drawn at random."
        )
    yield (
        f"Standard errors are cluster-robust: rows with the same {group_column} may be correlated. "
        "Compare an estimate over its standard error with a t distribution on "
        f"{design_text.format_levels(results.details['terms']['df'].unique().tolist(), 'or')} "
        "degrees of freedom, one fewer than the groups that were fitted."
    )


def _list_method_names(results: StudyResults) -> list[str]:
    return list(results.table["method"].unique())


def _select_model_formulas(results: StudyResults) -> Iterator[Formula]:
    yield Formula(
        r"P(y = 1 \mid x) = \frac{1}{1 + e^{-(b + w^\top x)}}",
        "The model, with classes 0 and 1. Its decision boundary is b + wᵀx = 0.",
    )
    if _has_penalised_method(results):
        has_intercept = any(design_text.collect_setting_values(results.cells, "intercept"))
        yield from regression_setup.iter_penalty_formulas(results, "logistic", has_intercept)
    if "firth" in _list_method_names(results):
        yield Formula(
            r"\sum_{i=1}^{n} \log P(y_i \mid x_i) + \frac{1}{2} \log \det X^\top V X",
            "Firth's fit maximises this. V is diagonal, with each row's variance P(1 − P).",
        )


def _select_simulation_formulas(results: StudyResults) -> Iterator[Formula]:
    if len(results.select_rows("inflation")):
        yield Formula(
            r"\text{inflation} = \frac{\hat{w}^\top w}{w^\top w}",
            "The factor by which a fit stretches the true coefficients.",
        )
    if not all(map(any, design_text.collect_setting_values(results.cells, "coefficients"))):
        yield Formula(
            r"P(\text{separation}) = 2^{1-n} \sum_{k=0}^{d-1} \binom{n-1}{k}",
            "Exact when w = 0 and b = 0, for d parameters, a fitted intercept among them.",
        )


def _describe_design(results: StudyResults) -> str:
    cells = results.cells
    return (
        f"Each data set has n = {design_text.format_setting_levels(cells, 'n')} rows, whose "
        "class is 1 with log-odds "
        f"f(x). {' '.join(regression_setup.describe_signal(cells))} The study ran "
        f"{design_text.describe_replications(results)}."
    )


def _has_penalised_method(results: StudyResults) -> bool:
    return any(method.settings.get("lambda") for cell in results.cells for method in cell.methods)


def _describe_methods(results: StudyResults) -> tuple[str, str]:
    cells, sentences = results.cells, list(regression_setup.describe_methods(results))
    names = {m.name for cell in cells for m in cell.methods if m.settings.get("lambda")}
    sentences += [text for name, text in _PRIOR_DESCRIPTIONS.items() if name in names]
    if "implied" in results.details:
        sentences.append(
            "The λ called map is that of a "
            f"{regression_setup.describe_distributions(results, 'prior')} prior."
        )
    if len(levels := design_text.collect_setting_values(cells, "intercept")) == 1:
        sentences.append(f"{'An' if levels[0] else 'No'} intercept is fitted.")
    if (
        _has_penalised_method(results)
        and len(levels := design_text.collect_setting_values(cells, "standardize")) == 1
    ):
        sentences.append(
            f"Penalties act on predictors {'scaled to SD 1' if levels[0] else 'as given'}."
        )
    return "Methods", " ".join([*sentences, "Coefficients are on the data's own scale."])


def _iter_simulation_notes(results: StudyResults) -> Iterator[str]:
    failure_rates = results.select_rows("failure_rate")
    if len(
        partial_failures := failure_rates[
            failure_rates["estimate"].between(0, 1, inclusive="neither")
        ]
    ):
        method_labels = (
            results.display_labels.format_method_phrase({"method": name}, ())
            for name in partial_failures["method"]
        )
        yield (
            f"The measures of {design_text.join_items(method_labels)} describe only the "
            "replications in "
            "which the fit exists. Those are not a random sample: the most extreme data sets are "
            "the ones left out."
        )


def _iter_real_data_notes(results: StudyResults, scored_rows_text: str) -> Iterator[str]:
    if "training" in scored_rows_text:
        yield (
            "Losses on training rows flatter a fit, and the least penalised most. Set "
            "test_fraction, or use kind: cross_validation, to compare predictions."
        )
    if figures.select_separation_rates(results)["estimate"].any() and _list_method_names(
        results
    ) == ["mle"]:
        yield "firth, ridge and lasso give finite estimates on separated data."
