"""The figures of `kind: estimators`."""

from collections.abc import Iterator

import pandas as pd

from simstat.charts.specs import (
    Axis,
    Figure,
    Guide,
)
from simstat.figures.chart_builder import (
    build_figure,
    choose_x_setting,
    get_varying_column,
    make_figure_spec,
)
from simstat.figures.selection import (
    select_figure_rows,
)
from simstat.studies.estimators.report.distribution_figures import (
    build_central_limit_figure,
    build_histogram_figure,
)
from simstat.studies.estimators.report.point_estimates import (
    select_central_limit_rows,
    select_point_results,
)
from simstat.study_results.model import StudyResults
from simstat.study_results.scenarios import find_one_at_a_time

_FIGURE_NAMES = (
    "performance",
    "bias",
    "mse",
    "median_error",
    "sampling_distribution",
    "coverage",
    "width",
    "efficiency",
    "central_limit",
)


def list_figure_names() -> list[str]:
    """Return the names of all figures that this kind can produce."""
    return list(_FIGURE_NAMES)


def build_figures(results: StudyResults) -> Iterator[Figure]:
    """Yield the default figures of `results`."""
    if len(results.select_rows("coverage")):
        caption = "The share of samples whose interval contains the true value."
        yield build_figure(results, make_figure_spec("coverage", caption=caption))
        caption = "The mean width. Narrower is better, among intervals that reach their level."
        yield build_figure(results, make_figure_spec("width", caption=caption))
    point_results = select_point_results(results)
    yield from _build_error_figures(point_results)
    if len(point_results.select_rows("efficiency")):
        yield _build_efficiency_figure(point_results)
    if len(standard_errors := select_central_limit_rows(point_results)):
        yield from build_central_limit_figure(point_results, standard_errors)


def _build_efficiency_figure(results: StudyResults) -> Figure:
    figure_spec = make_figure_spec(
        "efficiency",
        x=get_varying_column(results, results.table, "m"),
        caption="The Cramér–Rao bound over the variance. No unbiased estimator can exceed 1, "
        "except by simulation error.",
    )
    y = Axis(
        "estimate", results.display_labels.format_measure_heading("efficiency"), "linear", (0, None)
    )
    return build_figure(results, figure_spec, layers=[Guide(1, "Cramér–Rao bound")], y=y)


def _build_error_figures(results: StudyResults) -> Iterator[Figure]:
    has_unstable_bias = (results.select_rows("bias")["verdict"] == "unstable").any()
    x = get_varying_column(results, results.table, "m") or choose_x_setting(results, results.table)
    if x is None and not find_one_at_a_time(results, results.table):
        measures = ["bias", "empirical_se", "mse", *(["median_error"] if has_unstable_bias else [])]
        figure_specs = [make_figure_spec("performance", measures, title="Bias and spread")]
    else:
        figure_specs = [
            make_figure_spec("bias", x=x, caption="An unbiased estimator stays on 0."),
            make_figure_spec(
                "mse", x=x, scale="log", caption="Lower is better, among estimators of one target."
            ),
        ]
        if has_unstable_bias:
            caption = "The median of the errors is sound even where their mean is unstable."
            figure_specs.append(make_figure_spec("median_error", x=x, caption=caption))
    yield from (build_figure(results, figure_spec) for figure_spec in figure_specs)
    if len(select_figure_rows(results, results.details.get("histograms", pd.DataFrame()))):
        yield build_histogram_figure(results)
