"""The report section for a user's table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from simstat.core import number_format
from simstat.findings.design import iter_design_paragraphs
from simstat.findings.headline import build_findings
from simstat.findings.section import Formula, Section
from simstat.studies.solvers.report import claims, shared_content
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults

CORRECT_DIGITS_FORMULA = Formula(
    r"\min_j \; -\log_{10} \frac{| \hat w_j - w^*_j |}{| w^*_j |}",
    "The correct digits: those of the worst coefficient, counted from 0 to 15.",
)


def build_real_data_section(results: StudyResults) -> Section:
    """Build the findings, formulas, set-up text and notes from `results`."""
    return Section(
        findings=build_findings(
            results,
            claims.iter_real_data_findings(results, shared_content.select_hardest_cell(results)),
            claims.PRIMARY_MEASURES,
        ),
        question="How many digits of this table's least-squares coefficients does each solver get?",
        formulas=[
            *shared_content.select_problem_formulas(results),
            CORRECT_DIGITS_FORMULA,
            shared_content.FORWARD_ERROR_FORMULA,
            shared_content.BACKWARD_ERROR_FORMULA,
            *shared_content.select_solver_formulas(results),
        ],
        setup=[
            *_describe_setup(results),
            *iter_design_paragraphs(results),
            *shared_content.describe_solvers(results),
        ],
        notes=list(_iter_notes(results)),
    )


def _describe_setup(results: StudyResults) -> Iterator[tuple[str, str]]:
    cells, facts = results.cells, results.facts
    model_text = design_text.join_items(facts["names"])
    if design_text.collect_setting_values(cells, "data", "degree") != [1] and facts["powered"]:
        degrees = design_text.format_setting_levels(cells, "data", "degree")
        model_text += f", with powers up to a degree of {degrees}"
    intercept_text = design_text.join_items(
        "with" if has_intercept else "without"
        for has_intercept in design_text.collect_setting_values(cells, "intercept")
    )
    yield (
        "Fit",
        f"{facts['response']} is fitted to {model_text}, {intercept_text} an intercept, on all "
        f"{design_text.format_count(facts['table']['rows_used'], 'row')} in use. The values are "
        f"rounded to {design_text.format_setting_levels(cells, 'precision')}.",
    )
    yield (
        "Errors",
        "Each solver is compared with the exact fit to those values, in which no power is rounded. "
        "Nothing is random, so there is no Monte Carlo error. Standard errors are those of the "
        "exact fit, and are left out beside a coefficient that is far from it.",
    )


def _iter_notes(results: StudyResults) -> Iterator[str]:
    fits, exact_terms = results.details["fit"], results.details["exact"]
    row_count = results.facts["table"]["rows_used"]
    for fit in fits[fits["rank"] < fits["terms"]].head(1).to_dict("records"):
        terms = shared_content.select_cell_details(results, exact_terms, pd.DataFrame([fit]))
        dependent_terms = terms.loc[terms["dependent"], "term"].tolist()
        pronoun = design_text.pluralise(len(dependent_terms), "it", "them")
        names = design_text.join_items(dependent_terms)
        cause = f"the terms before {pronoun} already determine {names}"
        if fit["terms"] > row_count:
            rows_text = design_text.format_count(row_count, "row")
            cause = f"there are {fit['terms']:,} terms and only {rows_text}"
        yield (
            f"The fit is not unique{design_text.describe_cell(results, fit)}: {cause}. "
            "Solvers are compared with "
            "the solution of least norm, which truncated_svd aims at, and coefficients that the "
            "data do not fix have no standard error. For a unique fit, use fewer terms."
        )
    eps = np.array([shared_content.get_machine_epsilon(cell.settings) for cell in results.cells])
    for fit in fits[fits["scaled_condition"] * eps > 1].head(1).to_dict("records"):
        yield (
            f"The terms are dependent to within rounding{design_text.describe_cell(results, fit)}: "
            "scaled to unit norm, their condition number is "
            f"{number_format.format_number(fit['scaled_condition'], 2)}. "
            "Leave out any column that was computed from others; for powers, centre the "
            "predictor or lower the degree."
        )
