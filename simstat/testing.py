"""In-process execution of one study, from settings to tables, without Snakemake."""

from collections.abc import Mapping
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

from simstat.aggregation.display_labels import attach_display_labels
from simstat.aggregation.result_tables import build_study_results
from simstat.config.loader import validate_config
from simstat.config.yaml_parser import Document
from simstat.planning.plan import build_plan
from simstat.study_results.model import StudyResults
from simstat.verification.verifier import verify_plan


def run_study(settings: Mapping[str, Any], directory: Path) -> StudyResults:
    """Run the study with `settings` in `directory`, and return its labelled results."""
    config = validate_config(
        directory / "config.yaml", Document({"studies": {"study": dict(settings)}})
    )
    replan = partial(build_plan, config, directory, isolate=False)
    plan = verify_plan(replan(), replan)
    with chdir(directory):
        study = plan.studies["study"]
        return attach_display_labels(build_study_results(study), study)
