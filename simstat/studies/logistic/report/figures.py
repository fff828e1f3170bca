"""Figures of the measures against the setting with the most levels."""

from collections.abc import Iterator

import pandas as pd

from simstat.charts.specs import Figure, Lines
from simstat.figures.chart_builder import build_figure, choose_x_setting, make_figure_spec
from simstat.studies.logistic.report import fit_figures
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults

_FIGURE_NAMES = (
    "separation", "inflation", "bias", "coverage", "prediction", "sigmoid", "boundary",
    "coefficients", "convergence",
)  # fmt: skip
MAX_PLOTTED_COEFFICIENTS = 4
_RISK_MEASURES = ("log_loss", "error_rate")


def list_figure_names() -> list[str]:
    """Return the names of all figures that this kind can produce."""
    return list(_FIGURE_NAMES)


def build_figures(results: StudyResults) -> Iterator[Figure]:
    """Yield the default figures of `results`."""
    if results.cells[0].settings["data"]:
        yield from (
            *fit_figures.build_real_data_fit_figures(results),
            *_build_real_data_figures(results),
        )
    else:
        yield from (
            *_build_simulated_figures(results),
            *fit_figures.build_simulated_fit_figures(results),
        )
    yield from fit_figures.build_convergence_figure(results)


def _build_simulated_figures(results: StudyResults) -> Iterator[Figure]:
    yield from _build_separation_figure(results)
    caption = (
        "The fit's length along the true coefficients, as a multiple of theirs. Above 1 effects "
        "are exaggerated, and below 1 they are shrunk."
    )
    yield build_figure(
        results,
        make_figure_spec("inflation", title="Inflation of the coefficients", caption=caption),
    )
    rows, note = _select_plotted_coefficients(results)
    for name, caption in (
        ("bias", "The mean error of each coefficient."),
        ("coverage", "How often estimate ± 1.96 SE holds the true coefficient."),
    ):
        yield build_figure(results, make_figure_spec(name, caption=caption + note), rows)
    yield _build_prediction_figure(results)


def _select_plotted_coefficients(results: StudyResults) -> tuple[pd.DataFrame, str]:
    """Return the bias and coverage rows to plot, and a caption note if any are omitted."""
    rows = results.select_rows("bias", "coverage")
    if (
        "estimand" not in rows
        or "estimand" in results.figure_filter
        or (estimand_count := rows["estimand"].nunique()) <= MAX_PLOTTED_COEFFICIENTS
    ):
        return rows, ""
    slope_names = [
        f"x{j + 1}" for j in range(min(design_text.collect_setting_values(results.cells, "p")))
    ]
    specified_count = max(
        map(len, design_text.collect_setting_values(results.cells, "coefficients"))
    )
    # The last represents the zero coefficients.
    selected_names = {
        *slope_names[: min(specified_count, MAX_PLOTTED_COEFFICIENTS - 1)],
        slope_names[-1],
    }
    note = (
        f" The figure shows {len(selected_names)} of {estimand_count:,} coefficients; the full "
        "table has the rest."
    )
    return rows[rows["estimand"].isin(selected_names)], note


def _build_real_data_figures(results: StudyResults) -> Iterator[Figure]:
    if choose_x_setting(results, results.table):
        caption = f"Both are measured on {describe_scored_rows(results)}. Lower is better."
        figure_spec = make_figure_spec(
            "prediction", _RISK_MEASURES, title="Log loss and error rate", caption=caption
        )
        yield build_figure(results, figure_spec)


def describe_scored_rows(results: StudyResults) -> str:
    """Return a phrase that names the rows on which the losses are measured."""
    test_set_flags = {
        bool(results.facts["marked"] or cell.settings["data"]["test_fraction"])
        for cell in results.cells
    }
    if len(test_set_flags) > 1:
        return "the test rows where there are any, and otherwise on the training rows"
    return "the test rows" if True in test_set_flags else "the training rows"


def _build_prediction_figure(results: StudyResults) -> Figure:
    rows = results.select_rows(*_RISK_MEASURES)
    bayes_rows = results.select_rows(*(f"bayes_{name}" for name in _RISK_MEASURES))
    bayes_rows = bayes_rows.assign(measure=bayes_rows["measure"].str.removeprefix("bayes_"))
    caption = (
        "Each fit's risk on new data, averaged over replications, beside that of the true "
        "model, which no classifier can beat."
    )
    figure_spec = make_figure_spec(
        "prediction", _RISK_MEASURES, title="Prediction", caption=caption
    )
    group_columns = [*results.factors, "measure"]
    bayes_risks = bayes_rows[[*group_columns, "estimate"]].drop_duplicates(group_columns)
    if choose_x_setting(results, rows) is None:
        true_model_rows = bayes_rows.drop_duplicates(group_columns).drop(
            columns=list(results.method_settings)
        )
        return build_figure(
            results, figure_spec, pd.concat([rows, true_model_rows.assign(method="true model")])
        )
    return build_figure(
        results, figure_spec, layers=[Lines(bayes_risks, dashed=True, label="true model")]
    )


def _build_separation_figure(results: StudyResults) -> Iterator[Figure]:
    rows = select_separation_rates(results).drop(columns=results.method_columns)
    if results.find_varying_columns(results.factors) and rows["estimate"].any():
        caption = (
            "The share of data sets in which a plane splits the classes, so that no MLE exists."
        )
        figure_spec = make_figure_spec(
            "separation", "separation_rate", title="Separation", caption=caption
        )
        yield build_figure(results, figure_spec, rows)


def select_separation_rates(results: StudyResults) -> pd.DataFrame:
    """Return one separation rate row per cell; the rate is equal for all methods."""
    rows = results.select_rows("separation_rate")
    return rows.drop_duplicates(list(results.factors)) if results.factors else rows.head(1)
