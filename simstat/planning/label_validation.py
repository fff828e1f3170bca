"""Validation of a config's `labels`: a misspelt key is an error, and an unused one a note."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from simstat.core.errors import KeyPath, is_misspelling, suggest_names
from simstat.planning.kind_vocabulary import load_kind_vocabulary
from simstat.planning.result_schema import RUNTIME_COLUMNS, ResultSchema
from simstat.schema.study import Study
from simstat.studies import registry


def validate_labels(
    labels: Mapping[str, Any], schemas: Sequence[ResultSchema], is_top_level: bool = False
) -> Iterator[tuple[KeyPath, str]]:
    """Yield the key path and message of each key of `labels` that could never apply."""
    for key_path in _iter_unused_keys(labels, schemas, is_top_level):
        name = str(key_path[0])
        if len(key_path) > 1:
            errors = [s.validate_level(name, key_path[1]) for s in schemas if s.has_column(name)]
            if all(errors):
                yield key_path, errors[0]
            continue
        names = [
            n for s in schemas for n in (*_list_study_names(s), *_list_kind_names(type(s.study)))
        ]
        if name not in names and is_misspelling(name, names):
            message = "no method, setting, level or measure has this name."
            yield key_path, f"{message} {suggest_names(name, names)}"


def describe_unused_labels(
    labels: Mapping[str, Any], schemas: Sequence[ResultSchema], is_top_level: bool = False
) -> tuple[str, ...]:
    """Return a note on the keys of `labels` that name nothing in `schemas`, if there are any."""
    keys = [" = ".join(map(str, path)) for path in _iter_unused_keys(labels, schemas, is_top_level)]
    return (
        (f"These labels are skipped, since nothing has the name: {', '.join(keys)}.",)
        if keys
        else ()
    )


def _iter_unused_keys(
    labels: Mapping[str, Any], schemas: Sequence[ResultSchema], is_top_level: bool
) -> Iterator[KeyPath]:
    """Top-level labels are shared between configs, so those of any kind count as used."""
    for name, label in labels.items():
        column_schemas = [schema for schema in schemas if schema.has_column(name)]
        key_paths: list[tuple[str, ...]] = []
        if isinstance(label, dict) and column_schemas:
            key_paths = [
                (name, level)
                for level in label
                if level != name and not any(s.has_level(name, level) for s in column_schemas)
            ]
        elif not any(_has_name(schema, name) for schema in schemas):
            key_paths = [(name,)]
        for key_path in key_paths:
            models = registry.load_study_models().values() if is_top_level else ()
            if not any(key_path[-1] in _list_kind_names(model) for model in models):
                yield key_path


def _has_name(schema: ResultSchema, name: str) -> bool:
    """Return whether `name` is in the study, or may be an estimand, term or user measure."""
    if name in _list_study_names(schema) or schema.has_measure(name):
        return True
    facts = json.dumps(dict(schema.inputs.source.facts), default=str, ensure_ascii=False)
    is_simulated_term = re.fullmatch(r"x\d+|intercept", name) and "coefficients" in schema.settings
    return bool(is_simulated_term) or f'"{name}"' in facts


def _list_study_names(schema: ResultSchema) -> list[str]:
    levels = (v for levels in schema.settings.values() for v in levels if isinstance(v, str))
    return ["measure", *RUNTIME_COLUMNS, *schema.settings, *levels, *schema.measures]


def _list_kind_names(model: type[Study]) -> list[str]:
    """Return every setting, named level, method and measure of the kind of `model`."""
    vocabulary = load_kind_vocabulary(model)
    levels = (name for setting in vocabulary.values() for name in setting.names)
    return [*vocabulary, *levels, *registry.load_measures(registry.get_kind_package(model))]
