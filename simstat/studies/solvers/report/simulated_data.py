"""The report section for simulated problems."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from simstat.core import number_format
from simstat.findings.design import iter_design_paragraphs
from simstat.findings.headline import build_findings
from simstat.findings.section import Formula, Section
from simstat.studies.solvers.problems import MATRICES
from simstat.studies.solvers.report import claims, shared_content
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults

ERROR_ORDER_FORMULA = Formula(
    r"\kappa^2 \varepsilon \qquad \text{against} \qquad "
    r"\kappa \varepsilon + \kappa^2 \varepsilon \rho",
    "The order of the forward error from the normal equations, against that from QR and the SVD. "
    "Here ε is the machine epsilon and ρ the relative residual. These are orders of magnitude, "
    "not exact values, so they give no verdicts.",
)


def build_simulated_section(results: StudyResults) -> Section:
    """Build the findings, formulas, set-up text and notes from `results`."""
    return Section(
        findings=build_findings(
            results, claims.iter_simulated_findings(results), claims.PRIMARY_MEASURES
        ),
        question="How many digits does each least-squares solver lose as the problem gets harder?",
        formulas=[
            *shared_content.select_problem_formulas(results),
            shared_content.FORWARD_ERROR_FORMULA,
            shared_content.BACKWARD_ERROR_FORMULA,
            ERROR_ORDER_FORMULA,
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
    n, p, residual, precision = (
        design_text.format_setting_levels(results.cells, key)
        for key in ("n", "p", "residual", "precision")
    )
    precision_varies = results.find_varying_columns(["precision"])
    yield (
        "Problems",
        f"X has n = {n} and p = {p}, and {'; or '.join(_describe_matrices(results))}. "
        f"The relative residual is ρ = {residual}. X and y are rounded to {precision}, and every "
        f"solver gets the same problems: {design_text.describe_replications(results)}."
        + (" The precisions share their draws." if precision_varies else ""),
    )
    yield (
        "Errors",
        "Errors are measured from the exact solution of the rounded problem, not from the vector "
        "that generated y. Each is a median in which a breakdown ranks as the worst error.",
    )


def _describe_matrices(results: StudyResults) -> Iterator[str]:
    for name in dict.fromkeys(cell.settings["matrix"] for cell in results.cells):
        if name in MATRICES:
            yield f"{MATRICES[name].description} (the {name.title()} matrix)"
        else:
            random_cells = [cell for cell in results.cells if cell.settings["matrix"] == name]
            conditions = design_text.format_setting_levels(random_cells, "condition")
            yield (
                "random singular vectors, and singular values that fall geometrically from 1 to "
                f"1/κ (condition number κ: {conditions})"
            )


def _iter_notes(results: StudyResults) -> Iterator[str]:
    unpenalised_cells = (
        cell
        for cell in results.cells
        if "condition" in cell.settings and not cell.settings["lambda"]
    )
    saturated_cells = (
        cell
        for cell in unpenalised_cells
        if cell.settings["condition"] * shared_content.get_machine_epsilon(cell.settings) > 10
    )
    for precision in dict.fromkeys(cell.settings["precision"] for cell in saturated_cells):
        condition_limit = number_format.format_number(1 / np.finfo(precision).eps, 1)
        yield (
            f"Rounding to {precision} changes singular values under ε, so past "
            f"κ = {condition_limit} the stored X is better conditioned than was asked for, and "
            "the errors level off."
        )
    truncating_methods = {
        method.name
        for method in results.cells[0].methods
        if _is_truncating_solver(method.name, method.settings)
    }
    if truncating_methods:
        yield (
            f"The errors of {design_text.join_items(sorted(truncating_methods))} include "
            "whatever truncation drops: they are measured from the solution of the whole problem."
        )


def _is_truncating_solver(name: str, settings: Mapping[str, Any]) -> bool:
    return "code" not in settings and (name == "truncated_svd" or bool(settings.get("rcond")))
