"""The figures of the estimators' sampling distributions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from simstat import formatting
from simstat.charts import facets
from simstat.charts.specs import (
    Axis,
    AxisMarkers,
    Figure,
    Histogram,
    Lines,
    Plot,
    Stems,
    VerticalLines,
)
from simstat.core import number_format
from simstat.figures.annotations import build_subset_note
from simstat.figures.selection import (
    find_subsampled_columns,
    list_unfiltered_columns,
    select_figure_rows,
    subsample_figure_rows,
)
from simstat.studies.estimators.methods import TARGETS, resolve_estimator
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import align_rows, compute_group_ids
from simstat.study_results.scenarios import list_confounded_factors

_MAX_PANELS = 6
_MAX_CENTRAL_LIMIT_ROWS, _MAX_CENTRAL_LIMIT_SIZES = 3, 4  # the grid of panels
_PREFERRED_M = 5  # small enough for a visible bias, large enough for a smooth histogram


def build_histogram_figure(results: StudyResults) -> Figure:
    """Build the histograms of the estimates.

    Each panel has one target, since estimators of different targets are not comparable.
    """
    histograms = select_figure_rows(results, results.details["histograms"])
    histograms = histograms[
        (histograms["right"] > histograms["left"]) | histograms["support"].map(bool)
    ]
    histograms = histograms.assign(panel=_format_panel_titles(results, histograms))
    selected = _select_cells(
        results, histograms, max(1, _MAX_PANELS // max(1, histograms["aim"].nunique()))
    )
    selected = selected.reindex(columns=selected.columns.union(results.method_columns, sort=False))
    label_columns = [*results.factors, *results.method_columns]
    bias = results.select_rows("bias").query("verdict != 'unstable'")
    means, bias = align_rows(selected, bias, label_columns)
    means = means.assign(left=means["target"] + bias["estimate"].to_numpy())
    # Probabilities and densities are not comparable, so a panel has only one of them.
    panel_ids = compute_group_ids(selected, [*results.factors, "panel"])
    has_masses = selected["support"].map(bool).groupby(panel_ids).transform("all").astype(bool)
    bins = map(_unpack_histogram, selected[~has_masses].to_dict("records"))
    masses = map(_unpack_masses, selected[has_masses].to_dict("records"))
    layers = [
        Histogram(pd.concat([pd.DataFrame(), *bins])),
        Stems(pd.concat([pd.DataFrame(), *masses]), y="probability"),
        AxisMarkers(means, label="mean of the estimates"),
        VerticalLines(selected[[*results.factors, "panel", "target"]], x="target", label="target"),
    ]
    y_label = " or ".join(
        "density" if is_binned else "probability" for is_binned in (~has_masses).unique()
    )
    x, y = Axis("left", "Estimate", "linear"), Axis("density", y_label.capitalize(), "linear")
    caption = (
        "The middle 98% of each estimator's values. The gap between the mean of an estimator and "
        "its target is its bias, and variance widens its distribution."
    )
    legend_note = "Shapes are from the first replications, and means from all."
    if has_masses.any():
        legend_note += " The height of a stem is the probability of that value."
    if len(means) < len(selected):
        legend_note += " A mean that is unstable is left out."
    if len(selected) < len(histograms):
        cell_count = len(set(facets.compute_row_keys(selected, results.factors)))
        legend_note += f" The figure shows {cell_count} of {len(results.cells):,} cells."
        legend_note += f" {build_subset_note(results, selected)}".rstrip()
    facet_columns = [*results.factors, "panel"]
    plot = Plot(layers, x, y, results.method_columns, facet_columns, free_x=True, free_y=True)
    return Figure(
        "sampling_distribution",
        "Sampling distributions",
        caption,
        plot,
        legend_note,
        subsampled_columns=find_subsampled_columns(results, selected),
    )


def _format_panel_titles(results: StudyResults, rows: pd.DataFrame) -> list[str]:
    """Return a title such as "true mean 0" for each of `rows`.

    A mean and a median of equal value get the same title, and so share a panel.
    """
    target_labels = {target: formatting.SYMBOLS.get(name, name) for name, target in TARGETS.items()}
    methods = {method.name: method for cell in results.cells for method in cell.methods}
    row_labels = rows["method"].map(
        lambda name: target_labels.get(resolve_estimator(methods[name]).target, "value")
    )
    joined_labels = row_labels.groupby(
        compute_group_ids(rows, [*results.factors, "aim", "target"])
    ).transform(design_text.join_items)
    return [
        f"true {name} {number_format.format_number(value)}"
        for name, value in zip(joined_labels, rows["target"], strict=True)
    ]


def _select_cells(results: StudyResults, histograms: pd.DataFrame, max_cells: int) -> pd.DataFrame:
    """Return the rows of `histograms` for at most `max_cells` cells.

    If there are too many cells, prefer several distributions at one m to one at several m.
    """
    other_factors = [name for name in results.factors if name != "m"]
    exceeds_limit = len(set(facets.compute_row_keys(histograms, results.factors))) > max_cells
    if (
        exceeds_limit
        and "m" not in list_confounded_factors(results)
        and "m" in list_unfiltered_columns(results, results.factors)
        and facets.find_varying_columns([histograms], other_factors)
    ):
        distance = np.abs(np.log(histograms["m"].astype(float) / _PREFERRED_M))
        histograms = histograms[histograms["m"] == histograms["m"].iloc[distance.argmin()]]
    return subsample_figure_rows(results, histograms, results.factors, max_cells)


def _unpack_masses(row: dict[str, Any]) -> pd.DataFrame:
    values = row["target"] + np.frombuffer(row["support"])
    probabilities = np.frombuffer(row["masses"], np.float32)
    return pd.DataFrame(_drop_packed_arrays(row) | {"left": values, "probability": probabilities})


def _drop_packed_arrays(row: dict[str, Any]) -> dict[str, Any]:
    return {column: value for column, value in row.items() if not isinstance(value, bytes)}


def _unpack_histogram(row: dict[str, Any]) -> pd.DataFrame:
    fractions = np.frombuffer(row["shares"], np.float32)
    edges = row["target"] + np.linspace(row["left"], row["right"], len(fractions) + 1)
    density = fractions * len(fractions) / (row["right"] - row["left"] or np.nan)
    return pd.DataFrame(
        _drop_packed_arrays(row) | {"left": edges[:-1], "right": edges[1:], "density": density}
    )


def build_central_limit_figure(
    results: StudyResults, standard_errors: pd.DataFrame
) -> Iterator[Figure]:
    """Yield the histograms of the standardised mean, under the standard normal density."""
    other_factors = [name for name in results.factors if name != "m"]
    rows = subsample_figure_rows(results, standard_errors, other_factors, _MAX_CENTRAL_LIMIT_ROWS)
    rows = subsample_figure_rows(results, rows, ["m"], _MAX_CENTRAL_LIMIT_SIZES)
    histograms = results.details["histograms"].query("right > left")
    rows, histograms = align_rows(rows, histograms, [*results.factors, *results.method_columns])
    if rows.empty:
        return
    scales = rows["theory"].to_numpy()
    histograms = histograms.assign(
        target=0.0, left=histograms["left"] / scales, right=histograms["right"] / scales
    )
    z = np.linspace(-3.5, 3.5, 141)
    normal_curve = pd.DataFrame({"left": z, "density": np.exp(-z * z / 2) / np.sqrt(2 * np.pi)})
    layers = [
        Histogram(pd.concat(map(_unpack_histogram, histograms.to_dict("records")))),
        Lines(normal_curve, label="standard normal", dashed=True),
    ]
    x = Axis("left", "Standardised mean, (x̄ − μ)/(σ/√m)", "linear")
    plot = Plot(layers, x, Axis("density", "Density", "linear"), ["method"], [*other_factors, "m"])
    caption = (
        "The middle 98% of the sample means, in units of their standard error. As m grows, their "
        "distribution approaches the normal curve, for any data with a finite variance."
    )
    key_sentences = []
    if histograms["support"].map(bool).any():
        key_sentences.append("A discrete value's probability is the area of the bar around it.")
    if len(rows) < len(standard_errors):
        key_sentences.append(build_subset_note(results, rows))
    yield Figure(
        "central_limit",
        "The central limit theorem",
        caption,
        plot,
        " ".join(key_sentences).strip(),
        subsampled_columns=find_subsampled_columns(results, rows),
    )
