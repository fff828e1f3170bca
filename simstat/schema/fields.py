"""Field types and the base model of config mappings, re-exported with `Study` for kinds."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetJsonSchemaHandler,
)
from pydantic_core import core_schema

from simstat.schema.expression import coerce_number

MAX_REPLICATIONS = 10**12


def _parse_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"needs a number, not {str(value).lower()}.")
    return coerce_number(value)


class Arithmetic:
    """Annotation that lets a number be written as arithmetic, in validation and schema."""

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> Any:
        return core_schema.no_info_before_validator_function(_parse_number, handler(source))

    def __get_pydantic_json_schema__(self, core: Any, handler: GetJsonSchemaHandler) -> Any:
        schema = handler(core)
        if "type" not in schema:  # a union, whose numeric member already has this annotation
            return schema
        return schema | {"type": [schema["type"], "string"], "pattern": r"[\deπ]|pi"}


_ARITHMETIC = Arithmetic()
Real = Annotated[float, Field(allow_inf_nan=False), _ARITHMETIC]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _ARITHMETIC]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _ARITHMETIC]
Proportion = Annotated[float, Field(ge=0, le=1), _ARITHMETIC]
NonNegativeInt = Annotated[int, Field(ge=0, le=2**63), _ARITHMETIC]
Count = Annotated[int, Field(ge=1, le=MAX_REPLICATIONS), _ARITHMETIC]
LabelTable = dict[str, str | dict[str, str]]

REQUIRED: Any = ...


def coerce_list(value: Any) -> Any:
    """Wrap a single `value` in a list, and convert None to an empty list."""
    if value is None:
        return []
    return value if isinstance(value, list | tuple) else [value]


def define_setting(default: Any, description: str, *, key: str | None = None) -> Any:
    """Return a Pydantic field whose `default` is written as in a config.

    `key` is the config key, if that is not a valid identifier, as for lambda.
    """
    return Field(default, description=description, alias=key)


class Settings(BaseModel):
    """A mapping in the config. An unknown key is an error; `Sweep` fields are crossed."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_default=True,
        defer_build=True,
        coerce_numbers_to_str=True,
    )

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        """Return one combination of `levels` with dependent settings filled in or removed.

        Combinations that become equal are run once.
        """
        return levels
