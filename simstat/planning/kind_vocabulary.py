"""The settings and named levels that any study of a kind may have, from its JSON Schema."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from simstat.schema.study import Study


@dataclass(frozen=True)
class SettingVocabulary:
    """The text levels that one setting accepts."""

    names: tuple[str, ...] = ()
    accepts_any_text: bool = False


@functools.cache
def load_kind_vocabulary(model: type[Study]) -> dict[str, SettingVocabulary]:
    """Return the vocabulary of each setting of `model` and of its methods, and of `method`."""
    root = model.model_json_schema()
    alternatives_by_key: dict[str, list[Mapping[str, Any]]] = {}

    def iter_alternatives(schema: Any) -> Iterator[Mapping[str, Any]]:
        if isinstance(schema, Mapping):
            yield schema
            reference = root["$defs"].get(schema.get("$ref", "").rpartition("/")[2])
            for child in (
                reference,
                schema.get("items"),
                *schema.get("anyOf", ()),
                *schema.get("oneOf", ()),
            ):
                yield from iter_alternatives(child)

    def get_properties(schema: Any) -> list[tuple[str, Any]]:
        mappings = (option.get("properties", {}) for option in iter_alternatives(schema))
        return [item for mapping in mappings for item in mapping.items()]

    def add_setting(key: str, schema: Any) -> None:
        alternatives_by_key.setdefault(key, []).extend(iter_alternatives(schema))
        for child_key, child in get_properties(schema):
            add_setting(key if child_key == "name" else child_key, child)

    methods = dict(get_properties(root["properties"]["methods"]))
    data_settings = [item for item in get_properties(root) if item[0] not in Study.model_fields]
    method_settings = [item for schema in methods.values() for item in get_properties(schema)]
    for key, schema in (*data_settings, *method_settings):
        add_setting(key, schema)
    return {
        **{key: _summarise_alternatives(options) for key, options in alternatives_by_key.items()},
        "method": SettingVocabulary(tuple(methods), accepts_any_text=True),
    }


def _summarise_alternatives(alternatives: list[Mapping[str, Any]]) -> SettingVocabulary:
    values = (v for option in alternatives for v in (*option.get("enum", ()), option.get("const")))
    accepts_any_text = any(
        option.get("type") == "string" and not option.keys() & {"enum", "const", "pattern"}
        for option in alternatives
    )
    return SettingVocabulary(
        tuple(dict.fromkeys(v for v in values if isinstance(v, str))), accepts_any_text
    )
