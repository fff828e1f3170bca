"""The definitions of the measures that a config lists, and the check that each has results."""

from collections.abc import Mapping

import pandas as pd

from simstat.core.errors import SimstatError
from simstat.inference.measure import Measure
from simstat.planning.plan import StudyPlan


def define_user_measures(study: StudyPlan, built_in: Mapping[str, Measure]) -> dict[str, Measure]:
    """Return the user functions and returned keys under `measures`, by name."""
    functions = study.inputs.source.facts.get("measures", ())
    return {
        name: Measure(
            name,
            name if name in functions else f"mean of {name}",
            better=criterion.better if criterion.target is None else "target",
            target=criterion.target,
        )
        for name, criterion in study.criteria.items()
        if name in functions or name not in built_in
    }


def check_requested_measures(
    study: StudyPlan, built_in: Mapping[str, Measure], table: pd.DataFrame
) -> None:
    """Raise `SimstatError` if a requested measure has no row, unless every replication failed."""
    present = list(table["measure"].unique())
    functions = study.inputs.source.facts.get("measures", ())
    missing = [name for name in study.criteria if name not in (*present, *functions)]
    if not missing or not table.loc[table["measure"] != "failure_rate", "replications"].any():
        return
    if (measure := built_in.get(missing[0])) is None:
        reason = "no method returns this key, and the code has no such function"
    elif measure.requirement:
        reason = f"this measure needs {measure.requirement}"
    else:
        reason = "this measure does not apply to the study's data and methods"
    raise SimstatError(
        f"studies.{study.name}.measures.{missing[0]}: {reason}. The study's measures are "
        f"{', '.join(present)}."
    )
