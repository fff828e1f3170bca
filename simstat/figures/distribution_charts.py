"""Curves and histograms, for kinds that store the detail tables `curves` and `histograms`."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from simstat.charts import facets, specs
from simstat.charts.specs import Axis, Figure
from simstat.figures.annotations import build_subset_note, describe_replication_counts
from simstat.figures.selection import fill_missing_factors, select_figure_rows
from simstat.inference.estimates import BROOM_FIELDS
from simstat.inference.performance import ALL_ESTIMANDS
from simstat.schema.figure_spec import FigureSpec
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import filter_rows
from simstat.study_results.scenarios import find_redundant_factors

_MAX_OVERLAID_BANDS = 2  # more methods get a panel each
_FIELD_LABELS = {
    "p": "p-value",
    "se": "standard error",
    "lower": "lower limit",
    "upper": "upper limit",
}


def build_curve_figure(results: StudyResults, spec: FigureSpec) -> Figure:
    """Plot each method's mean estimate and its band, and the truth, along `estimand_axis`."""
    rows = select_figure_rows(results, filter_rows(results, results.details["curves"], spec.where))
    is_overlaid = (
        len(set(facets.compute_row_keys(rows, results.method_columns))) <= _MAX_OVERLAID_BANDS
    )
    series, facet_columns = _assign_columns(results, spec, is_overlaid)
    data = fill_missing_factors(results, rows)
    truth = data.drop(columns=[c for c in results.method_columns if c in data])
    truth = truth.dropna(subset="truth").drop_duplicates([*results.factors, "estimand"])
    truth_label = "mean truth" if results.facts["truth_varies"] else "truth"
    layers = [
        specs.Band(data, label="2.5% to 97.5% of the estimates", extends_limits=True),
        specs.ErrorBars(data.drop(columns=["low", "high"])),
        specs.Lines(truth, y="truth", label=truth_label, dashed=True),
    ]
    chart = specs.Plot(
        layers,
        Axis("estimand", scale="linear" if spec.x_scale == "auto" else spec.x_scale),
        Axis("estimate", "Estimate", "linear" if spec.scale == "auto" else spec.scale),
        series,
        facet_columns,
    )
    key = [
        "A coloured line is the mean estimate. Its band holds 95% of the estimates at each point, "
        "and is not a confidence band.",
        build_subset_note(results, rows),
        *describe_replication_counts(results, rows.assign(measure="mean")),
    ]
    title = f"The estimated curve against {results.display_labels.format_setting('estimand')}"
    return _create_figure(spec, title, chart, key)


def list_histogram_keys(results: StudyResults) -> list[str]:
    """Return the keys that some method returned a value for."""
    records = results.details.get("histograms", pd.DataFrame(columns=["(key)"]))
    return list(records["(key)"].unique())


def resolve_histogram_key(results: StudyResults, name: str) -> str:
    """Return the stored key for `of: name`, which may be broom's name for a field."""
    return name if name in list_histogram_keys(results) else BROOM_FIELDS.get(name, name)


def requests_pooling(results: StudyResults, where: Mapping[str, Any]) -> bool:
    """Return whether `where` selects `estimand: all`, and no estimand has that name."""
    return where.get("estimand") == ALL_ESTIMANDS and ALL_ESTIMANDS not in results.estimands


