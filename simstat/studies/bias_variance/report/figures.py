"""Figures for each model: error decomposition, example fits, pointwise bias and variance."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from simstat.charts import facets
from simstat.charts.specs import (
    Axis,
    BackgroundLines,
    ErrorBars,
    Figure,
    HighlightedPoints,
    Layer,
    Lines,
    Plot,
    Scatter,
)
from simstat.figures.annotations import SUBSET_PREFIX
from simstat.figures.chart_builder import build_figure, get_varying_column, make_figure_spec
from simstat.figures.relative_risk import iter_best_level_figures
from simstat.figures.selection import (
    find_subsampled_columns,
    select_figure_cells,
    select_figure_rows,
    subsample_figure_rows,
)
from simstat.methods.base.registry import create_regression
from simstat.plotting.render_context import RenderContext
from simstat.plotting.style import Theme
from simstat.studies.bias_variance.report.claims import (
    get_error_measure,
    is_classification,
    select_best_fits,
    select_ranking_rows,
)
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import has_match, split_groups

_SQUARED_ERROR_MEASURES = ["test_error", "bias_squared", "variance", "noise", "median_test_error"]
_SQUARED_ERROR_CAPTION = "Test error is the sum of bias², variance and noise."
_ZERO_ONE_MEASURES = [
    "test_error_rate", "classification_bias", "classification_variance", "bayes_error",
    "net_variance",
]  # fmt: skip
_ZERO_ONE_CAPTION = (
    "Bias is the share of test points at which most fits predict the less probable class. Variance "
    "is how often a fit departs from that majority, and net variance counts it as a gain where the "
    "majority is wrong. They do not add up to the error rate, since a mistake costs less where the "
    "classes are nearly equally probable."
)
_MAX_DETAILED_MODELS = 4  # further models get only the decomposition and fits figures
_MISFIT_ERROR_RATIO = 1.1  # to the best test error; a level below it gets no diagnosis
_MAX_MEDIAN_RATIO = 100  # to the largest stable mean; a larger median is off the scale
_ERROR_AXIS_LABEL = "Mean squared error"
_FITS_CAPTION = (
    "The points are one training set, and each thin line is the fit to another. The spread of "
    "the fits is the variance, and the distance from their mean to the true f is the bias."
)
_POINTWISE_CAPTION = (
    "Bias² and variance at each test point; the table has their averages. Each panel has its own "
    "scale."
)


def list_figure_names() -> list[str]:
    """Return the names of all figures that this kind can produce, as templates."""
    prefixes = ("decomposition", "fits", "along_x", "training")
    return [*(f"{prefix}_{{method}}" for prefix in prefixes), "relative_risk", "models"]


def _choose_file_stem(name: str, number: int) -> str:
    """Return `name` if it is a lower-case ASCII identifier, and otherwise `number`."""
    return name if name.isidentifier() and name.isascii() and name.islower() else str(number)


def build_figures(results: StudyResults) -> Iterator[Figure]:
    """Yield the default figures of `results`."""
    best_rows = select_best_fits(results)
    model_names = results.display_labels.sort_levels("method", results.table["method"])
    for number, name in enumerate(model_names, 1):
        stem = _choose_file_stem(name, number)
        model_best_rows = _select_model_rows(best_rows, results, name)
        decomposition, training = _build_capacity_figures(results, name, stem)
        curves = _select_curves(results, name, model_best_rows)
        curve_figures = (
            list(_build_curve_figures(results, name, stem, curves, model_best_rows))
            if len(curves)
            else []
        )
        yield decomposition
        yield from (
            [*curve_figures, training] if number <= _MAX_DETAILED_MODELS else curve_figures[:1]
        )
    yield from iter_best_level_figures(results, best_rows)
    if len(model_names) > 1:
        if results.figure_filter:
            matching_rows = select_figure_rows(results, results.table)
            best_rows = select_best_fits(replace(results, table=matching_rows))
        floor = "the Bayes error" if is_classification(results) else "the noise variance"
        caption = f"Each model at its best level. Lower is better, down to {floor}."
        figure_spec = make_figure_spec(
            "models", get_error_measure(results), type="lollipop",
            title="The models at their best", caption=caption,
        )  # fmt: skip
        yield build_figure(
            results, figure_spec, best_rows.drop(columns=list(results.method_settings))
        )


def _select_model_rows(table: pd.DataFrame, results: StudyResults, name: str) -> pd.DataFrame:
    """Return the rows of model `name`, without the setting columns of other models."""
    rows = table[table["method"] == name]
    unused_columns = [
        column for column in results.method_settings if column in rows and rows[column].isna().all()
    ]
    return rows.drop(columns=unused_columns)


def _build_capacity_figures(results: StudyResults, name: str, stem: str) -> list[Figure]:
    """Build the decomposition and training error figures of model `name`."""
    rows = _select_model_rows(results.table, results, name)
    title_suffix = _format_title_suffix(results, name)
    method = next(
        method for cell in results.cells for method in cell.methods if method.name == name
    )
    tuning = create_regression(method).tuning
    x = get_varying_column(results, rows, method.columns.get(tuning.key) if tuning else None)
    if is_classification(results):
        components, caption = _ZERO_ONE_MEASURES, _ZERO_ONE_CAPTION
        errors = ["test_error_rate", "train_error_rate"]
    else:
        components, caption = _SQUARED_ERROR_MEASURES, _SQUARED_ERROR_CAPTION
        errors = ["test_error", "median_test_error", "train_error"]
    is_median = rows["measure"] == "median_test_error"
    unstable_rows = rows[(rows["measure"] == "test_error") & (rows["verdict"] == "unstable")]
    if len(unstable_rows):
        caption += " Where a few extreme fits dominate its mean, its median is added, and decides."
    rows = rows[~is_median | has_match(rows, unstable_rows, results.group_columns)]
    is_undetermined = (
        (rows["measure"] == "bias_squared") & (rows["verdict"] == "unstable") & ~(rows["low"] > 0)
    )
    if is_undetermined.any():
        caption += " An unstable bias² that cannot be told from 0 is left out."
        rows = rows.assign(
            **{c: rows[c].mask(is_undetermined) for c in ("estimate", "low", "high")}
        )
    best_rows = _select_model_rows(select_ranking_rows(results), results, name)
    layers = (
        [HighlightedPoints(best_rows, label="best")]
        if facets.find_varying_columns([rows], results.method_settings)
        else []
    )
    figure_specs = [
        make_figure_spec(
            f"decomposition_{stem}", components, x=x,
            series="measure", title=f"Where test error comes from{title_suffix}", caption=caption,
        ),
        make_figure_spec(
            f"training_{stem}", errors, x=x,
            series="measure", title=f"Training error and test error{title_suffix}",
            caption="Training error is measured on the fitted data, and so flatters the fit.",
        ),
    ]  # fmt: skip
    return [
        build_figure(
            results,
            figure_spec,
            rows,
            layers,
            _choose_error_axis(select_figure_rows(results, rows)),
        )
        for figure_spec in figure_specs
    ]


def _format_title_suffix(results: StudyResults, name: str) -> str:
    """Return the model's label as a title suffix, or "" if the study has only one model."""
    return (
        f": {results.display_labels.format_level('method', name)}"
        if results.find_varying_columns(["method"])
        else ""
    )


