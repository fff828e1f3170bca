"""Figures of the risk over λ and of the effect of the penalty on the weights."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from simstat.charts.specs import (
    Axis,
    ErrorBars,
    Figure,
    Guide,
    GuideLine,
    Layer,
    Lines,
    Plot,
    Scatter,
    VerticalLines,
)
from simstat.core import number_format
from simstat.figures.chart_builder import build_figure, choose_x_setting, make_figure_spec
from simstat.figures.relative_risk import iter_best_level_figures
from simstat.figures.selection import select_figure_cells, select_figure_rows, subsample_figure_rows
from simstat.findings.levels import select_best_level_rows
from simstat.populations.prior import PriorPopulation
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults

_FIGURE_NAMES = (
    "densities", "thresholding", "risk", "excess_risk", "shrinkage", "sensitivity", "coverage",
    "relative_risk", "weights", "coefficients",
)  # fmt: skip
_MAX_PLOTTED_WEIGHTS = 40
_MAX_PLOTTED_CELLS = 4
_MEASURE_FIGURES = {
    "risk": (
        ["coefficient_mse"],
        "Risk",
        "The mean squared distance between the fitted and the true weights. Lower is better.",
    ),
    "shrinkage": (
        ["norm", "zero_share"],
        "Shrinkage and exact zeros",
        "A penalty shortens the fitted weights. Only an L1 penalty can set one to exactly 0.",
    ),
    "sensitivity": (
        ["sensitivity", "test_error"],
        "Sensitivity and test error",
        "Sensitivity is the mean squared change in a prediction when its inputs are jittered. It "
        "grows with the size of the weights, even where they cancel and test error does not.",
    ),
    "coverage": (
        ["credible_coverage"],
        "Coverage of the credible intervals",
        "The share of true weights inside their 95% credible intervals. It is exactly 95% when "
        "the prior behind the interval is flat or is the one that the weights came from.",
    ),
}


def list_figure_names() -> list[str]:
    """Return the names of all figures that this kind can produce."""
    return list(_FIGURE_NAMES)


def build_figures(results: StudyResults) -> Iterator[Figure]:
    """Yield the default figures of `results`."""
    # Both priors are plotted at the first cell's τ, regardless of which generated the weights.
    cell = select_figure_cells(results)[0]
    settings = cell.settings
    yield _build_density_figure(settings["prior"]["tau"])
    noise_sd = PriorPopulation(cell).noise_rms
    yield _build_thresholding_figure(results, settings["n"], noise_sd, settings["prior"]["tau"])
    for name, (measures, title, caption) in _MEASURE_FIGURES.items():
        if len(results.select_rows(measures[0])):
            yield _build_measure_figure(results, name, measures, title=title, caption=caption)
        elif len(results.select_rows(*measures)):  # only models without coefficients
            yield _build_measure_figure(results, name, measures[1:])
        if name == "risk" and len(results.details.get("around", ())):
            yield _build_excess_risk_figure(results)
    best_rows = select_best_level_rows(results, results.select_rows("relative_risk"), 1)
    yield from iter_best_level_figures(results, best_rows)
    if len(results.details.get("weights", ())):
        yield _build_coefficient_figure(results)
        yield _build_weight_scatter_figure(results)


def _build_density_figure(tau: float) -> Figure:
    z = np.linspace(-4, 4, 161)
    gaussian, laplace = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi), np.exp(-abs(z)) / 2
    x, y = Axis("x", "Weight w", "linear"), Axis("y", "Density", "linear")
    plot = Plot(
        [_build_prior_lines(tau * z, gaussian / tau, laplace / tau)], x, y, ["method", "curve"]
    )
    caption = (
        "Minus the logarithm of a density is its penalty: w²/2τ² for the Gaussian prior, and |w|/τ "
        "for the Laplace prior, which has a corner at 0."
    )
    return Figure(
        "densities",
        "The two priors",
        caption,
        plot,
        f"Drawn at τ = {number_format.format_level(tau)}.",
    )


def _build_thresholding_figure(
    results: StudyResults, n: int, noise_sd: float, tau: float
) -> Figure:
    threshold = noise_sd**2 / (n * tau)
    w = np.linspace(-3, 3, 13) * threshold
    fits = _build_prior_lines(
        w, w / (1 + threshold / tau), np.sign(w) * np.maximum(abs(w) - threshold, 0)
    )
    identity_line = GuideLine(pd.DataFrame({"x": w, "y": w}), label="no penalty")
    x = Axis("x", "Least-squares weight", "linear")
    y = Axis("y", "Most probable weight", "linear")
    caption = (
        "With orthonormal predictors, ridge multiplies each least-squares weight by the same "
        "factor. The lasso subtracts the same amount, and the corner holds small weights at 0."
    )
    settings_label = results.display_labels.format_row({"n": n, "noise_sd": noise_sd, "tau": tau})
    legend_note = f"Drawn at the λ that each prior implies at {settings_label}."
    plot = Plot([fits, identity_line], x, y, ["method", "curve"])
    return Figure("thresholding", "Why the lasso gives exact zeros", caption, plot, legend_note)


def _build_prior_lines(x: np.ndarray, gaussian: np.ndarray, laplace: np.ndarray) -> Lines:
    ridge = pd.DataFrame({"x": x, "y": gaussian, "method": "ridge", "curve": "Gaussian prior"})
    lasso = pd.DataFrame({"x": x, "y": laplace, "method": "lasso", "curve": "Laplace prior"})
    return Lines(pd.concat([ridge, lasso]))


def _build_measure_figure(
    results: StudyResults, name: str, measures: Sequence[str], **text_options: str
) -> Figure:
    rows = results.select_rows(*measures)
    scale = "auto" if name == "risk" else "linear"  # the other measures can be 0
    paths = rows.groupby([*results.factors, "method"], dropna=False)
    if "lambda" in rows and paths["lambda"].nunique().max() > 1:
        implied = results.details["implied"]
        implied_rows = implied[implied["method"].isin(rows["method"])]
        figure_spec = make_figure_spec(
            name, measures, x="lambda", x_scale="log", scale=scale, **text_options
        )
        return build_figure(
            results,
            figure_spec,
            layers=[VerticalLines(implied_rows, x="implied", label="implied λ")],
        )
    rows = rows.drop(columns="lambda", errors="ignore")
    x = choose_x_setting(results, rows)
    chart_type = "lollipop" if x and rows[x].nunique() <= 2 else None
    return build_figure(
        results,
        make_figure_spec(name, measures, type=chart_type, scale=scale, **text_options),
        rows,
    )


def _build_excess_risk_figure(results: StudyResults) -> Figure:
    x = Axis("multiple", "λ as a multiple of the implied λ", "log")
    y, layers = Axis("estimate", "Excess risk", "linear"), [ErrorBars(results.details["around"])]
    plot = Plot([*layers, Guide(0)], x, y, results.method_columns, results.factors, free_y=True)
    caption = (
        "Each method's risk, less its own risk at the implied λ on the same data. A curve that "
        "dips clearly below 0 has a better λ than the implied one."
    )
    legend_note = (
        f"Bars are 95% Monte Carlo intervals, from {design_text.describe_replications(results)}."
    )
    return Figure("excess_risk", "Is the implied λ the best?", caption, plot, legend_note)


def _build_coefficient_figure(results: StudyResults) -> Figure:
    weights = select_figure_rows(results, results.details["weights"])
    series_columns = [name for name in results.method_columns if name in weights]
    predictor_number = (
        weights.groupby([*results.factors, *series_columns], dropna=False).cumcount() + 1
    )
    rows = weights.assign(predictor=predictor_number)[predictor_number <= _MAX_PLOTTED_WEIGHTS]
    rows = subsample_figure_rows(results, rows, results.factors, _MAX_PLOTTED_CELLS)
    truth = rows.drop(columns=series_columns).drop_duplicates([*results.factors, "predictor"])
    layers: list[Layer | Guide] = [
        Lines(rows, markers=True),
        Scatter(truth, y="truth", label="true weight"),
        Guide(0),
    ]
    x, y = Axis("predictor", "Predictor", "linear"), Axis("estimate", "Weight", "linear")
    caption = (
        "The fits to one data set, with any penalty at its implied λ. Where predictors are "
        "correlated, an unpenalised fit can give neighbours huge weights of opposite signs, which "
        "cancel; a penalty keeps them small."
    )
    if "prior" in results.swept_factors:
        caption += " A panel's prior is the one that its true weights were drawn from."
    legend_note = (
        "Only some cells or the first weights are shown." if len(rows) < len(weights) else ""
    )
    plot = Plot(layers, x, y, series_columns, [*results.factors, *series_columns])
    return Figure("coefficients", "The weights of one replication", caption, plot, legend_note)


def _build_weight_scatter_figure(results: StudyResults) -> Figure:
    weights = results.details["weights"]
    limits = weights["truth"].agg(["min", "max"]).to_numpy()
    identity_line = GuideLine(pd.DataFrame({"truth": limits, "estimate": limits}))
    x, y = Axis("truth", "True weight", "linear"), Axis("estimate", "Fitted weight", "linear")
    plot = Plot([Scatter(weights), identity_line], x, y, results.method_columns, results.factors)
    caption = (
        "The weights of the first replication, with any penalty at its implied λ. "
        "The grey line is a perfect fit, and a penalty draws the points from it towards 0."
    )
    return Figure("weights", "Fitted against true weights", caption, plot)
