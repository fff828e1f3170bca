"""The figures of `kind: solvers`."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from simstat.charts.specs import Axis, ErrorBars, Figure, GuideLine, LabelledPoints, Lines, Plot
from simstat.figures.annotations import build_subset_note
from simstat.figures.chart_builder import (
    build_figure,
    choose_x_setting,
    get_varying_column,
    make_figure_spec,
)
from simstat.figures.selection import select_figure_rows
from simstat.studies.solvers.problems import compute_condition_number
from simstat.studies.solvers.report import shared_content
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import align_rows, compute_group_ids, split_groups
from simstat.study_results.row_selection import find_cell_indices
from simstat.study_results.scenarios import list_confounded_factors

_FIGURE_NAMES = (
    "forward_error", "residual", "backward_error", "failure_rate", "speed", "time",
    "correct_digits", "digits_by_term", "forward_error_fixed", "residual_fixed",
    "backward_error_fixed", "failure_rate_fixed", "orthogonality_loss",
    "orthogonality_loss_fixed", "iterations", "iterations_fixed",
)  # fmt: skip
TIME_AXIS = Axis("microseconds", "CPU time of one solve (µs)", "log")
DIGITS_AXIS = Axis("estimate", "Correct digits", "linear", (-0.3, 15.3))
RESIDUAL_BOUND_LABEL = "κε + κ²ερ"
_GUIDE_LINE_SETTINGS = ("condition", "residual", "n", "p", "lambda")
# By measure: the title, the caption and the guide lines.
_SOLVER_MEASURE_FIGURES = {
    "orthogonality_loss": (
        "Loss of orthogonality",
        "How far the computed Q is from having orthonormal columns: ‖I − QᵀQ‖.",
        ("κ²ε", "κε", "ε"),
    ),
    "iterations": (
        "Iterations",
        "The steps taken to reach the tolerance. Where κ is large, that may leave a large error.",
        ("κ²", "κ"),
    ),
}


def list_figure_names() -> list[str]:
    """Return the names of all figures that this kind can produce."""
    return list(_FIGURE_NAMES)


def build_figures(results: StudyResults) -> Iterator[Figure]:
    """Yield the default figures of `results`."""
    if "data" in results.cells[0].settings:
        matching_results = replace(results, table=select_figure_rows(results, results.table))
        hardest_rows = shared_content.select_hardest_cell(matching_results)
        yield from _build_real_data_figures(results, hardest_rows)
        return
    rows = results.table
    # Only random matrices have a swept condition number, so named matrices get separate figures.
    is_named_matrix = rows["condition"].isna() if "condition" in rows else np.zeros(len(rows), bool)
    yield from _build_accuracy_figures(results, rows[~is_named_matrix], "")
    if is_named_matrix.any():
        yield from _build_accuracy_figures(results, rows[is_named_matrix], "_fixed")
    focus_rows = _select_focus_cell(results)
    cell_phrase = design_text.describe_cell(results, focus_rows.iloc[0])
    caption = f"Each solver{cell_phrase}. Lower is more accurate, and further left is faster."
    yield _build_speed_figure(
        results, focus_rows, Axis("estimate", "Median forward error", "log"), caption
    )
    if size_settings := results.find_varying_columns(["n", "p"]):
        yield _build_time_scaling_figure(
            results, max(size_settings, key=lambda name: results.table[name].nunique())
        )


def _build_accuracy_figures(
    results: StudyResults, rows: pd.DataFrame, name_suffix: str
) -> Iterator[Figure]:
    x = choose_x_setting(results, rows)
    title_suffix = " of the fixed matrices" if name_suffix else ""
    yield _build_forward_error_figure(
        results, rows, x, name=f"forward_error{name_suffix}", title=f"Forward error{title_suffix}"
    )
    if x != "residual" and get_varying_column(results, rows, "residual"):
        title = "The effect of the residual"
        yield _build_forward_error_figure(
            results, rows, "residual", name=f"residual{name_suffix}", title=title
        )
    yield _build_error_figure(
        results, rows[rows["measure"] == "backward_error"], x,
        _build_guide_lines(results, rows, x, "ε"),
        name=f"backward_error{name_suffix}", title=f"Backward error{title_suffix}",
        caption="A solver whose backward error stays near the machine epsilon ε is backward "
        "stable: its answer is exact for data within about a rounding of the stored ones.",
    )  # fmt: skip
    yield from _build_solver_measure_figures(results, rows, x, name_suffix, title_suffix)
    if rows.loc[rows["measure"] == "failure_rate", "estimate"].any():
        figure_spec = make_figure_spec(
            f"failure_rate{name_suffix}", "failure_rate", x=x, title=f"Breakdowns{title_suffix}",
            caption="The share of replications in which a solver gave no finite answer.",
        )  # fmt: skip
        yield build_figure(results, figure_spec, rows)


def _build_solver_measure_figures(
    results: StudyResults, rows: pd.DataFrame, x: str | None, name_suffix: str, title_suffix: str
) -> Iterator[Figure]:
    """Yield the figures of the measures that only some solvers have."""
    for measure, (title, caption, bound_names) in _SOLVER_MEASURE_FIGURES.items():
        measure_rows = rows[rows["measure"] == measure]
        if not (measure_rows["estimate"] > 0).any():
            continue
        cutoff = 10 * measure_rows["estimate"].max()
        if guide_lines := _build_guide_lines(results, measure_rows, x, *bound_names, cutoff=cutoff):
            caption += " Grey lines give the slopes that theory allows, up to a constant factor."
        if measure_rows["estimate"].isna().any():
            caption += " A point is missing where a solver failed in half the replications or more."
        yield _build_error_figure(
            results, measure_rows, x, guide_lines,
            name=measure + name_suffix, title=title + title_suffix, caption=caption,
        )  # fmt: skip


def _build_guide_lines(
    results: StudyResults, rows: pd.DataFrame, x: str | None, *bound_names: str, cutoff: float = 1e3
) -> list[GuideLine]:
    """Return the bounds `bound_names` as lines over the cells of `rows`, up to `cutoff`.

    The default suits errors, since one above 1 leaves no correct digit. `RESIDUAL_BOUND_LABEL`,
    if requested, replaces κε where there is a residual.
    """
    if x not in _GUIDE_LINE_SETTINGS:
        return []
    bounds = []
    for cell in (results.cells[i] for i in np.unique(find_cell_indices(results, rows))):
        eps = shared_content.get_machine_epsilon(cell.settings)
        kappa = compute_condition_number(cell.settings)
        rho = cell.settings["residual"]
        has_residual = RESIDUAL_BOUND_LABEL in bound_names and (rho or x == "residual")
        residual_bound = kappa * eps * (1 + kappa * rho) if has_residual else np.nan
        zero_residual_bound = kappa * eps if np.isnan(residual_bound) else np.nan
        bounds.append(
            {
                **cell.labels,
                "κ": kappa,
                "κ²": kappa * kappa,
                "ε": eps,
                "κε": zero_residual_bound,
                "κ²ε": kappa * kappa * eps,
                RESIDUAL_BOUND_LABEL: residual_bound,
            }
        )
    frame = pd.DataFrame(bounds)
    lines = {name: frame[frame[name] < cutoff] for name in bound_names}
    return [GuideLine(points, y=name, label=name) for name, points in lines.items() if len(points)]


def _build_forward_error_figure(
    results: StudyResults, rows: pd.DataFrame, x: str | None, **text_options: str
) -> Figure:
    rows = rows[rows["measure"] == "forward_error"]
    caption = "The median relative error of the solution."
    if guide_lines := _build_guide_lines(results, rows, x, "κ²ε", "κε", RESIDUAL_BOUND_LABEL):
        caption += (
            " Grey lines give its expected order, with ε the machine epsilon: κ²ε for the normal "
            "equations, and κε for Householder QR and the SVD."
        )
    if any(line.label == RESIDUAL_BOUND_LABEL for line in guide_lines):
        caption += " A relative residual ρ adds κ²ερ to the latter."
    if len(results.select_rows("iterations")):
        caption += " An iterative solver's error is set by its tolerance, and not by ε."
    if rows["estimate"].isna().any():
        caption += " A point is missing where a solver broke down in half the replications or more."
    return _build_error_figure(results, rows, x, guide_lines, caption=caption, **text_options)


def _build_error_figure(
    results: StudyResults,
    rows: pd.DataFrame,
    x: str | None,
    guide_lines: list[GuideLine],
    **text_options: str,
) -> Figure:
    measure = rows["measure"].iloc[0]
    max_value = pd.concat(
        [rows["estimate"], *(line.data[line.label] for line in guide_lines)]
    ).max()
    # For guide line labels.
    margin_factor = 3 if max_value > 1 or measure == "backward_error" else 30
    y = Axis(
        "estimate",
        f"Median {results.display_labels.format_measure(measure)}",
        "log",
        (None, margin_factor * max_value),
    )
    figure_spec = make_figure_spec(
        measure=measure, x=x, x_scale="log" if x == "condition" else "auto", **text_options
    )
    return build_figure(results, figure_spec, rows, guide_lines, y)


def _select_focus_cell(results: StudyResults) -> pd.DataFrame:
    """Return the sorted forward errors of the cell with the most accurate solvers.

    Ties go to the cell in which their errors have the largest ratio.
    """

    def score_cell(rows: pd.DataFrame) -> tuple[float, float]:
        errors = rows["estimate"].clip(lower=1e-20)
        accurate_errors = errors[errors < 0.01]
        if accurate_errors.empty:
            return 0.0, float(errors.count())
        return len(accurate_errors), accurate_errors.max() / (
            accurate_errors.min() if len(accurate_errors) > 1 else 1
        )

    error_rows = select_figure_rows(results, results.select_rows("forward_error"))
    cells = split_groups(error_rows, results.factors)
    return max(cells, key=score_cell).sort_values("estimate", kind="stable")


def _build_time_scaling_figure(results: StudyResults, size_setting: str) -> Figure:
    # A median over a factor that changes with the size would be confounded with it.
    separate_columns = ("n", "p", "precision", *list_confounded_factors(results))
    facet_columns = [c for c in results.factors if c in separate_columns and c != size_setting]
    labels = [size_setting, *facet_columns, *results.method_columns]
    timings = select_figure_rows(results, results.details["timings"])
    sizes = timings.groupby(compute_group_ids(timings, facet_columns))[size_setting]
    timings = timings[sizes.transform("nunique") > (0 if results.figure_filter else 1)]
    seconds = timings.groupby(labels, dropna=False, sort=False)["seconds"]
    lines = Lines((1e6 * seconds.median()).reset_index(name="microseconds"), markers=True)
    plot = Plot([lines], Axis(size_setting), TIME_AXIS, results.method_columns, facet_columns)
    caption = "The median time over the cells of each size. Times vary from run to run."
    return Figure(
        "time", "Time against size", caption, plot, build_subset_note(results, lines.data)
    )


def _build_real_data_figures(results: StudyResults, hardest_rows: pd.DataFrame) -> Iterator[Figure]:
    caption = "The digits that are right in every coefficient."
    if results.select_rows("failure_rate")["estimate"].any():
        caption += " A point is missing where a solver broke down."
    figure_spec = make_figure_spec(
        "correct_digits",
        x=get_varying_column(results, results.table, "degree"),
        title="Correct digits",
        caption=caption,
    )
    yield build_figure(results, figure_spec, y=DIGITS_AXIS)
    cell_phrase = design_text.describe_cell(results, hardest_rows.iloc[0])
    digits = shared_content.select_cell_details(
        results, results.details.get("digits", pd.DataFrame()), hardest_rows
    )
    if len(digits):
        caption = (
            f"The correct digits of each coefficient{cell_phrase}: see where the digits are lost."
        )
        term_axis = Axis("term", "", "category")
        chart = Plot(
            [ErrorBars(digits, y="digits")], term_axis, DIGITS_AXIS, results.method_columns
        )
        yield Figure("digits_by_term", "Digits by coefficient", caption, chart)
    caption = f"Each solver{cell_phrase}. Higher is more accurate, and further left is faster."
    yield _build_speed_figure(
        results, hardest_rows.sort_values("estimate", ascending=False), DIGITS_AXIS, caption
    )


def _build_speed_figure(
    results: StudyResults, rows: pd.DataFrame, accuracy_axis: Axis, caption: str
) -> Figure:
    """Plot the `estimate` in each solver's first row against its time per solve."""
    labels = [*results.factors, *results.method_columns]
    points, timings = align_rows(rows.drop_duplicates("method"), results.details["timings"], labels)
    points = points.assign(microseconds=1e6 * timings["seconds"].to_numpy())
    points["name"] = [
        results.display_labels.format_method(row) for row in points.to_dict("records")
    ]
    plot = Plot(
        [LabelledPoints(points, text="name")], TIME_AXIS, accuracy_axis, ["method"], results.factors
    )
    if results.method_settings:
        caption += " Of a swept setting the best level is shown."
    caveat = "Times include the call from Python, and vary from run to run."
    return Figure("speed", "Speed against accuracy", f"{caption} {caveat}", plot)
