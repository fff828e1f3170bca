"""The default figure of relative risk, for the regression studies that sweep `snr`."""

from collections.abc import Iterator

import pandas as pd

from simstat.charts.specs import Figure
from simstat.figures.chart_builder import build_figure, get_varying_column, make_figure_spec
from simstat.study_results.model import StudyResults
from simstat.study_results.row_groups import has_match


def iter_relative_risk_figures(
    results: StudyResults, rows: pd.DataFrame, level_phrase: str
) -> Iterator[Figure]:
    """Yield the figure of `rows`, which hold one relative risk for each method and cell.

    `level_phrase` says how the level of a tuned setting was selected, and is "" if there is none.
    """
    if "snr" in results.swept_factors and len(rows):
        caption = (
            f"The squared error of the weights as a share of the signal{level_phrase}. It is 0 for "
            "the true weights, and 1 for weights that are all 0."
        )
        x = get_varying_column(results, rows, "snr")
        figure_spec = make_figure_spec("relative_risk", x=x, title="Relative risk", caption=caption)
        yield build_figure(results, figure_spec, rows)


def iter_best_level_figures(results: StudyResults, best_rows: pd.DataFrame) -> Iterator[Figure]:
    """Yield the figure of relative risk at the levels of `best_rows`."""
    rows = results.select_rows("relative_risk")
    rows = rows[has_match(rows, best_rows, results.key_columns)]
    level_phrase = ", with each method at its best level" if results.method_settings else ""
    return iter_relative_risk_figures(
        results, rows.drop(columns=list(results.method_settings)), level_phrase
    )
