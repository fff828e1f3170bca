"""Base models of every kind's settings, and the source of the schema and reference."""

import json
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

from pydantic import (
    BeforeValidator,
    ConfigDict,
    GetJsonSchemaHandler,
    WithJsonSchema,
    field_validator,
    model_validator,
)
from pydantic_core import CoreSchema

from simstat.core.cell import Cell
from simstat.core.errors import ConfigIssue
from simstat.core.kind import CellCost
from simstat.schema.fields import (
    MAX_REPLICATIONS,
    REQUIRED,
    Count,
    LabelTable,
    NonNegative,
    NonNegativeInt,
    Positive,
    Proportion,
    Real,
    Settings,
    coerce_list,
    define_setting,
)
from simstat.schema.measure_settings import MeasureSettings
from simstat.schema.report_spec import ReportItem
from simstat.schema.sweep import Sweep

__all__ = [
    "MAX_REPLICATIONS",
    "REQUIRED",
    "Count",
    "LabelTable",
    "MethodTable",
    "Name",
    "NameList",
    "NamedSettings",
    "NonNegative",
    "NonNegativeInt",
    "OpenSettings",
    "Positive",
    "Precision",
    "Proportion",
    "Real",
    "Settings",
    "Study",
    "coerce_name",
    "define_setting",
    "normalise_named_settings",
]  # fmt: skip


def coerce_name(value: Any) -> Any:
    """Convert None and booleans back to the names null, true and false that YAML parsed."""
    return json.dumps(value) if value is None or isinstance(value, bool) else value


Name = Annotated[str, BeforeValidator(coerce_name)]
NameList = Annotated[list[Name], BeforeValidator(coerce_list, json_schema_input_type=Any)]


class NamedSettings(Settings):
    """Settings with a `name`, which may be written alone: `prior: laplace`."""

    @model_validator(mode="before")
    @classmethod
    def _expand_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> Any:
        schema = handler.resolve_ref_schema(handler(core))
        return schema | {"type": ["object", "string"]}


