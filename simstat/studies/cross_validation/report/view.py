"""Derived tables of a study's results, for its text and figures."""

from functools import cached_property

import numpy as np
import pandas as pd

from simstat.methods.base.registry import create_regression
from simstat.methods.base.tuning import Tuning
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import align_rows, compute_group_ids, has_match


class TuningView:
    """A study's rows by path: the levels of a method that differ only in tuned settings."""

    def __init__(self, results: StudyResults) -> None:
        self.results, settings = results, results.cells[0].settings
        self.is_real_data, self.is_logistic = (
            bool(settings["data"]),
            settings["model"] == "logistic",
        )
        self.loss_name = "log loss" if self.is_logistic else "mean squared error"
        self.factors = results.swept_factors
        choices = results.details.get("choices", pd.DataFrame(columns=["method", "setting"]))
        pairs = choices[["method", "setting"]].drop_duplicates()
        is_secondary = pairs["method"].duplicated()
        # By method, the column of its first tuned setting, and of its second if it has one.
        self.tuned_columns: dict[str, str] = dict(pairs[~is_secondary].to_numpy().tolist())
        self.secondary_columns: dict[str, str] = dict(pairs[is_secondary].to_numpy().tolist())

    @cached_property
    def tunings(self) -> dict[str, Tuning]:
        """The `Tuning` of each setting that some method tunes, by column."""
        methods = {m.name: m for cell in self.results.cells for m in cell.methods}
        tunings = {
            column: create_regression(methods[name]).secondary_tuning
            for name, column in self.secondary_columns.items()
        } | {
            column: create_regression(methods[name]).tuning
            for name, column in self.tuned_columns.items()
        }
        return {column: tuning for column, tuning in tunings.items() if tuning}

    @cached_property
    def chosen_columns(self) -> list[str]:
        """The tuned columns, without a second setting that another method only sweeps."""
        rows = self.cv_curves
        return [
            column
            for column in self.tunings
            if column in self.tuned_columns.values()
            or rows.loc[rows["second_setting"] != column, column].isna().all()
        ]

    def select_rows(self, *measures: str) -> pd.DataFrame:
        """Return the rows of `measures`, with the tuned `setting` and its `level` added.

        `second_setting` names the setting that is tuned with it, if any.
        """
        rows = self.results.select_rows(*measures)
        setting, second_setting = (
            rows["method"].map(columns).astype(object).fillna("")
            for columns in (self.tuned_columns, self.secondary_columns)
        )
        level = pd.Series(np.nan, rows.index, object)
        for name in rows.columns.intersection(list(self.tunings)):
            level = level.mask(setting == name, rows[name])
        return rows.assign(
            setting=setting, second_setting=second_setting, level=level.infer_objects()
        )

    @cached_property
    def first_selections(self) -> pd.DataFrame:
        """Each rule's `level` on the first data set, with a second setting in its own column."""
        empty = pd.DataFrame(columns=["method", "setting", "rule", "level"])
        rows = self.results.details.get("first_choices", empty)
        rows = empty if rows.empty else rows
        is_secondary = rows["setting"] == rows["method"].map(self.secondary_columns)
        selections = rows[~is_secondary]
        label_columns = rows.columns.difference(["setting", "level"])
        for column, second_rows in rows[is_secondary].groupby("setting"):
            matched, matches = align_rows(selections, second_rows, label_columns)
            levels = pd.Series(matches["level"].to_numpy(), matched.index)
            levels = levels.combine_first(selections.reindex(columns=[column])[column])
            selections = selections.assign(**{str(column): levels.infer_objects()})
        return selections

    def get_path_columns(self, setting: str) -> list[str]:
        """Return the columns that distinguish the paths that tune `setting` within a cell."""
        curves = self.cv_curves
        rows = curves[(curves["setting"] == setting) | (curves["second_setting"] == setting)]
        other_settings = (c for c in self.results.method_settings if c != setting)
        return ["method", *(c for c in other_settings if rows[c].notna().any())]

    @cached_property
    def cv_curves(self) -> pd.DataFrame:
        """The CV error rows, with a `path` column that numbers the paths of all cells."""
        rows = self.select_rows("cv_error")
        columns = [*self.results.factors, *self.results.method_settings, "method"]
        return rows.assign(path=compute_group_ids(clear_tuned_levels(rows), columns))

    @cached_property
    def best_rows(self) -> pd.DataFrame:
        """The row of minimum CV error of each path.

        A path is ordered simplest first, so among ties this is the level that was selected.
        """
        rows = self.cv_curves.dropna(subset="estimate")
        return rows.loc[rows.groupby("path")["estimate"].idxmin()].sort_index()

    def select_best_curves(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return `rows`, without the levels of a second tuned setting that miss the minimum."""
        columns = [*self.results.factors, "method", *dict.fromkeys(self.secondary_columns.values())]
        is_joint = rows["method"].isin(list(self.secondary_columns))
        return rows[~is_joint | has_match(rows, self.best_rows, columns)]

    @cached_property
    def test_error_rows(self) -> pd.DataFrame:
        """Test errors after tuning. An untuned method's is renamed `test_error_min`."""
        rows = self.select_rows("test_error", "test_error_min", "test_error_1se")
        rows = rows[(rows["measure"] != "test_error") | (rows["setting"] == "")]
        return rows.replace({"measure": {"test_error": "test_error_min"}}).dropna(subset="estimate")

    @cached_property
    def selection_quantiles(self) -> pd.DataFrame:
        """The 10%, 50% and 90% quantiles of the levels that each rule selected."""
        frequencies = self.results.details.get("choices")
        if frequencies is None or not (frequencies["share"] > 0).any():
            return pd.DataFrame(columns=["method", "setting", "rule", "10%", "median", "90%"])
        frequencies = frequencies[frequencies["share"] > 0]
        label_columns = [c for c in frequencies if c not in ("level", "share")]
        frequencies = frequencies.assign(group=compute_group_ids(frequencies, label_columns))
        rank = pd.to_numeric(frequencies["level"], errors="coerce")
        frequencies = frequencies.iloc[np.lexsort([rank, frequencies["group"]])]
        cumulative = frequencies.groupby("group")["share"].cumsum() + 1e-9
        quantiles = frequencies.drop_duplicates("group").set_index("group")[label_columns]
        for name, probability in {"10%": 0.1, "median": 0.5, "90%": 0.9}.items():
            quantiles[name] = (
                frequencies[cumulative >= probability].groupby("group")["level"].first()
            )
        return quantiles.reset_index(drop=True)


def clear_tuned_levels(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` from `TuningView.select_rows`, with each row's tuned settings set to NaN."""
    settings = rows[["setting", "second_setting"]]
    tuned_columns = rows.columns.intersection(pd.unique(settings.to_numpy().ravel()))
    return rows.assign(
        **{name: rows[name].mask((settings == name).any(axis=1)) for name in tuned_columns}
    )
