"""Validation of the measures that a study requests, before any job runs."""

from collections.abc import Iterator

from simstat.core.errors import ConfigIssue, suggest_names
from simstat.planning.result_schema import ResultSchema
from simstat.studies import registry


def validate_requested_measures(schema: ResultSchema) -> Iterator[ConfigIssue]:
    """Yield the errors in `measures`. The keys that methods return are checked after the run."""
    study, facts = schema.study, schema.inputs.source.facts
    catalogue = registry.load_measures(schema.inputs.kind_package)
    for name, settings in study.measures.items():
        key_path = ("measures", name)
        if name in facts.get("measures", ()):  # a user function
            continue
        if settings.code:
            message = "applies only in kind: custom and kind: estimates. Remove it."
            yield ConfigIssue((*key_path, "code"), message)
        elif measure := catalogue.get(name):
            if settings.better and settings.better != measure.better:
                message = f"cannot be set for the built-in measure {name}. Remove it."
                yield ConfigIssue((*key_path, "better"), message)
            limits = settings.criterion.limits.values()
            if measure.unit == "share" and any(abs(limit) > 1 for limit in limits):
                yield ConfigIssue(key_path, f"{name} is a share: write 5% as 0.05.")
        else:
            valid_names = [*catalogue, *facts.get("measure_functions", ())]
            if not (study.allows_user_measures and schema.may_be_user_defined(name, valid_names)):
                hint = suggest_names(name, valid_names)
                yield ConfigIssue(key_path, f"kind: {study.kind} has no such measure. {hint}")
