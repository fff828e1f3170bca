"""Distances of estimates from a value in units of Monte Carlo error, single and pooled."""

import numpy as np
import pandas as pd
import scipy  # which loads scipy.special only when it is used

from simstat.inference.intervals import Z95
from simstat.study_results.model import StudyResults
from simstat.study_results.row_selection import find_cell_indices

_ROUNDING_TOLERANCE = 1e-12
_MAX_Z_SCORE = 37  # beyond this, the normal tail probability underflows


@np.errstate(all="ignore")
def compute_z_scores(results: StudyResults, rows: pd.DataFrame, target: float) -> pd.Series:
    """Return each row's distance from `target` as a standard normal score."""
    deviation, n = rows["estimate"] - target, rows["replications"].to_numpy(int)
    if results.get_measure(rows["measure"].iloc[0]).statistic.statistic_type == "rate":
        successes = np.round(rows["estimate"].to_numpy() * n)
        twice_lower_tail = scipy.special.bdtr(successes, n, target) + np.where(
            successes > 0, scipy.special.bdtr(successes - 1, n, target), 0
        )
        twice_upper_tail = scipy.special.bdtrc(successes, n, target) + scipy.special.bdtrc(
            successes - 1, n, target
        )
        # Of the mid-p value.
        magnitude = -scipy.special.ndtri(np.minimum(twice_lower_tail, twice_upper_tail) / 2)
    else:
        # A skew-corrected interval may be wider on one side than the MCSE implies.
        half_width = (rows["estimate"] - rows["low"]).where(
            deviation > 0, rows["high"] - rows["estimate"]
        )
        magnitude = np.fmin(
            -scipy.special.ndtri(scipy.special.stdtr(n - 1, -deviation.abs() / rows["mcse"])),
            Z95 * deviation.abs() / half_width,
        )
    is_on_target = deviation.abs() <= np.where(
        rows["mcse"] <= _ROUNDING_TOLERANCE, _ROUNDING_TOLERANCE * max(1, abs(target)), 0
    )
    return (
        (np.sign(deviation) * np.clip(magnitude, 0, _MAX_Z_SCORE))
        .mask(is_on_target, 0.0)
        .fillna(0.0)
    )


def compute_stream_ids(results: StudyResults, rows: pd.DataFrame) -> np.ndarray:
    """Return an id for each row, equal for rows computed from the same data sets."""
    cell_stream_ids = pd.Series([cell.stream_id for cell in results.cells]).factorize()[0]
    return cell_stream_ids[find_cell_indices(results, rows)]


def pool_z_scores(z: pd.Series, series_ids: pd.Series, stream_ids: pd.Series) -> pd.Series:
    """Return Stouffer's score per series. Scores with equal `stream_ids` are averaged first."""
    stream_means = z.groupby([series_ids, stream_ids]).mean().groupby(level=0)
    return stream_means.sum() / np.sqrt(stream_means.size())
