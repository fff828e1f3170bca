"""Generate docs/config-reference.md from the settings models. `make docs` runs this."""

import json
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from simstat.config.loader import TopLevel
from simstat.config.validation_errors import iter_nested_models
from simstat.schema.study import MethodTable, Study
from simstat.schema.sweep import Sweep
from simstat.studies import registry

_HEADER = """# Config reference

Every key of `config.yaml`. A key marked ✓ may be a list or a range; [config.md](config.md) has the
rules. `make docs` writes this page from the settings, and a test fails when it is out of date.
"""


def render_reference() -> str:
    """Return the config reference as Markdown."""
    parts = [
        _HEADER,
        _render_table("Top level", _iter_rows(TopLevel)),
        _render_table("Every study", _iter_rows(Study)),
    ]
    for kind, model in registry.load_study_models().items():
        common_keys = Study.model_fields.keys() - {"methods"}
        heading = f"`kind: {kind}`\n\n{(model.__doc__ or '').strip().splitlines()[0]}"
        parts.append(_render_table(heading, _iter_rows(model, skipped_keys=frozenset(common_keys))))
    return "\n".join(parts)


def _render_table(heading: str, rows: Iterator[list[str]]) -> str:
    header_rows = [["key", "default", "sweeps", "meaning"], ["---"] * 4]
    lines = (" | ".join(cell.replace("|", "\\|") for cell in row) for row in (*header_rows, *rows))
    return f"## {heading}\n\n" + "".join(f"| {line} |\n" for line in dict.fromkeys(lines))


def _iter_rows(
    model: type[BaseModel], prefix: str = "", skipped_keys: frozenset[str] = frozenset()
) -> Iterator[list[str]]:
    documented_keys: dict[type[BaseModel], str] = {}
    for name, info in model.model_fields.items():
        key, nested_models = (
            prefix + (info.alias or name),
            list(dict.fromkeys(iter_nested_models(info.annotation))),
        )
        if name in skipped_keys:
            continue
        equivalent_keys = [
            documented_keys[nested_model]
            for nested_model in nested_models
            if nested_model in documented_keys and nested_model.model_fields
        ]
        cross_reference = (
            f" Settings as for `{equivalent_keys[0]}`."
            if equivalent_keys and issubclass(model, MethodTable)
            else ""
        )
        is_sweepable = any(get_origin(part) is Sweep for part in _walk_annotation(info.annotation))
        yield [
            f"`{key}`",
            _format_default(info),
            "✓" if is_sweepable else "",
            _format_description(info) + cross_reference,
        ]
        for nested_model in () if cross_reference else nested_models:
            documented_keys[nested_model] = key
            yield from _iter_rows(nested_model, f"{key}.")
    for nested_model in iter_nested_models(model.__annotations__.get("__pydantic_extra__")):
        yield from _iter_rows(nested_model, f"{prefix}<name>.")


def _walk_annotation(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in get_args(annotation):
        yield from _walk_annotation(argument)


def _format_default(info: FieldInfo) -> str:
    if info.is_required():
        return "required"
    return "" if info.default is None else f"`{json.dumps(info.default).replace(chr(34), '')}`"


def _format_description(info: FieldInfo) -> str:
    literals = (
        w
        for part in _walk_annotation(info.annotation)
        if get_origin(part) is Literal
        for w in get_args(part)
    )
    choices = ", ".join(
        f"`{literal}`" for literal in dict.fromkeys(literals) if str(literal).strip()
    )
    return (info.description or "") + (f" Takes {choices}." if choices else "")


if __name__ == "__main__":
    print(render_reference(), end="")
