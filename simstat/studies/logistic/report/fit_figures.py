"""Figures of individual fits: curves, boundaries, coefficients and convergence."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from simstat.charts import specs as c
from simstat.figures.selection import (
    find_subsampled_columns,
    select_figure_rows,
    subsample_figure_rows,
)
from simstat.numerics.logistic.loss import compute_sigmoid
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import has_match, split_groups

AXIS_LIMIT = 3.2  # of a simulated predictor's axis, in SDs
MAX_CELLS, MAX_METHODS, MAX_TERMS = 3, 4, 20  # per figure
BoundingBox = tuple[tuple[float, float], tuple[float, float]]


def build_simulated_fit_figures(results: StudyResults) -> Iterator[c.Figure]:
    """Yield the figures of each method's first fits, overlaid on the true model."""
    if "fits" not in results.details:  # f is not linear
        return
    all_fits = select_figure_rows(results, results.details["fits"]).dropna(subset="b")
    if len(all_fits):
        yield _build_sigmoid_figure(results, all_fits)
    if "w1" in all_fits and len(bivariate_fits := all_fits.dropna(subset="w1")):
        yield _build_boundary_figure(results, bivariate_fits)


def _build_sigmoid_figure(results: StudyResults, all_fits: pd.DataFrame) -> c.Figure:
    selected_fits, truth, points, note = _select_plotted_fits(results, all_fits)
    grid = pd.DataFrame({"along": np.linspace(-AXIS_LIMIT, AXIS_LIMIT, 33)})
    selected_fits, truth = (
        rows.merge(grid, how="cross").assign(
            y=lambda frame: compute_sigmoid(frame.offset + frame.slope * frame.along)
        )
        for rows in (selected_fits, truth)
    )
    layers = [
        c.BackgroundLines(selected_fits, group="fit"),
        c.Scatter(points[points.along.abs() < AXIS_LIMIT], label="first data set"),
        c.Lines(truth, label="true curve"),
    ]
    x, y = c.Axis("along", "Signal (SDs)", "linear"), c.Axis("y", "P(y = 1)", "linear")
    caption = (
        "Each thin line is one replication's fitted curve along the true signal wᵀx. Curves "
        "steeper than the truth are overconfident, and flatter ones shrunk."
    )
    if (truth.slope == 0).any():
        caption += " Where there is no signal, the curves are along x1."
    plot = c.Plot(layers, x, y, ["method"], [*results.method_columns, *results.factors])
    columns = find_subsampled_columns(results, selected_fits)
    return c.Figure(
        "sigmoid", "The fitted sigmoid", caption + note, plot, subsampled_columns=columns
    )


def _build_boundary_figure(results: StudyResults, all_fits: pd.DataFrame) -> c.Figure:
    selected_fits, truth, points, note = _select_plotted_fits(results, all_fits)
    bounds = [cell.settings.get("x_range", (-AXIS_LIMIT, AXIS_LIMIT)) for cell in results.cells]
    limits = float(np.min(bounds)), float(np.max(bounds))
    box = limits, limits
    points = points[points["x1"].between(*limits) & points["x2"].between(*limits)]
    # Sort by class, so that the colours do not depend on the first row.
    points = points.sort_values("y", kind="stable")
    layers = [
        c.BackgroundLines(_clip_lines_to_box(selected_fits, box), group="fit"),
        c.Scatter(points.assign(**{"class": points.y.astype(int)})),
        c.Lines(_clip_lines_to_box(truth, box), label="true boundary"),
    ]
    x, y = (c.Axis(name, name, "linear", box[0]) for name in ("x1", "x2"))
    caption = (
        "Each thin line is one replication's boundary b + wᵀx = 0, over the first data set. "
        "The wider the fan, the more the classifier depends on the sample."
    )
    plot = c.Plot(layers, x, y, ["class"], [*results.method_columns, *results.factors])
    title, columns = (
        "The decision boundary and its spread",
        find_subsampled_columns(results, selected_fits),
    )
    return c.Figure("boundary", title, caption + note, plot, subsampled_columns=columns)


def _subsample_fits(results: StudyResults, fits: pd.DataFrame) -> pd.DataFrame:
    fits = subsample_figure_rows(results, fits, results.factors, MAX_CELLS)
    return subsample_figure_rows(results, fits, results.method_columns, MAX_METHODS)


def _select_plotted_fits(
    results: StudyResults, all_fits: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, str]:
    """Return the fits, true models and points of a subset of cells and methods.

    The fourth value is a caption note, which is empty if nothing was omitted.
    """
    selected_fits = _subsample_fits(results, all_fits)
    details = (results.details[name] for name in ("truth", "points"))
    truth, points = (rows[has_match(rows, selected_fits, results.factors)] for rows in details)
    return selected_fits, truth, points, _format_omission_note(selected_fits, all_fits)


def build_real_data_fit_figures(results: StudyResults) -> Iterator[c.Figure]:
    """Yield the figures of each method's fit to a user's table."""
    if "bins" not in results.details:
        return
    all_bins, labels = select_figure_rows(results, results.details["bins"]), results.method_columns
    bins = _subsample_fits(results, all_bins)
    axis_limit = max(4.0, 1.1 * bins.along.abs().max())
    grid = np.linspace(-axis_limit, axis_limit, 121)
    curve = pd.DataFrame({"along": grid, "y": compute_sigmoid(grid)})
    layers = [c.Lines(curve, label="fitted probability"), c.Scatter(bins)]
    x = c.Axis("along", "Fitted log odds", "linear")
    y = c.Axis("y", f"Share with {describe_positive_class(results)}", "linear")
    caption = (
        "The training rows in up to ten groups by their fitted value. Where a group lies on the "
        "sigmoid, the fitted probability matches the share observed."
    )
    plot = c.Plot(layers, x, y, ["method"], [*labels, *results.factors])
    yield c.Figure(
        "sigmoid", "The fitted sigmoid", caption + _format_omission_note(bins, all_bins), plot
    )
    if not len(results.details.get("coefficients", ())):  # for example, trees
        return
    yield _build_coefficient_figure(results)
    if len(results.facts["names"]) == 2 and design_text.collect_setting_values(
        results.cells, "data", "degree"
    ) == [1]:
        yield _build_real_data_boundary_figure(results)