def _choose_error_axis(rows: pd.DataFrame) -> Axis:
    """Return a y axis scaled to the stable test errors in `rows`.

    It is linear if their range allows, since the components are additive. Unstable means and
    values of bias² near 0 do not affect the limits.
    """
    if (rows["measure"] == "test_error_rate").any():
        return Axis("estimate", "Share of predictions", "linear")
    stable_rows = rows[rows["measure"].str.endswith("test_error") & (rows["verdict"] != "unstable")]
    errors = stable_rows["estimate"]
    # The median stands in for an unstable mean, and may itself be many decades above the rest.
    is_median = stable_rows["measure"] == "median_test_error"
    median_limit = _MAX_MEDIAN_RATIO * np.fmax(errors[~is_median].max(), errors.min())
    min_error, max_error = errors.min(), errors[~is_median | (errors <= median_limit)].max()
    if not max_error > 0:
        return Axis("estimate", _ERROR_AXIS_LABEL, "linear")
    if max_error < 10 * min_error:
        upper_limit = 1.1 * max(max_error, min(2 * max_error, stable_rows["high"].max()))
        return Axis("estimate", _ERROR_AXIS_LABEL, "linear", (-0.04 * max_error, upper_limit))
    return Axis(
        "estimate",
        _ERROR_AXIS_LABEL,
        "log",
        (max(min_error, 1e-8 * max_error) / 100, 3 * max_error),
    )


