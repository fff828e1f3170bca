"""Charts of single replications, for kinds that store the first ones in `samples`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from simstat.charts import facets, specs
from simstat.core.errors import SimstatError
from simstat.figures.annotations import build_subset_note, describe_replication_counts
from simstat.figures.selection import list_unfiltered_columns
from simstat.plotting.render_context import MAX_PANELS
from simstat.schema.figure_spec import FigureSpec
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import filter_rows
from simstat.study_results.scenarios import find_redundant_factors

_ZIP_PLOT_KEY = (
    "Each line is one replication's interval, ranked by how nearly it misses. With nominal "
    "coverage the misses begin at the level line, and a lopsided top shows bias or skew."
)


def select_replications(
    results: StudyResults, max_groups: int, where: Mapping[str, Any]
) -> tuple[pd.DataFrame, list[str], str]:
    """Select the stored replications of at most `max_groups` row groups that match `where`.

    Return a frame with one row per replication and method, the columns that distinguish the
    groups, and a note on the selection for the figure's key.
    """
    samples, where = results.details["samples"], {**results.figure_filter, **where}
    estimands = [sample.keys[0].get("estimand", np.nan) for sample in samples["sample"]]
    candidates = filter_rows(results, samples.assign(estimand=estimands), where)
    redundant = find_redundant_factors(results, results.scenario_names)
    label_columns = [*(c for c in results.factors if c not in redundant), "estimand"]
    group_columns = facets.find_varying_columns(
        [candidates], results.display_labels.sort_columns(label_columns)
    )
    if not list_unfiltered_columns(results, group_columns) and results.figure_filter:
        max_groups = len(candidates)
    selected, selection_note = _select_groups(
        results, candidates, group_columns, max(1, max_groups)
    )
    frames = [
        frame for group in selected.to_dict("records") for frame in _unpack_sample(results, group)
    ]
    if not frames:
        return pd.DataFrame(columns=["estimate", "low", "high"]), group_columns, ""
    notes = []
    if len(selected) < len(candidates):
        constant_columns = [
            name for name in group_columns if selected[name].nunique(dropna=False) == 1
        ]
        levels_text = results.display_labels.format_row(selected.iloc[0], constant_columns)
        notes.append(f"This shows {len(selected)} of {len(candidates):,} cases{selection_note}")
        notes[-1] += f", with {levels_text}." if levels_text else "."
    if (replication_count := max(map(len, frames))) < max(results.replications):
        notes.append(f"The first {replication_count:,} replications are used.")
    return (
        filter_rows(results, pd.concat(frames, ignore_index=True), where),
        group_columns,
        " ".join(notes),
    )


def _select_groups(
    results: StudyResults, candidates: pd.DataFrame, group_columns: Sequence[str], max_groups: int
) -> tuple[pd.DataFrame, str]:
    """Select evenly spaced groups, replacing the nearest by that of lowest coverage."""
    indices = np.array(facets.sample_evenly(range(len(candidates)), max_groups), int)
    keys = facets.compute_row_keys(candidates, group_columns)
    rows = (
        results.select_rows("coverage")
        .dropna(subset="estimate")
        .sort_values("estimate", kind="stable")
    )
    worst_index = next(
        (keys.index(key) for key in facets.compute_row_keys(rows, group_columns) if key in keys),
        None,
    )
    if worst_index is None:
        return candidates.iloc[indices], ""
    indices[np.abs(indices - worst_index).argmin()] = worst_index
    return candidates.iloc[indices], ", including that of the lowest coverage"


def _unpack_sample(results: StudyResults, group: Mapping[str, Any]) -> list[pd.DataFrame]:
    sample, labels = group["sample"], {name: group[name] for name in results.factors}
    centre = 0.0 if results.facts["truth_varies"] else sample.centre
    truth = centre if sample.has_truth else np.nan
    return [
        pd.DataFrame(dict(zip(("estimate", "low", "high"), values, strict=True))).assign(
            **{"replication": np.arange(values.shape[1]), "truth": truth, **labels, **key}
        )
        for key, values in zip(sample.keys, sample.values.astype(float) + centre, strict=True)
    ]


def build_zip_figure(
    results: StudyResults, spec: FigureSpec, max_panels: int = MAX_PANELS
) -> specs.Figure:
    """Build a zip plot of the stored intervals, with at most `max_panels` panels."""
    rows = filter_rows(results, results.select_rows("coverage"), spec.where)
    if "samples" not in results.details or rows.empty:
        raise SimstatError(
            f"The zip plot '{spec.stem}' needs methods that give intervals, and a truth, in a "
            "study of kind custom or estimates. Choose another `type`, or loosen its `where`."
        )
    series = ["method", *results.method_settings]
    data, group_columns, note = select_replications(
        results, max_panels // len(set(facets.compute_row_keys(rows, series))), spec.where
    )
    facet_columns = list(dict.fromkeys([*(spec.facets or ()), *group_columns, *series]))
    chart = specs.ZipPlot(data, facet_columns, results.cells[0].settings["level"])
    failure_notes = (
        describe_replication_counts(results, rows) if (rows["failures"] > 0).any() else ()
    )
    title = "Zip plot of the intervals" if spec.title is None else spec.title
    key = " ".join(
        filter(None, (_ZIP_PLOT_KEY, build_subset_note(results, rows), note, *failure_notes))
    )
    return specs.Figure(spec.stem, title, spec.caption or "", chart, key, spec.width)