def build_histogram_figure(results: StudyResults, spec: FigureSpec) -> Figure:
    """Plot the distribution of the returned key `spec.of` over the replications.

    Many estimands are pooled, unless `spec` selects them or gives them a role.
    """
    name, where = resolve_histogram_key(results, spec.of or ""), dict(spec.where)
    if is_pooled := requests_pooling(results, where):
        del where["estimand"]
    elif "estimand" not in (*where, *(spec.facets or ()), *(spec.series or ())):
        is_pooled = results.has_many_estimands
    records = filter_rows(results, results.details["histograms"], where)
    records = records[records["(key)"] == name]
    # A cell with one estimand has no pooled histogram.
    is_selected = records["(is pooled)"] == is_pooled
    records = records[is_selected | (is_pooled & records["(is single)"])]
    columns = [
        *results.factors,
        *results.method_columns,
        "estimand",
        "(edges)",
        "(shares)",
        "(total)",
    ]
    rows = pd.DataFrame(_iter_histogram_rows(results, records, is_pooled), columns=columns)
    rows = filter_rows(results, rows, where).dropna(axis="columns", how="all")
    rows = rows.reindex(columns=dict.fromkeys([*rows, *columns[-3:]]))
    edges, shares = rows["(edges)"].tolist(), rows["(shares)"].tolist()
    left, right = (
        np.concatenate([[], *(e[part] for e in edges)]) for part in (np.s_[:-1], np.s_[1:])
    )
    widths, heights = right - left, np.concatenate([[], *shares])
    has_equal_widths = np.allclose(widths, widths[:1], rtol=1e-6, atol=0)
    data = rows.drop(columns=columns[-3:]).loc[rows.index.repeat(list(map(len, shares)))]
    data = fill_missing_factors(results, data.reset_index(drop=True)).assign(
        **{
            "(left)": left,
            "(right)": right,
            "(height)": heights / (1 if has_equal_widths else widths),
        }
    )
    layers: list[specs.Layer | specs.Guide] = [
        specs.Histogram(data, left="(left)", right="(right)")
    ]
    if name == "p" and len(widths):
        layers.append(specs.Guide(widths[0], "uniform"))
    label = results.display_labels.get_user_label("measure", name) or _FIELD_LABELS.get(name, name)
    series, facet_columns = _assign_columns(results, spec, False, "estimand")
    y = Axis(
        "(height)",
        "Share of the values" if has_equal_widths else "Density",
        percent=has_equal_widths,
    )
    has_estimands = bool(facets.find_varying_columns([rows], ["estimand"]))
    chart = specs.Plot(
        layers, Axis("(value)", label), y, series, facet_columns, free_x=has_estimands
    )
    key = [build_subset_note(results, rows), *_describe_counts(results, records, rows, is_pooled)]
    return _create_figure(
        spec, f"Histogram of {'the ' * (name in _FIELD_LABELS)}{label}", chart, key
    )


def _iter_histogram_rows(
    results: StudyResults, records: pd.DataFrame, is_pooled: bool
) -> Iterator[dict[str, Any]]:
    """Yield the labels, bin edges and shares of each method and estimand that has values."""
    for record in records.to_dict("records"):
        histograms, labels = record["(histograms)"], {c: record[c] for c in results.factors}
        for index, k in np.argwhere(histograms.totals):
            edges, total = histograms.compute_edges(index), histograms.totals[index, k]
            yield {
                **labels,
                **histograms.method_keys[k],
                "estimand": None if is_pooled else histograms.estimands[index],
                "(edges)": edges,
                "(shares)": histograms.counts[index, k, : len(edges) - 1] / total,
                "(total)": total,
            }


def _describe_counts(
    results: StudyResults, records: pd.DataFrame, rows: pd.DataFrame, is_pooled: bool
) -> Iterator[str]:
    """Yield sentences on the values that the histograms `rows` count and omit."""
    if rows.empty:
        return
    low, high = rows["(total)"].min(), rows["(total)"].max()
    count = f"{low:,} to {high:,}" if low < high else f"{high:,}"
    source = "all estimands pooled" if is_pooled else "one for each replication that gave one"
    yield f"Each histogram counts {count} values, {source}."
    if (used := max(h.replications for h in records["(histograms)"])) < max(results.replications):
        yield f"The first {used:,} replications are used."
    if (outside := max(1 - shares.sum() for shares in rows["(shares)"])) > 1e-9:
        yield f"Up to {100 * outside:.2g}% of a histogram's values lie beyond its bins."


def _assign_columns(
    results: StudyResults, spec: FigureSpec, is_overlaid: bool, *other_columns: str
) -> tuple[list[str], list[str]]:
    """Return the series and facets. Methods have a colour, and a panel unless `is_overlaid`."""
    series = list(results.method_columns if spec.series is None else spec.series)
    redundant = find_redundant_factors(results, [*series, *(spec.facets or ())])
    factors = results.display_labels.sort_columns(c for c in results.factors if c not in redundant)
    overlaid = series if is_overlaid or spec.series is not None else []
    columns = (c for c in (*factors, *other_columns, *results.method_columns) if c not in overlaid)
    return series, list(dict.fromkeys([*(spec.facets or ()), *columns]))


def _create_figure(spec: FigureSpec, title: str, chart: specs.Plot, key: list[str]) -> Figure:
    title = title if spec.title is None else spec.title
    return Figure(
        spec.stem, title, spec.caption or "", chart, " ".join(filter(None, key)), spec.width
    )
