"""The report section of a cross-validation study."""

from collections.abc import Iterable, Iterator
from math import ceil
from typing import Any

from simstat import formatting
from simstat.core.cell import Method
from simstat.core.number_format import format_number
from simstat.data import table_source
from simstat.findings import regression_setup
from simstat.findings.design import iter_design_paragraphs
from simstat.findings.headline import build_findings
from simstat.findings.phrases import join_range
from simstat.findings.section import Formula, Section
from simstat.methods.base.registry import create_regression
from simstat.populations.factory import get_signal_type
from simstat.populations.predictors import Predictors
from simstat.studies.cross_validation.report.claims import MAIN_MEASURES, iter_findings
from simstat.studies.cross_validation.report.view import TuningView
from simstat.studies.cross_validation.settings import TEST_FRACTION, get_split_size
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults

_CRITERION_FORMULAS = {
    "aic": Formula(r"\mathrm{AIC} = -2 \log L + 2\,\mathrm{df}", "df counts a fit's parameters."),
    "bic": Formula(r"\mathrm{BIC} = -2 \log L + \mathrm{df} \log n", "It charges more for each."),
    "gcv": Formula(
        r"\mathrm{GCV} = \frac{\mathrm{RSS}/n}{(1 - \mathrm{df}/n)^2}",
        "It approximates leave-one-out cross-validation.",
    ),
}


def build_section(results: StudyResults) -> Section:
    """Build the findings, formulas, set-up and notes for `results`."""
    view = TuningView(results)
    if view.is_real_data:
        question = (
            f"Which fit predicts {results.facts['response']} best on rows that it has not seen?"
        )
    else:
        question = "How well does cross-validation choose a fit, and estimate its error?"
    return Section(
        findings=build_findings(results, iter_findings(view), MAIN_MEASURES),
        question=question,
        formulas=list(_iter_formulas(view)),
        setup=[
            (
                "Data",
                _describe_real_data(view) if view.is_real_data else _describe_simulated_data(view),
            ),
            (
                "Methods",
                " ".join([_describe_methods(view), *regression_setup.describe_bases(results)]),
            ),
            ("Protocol", " ".join(_describe_protocol(view))),
            *iter_design_paragraphs(results),
        ],
        notes=list(_iter_notes(view)),
    )


def _list_built_in_methods(view: TuningView) -> list[Method]:
    return [method for method in view.results.cells[0].methods if "model" not in method.settings]


def _iter_formulas(view: TuningView) -> Iterator[Formula]:
    cells = view.results.cells
    if any("lambda" in method.settings for method in _list_built_in_methods(view)):
        has_intercept = any(design_text.collect_setting_values(cells, "intercept"))
        model = cells[0].settings["model"]
        yield from regression_setup.iter_penalty_formulas(view.results, model, has_intercept)
    yield Formula(
        r"\mathrm{CV} = \frac{1}{n} \sum_{i=1}^{n} \ell\left(y_i, \hat{f}_{-k(i)}(x_i)\right)",
        f"The {view.loss_name} of each row under the fit that left its fold out. Its standard "
        "error is "
        "the SD of the k fold means over √k, and the one-SE rule takes the simplest fit within one "
        "of the minimum.",
    )
    for name in (name for name in _CRITERION_FORMULAS if len(view.results.select_rows(name))):
        yield _CRITERION_FORMULAS[name]
    if _list_built_in_methods(view) and not (
        view.is_real_data
        or view.is_logistic
        or any(
            get_signal_type(c.settings) != "linear" or Predictors(c.settings).mean for c in cells
        )
    ):
        yield Formula(
            r"\sigma^2 + (\hat{w} - w)^\top \Sigma (\hat{w} - w) + (\hat{b} - b)^2",
            "The true test error of a linear fit, which needs no test rows. Regret is its "
            "excess over the least on the same path.",
        )


def _describe_simulated_data(view: TuningView) -> str:
    results = view.results
    response = "a class that is 1 with log-odds f(x)"
    if not view.is_logistic:
        response = f"the response f(x) plus {regression_setup.describe_noise(results)}"
    return (
        f"There are {design_text.describe_replications(results)}. A data set has n = "
        f"{design_text.format_setting_levels(results.cells, 'n')} rows, with {response}. "
        + " ".join(regression_setup.describe_signal(results.cells))
    )


def _describe_real_data(view: TuningView) -> str:
    results = view.results
    cell_counts = [table_source.compute_split_counts(cell, TEST_FRACTION) for cell in results.cells]
    train_text, test_text, terms_text = (
        _format_range(getattr(s, k) for s in cell_counts)
        for k in ("train_count", "test_count", "term_count")
    )
    text = f"The response {results.facts['response']} is predicted from {terms_text} "
    text += f"{'term' if terms_text == '1' else 'terms'}, on {train_text} training rows. "
    if test_text == "0":
        return text + "No rows are set aside, so there is no test error."
    test_column = results.cells[0].settings["data"]["test_column"]
    split_text = f"marked by {test_column}" if test_column else "drawn at random once"
    if not test_column and (group_column := results.cells[0].settings["data"]["fold_column"]):
        group_count = _format_range(size.test_group_count for size in cell_counts)
        split_text += f" as {group_count} whole {'group' if group_count == '1' else 'groups'}"
        split_text += f" of {group_column}"
    return text + f"The test rows ({test_text}, {split_text}) play no part in any fit or choice."


def _format_range(values: Iterable[Any]) -> str:
    ordered = sorted(values)
    return join_range(format_number(ordered[0]), format_number(ordered[-1]))


