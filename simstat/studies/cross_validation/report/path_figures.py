"""The figures of a cross-validation study that have a tuned setting on the x axis."""

from collections.abc import Iterator, Sequence

import pandas as pd

from simstat import formatting
from simstat.charts.specs import (
    Axis,
    Band,
    ErrorBars,
    Figure,
    Layer,
    Lines,
    Paths,
    Plot,
    VerticalLines,
)
from simstat.figures.annotations import annotate_rows, build_figure_key, build_subset_note
from simstat.figures.chart_builder import build_figure, make_figure_spec
from simstat.figures.selection import select_figure_rows
from simstat.schema.figure_spec import sanitise_file_stem
from simstat.studies.cross_validation.report.fit_figures import (
    RULE_LABELS,
)
from simstat.studies.cross_validation.report.view import TuningView, clear_tuned_levels
from simstat.study_results import design_text
from simstat.study_results.row_groups import align_rows, compute_group_ids, has_match

MAX_ERROR_RATIO = 2
_MAX_LINEAR_ERROR_RATIO = 10  # held-out errors that span more get a logarithmic axis
_MIN_TRUNCATED_LEVELS = 15  # a curve is truncated only if this many levels remain
_MAX_FREQUENCY_LEVELS = 20
CV_RULES = ("min", "1se")
CRITERION_MEASURES = ("aic", "bic", "gcv", "holdout_error")
_SELECTION_MEASURES = ("true_positive_rate", "false_discovery_rate")


def iter_pair_figures(view: TuningView, second_setting: str) -> Iterator[Figure]:
    """Yield the CV error of each pair of levels, and the choices of `second_setting`."""
    rows = view.cv_curves[view.cv_curves["second_setting"] == second_setting]
    path_figures, setting = PathFigures(view, second_setting), rows["setting"].iloc[0]
    first_label, second_label = _format_setting(view, setting), path_figures.setting_label
    rows = select_figure_rows(view.results, rows[rows["setting"] == setting])
    plotted_rows, truncation_note = _truncate_curves(view, rows, setting)
    plot = Plot(
        [ErrorBars(plotted_rows)], Axis(setting), Axis("estimate", "CV error"), [second_setting],
        [c for c in path_figures.facets if c != setting], free_x=True, free_y=True,
    )  # fmt: skip
    key = build_figure_key(
        view.results, annotate_rows(view.results, plotted_rows), has_intervals=True
    )
    yield Figure(
        f"pairs_{path_figures.stem}",
        f"CV error over {first_label} and {second_label}",
        "Cross-validation chooses both settings together, among the fits on all curves.",
        plot,
        (key + truncation_note).strip(),
    )
    if max(view.results.replications) > 1 and second_setting not in view.tuned_columns.values():
        yield path_figures.build_frequency_figure()


def _truncate_curves(
    view: TuningView, rows: pd.DataFrame, setting: str
) -> tuple[pd.DataFrame, str]:
    """Drop the large CV errors that would hide a curve's minimum. Return the rest and a note."""
    curve_ids = compute_group_ids(rows, ["path", *view.get_path_columns(setting)])
    minima = rows["estimate"].groupby(curve_ids).transform("min")
    is_near_minimum = rows["estimate"] <= MAX_ERROR_RATIO * minima
    is_short = is_near_minimum.groupby(curve_ids).transform("sum") < _MIN_TRUNCATED_LEVELS
    is_plotted = is_near_minimum | is_short | (setting in view.results.figure_filter)
    note = f" Curves stop where the CV error passes {MAX_ERROR_RATIO} times its least."
    return rows[is_plotted], "" if is_plotted.all() else note


def _format_setting(view: TuningView, setting: str) -> str:
    labels = view.results.display_labels
    is_labelled = setting in labels.user_labels
    return labels.format_setting(setting) if is_labelled else view.tunings[setting].description


