"""The JSON Schema of config.yaml, generated from the settings models."""

import json
from typing import Any

from pydantic.json_schema import models_json_schema

from simstat.config.loader import TopLevel
from simstat.studies import registry


def build_json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a config, with one branch per kind of study."""
    study_models = registry.load_study_models()
    models = [(model, "validation") for model in (TopLevel, *study_models.values())]
    refs, definitions = models_json_schema(models)  # type: ignore[arg-type]
    top_level = definitions["$defs"].pop("TopLevel")
    top_level["properties"]["studies"]["additionalProperties"] = {
        "type": "object",
        "required": ["kind"],
        "properties": {"kind": {"enum": list(study_models)}},
        "allOf": [
            {"if": {"properties": {"kind": {"const": kind}}}, "then": refs[model, "validation"]}
            for kind, model in study_models.items()
        ],
    }
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **top_level, "title": "simstat config", **definitions}


def format_json_schema() -> str:
    return json.dumps(build_json_schema(), indent=1) + "\n"