def _describe_methods(view: TuningView) -> str:
    results, descriptions = view.results, []
    for _, rows in view.cv_curves.groupby("method", sort=False):
        setting = rows["setting"].iloc[0]
        other_settings = [
            c for c in results.method_settings if c != setting and rows[c].notna().any()
        ]
        setting_texts = [
            f"{results.display_labels.format_setting(c)} = "
            f"{design_text.format_levels(rows[c], 'or')}"
            for c in other_settings
        ]
        if setting and rows["level"].notna().any():
            levels_text, max_path_length = (
                design_text.format_levels(rows["level"]),
                rows.groupby("path")["level"].nunique().max(),
            )
            if max_path_length < rows["level"].nunique():
                levels_text = (
                    f"{max_path_length:,} values a path, within {_format_range(rows['level'])}"
                )
            setting_texts.insert(0, f"{view.tunings[setting].description}: {levels_text}")
        if second_setting := rows["second_setting"].iloc[0]:
            first, second = (view.tunings[c].description for c in (setting, second_setting))
            setting_texts.append(f"{first} and {second} are chosen together")
        name = results.display_labels.format_method_phrase(rows.iloc[0], ())
        descriptions.append(f"{name} ({'; '.join(setting_texts)})" if setting_texts else name)
    return (
        f"The {design_text.pluralise(len(descriptions), 'fit is', 'fits are')} "
        f"{design_text.join_items(descriptions)}."
    )


def _describe_row_folds(view: TuningView) -> str:
    split_sizes = [get_split_size(cell) for cell in view.results.cells]
    folds_text = design_text.format_levels(
        (s.fold_count for s in split_sizes if s.fold_count < s.n), "or"
    )
    randomisation = "at random, class by class," if view.is_logistic else "at random"
    schemes = [f"split {randomisation} into {folds_text} folds"] if folds_text else []
    if any(s.fold_count == s.n for s in split_sizes):
        schemes.append("left out one at a time")
    return f"The training rows are {design_text.join_items(schemes, 'or')}."


def _describe_group_folds(view: TuningView, group_column: str) -> str:
    cells = view.results.cells
    fold_and_group_counts = [
        (
            get_split_size(cell).fold_count,
            table_source.compute_split_counts(cell, TEST_FRACTION).train_group_count,
        )
        for cell in cells
    ]
    folds = design_text.format_levels(
        (folds for folds, group_count in fold_and_group_counts if folds != group_count), "or"
    )
    schemes = [f"assigned at random to {folds} folds"] if folds else []
    if any(folds == group_count for folds, group_count in fold_and_group_counts):
        schemes.append("left out one at a time")
    return (
        f"Rows with the same {group_column} form a group, and stay together in every split. The "
        f"{_format_range(count for _, count in fold_and_group_counts)} training groups are "
        f"{design_text.join_items(schemes, 'or')}."
    )


def _describe_protocol(view: TuningView) -> Iterator[str]:
    cells = view.results.cells
    split_sizes = [get_split_size(cell) for cell in cells]
    group_column = cells[0].settings["data"]["fold_column"] if view.is_real_data else None
    yield _describe_group_folds(view, group_column) if group_column else _describe_row_folds(view)
    if max(s.repeat_count for s in split_sizes) > 1:
        repeats_text = design_text.format_levels((s.repeat_count for s in split_sizes), "or")
        yield f"CV errors are averaged over {repeats_text} such splits before a choice is made."
        if view.is_real_data:
            yield "An MCSE here measures the luck of the split alone."
    steps = [
        step if all(levels) else f"{step} (where {key} is true)"
        for key, step in (("intercept", "centred"), ("standardize", "scaled"))
        if any(levels := design_text.collect_setting_values(cells, key))
    ]
    built_in_count = len(_list_built_in_methods(view))
    has_user_model = built_in_count < len(cells[0].methods)
    if steps and built_in_count:
        subject = "For the built-in methods, predictors" if has_user_model else "Predictors"
        yield f"{subject} are {design_text.join_items(steps)} inside each training set."
    if has_user_model:
        yield "Your own models get the predictors unscaled."
    if len(view.results.select_rows("holdout_error")):
        percentages = (
            formatting.format_percent(fraction)
            for fraction in design_text.collect_setting_values(cells, "holdout_fraction")
        )
        holdout_text = design_text.join_items(percentages, "or") + (
            " of the groups" if group_column else ""
        )
        yield f"The hold-out chooses on a single split, with {holdout_text} held out."
    if view.secondary_columns:
        yield (
            "Where two settings are chosen together, the one-SE rule takes the simplest level of "
            "the first, and then of the second."
        )
    yield "Each path is then refitted on all training rows."


def _iter_notes(view: TuningView) -> Iterator[str]:
    results = view.results
    has_searched_df = any(create_regression(m).has_searched_df for m in results.cells[0].methods)
    if has_searched_df and len(results.select_rows(*_CRITERION_FORMULAS)):
        yield (
            "For subset selection and the variants of the lasso, df counts the non-zero "
            "coefficients, as the textbooks do. That ignores the search for them, so a criterion "
            "that uses df tends to keep too many predictors."
        )
    underdetermined_sizes = [
        s for s in map(get_split_size, results.cells) if s.p >= s.n - ceil(s.n / s.fold_count)
    ]
    if underdetermined_sizes and "ols" in set(results.table["method"]):
        yield (
            "Some training sets have no more rows than terms. Least squares then fits them "
            "exactly, and ols is the solution of least norm."
        )
