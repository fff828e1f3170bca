"""Main-effects plot of a large design: each method's overall and marginal means."""

import numpy as np
import pandas as pd

from simstat.charts import facets
from simstat.charts.specs import BOUNDS, TARGET, Axis, ErrorBars, Figure, Plot
from simstat.figures.annotations import (
    IS_PROPORTION_COLUMN,
    annotate_rows,
    describe_constant_levels,
    describe_replication_counts,
)
from simstat.inference.intervals import Z95
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import compute_group_ids, drop_duplicate_rows
from simstat.study_results.row_selection import compute_group_mcse
from simstat.study_results.scenarios import list_marginal_factors


def build_main_effects_figure(results: StudyResults, name: str, rows: pd.DataFrame) -> Figure:
    """Plot each method's mean of `rows`, overall and by factor. `rows` have one measure."""
    rows, labels = annotate_rows(results, rows), results.display_labels
    factors = labels.sort_columns(
        facets.find_varying_columns([rows], list_marginal_factors(results))
    )
    group_columns = [c for c in ("estimand", "method", *results.method_settings) if c in rows]
    parts = [
        _compute_group_means(results, rows, group_columns).assign(
            panel="All scenarios", level="all"
        )
    ]
    for factor in factors:
        means = labels.sort_rows(
            _compute_group_means(results, rows[rows[factor].notna()], [factor, *group_columns]),
            [factor],
        )
        levels = [labels.format_level(factor, level) for level in means[factor]]
        parts.append(
            means.drop(columns=factor).assign(
                panel=f"By {labels.format_setting(factor)}", level=levels
            )
        )
    heading = labels.format_measure_heading(rows["measure"].iloc[0])
    is_proportion = bool(rows[IS_PROPORTION_COLUMN].all())
    # Each estimand has its own units.
    has_several_estimands = "estimand" in rows and rows["estimand"].nunique() > 1
    x = Axis("level", "", "category")
    y = Axis(
        "estimate",
        heading,
        "linear",
        percent=is_proportion,
        always_shared=not has_several_estimands,
    )
    series = [c for c in group_columns if c != "estimand"]
    plot = Plot([ErrorBars(pd.concat(parts))], x, y, series, ["estimand", "panel"], free_x=True)
    caption = (
        "Each method's mean over all scenarios, and over those at each level of a factor. A steep "
        "line shows a factor that matters. A mean can hide scenarios that are off in opposite ways."
    )
    title_suffix = (
        f" for {constant_levels}"
        if (constant_levels := describe_constant_levels(results, rows))
        else ""
    )
    key = ["Bars are 95% Monte Carlo intervals of the means."]
    key += [
        text.replace("Each estimate", "Each scenario")
        for text in describe_replication_counts(results, rows)
    ]
    return Figure(
        name, f"{heading}{title_suffix}: means by method and factor", caption, plot, " ".join(key)
    )


def _compute_group_means(
    results: StudyResults, rows: pd.DataFrame, group_columns: list[str]
) -> pd.DataFrame:
    rows = rows[np.isfinite(rows["estimate"])]
    group_ids = compute_group_ids(rows, group_columns)
    mcse = compute_group_mcse(results, rows, group_ids)
    mean, half_width = rows["estimate"].groupby(group_ids).mean().to_numpy(), Z95 * mcse.to_numpy()
    is_unstable = (rows["verdict"] == "unstable").groupby(group_ids).any()
    return drop_duplicate_rows(rows, group_columns)[[*group_columns, TARGET, *BOUNDS]].assign(
        estimate=mean,
        low=mean - half_width,
        high=mean + half_width,
        verdict=np.where(is_unstable, "unstable", ""),
    )