def describe_positive_class(results: StudyResults) -> str:
    """Return the modelled event as "<response> = <class>"."""
    return f"{results.facts['response']} = {results.facts['classes'][1]}"


def _build_coefficient_figure(results: StudyResults) -> c.Figure:
    labels = results.method_columns
    coefficients = results.details["coefficients"].merge(results.details["terms"])
    coefficients = select_figure_rows(results, coefficients).dropna(subset=["estimate", "term_sd"])
    half_width = 1.96 * coefficients.se * coefficients.term_sd
    centre = coefficients.estimate * coefficients.term_sd
    coefficients = coefficients.assign(
        estimate=centre, low=centre - half_width, high=centre + half_width
    )
    largest_terms = centre.abs().groupby(coefficients.term).max().nlargest(MAX_TERMS).index
    rows = subsample_figure_rows(
        results, coefficients[coefficients.term.isin(largest_terms)], labels, MAX_METHODS
    )
    caption = (
        "The change in log odds for one SD of each term, with a 95% Wald interval where the method "
        "gives a standard error."
    )
    if len(largest_terms) < coefficients.term.nunique():
        caption += f" The {MAX_TERMS} largest terms are shown."
    chart = c.Lollipop(
        rows.assign(**{c.TARGET: 0.0}), labels, ["term"], results.factors,
        c.Axis("estimate", "Log odds for one SD"),
    )  # fmt: skip
    note = _format_omission_note(rows, coefficients[coefficients.term.isin(largest_terms)])
    return c.Figure("coefficients", "The coefficients", caption + note, chart)


def _build_real_data_boundary_figure(results: StudyResults) -> c.Figure:
    facts, labels = results.facts, [*results.method_columns, *results.factors]
    points = results.details["points"].sort_values("y", kind="stable")
    terms = results.details["coefficients"]
    lines = pd.DataFrame(_extract_boundary_line(fit, labels) for fit in split_groups(terms, labels))
    x_range, y_range = ((points[name].min(), points[name].max()) for name in ("x1", "x2"))
    selected_lines = subsample_figure_rows(results, lines, results.method_columns, MAX_METHODS)
    class_names = points.y.map(lambda class_index: facts["classes"][int(class_index)])
    layers = [
        c.Scatter(points.assign(**{"class": class_names})),
        c.Lines(_clip_lines_to_box(selected_lines, (x_range, y_range))),
    ]
    x_axis, y_axis = (c.Axis(f"x{j}", name, "linear") for j, name in enumerate(facts["names"], 1))
    caption = "Each method's line b + wᵀx = 0 where it crosses the data, over up to 600 rows."
    plot = c.Plot(layers, x_axis, y_axis, ["class"], labels)
    return c.Figure(
        "boundary",
        "The decision boundary",
        caption + _format_omission_note(selected_lines, lines),
        plot,
    )


def _extract_boundary_line(fit: pd.DataFrame, labels: list[str]) -> dict[str, Any]:
    """Return the `labels`, b, w1 and w2 of `fit`, whose first row is the intercept if any."""
    *intercept, w1, w2 = fit.estimate
    return {**fit.iloc[0][labels], "b": sum(intercept), "w1": w1, "w2": w2}


def build_convergence_figure(results: StudyResults) -> Iterator[c.Figure]:
    """Yield the figure of distance from the optimum by step, if any method recorded it."""
    if "convergence" not in results.details:
        return
    rows = results.details["convergence"]
    setting_columns = [name for name in results.method_settings if name in rows]
    plot = c.Plot(
        [c.Lines(rows, markers=True)],
        c.Axis("steps", "Steps", "log"),
        c.Axis("distance", "Distance from the optimum", "log"),
        ["method"],
        [*setting_columns, *results.factors],
    )
    median_text = (
        "" if results.facts else ", as a median over the first replications with an optimum"
    )
    caption = (
        "The largest error in a coefficient, as the solvers see them, after each number of steps"
        f"{median_text}. Errors below 10⁻¹⁰ are drawn at that level. A Newton step costs more, and "
        "near the optimum it squares the error; a short enough gradient step shrinks it by a "
        "fixed factor."
    )
    yield c.Figure("convergence", "Gradient descent against Newton's method", caption, plot)


def _clip_lines_to_box(lines: pd.DataFrame, box: BoundingBox) -> pd.DataFrame:
    """Return the points where each line b + w1 x1 + w2 x2 = 0 intersects the edge of `box`."""
    b, w1, w2 = lines.b, lines.w1, lines.w2
    edge_points = [lines.assign(x1=x, x2=-(b + w1 * x) / w2) for x in box[0]]
    edge_points += [lines.assign(x1=-(b + w2 * y) / w1, x2=y) for y in box[1]]
    intersections = pd.concat(edge_points, ignore_index=True)
    margins = [1e-9 * (high - low) * np.array([-1, 1]) for low, high in box]
    is_inside = intersections.x1.between(*(box[0] + margins[0])) & intersections.x2.between(
        *(box[1] + margins[1])
    )
    return intersections[is_inside]


def _format_omission_note(selected_rows: pd.DataFrame, all_rows: pd.DataFrame) -> str:
    return (
        " Only some of the cells or methods are shown."
        if len(selected_rows) < len(all_rows)
        else ""
    )
