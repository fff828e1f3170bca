"""The table of timings.csv."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from simstat.study_results.model import StudyResults


def build_timings_table(studies: Mapping[str, StudyResults]) -> pd.DataFrame:
    """Elapsed seconds for one replication of each cell, and CPU seconds for each solver's solve."""
    frames = []
    for name, results in studies.items():
        cells = results.cell_labels
        seconds_per_replication = np.divide(results.elapsed_seconds, results.replications)
        study_frames = [
            cells.assign(replications=results.replications, seconds=seconds_per_replication)
        ]
        study_frames += [results.details["timings"]] if "timings" in results.details else []
        frames.append(
            pd.concat(study_frames).rename(columns={"study": "factors.study"}).assign(study=name)
        )
    frame = pd.concat(frames)
    trailing_columns = [
        column for column in ("method", "replications", "seconds") if column in frame
    ]
    return frame[
        [
            "study",
            *frame.columns.difference(["study", *trailing_columns], sort=False),
            *trailing_columns,
        ]
    ]
