"""Figures of the fold structure and of the selected fits."""

from collections.abc import Iterator

import pandas as pd

from simstat.charts import facets
from simstat.charts.specs import Axis, Blocks, Figure, Layer, Lines, Plot, Scatter
from simstat.data import table_source
from simstat.figures.selection import select_figure_cells, select_figure_rows
from simstat.studies.cross_validation.report.view import TuningView
from simstat.studies.cross_validation.settings import TEST_FRACTION, get_split_size
from simstat.study_results import design_text
from simstat.study_results.row_groups import has_match, split_groups

RULE_LABELS = {
    "min": "CV minimum", "1se": "one-SE rule", "aic": "AIC", "bic": "BIC", "gcv": "GCV",
    "holdout": "hold-out",
}  # fmt: skip
_MAX_FOLDS = 10
_MAX_FITS = 12
_POPULATION_WIDTH = 0.2  # the fraction of the diagram that represents the population


def build_folds_figure(view: TuningView) -> Figure:
    """Build the diagram of the folds and the test rows of the first cell."""
    cells = select_figure_cells(view.results)
    cell = cells[0]
    n = get_split_size(cell).n
    fold_count = get_split_size(cell).fold_count
    test_width = _POPULATION_WIDTH
    scoring_text = "its error on new rows is worked out over the whole population"
    if view.is_real_data:
        counts = table_source.compute_split_counts(cell, TEST_FRACTION)
        test_width = counts.test_count / counts.row_count
        scoring_text = (
            f"it is scored once on the {counts.test_count:,} test rows, which no choice has seen"
        )
    fold_width, blocks = (1 - test_width) / fold_count, []
    for fold in facets.sample_evenly(range(fold_count), _MAX_FOLDS):
        name, left, right = f"fold {fold + 1:,}", fold * fold_width, (fold + 1) * fold_width
        blocks += [(name, 0, left, "fitted"), (name, right, 1 - test_width, "fitted")]
        blocks.append((name, left, right, "held out, to choose by"))
    blocks.append(("final fit", 0, 1 - test_width, "fitted"))
    caption = (
        f"Each of the {fold_count:,} folds of the {n:,} training rows is held out in turn, and "
        "predicted by a fit to the rest. The chosen model is then fitted to all of those rows"
    )
    if test_width:
        role = "test rows, used once" if view.is_real_data else "new rows, the test"
        blocks.append(("final fit", 1 - test_width, 1, role))
    caption += f", and {scoring_text}." if test_width else ". No rows were set aside for a test."
    notes = [f"{_MAX_FOLDS} of the folds are shown."] if fold_count > _MAX_FOLDS else []
    split_sizes = map(get_split_size, cells)
    if len({(size.n, size.fold_count) for size in split_sizes}) > 1:
        notes.append("This is the first cell.")
    chart = Blocks(
        pd.DataFrame(blocks, columns=["row", "left", "right", "role"]), "Rows, sorted by fold"
    )
    return Figure("folds", "The folds", caption, chart, " ".join(notes))


def iter_selected_fit_figures(view: TuningView) -> Iterator[Figure]:
    """Yield a figure with a panel for each selected level.

    With more than `_MAX_FITS` panels, only the first and last cells are shown.
    """
    results = view.results
    if (curves := results.details.get("chosen_curves")) is None or curves.empty:
        return
    tuned_levels = {c: curves["level"].where(curves["setting"] == c) for c in view.tunings}
    curves = curves.loc[select_figure_rows(results, curves.assign(**tuned_levels)).index]
    if curves.empty:
        return
    label_columns = [*view.factors, *(c for c in results.method_columns if c in curves), "level"]
    fits = all_fits = split_groups(curves, label_columns)
    if len(all_fits) > _MAX_FITS and not results.figure_filter:
        outer_cell_curves = curves[has_match(curves, curves.iloc[[0, -1]], view.factors)]
        fits = facets.sample_evenly(split_groups(outer_cell_curves, label_columns), _MAX_FITS)
    layers = [layer for fit in fits for layer in _iter_panel_layers(view, fit)]
    x, y = (
        (results.facts["names"][0], results.facts["response"]) if view.is_real_data else ("x", "y")
    )
    plot = Plot(layers, Axis("x", x, "linear"), Axis("y", y, "linear"), ["method"], ["panel"])
    source = "the training rows" if view.is_real_data else "the first simulated data set"
    caption = f"The fit to {source}"
    caption += " at the level that each rule chose there." if view.tunings else "."
    notes = [f"Drawn for {_format_panel_title(view, fits[0])}."] if len(fits) == 1 else []
    if len(fits) < len(all_fits):
        notes.append("Only some are shown.")
    title = "The chosen fits" if view.tunings else "The fits"
    yield Figure("fits", title, caption, plot, " ".join(notes))


def _iter_panel_layers(view: TuningView, fit: pd.DataFrame) -> Iterator[Layer]:
    details, title = view.results.details, _format_panel_title(view, fit)

    def select_cell_detail(name: str) -> pd.DataFrame:
        return details[name][has_match(details[name], fit, view.factors)].assign(panel=title)

    yield Scatter(select_cell_detail("sample"), label="training rows")
    yield Lines(fit[fit["rule"] == fit["rule"].iloc[0]].assign(panel=title), y="fit")
    if "truth" in details:
        yield Lines(select_cell_detail("truth"), y="truth", dashed=True, label="true f")


def _format_panel_title(view: TuningView, fit: pd.DataFrame) -> str:
    first_row = fit.iloc[0].to_dict()
    labels = {
        c: first_row[c] for c in (*view.factors, *view.results.method_columns) if c in first_row
    }
    if first_row["setting"] not in view.tunings:
        return view.results.display_labels.format_row(labels)
    rules_text = design_text.join_items(RULE_LABELS[rule] for rule in fit["rule"].unique())
    labels[first_row["setting"]] = first_row["level"]
    return f"{view.results.display_labels.format_row(labels)} ({rules_text})"
