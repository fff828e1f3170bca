"""Translation of Pydantic validation errors into user-facing config issues."""

import re
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from simstat.core.errors import ConfigIssue, KeyPath, suggest_names
from simstat.schema.key_synonyms import list_key_candidates
from simstat.schema.study import MethodTable, coerce_name

_EXPECTED_BY_ERROR_TYPE = {
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "list_type": "a list",
    "string_type": "text",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "int_parsing_size": "a smaller whole number",
    "float_type": "a number",
    "float_parsing": "a number",
    "finite_number": "a finite number",
    "greater_than": "a number above {gt:,g}",
    "greater_than_equal": "a number of {ge:,g} or more",
    "less_than": "a number below {lt:,g}",
    "less_than_equal": "a number of {le:,g} or less",
    "literal_error": "{expected}",
}


def translate_validation_error(
    error: ValidationError, model: type[BaseModel], raw_value: Any
) -> Iterator[ConfigIssue]:
    """Yield one issue per key path, merging the errors of a union's member types."""
    details_by_path: dict[KeyPath, list[ErrorDetails]] = {}
    unknown_methods: set[KeyPath] = set()
    for detail in error.errors(include_url=False):
        # A method name that is not built in and has no `code` is most likely a typo.
        if detail["type"] == "missing" and detail["loc"][::2] == ("methods", "code"):
            detail = {**detail, "type": "extra_forbidden", "loc": detail["loc"][:2]}
            unknown_methods.add(detail["loc"])
        if detail["loc"][:2] not in unknown_methods or len(detail["loc"]) == 2:
            details_by_path.setdefault(_resolve_key_path(detail, raw_value), []).append(detail)
    for key_path, details in details_by_path.items():
        if any(other[: len(key_path)] == key_path != other for other in details_by_path):
            continue  # another member of the union matched and failed at a deeper key
        hint = (
            " For a function of your own, give its `code`."
            if details[0]["loc"] in unknown_methods
            else ""
        )
        yield ConfigIssue(key_path, _format_message(details, model) + hint)


def _resolve_key_path(detail: ErrorDetails, raw_value: Any) -> KeyPath:
    """Return the error's path, without union tags and the indices of unlisted levels."""
    key_path: list[str | int] = []
    for key in detail["loc"]:
        if isinstance(raw_value, list) and isinstance(key, str):  # a list of method names
            mappings = (
                v if isinstance(v, dict) else {str(coerce_name(v)): None} for v in raw_value
            )
            raw_value = {name: settings for item in mappings for name, settings in item.items()}
        if _contains_key(raw_value, key):
            key_path.append(key)
            raw_value = raw_value[key]
    last_key = detail["loc"][-1:]
    if detail["type"] in ("missing", "extra_forbidden") and tuple(key_path[-1:]) != last_key:
        key_path += last_key
    return tuple(key_path)


def _contains_key(container: Any, key: str | int) -> bool:
    if isinstance(container, list):
        return key in range(len(container))
    return isinstance(container, dict) and key in container


def _format_message(details: list[ErrorDetails], model: type[BaseModel]) -> str:
    for detail in details:
        if detail["type"] == "missing":
            return "is missing, and has no default. Add it."
        if detail["type"] == "extra_forbidden":
            *parents, key = detail["loc"]
            noun = "method" if parents == ["methods"] else "key"
            if str(key).isdigit():
                return "a comma splits this number in two. Write it as 1000 or 0.5."
            valid_keys = _list_valid_keys(model, parents)
            hint = suggest_names(key, valid_keys) or "This takes no settings."
            if noun == "key":
                hint = _suggest_equivalent_key(model, str(key), valid_keys) or hint
            return f"unknown {noun}. {'Put a space after the colon.' if ':' in str(key) else hint}"
        if detail["type"] == "value_error":
            return str(detail["ctx"]["error"])
    value = details[0]["input"]
    # For an out-of-range value of the right type, omit the union's other types.
    details = [d for d in details if "than" in d["type"]] or details
    expectations = (
        _EXPECTED_BY_ERROR_TYPE.get(d["type"], "").format(**d.get("ctx", {})) for d in details
    )
    if not (expected := " or ".join(dict.fromkeys(filter(None, expectations)))):
        return f"{details[0]['msg']}."
    actual = "an empty value" if value is None else f"{value!r:.60}"
    return f"needs {expected}, not {actual}.{_format_hint(value, expected)}"


def _format_hint(value: Any, expected: str) -> str:
    if isinstance(value, str) and re.fullmatch(r"[-\d.,' e]+", value) and "number" in expected:
        return " Write a number as 1000 or 0.5, and a list in brackets: [10, 20]."
    if isinstance(value, str) and "number" in expected and re.search(r"\d ?[a-zπ(]|[*/^]", value):
        return " Arithmetic takes numbers, pi, e and functions, as in 2*pi or sqrt(2)/3."
    suggestion = (
        suggest_names(value, re.findall(r"'([^']*)'", expected)) if isinstance(value, str) else ""
    )
    return f" {suggestion}" if suggestion.startswith("Did") else ""


def _suggest_equivalent_key(model: type[BaseModel], key: str, valid_keys: list[str]) -> str:
    """Return a hint that names a synonym of `key` in `valid_keys`, or else where one is valid."""
    candidates = list_key_candidates(key)
    if synonym := next((name for name in candidates if name in valid_keys), None):
        return f"Did you mean '{synonym}'?"
    for name in candidates:
        if locations := _find_valid_locations(model, name):
            question = "" if name == key else f"Did you mean '{name}'? "
            return f"{question}It belongs {' or '.join(locations[:3])}."
    return ""


def _find_valid_locations(
    model: type[BaseModel], key: str, path: tuple[str, ...] = ()
) -> list[str]:
    """Describe the locations at which the misplaced `key` would be valid."""
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    if key in fields and not issubclass(model, MethodTable):
        return [f"under {'.'.join(path)}" if path else "further out, with less indentation"]
    nested_models = (
        (name, m) for name, field in fields.items() for m in iter_nested_models(field.annotation)
    )
    nested_locations = (
        _find_valid_locations(m, key, (*path, name)) for name, m in nested_models if len(path) < 2
    )
    return list(dict.fromkeys(location for locations in nested_locations for location in locations))


def _list_valid_keys(model: type[BaseModel], path: list[str | int]) -> list[str]:
    models = [model]
    for key in path:
        fields = [
            f for m in models for name, f in m.model_fields.items() if key == (f.alias or name)
        ]
        if not fields and isinstance(key, str):
            extras = [m.__annotations__.get("__pydantic_extra__") for m in models]
            models = [nested for extra in extras for nested in iter_nested_models(extra)] or models
        elif fields:
            models = [nested for f in fields for nested in iter_nested_models(f.annotation)]
    return [f.alias or name for m in models for name, f in m.model_fields.items()]


def iter_nested_models(annotation: Any) -> Iterator[type[BaseModel]]:
    """Yield the Pydantic models that occur in `annotation`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from iter_nested_models(argument)
