"""What a study's Explore panel needs beyond the embedded full table."""

from typing import Any

import numpy as np

from simstat.charts.specs import BOUNDS, DEPARTURE, TARGET
from simstat.figures.annotations import annotate_rows
from simstat.figures.chart_builder import substitute_implied_lambda
from simstat.report.study_report import StudyReport
from simstat.study_results.scenarios import supports_lines


def build_explore_metadata(report: StudyReport, row_count: int) -> dict[str, Any]:
    """Annotate the first `row_count` results as figures do. Rows are identified by index."""
    results = report.results
    rows = annotate_rows(results, results.table.head(row_count))
    # Explore draws one reference line for each row, which is the nearer bound if there is one.
    low, high = (rows[column] for column in BOUNDS)
    nearer_bounds = low.mask(high - rows["estimate"] < rows["estimate"] - low, high).fillna(high)
    targets = nearer_bounds.fillna(rows[TARGET]).tolist()
    implied_lambdas = []
    if "lambda" in rows:
        lambdas = substitute_implied_lambda(results, rows, "lambda")["lambda"]
        implied = lambdas[(rows["lambda"] == "map") & (lambdas != "map")].dropna()
        implied_lambdas = list(zip(implied.index.tolist(), implied.tolist(), strict=True))
    return {
        "defaultMeasure": next(iter(report.table_builder.default_specs[0].measures), ""),
        "targets": [target if np.isfinite(target) else None for target in targets],
        "departingRows": np.flatnonzero(rows[DEPARTURE]).tolist(),
        "unconnectedFactors": [c for c in results.factors if not supports_lines(results, rows, c)],
        "impliedLambdas": implied_lambdas,
    }