class OpenSettings(Settings):
    """Settings whose keys are the user's own. Each may be swept."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Sweep[Any]]


def normalise_named_settings(value: Any, noun: str) -> dict[str, Any]:
    """Return a mapping from name to settings.

    `value` is one name, a mapping, or a list of names and mappings. `noun` is the type of
    item, for error messages.
    """
    if isinstance(value, str | bool):
        value = [value]
    if isinstance(value, list):
        pairs = [
            pair
            for item in value
            for pair in (item.items() if isinstance(item, dict) else [(item, None)])
        ]
        value = {str(coerce_name(name)): settings for name, settings in pairs}
        if len(value) < len(pairs):
            hint = "List it once, and sweep its settings." if noun == "method" else "List it once."
            raise ValueError(f"a {noun} is listed twice. {hint}")
    if not isinstance(value, dict):
        raise ValueError(f"needs a list of {noun} names, or a mapping from name to settings.")
    return {name: {} if settings is None else settings for name, settings in value.items()}


class MethodTable(Settings):
    """One optional `Settings` field for each method, such as `ridge: Ridge | None`.

    For user-defined names, allow extras and type `__pydantic_extra__`.
    """

    @model_validator(mode="before")
    @classmethod
    def _expand_names(cls, value: Any) -> Any:
        return cls.normalise_methods(value)

    @staticmethod
    def normalise_methods(value: Any) -> dict[str, Any]:
        """Return the settings by method name, in config order, from any accepted form."""
        if not (methods := normalise_named_settings(value, "method")):
            raise ValueError("needs a list of method names, or a mapping from name to settings.")
        return methods

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> Any:
        schema = handler.resolve_ref_schema(handler(core))
        name_schema = {"enum": list(schema["properties"])} if schema["properties"] else {}
        if isinstance(extra_schema := schema.get("additionalProperties"), dict):
            schema["additionalProperties"] = {"anyOf": [extra_schema, {"type": "null"}]}
        items = {"anyOf": [{"type": "string", **name_schema}, {"type": "object"}]}
        return schema | {"type": ["object", "array", "string"], "items": items}


class Precision(Settings):
    """Replications enough to reach a Monte Carlo error, judged from a separate pilot."""

    mcse: dict[str, Positive] | Positive = define_setting(
        REQUIRED, "The MCSE to reach: by measure, or one number for all measures."
    )
    max: Count = define_setting(1_000_000, "The most replications to run in a cell.")


class Solve(Settings):
    """Finds the level of one setting at which a measure reaches a target."""

    setting_name: str = define_setting(REQUIRED, "The setting or factor to solve for.", key="for")
    between: tuple[Real, Real] = define_setting(
        REQUIRED, "The lowest and the highest level to try."
    )
    measure: str = define_setting(REQUIRED, "The measure, such as `rejection_rate`.")
    target: Real = define_setting(REQUIRED, "The value that it should reach.")
    whole: bool | None = define_setting(
        None, "Whether a factor of your own takes whole numbers alone; judged from `between`."
    )

    @field_validator("between")
    @classmethod
    def _validate_increasing(cls, bounds: tuple[float, float]) -> tuple[float, float]:
        if bounds[0] >= bounds[1]:
            raise ValueError("needs the lowest level first, and a higher one after it.")
        return bounds


MeasureTable = Annotated[
    dict[str, MeasureSettings],
    BeforeValidator(partial(normalise_named_settings, noun="measure"), json_schema_input_type=Any),
]


_SETTINGS_SCHEMA = {"type": "object"}
_SCENARIOS_SCHEMA = {
    "anyOf": [
        {"type": "array", "items": _SETTINGS_SCHEMA},
        {"type": "string"},
        {"type": "object", "additionalProperties": {"type": ["object", "null"]}},
        {"type": "object", "required": ["file"], "properties": {"file": {"type": "string"}}},
    ],
    "properties": {
        "base": {"description": "The settings of the base case."},
        "vary": {"description": "The levels to which each setting is changed, one at a time."},
    },
}


class Study(Settings):
    """The keys that every study has. Fields that a subclass adds are its cells' settings."""

    # Cell settings that are excluded from the seed, so that their levels share data sets.
    unseeded_settings: ClassVar[frozenset[str]] = frozenset({"data"})
    # Cell settings that enter the seed only if they differ from their default, so that a study that
    # omits them has the same random numbers in every version.
    unseeded_defaults: ClassVar[frozenset[str]] = frozenset()
    exports_replications: ClassVar[bool] = False  # to replications/<study>.parquet
    # Whether result rows may have measures that are not in the kind's `MEASURES`.
    allows_user_measures: ClassVar[bool] = False
    # Whether some measures describe an entire path, and so have no level of the tuned setting.
    has_path_measures: ClassVar[bool] = False
    # The mapping that holds every key of a scenario, or "" if they are keys of the study.
    scenario_parent: ClassVar[str] = ""
    scenario_refusal: ClassVar[str] = ""  # the error message, if the kind takes no `scenarios`

    kind: str = define_setting(
        REQUIRED, "Which kind of study this is; each has its own keys, below."
    )
    title: str | None = define_setting(None, "The section's heading; the study's name by default.")
    aim: str | None = define_setting(None, "What the study is for, in your own words.")
    labels: LabelTable = define_setting({}, "This study's labels, on top of the config's.")
    finding: str | None = define_setting(None, "Markdown, in place of the computed finding.")
    report: list[ReportItem] | None = define_setting(
        None, "Texts, figures and tables, in place of the kind's own, which are `default`."
    )
    seed: NonNegativeInt | None = define_setting(
        None, "This study's seed, in place of the config's."
    )
    replications: Count | Precision = define_setting(1000, "A count for each cell, or a precision.")
    solve: Solve | None = define_setting(
        None, "Finds the level at which a measure reaches a target, with `replications` for each."
    )
    timeout: Positive | None = define_setting(
        None, "The seconds that a method from your code, or a `model`, may take on one data set."
    )
    methods: MethodTable | None = define_setting(None, "The methods to compare.")
    reference: Name | dict[str, Any] | None = define_setting(
        None, "The method that others are compared with: a name, or `method` and its settings."
    )
    measures: MeasureTable = define_setting(
        {}, "Measures to add, by name, and the target or bounds that each should meet."
    )
    # In a planned study, a `simstat.config.scenarios.Variant` for each scenario.
    scenarios: Annotated[list[Any], WithJsonSchema(_SCENARIOS_SCHEMA)] = define_setting(
        [],
        "Combinations of data settings, each crossed with the sweeps: a list, a mapping by name, a "
        "table's file, or `base` and `vary` to change one setting at a time.",
    )
    exclude: list[dict[str, Any]] = define_setting(
        [], "Combinations to leave out. Each maps settings, or `method`, to a value or a list."
    )

    @classmethod
    def convert_scenario_value(cls, raw_value: Any) -> Any:
        """Return a scenario's `raw_value` as the study's own key would state it."""
        return raw_value

    def get_source_spec(self) -> Mapping[str, Any] | None:
        """Return the JSON argument of `Kind.load_source`, or None if no file is read."""
        return None

    def select_cells(self, crossed_cells: list[Cell]) -> list[Cell]:
        """Return the cells to run.

        `crossed_cells` is the full factorial design, with `facts` set and before `exclude`
        is applied.
        """
        return crossed_cells

    def validate_cell(self, cell: Cell) -> Iterable[ConfigIssue]:
        """Return the validation errors of `cell`. Duplicates across cells are shown once."""
        return ()

    def estimate_cost(self, cell: Cell) -> CellCost:
        """Return the block size, time and memory of a `cell` that passed `validate_cell`."""
        raise NotImplementedError
