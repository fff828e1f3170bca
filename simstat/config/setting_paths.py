"""The sweepable data settings of a study's model, by key path."""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args

from simstat.schema.study import Settings, Study

SettingPath = tuple[str, ...]


@cache
def find_sweepable_settings(model: type[Study]) -> dict[SettingPath, set[Any]]:
    """Return the classes in the annotation of each sweepable data setting, by path."""
    settings: dict[SettingPath, set[Any]] = {}
    for key, types in _iter_data_fields(model):
        settings[key,] = types
        if nested_model := find_nested_models(model).get(key):
            settings |= {(key, name): nested for name, nested in _iter_data_fields(nested_model)}
    return {path: types for path, types in settings.items() if "Sweep" in types}


@cache
def find_nested_models(model: type[Study]) -> dict[str, type[Settings]]:
    """Return the model of each data setting that is a mapping, such as `distribution`."""
    return {
        key: nested_model
        for key, types in _iter_data_fields(model)
        for nested_model in types
        if isinstance(nested_model, type) and issubclass(nested_model, Settings)
    }


def list_open_keys(model: type[Study]) -> list[str]:
    """Return the data settings that are mappings with keys of the user's choice."""
    nested_models = find_nested_models(model).items()
    return [key for key, nested in nested_models if nested.model_config.get("extra") == "allow"]


def _iter_data_fields(model: type[Settings]) -> Iterator[tuple[str, set[Any]]]:
    for name, info in model.model_fields.items():
        if not (issubclass(model, Study) and name in Study.model_fields):
            yield info.alias or name, set(_iter_annotation_types(info.annotation))


def _iter_annotation_types(annotation: Any) -> Iterator[Any]:
    """Yield every class in `annotation`, with the string "Sweep" for that generic."""
    origin = getattr(annotation, "__origin__", annotation)
    if isinstance(origin, type):
        yield "Sweep" if origin.__name__ == "Sweep" else origin
    for argument in get_args(annotation):
        yield from _iter_annotation_types(argument)
