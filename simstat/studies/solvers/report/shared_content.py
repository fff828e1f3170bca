"""Formulas and row selections shared by the sections for simulated and real data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from simstat.findings.section import Formula
from simstat.formatting import capitalise_first
from simstat.numerics.least_squares import describe_solver
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import has_match, split_groups

PROBLEM_FORMULA = Formula(
    r"w^* = \underset{w}{\operatorname{argmin}} \, \| X w - y \|",
    "The exact solution of the problem as it is stored, which every solver tries to compute.",
)
RIDGE_FORMULA = Formula(
    r"\frac{1}{2n} \| X w - y \|^2 + \frac{\lambda}{2} \| w \|^2",
    "With a penalty λ, every solver minimises this ridge objective. It gets X with the further "
    "rows √(nλ) I, which lift each singular value s to √(s² + nλ) and so bound κ. The errors are "
    "from the exact ridge solution, which is not that of least squares.",
)
FORWARD_ERROR_FORMULA = Formula(
    r"\frac{\| \hat w - w^* \|}{\| w^* \|}",
    "The forward error: how far a computed solution is from the exact one.",
)
BACKWARD_ERROR_FORMULA = Formula(
    r"\min \left\{ \frac{\| \Delta X \|_F}{\| X \|_F} \; : \; \hat w \text{ is exact for } "
    r"X + \Delta X \right\}",
    "The backward error: the least change to X that would make a computed solution exact. "
    "It is estimated to within a factor of √2.",
)
_SOLVER_MEASURE_FORMULAS = {
    "orthogonality_loss": Formula(
        r"\| I - Q^\top Q \|_2",
        "The loss of orthogonality: how far the computed columns of Q are from orthonormal.",
    ),
    "iterations": Formula(
        r"\| X^\top (y - X \hat w) \| \le \text{tolerance} \cdot \| X^\top y \|",
        "An iterative solver stops once this holds, and fails at its iteration limit.",
    ),
}


def select_problem_formulas(results: StudyResults) -> list[Formula]:
    """Return the least-squares formula, and the ridge formula if any cell has a penalty."""
    has_penalty = any(cell.settings["lambda"] for cell in results.cells)
    return [PROBLEM_FORMULA, RIDGE_FORMULA] if has_penalty else [PROBLEM_FORMULA]


def select_solver_formulas(results: StudyResults) -> list[Formula]:
    """Return the formulas of the measures that only some solvers have."""
    measures = set(results.table["measure"])
    return [formula for name, formula in _SOLVER_MEASURE_FORMULAS.items() if name in measures]


def describe_solvers(results: StudyResults) -> list[tuple[str, str]]:
    """Return the label and description of each solver in `results`."""
    solver_names = results.display_labels.sort_levels("method", results.table["method"].unique())
    user_names = {m.name for cell in results.cells for m in cell.methods if "code" in m.settings}
    return [
        (
            capitalise_first(results.display_labels.format_level("method", name)),
            "A function of the author's." if name in user_names else describe_solver(name),
        )
        for name in solver_names
    ]


def get_machine_epsilon(settings: Mapping[str, Any]) -> float:
    return float(np.finfo(settings["precision"]).eps)


def select_cell_details(
    results: StudyResults, details: pd.DataFrame, rows: pd.DataFrame
) -> pd.DataFrame:
    """Return the rows of `details` that belong to the same cell as the first of `rows`."""
    factors = list(results.factors)
    return (
        details[has_match(details, rows.head(1), factors)] if factors and len(details) else details
    )


def select_hardest_cell(results: StudyResults) -> pd.DataFrame:
    """Return the `correct_digits` rows of the cell with the lowest mean over solvers."""
    cells = split_groups(results.select_rows("correct_digits"), results.factors)
    return min(cells, key=lambda rows: rows["estimate"].fillna(-1).mean())