def _select_curves(results: StudyResults, name: str, best_rows: pd.DataFrame) -> pd.DataFrame:
    """Return the curves of model `name` to plot.

    Of the settings that the figure's `where` does not name, these are the first and last
    cells, and the first, best and last levels.
    """
    if (curves := results.details.get("curves")) is None or curves.empty:
        return pd.DataFrame()
    curves = _select_model_rows(select_figure_rows(results, curves), results, name)
    if curves.empty:
        return curves
    curves = subsample_figure_rows(results, curves, results.swept_factors, 2)
    settings = [column for column in results.method_settings if column in curves]
    is_best = pd.Series(has_match(curves, best_rows, [*results.factors, *settings]), curves.index)
    filtered_settings = [column for column in settings if column in results.figure_filter]
    selected_indices = set()
    for path in split_groups(curves, [*results.factors, *filtered_settings]):
        inner_indices = path.index[1:-1]
        middle_index = next((i for i in inner_indices if is_best[i]), path.index[len(path) // 2])
        selected_indices |= {path.index[0], middle_index, path.index[-1]}
    return curves.loc[sorted(selected_indices)]


def _unpack_points(rows: pd.DataFrame) -> pd.DataFrame:
    """Expand the packed `points` of `rows` to one row per point, with its panel title."""
    panels = zip(rows["points"], rows["panel"], strict=True)
    return pd.concat(
        [pd.DataFrame(points).assign(panel=title) for points, title in panels], ignore_index=True
    )


def _format_panel_titles(
    results: StudyResults, name: str, curves: pd.DataFrame, best_rows: pd.DataFrame
) -> list[str]:
    """Return a panel title for each of `curves`.

    The best level differs between cells, so faceting on one title column avoids empty panels.
    """
    factors, context = results.swept_factors, RenderContext(Theme(results.display_labels))
    labels = [*factors, *results.method_settings]
    rows = _select_model_rows(results.table, results, name)
    rows_by_key = {
        key: rows.iloc[indices]
        for key, indices in facets.group_indices(facets.compute_row_keys(rows, labels)).items()
    }
    best_key_by_cell = dict(
        zip(
            facets.compute_row_keys(best_rows, factors),
            facets.compute_row_keys(best_rows, labels),
            strict=True,
        )
    )
    return [
        context.format_key(key)
        + _diagnose_fit(rows_by_key[key], rows_by_key[best_key_by_cell.get(cell, key)])
        for cell, key in zip(
            facets.compute_row_keys(curves, factors),
            facets.compute_row_keys(curves, labels),
            strict=True,
        )
    ]


def _diagnose_fit(rows: pd.DataFrame, best_rows: pd.DataFrame) -> str:
    """Return an underfit or overfit suffix if `rows` are materially worse than `best_rows`.

    The level underfits if its excess bias² exceeds its excess variance.
    """
    by_measure, best_by_measure = rows.set_index("measure"), best_rows.set_index("measure")
    is_stable = "unstable" not in (
        by_measure.at["test_error", "verdict"],
        best_by_measure.at["test_error", "verdict"],
    )
    error_measure = "test_error" if is_stable else "median_test_error"
    error, best_error = by_measure.loc[error_measure], best_by_measure.loc[error_measure]
    is_significant = error["low"] > best_error["high"]
    if not (is_significant and error["estimate"] > _MISFIT_ERROR_RATIO * best_error["estimate"]):
        return ""
    excess = by_measure["estimate"] - best_by_measure["estimate"]
    # An unstable bias² is the Monte Carlo error of a mean of extreme fits, so it is not compared.
    is_underfit = excess["bias_squared"] > excess["variance"] and (
        by_measure.at["bias_squared", "verdict"] != "unstable"
    )
    return " (underfits)" if is_underfit else " (overfits)"


def _build_curve_figures(
    results: StudyResults, name: str, stem: str, curves: pd.DataFrame, best_rows: pd.DataFrame
) -> Iterator[Figure]:
    """Yield the figures of example fits and of pointwise bias² and variance."""
    factors, title_suffix = results.swept_factors, _format_title_suffix(results, name)
    curves = curves.assign(panel=_format_panel_titles(results, name, curves, best_rows))
    merge_options = {"on": factors} if factors else {"how": "cross"}
    sample = _unpack_points(
        curves[["panel", *factors]].merge(results.details["sample"], **merge_options)
    )
    cell_count = len(set(facets.compute_row_keys(curves, factors)))
    is_subsampled = cell_count < len(select_figure_cells(results))
    notes = [f"{cell_count} of {len(results.cells):,} cells are shown."] if is_subsampled else []
    if curves["unstable"].any():
        notes.append("Where the table says unstable, one extreme fit can move a curve.")
    if len(curves) == 1 and curves["panel"].iloc[0]:  # a single panel has no title
        notes.insert(0, f"{SUBSET_PREFIX} {curves['panel'].iloc[0]}.")
    points = _unpack_points(curves)
    create_figure = partial(
        Figure, key=" ".join(notes), subsampled_columns=find_subsampled_columns(results, curves)
    )
    title = f"Sample fits over the truth{title_suffix}"
    yield create_figure(f"fits_{stem}", title, _FITS_CAPTION, _build_fits_plot(points, sample))
    title = f"Bias² and variance along x{title_suffix}"
    yield create_figure(f"along_x_{stem}", title, _POINTWISE_CAPTION, _build_pointwise_plot(points))


def _build_fits_plot(points: pd.DataFrame, sample: pd.DataFrame) -> Plot:
    low, high = pd.concat([sample["y"], points["truth"]]).agg(["min", "max"])
    fits = points.melt(["panel", "x"], list(points.filter(like="fit_")))
    return _build_plot_over_x(
        Axis("y", "y", "linear", (low - 0.2 * (high - low), high + 0.2 * (high - low))),
        Scatter(sample, label="one training set"),
        BackgroundLines(fits, y="value", group="variable", label="other fits"),
        Lines(points.assign(curve="fit to the points"), y="fit_0"),
        Lines(points.assign(curve="mean fit"), y="mean"),
        Lines(points, y="truth", dashed=True, label="true f"),
    )


def _build_pointwise_plot(points: pd.DataFrame) -> Plot:
    frames = [
        points.assign(measure=measure, estimate=points[measure], theory=points[f"exact_{measure}"])
        for measure in ("bias_squared", "variance")
    ]
    y = Axis("estimate", "Squared error", "linear", (0, None))
    return _build_plot_over_x(y, ErrorBars(pd.concat(frames, ignore_index=True)))


def _build_plot_over_x(y: Axis, *layers: Layer) -> Plot:
    x = Axis("x", "x", "linear")
    return Plot(layers, x, y, ["measure", "curve"], ["panel"], free_x=True, free_y=True)
