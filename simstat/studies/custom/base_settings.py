"""Settings common to `custom` and `estimates`: level, null hypothesis and user measures."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from simstat.core.cell import Cell
from simstat.core.errors import ConfigIssue, KeyPath, SettingsError, suggest_names
from simstat.core.rows import FIXED_COLUMNS
from simstat.inference.estimates import OPTIONAL_MEASURES
from simstat.inference.performance import STANDARD_MEASURE_NAMES
from simstat.schema.fields import coerce_list
from simstat.schema.presentation import matches_any_level
from simstat.schema.study import Real, Settings, Study, define_setting
from simstat.studies.custom.arguments import resolve_function_location

RESERVED_NAMES = (*FIXED_COLUMNS, "replication", "truth", "seconds", "failure", "warning")

# The cell settings that affect only how replications are summarised.
SUMMARY_SETTINGS = frozenset(
    {
        "level",
        "null_value",
        "null_given",
        "null_region",
        "null_scenarios",
        "measures",
        "optional_measures",
        "estimand_axis",
    }
)

ConfidenceLevel = Annotated[Real, Field(gt=0, lt=1)]


class NullRegionSettings(Settings):
    """The true values for which the null hypothesis holds. Give one of the keys."""

    at_least: Real | None = define_setting(None, "The null holds at this value and above.")
    at_most: Real | None = define_setting(None, "The null holds at this value and below.")
    outside: Annotated[list[Real], Field(min_length=2, max_length=2)] | None = define_setting(
        None, "The two margins of an equivalence test. The null holds at and beyond them."
    )

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if sum(bounds is not None for _, bounds in self) != 1:
            raise ValueError("needs exactly one of at_least, at_most and outside.")
        if self.outside and self.outside[0] >= self.outside[1]:
            raise ValueError(f"outside is {self.outside}. Give the lower margin first.")
        return self


NullScenarios = Annotated[
    list[Annotated[dict[str, Any], Field(min_length=1)]],
    BeforeValidator(coerce_list, json_schema_input_type=Any),
]


class ComparisonStudy(Study):
    """A study of user methods, all of whose replications are exported."""

    allows_user_measures: ClassVar[bool] = True
    exports_replications: ClassVar[bool] = True

    level: ConfidenceLevel = define_setting(
        0.95, "The level of intervals made from `se`. A test rejects at p ≤ 1 − level."
    )
    null_value: Real = define_setting(
        0, "The true value under the null. Without `p`, a test rejects if its interval omits it."
    )
    null_region: NullRegionSettings | None = define_setting(
        None, "A one-sided or equivalence null hypothesis, in place of `null_value`."
    )
    null_scenarios: NullScenarios = define_setting(
        [], "The levels of factors at which the null holds, such as `{delta: 0}`."
    )
    estimand_axis: Annotated[str, Field(min_length=1)] | None = define_setting(
        None, "For a curve: the axis, such as `time`, on which the estimands' names are numbers."
    )

    @model_validator(mode="after")
    def _validate_null(self) -> Self:
        if self.null_region and "null_value" in self.model_fields_set:
            raise ValueError("null_region replaces null_value. Remove one of the two.")
        return self

    def validate_null_scenarios(self, cells: Sequence[Cell]) -> None:
        """Raise `SettingsError` if `null_scenarios` has an unknown factor or named level.

        A number that no scenario has is valid, so that a sweep can omit the null.
        """
        if not self.null_scenarios:
            return
        scenarios = [{**cell.settings.get("factors", {}), **cell.labels} for cell in cells]
        factors = dict.fromkeys(name for scenario in scenarios for name in scenario)
        for name, requested in (item for entry in self.null_scenarios for item in entry.items()):
            if name == "estimand":
                continue
            if name not in factors:
                message = f"'{name}' is not a factor. {suggest_names(name, factors)}"
                raise SettingsError(ConfigIssue(("null_scenarios",), message))
            levels = [scenario[name] for scenario in scenarios if name in scenario]
            for level in coerce_list(requested):
                is_numeric = all(isinstance(v, int | float) for v in (level, *levels))
                if not is_numeric and not any(matches_any_level(level, v) for v in levels):
                    hint = suggest_names(str(level), dict.fromkeys(map(str, levels)))
                    message = f"{name} has no level '{level}'. {hint}"
                    raise SettingsError(ConfigIssue(("null_scenarios",), message))

    def list_measure_candidates(self) -> dict[str, dict[str, Any]]:
        """Return where each entry of `measures` may be a user function, and whether it must be."""
        main_file, candidates = getattr(self, "code", "study.py"), {}
        for name, measure in self.measures.items():
            if name not in STANDARD_MEASURE_NAMES:
                file, function = resolve_function_location(name, measure.code, main_file)
                candidates[name] = {"file": file, "name": function, "required": bool(measure.code)}
            elif measure.code:
                message = "is a measure that simstat computes itself. Rename yours."
                raise SettingsError(ConfigIssue(("measures", name), message))
        return candidates

    def build_measure_settings(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        """Return the cell settings for the entries of `measures` that need single replications."""
        functions = {
            name: self.measures[name].model_dump(include={"target", "better"}) | {"code": reference}
            for name, reference in facts["measures"].items()
        }
        optional = sorted(OPTIONAL_MEASURES & self.measures.keys() - functions.keys())
        return {"measures": functions, **({"optional_measures": optional} if optional else {})}

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        """Add to `levels` whether `null_value` is explicit.

        `null_region`, `null_scenarios` and `estimand_axis` are present only if they are set.
        """
        resolved = dict(levels)
        resolved["null_given"] = "null_value" in self.model_fields_set
        if region := resolved.pop("null_region"):
            resolved["null_region"] = {k: v for k, v in region.items() if v is not None}
        if not self.null_scenarios:
            del resolved["null_scenarios"]
        if not self.estimand_axis:
            del resolved["estimand_axis"]
        return resolved


def find_reserved_names(
    names: Mapping[str, KeyPath], injected_arguments: tuple[str, ...] = ()
) -> Iterator[ConfigIssue]:
    """Yield an issue for each of `names` that is a result column or an injected argument."""
    for name, key_path in names.items():
        if name in RESERVED_NAMES:
            yield ConfigIssue(
                key_path, f"'{name}' is the name of a column of the results. Rename it."
            )
        elif name in injected_arguments:
            yield ConfigIssue(key_path, f"'{name}' is an argument that simstat fills. Rename it.")