class PathFigures:
    """Figures against one tuned `setting`, with a panel for each cell and path."""

    def __init__(self, view: TuningView, setting: str) -> None:
        self.view, self.results, self.setting = view, view.results, setting
        self.setting_label = _format_setting(view, setting)
        self.facets = [*view.factors, *view.get_path_columns(setting)]
        self.stem = sanitise_file_stem(setting)

    def __iter__(self) -> Iterator[Figure]:
        yield self._build_error_figure()
        if self.view.is_logistic:
            yield self._build_measure_figure(
                "error_rate", ["cv_error_rate", "test_error_rate"], "Error rate",
                "The share of rows put in the wrong class. The choice is made on log loss, which "
                "also rewards well-judged probabilities, so it need not be where this is least.",
            )  # fmt: skip
        if len(self._select_rows(*CRITERION_MEASURES)):
            caption = "Each criterion chooses the level at which it is least on the data at hand."
            yield self._build_measure_figure(
                "criteria", CRITERION_MEASURES, "Other criteria", caption, separate_panels=True
            )
        yield from self._iter_coefficient_figures()
        if len(self._select_rows(*_SELECTION_MEASURES)):
            yield self._build_measure_figure(
                "selection", _SELECTION_MEASURES, "Selection",
                "The share of the true predictors that are kept, and the share of those kept whose "
                "true coefficient is 0.",
            )  # fmt: skip
        if max(self.results.replications) > 1:
            yield self.build_frequency_figure()

    def _select_rows(self, *measures: str) -> pd.DataFrame:
        rows = self.view.select_rows(*measures)
        return rows[rows["setting"] == self.setting]

    def _select_detail(self, detail: str) -> pd.DataFrame:
        rows = self.results.details[detail]
        return rows[rows["method"].map(self.view.tuned_columns) == self.setting]

    def _create_plot(self, layers: Sequence[Layer], y: Axis, free_y: bool = False) -> Plot:
        series = ["curve", "measure", "rule"]
        return Plot(layers, Axis(self.setting), y, series, self.facets, free_x=True, free_y=free_y)

    def _build_measure_figure(
        self,
        name: str,
        measures: Sequence[str],
        title: str,
        caption: str,
        separate_panels: bool = False,
    ) -> Figure:
        rows = self._select_rows(*measures)
        lines = [] if separate_panels else self._build_selection_lines(rows, self.view.is_real_data)
        figure_spec = make_figure_spec(
            f"{name}_{self.stem}", measures, x=self.setting,
            series=None if separate_panels else "measure",
            title=f"{title} over {self.setting_label}",
            caption=caption + (self._describe_selection_lines() if lines else ""),
        )  # fmt: skip
        return build_figure(self.results, figure_spec, rows, lines)

    def _build_selection_lines(
        self, plotted_rows: pd.DataFrame, use_first_dataset: bool
    ) -> list[VerticalLines]:
        """Return lines at the levels that CV selected, for the methods in `plotted_rows`.

        The levels are those of one data set if `use_first_dataset`, or else the medians.
        """
        if use_first_dataset:
            rows, column = self.view.first_selections, "level"
        else:
            rows, column = self.view.selection_quantiles, "median"
        if rows.empty:
            return []
        # A median choice has no level of a second tuned setting, and is drawn for each.
        curves = self.view.cv_curves[has_match(self.view.cv_curves, plotted_rows, self.facets)]
        is_plotted = has_match(rows, pd.concat([curves, clear_tuned_levels(curves)]), self.facets)
        rows = rows[(rows["setting"] == self.setting) & is_plotted]
        rows = select_figure_rows(self.results, rows)
        positions = rows.reindex(columns=self.facets).assign(**{self.setting: rows[column]})
        label_suffix = "" if use_first_dataset else " (median)"
        return [
            VerticalLines(positions[rows["rule"] == r], label=RULE_LABELS[r] + label_suffix)
            for r in CV_RULES
        ]

    def _describe_selection_lines(self) -> str:
        return "" if self.view.is_real_data else " The vertical lines are the median choices."

    def _build_error_figure(self) -> Figure:
        view, cv_rows = self.view, self.view.cv_curves.query("setting == @self.setting")
        cv_rows = select_figure_rows(self.results, cv_rows)
        plotted_rows, truncation_note = _truncate_curves(view, cv_rows, self.setting)
        label_columns = [*self.facets, self.setting]
        other_measures = ["train_error"] if view.is_real_data else ["train_error", "test_error"]
        rows = pd.concat(
            [
                plotted_rows,
                align_rows(self._select_rows(*other_measures), plotted_rows, label_columns)[0],
            ]
        )
        layers: list[Layer] = [ErrorBars(rows.assign(curve=None))]
        caption = "Training error rewards any flexibility; the error on held-out rows does not."
        if view.is_real_data:
            matched_rows, se = align_rows(plotted_rows, self._select_rows("cv_se"), label_columns)
            half_width = se["estimate"].to_numpy()
            band = matched_rows.assign(
                low=matched_rows["estimate"] - half_width,
                high=matched_rows["estimate"] + half_width,
            )
            layers.insert(0, Band(band, label="± 1 CV standard error"))
        else:
            caption += " CV error estimates the true test error from fits to fewer rows."
        if len(untuned_rows := view.cv_curves.query("setting == ''")):
            curve_labels = [
                f"CV error of {self.results.display_labels.format_method(r)}"
                for r in untuned_rows.to_dict("records")
            ]
            layers.append(
                ErrorBars(untuned_rows[[*view.factors, "estimate"]].assign(curve=curve_labels))
            )
        key = build_figure_key(self.results, annotate_rows(self.results, rows), has_intervals=True)
        key += truncation_note
        y = _choose_error_axis(rows, formatting.capitalise_first(view.loss_name))
        plot = self._create_plot(
            [*layers, *self._build_selection_lines(plotted_rows, view.is_real_data)], y
        )
        title = f"Error over {self.setting_label}"
        return Figure(
            f"errors_{self.stem}",
            title,
            caption + self._describe_selection_lines(),
            plot,
            key.strip(),
        )

    def _iter_coefficient_figures(self) -> Iterator[Figure]:
        if len(self.results.details.get("paths", ())) and len(
            paths := select_figure_rows(self.results, self._select_detail("paths"))
        ):
            source = (
                "all training rows" if self.view.is_real_data else "the first simulated data set"
            )
            caption = (
                f"The largest coefficients of the fit to {source}, on the scale that the method "
                "sees: by SD of the predictor where it standardises. The vertical lines are the "
                "choices on those data."
            )
            layers = [
                Paths(paths, y="weight", group="term"),
                *self._build_selection_lines(paths, use_first_dataset=True),
            ]
            plot = self._create_plot(layers, Axis("estimate", "Coefficient", "linear"), free_y=True)
            title = f"Coefficient paths over {self.setting_label}"
            yield Figure(
                f"coefficients_{self.stem}",
                title,
                caption,
                plot,
                build_subset_note(self.results, paths),
            )

    def build_frequency_figure(self) -> Figure:
        frequencies, event_text = self.results.details["choices"], "each value"
        frequencies = frequencies[frequencies["setting"] == self.setting]
        frequencies = frequencies.assign(
            **{self.setting: frequencies["level"]}, rule=frequencies["rule"].map(RULE_LABELS)
        )
        if frequencies["level"].nunique() > _MAX_FREQUENCY_LEVELS:  # single frequencies are noisy
            path_ids = compute_group_ids(
                frequencies, [c for c in (*self.facets, "rule") if c in frequencies]
            )
            frequencies["share"] = frequencies["share"].groupby(path_ids).cumsum()
            event_text = "this fit or a simpler one"
        unit = "splits into folds" if self.view.is_real_data else "data sets"
        caption = (
            f"The share of {unit} in which each rule chose {event_text}. A wide spread means "
            "that a single choice says little about the best value."
        )
        y = Axis("share", f"Share of {unit}", "linear", percent=True)
        replications_text = design_text.describe_replications(self.results)
        key = f"{build_subset_note(self.results, frequencies)} From {replications_text}.".strip()
        title = f"Choosing {self.setting_label}: how much the choice varies"
        plot = self._create_plot([Lines(frequencies, markers=True)], y)
        return Figure(f"choices_{self.stem}", title, caption, plot, key)


def _choose_error_axis(rows: pd.DataFrame, label: str) -> Axis:
    """Return a y axis for the held-out errors in `rows`.

    The training error of a fit that nearly interpolates falls by decades, so it must not choose
    the scale.
    """
    is_training = rows["measure"] == "train_error"
    errors = rows.loc[~is_training & (rows["verdict"] != "unstable"), "estimate"]
    if not errors.max() > _MAX_LINEAR_ERROR_RATIO * errors.min() > 0:
        return Axis("estimate", label, "linear")
    lower_limit = errors.min() / _MAX_LINEAR_ERROR_RATIO
    is_clipped = (rows.loc[is_training, "estimate"] < lower_limit).any()
    return Axis("estimate", label, "log", (lower_limit if is_clipped else None, None))
