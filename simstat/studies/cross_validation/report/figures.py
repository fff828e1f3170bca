"""The figures of a cross-validation study."""

from collections.abc import Iterator, Mapping

import pandas as pd

from simstat.charts import facets
from simstat.charts.specs import (
    Figure,
)
from simstat.figures.chart_builder import build_figure, get_varying_column, make_figure_spec
from simstat.figures.relative_risk import iter_relative_risk_figures
from simstat.studies.cross_validation.measures import get_regret_name
from simstat.studies.cross_validation.report.fit_figures import (
    RULE_LABELS,
    build_folds_figure,
    iter_selected_fit_figures,
)
from simstat.studies.cross_validation.report.path_figures import (
    CRITERION_MEASURES,
    CV_RULES,
    PathFigures,
    iter_pair_figures,
)
from simstat.studies.cross_validation.report.view import TuningView, clear_tuned_levels
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import align_rows


def list_figure_names() -> list[str]:
    """Return the names of all figures that this kind can produce, as templates."""
    prefixes = ("errors", "error_rate", "criteria", "coefficients", "selection", "choices", "pairs")
    path_figure_names = [f"{prefix}_{{setting}}" for prefix in prefixes]
    return [
        *path_figure_names,
        "fits",
        "cv_error",
        "test_error",
        "relative_risk",
        "regret",
        "coverage",
        "folds",
    ]


def build_figures(results: StudyResults) -> Iterator[Figure]:
    """Yield the default figures for `results`."""
    view = TuningView(results)
    curves = view.cv_curves
    for setting in view.tunings:
        if curves.loc[curves["setting"] == setting, "level"].nunique() > 1:
            yield from PathFigures(view, setting)
    for setting in dict.fromkeys(view.secondary_columns.values()):
        yield from iter_pair_figures(view, setting)
    yield from iter_selected_fit_figures(view)
    yield from _iter_comparison_figures(view)
    yield build_folds_figure(view)


def _iter_comparison_figures(view: TuningView) -> Iterator[Figure]:
    if view.factors:
        yield _build_cv_error_figure(view)
    yield from _iter_test_error_figures(view)
    level_phrase = ", at the CV minimum" if view.tunings else ""
    yield from iter_relative_risk_figures(view.results, _select_relative_risks(view), level_phrase)
    if not view.is_real_data:
        if len(view.select_rows(*CRITERION_MEASURES)):
            yield _build_regret_figure(view)
        yield _build_coverage_figure(view)


def _select_relative_risks(view: TuningView) -> pd.DataFrame:
    """Return the rows of `relative_risk_min`, which for an untuned method is `relative_risk`."""
    rows = view.select_rows("relative_risk", "relative_risk_min")
    rows = rows[(rows["measure"] == "relative_risk_min") | (rows["setting"] == "")]
    return view.results.table.loc[rows.index].assign(measure="relative_risk")


def _iter_test_error_figures(view: TuningView) -> Iterator[Figure]:
    source = "on the rows set aside" if view.is_real_data else "on the whole population"
    caption = (
        f"The {view.loss_name} {source}, after refitting on all training rows. Lower is better."
    )
    if view.is_real_data:
        caption += " Another draw of test rows could change the order."
    rule_labels = {f"test_error_{rule}": name for rule, name in RULE_LABELS.items()}
    criterion_measures = (f"test_error_{rule}" for rule in RULE_LABELS if rule not in CV_RULES)
    if (
        len(test_errors := pd.concat([view.test_error_rows, view.select_rows(*criterion_measures)]))
        > 1
    ):
        test_errors = test_errors[~test_errors.index.duplicated()]
        title = "Test error of the chosen fits"
        yield _build_rule_figure(
            view, test_errors, rule_labels, "test_error", title=title, caption=caption
        )


def _build_regret_figure(view: TuningView) -> Figure:
    rule_labels = {get_regret_name(rule): name for rule, name in RULE_LABELS.items()}
    caption = (
        "The test error of the level that a rule chose, less that of the best level for the "
        "same data set. A rule that always chose the best would be at 0."
    )
    title = "Regret of each rule"
    return _build_rule_figure(
        view, view.select_rows(*rule_labels), rule_labels, "regret", title=title, caption=caption
    )


def _build_coverage_figure(view: TuningView) -> Figure:
    caption = (
        "The share of data sets in which CV error ± 1.96 CV standard errors, at the CV minimum, "
        "holds that fit's true test error. Folds share training rows, so 95% is not assured."
    )
    title = "How often CV's interval holds the test error"
    return build_figure(
        view.results, make_figure_spec("coverage", "cv_coverage", title=title, caption=caption)
    )


def _build_rule_figure(
    view: TuningView,
    rule_rows: pd.DataFrame,
    rule_labels: Mapping[str, str],
    measure: str,
    **spec_options: str,
) -> Figure:
    """Plot measures that differ only in their selection rule as a single `measure`."""
    rows = rule_rows.assign(measure=measure)
    rows.insert(
        0,
        "rule",
        rule_rows["measure"].map(rule_labels).where(rule_rows["setting"] != "", "untuned"),
    )
    series = None if facets.find_varying_columns([rows], view.results.method_columns) else "rule"
    return build_figure(
        view.results,
        make_figure_spec(
            measure,
            x=get_varying_column(view.results, rows, "degree"),
            series=series,
            **spec_options,
        ),
        rows,
    )


def _build_cv_error_figure(view: TuningView) -> Figure:
    """Plot each path's minimum CV error, with the true test error if it is available."""
    results, best_rows = view.results, view.best_rows
    caption = f"The cross-validated {view.loss_name}, with each path at its own least CV error."
    if view.is_real_data:
        rows = clear_tuned_levels(best_rows)
        x = get_varying_column(view.results, rows, "degree")
        return build_figure(results, make_figure_spec("cv_error", x=x, caption=caption), rows)
    test_errors, _ = align_rows(view.select_rows("test_error"), best_rows, results.key_columns)
    figure_spec = make_figure_spec(
        "cv_error", ["cv_error", "test_error"], series="measure", facets=results.method_columns,
        caption=f"{caption} The true test error is at that same level.",
    )  # fmt: skip
    return build_figure(
        results, figure_spec, clear_tuned_levels(pd.concat([best_rows, test_errors]))
    )
