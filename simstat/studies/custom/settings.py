"""The settings of `kind: custom`."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, model_validator

from simstat.core.cell import MAX_METHODS, Cell, Method
from simstat.core.errors import ConfigIssue, KeyPath, SettingsError
from simstat.core.hashing import hash_json
from simstat.core.kind import CellCost
from simstat.schema.fields import coerce_list
from simstat.schema.study import (
    Count,
    MethodTable,
    NameList,
    OpenSettings,
    coerce_name,
    define_setting,
    normalise_named_settings,
)
from simstat.schema.sweep import Sweep, coerce_user_arguments, expand_range
from simstat.studies.custom.arguments import select_seed_arguments
from simstat.studies.custom.base_settings import (
    SUMMARY_SETTINGS,
    ComparisonStudy,
    find_reserved_names,
)
from simstat.studies.custom.estimates.settings import Estimates
from simstat.studies.custom.steps import attach_steps

DEFAULT_BATCH_SIZE, BLOCK_SIZE = 2000, 50_000  # replications per call, and per block


def _coerce_counts_to_int(value: Any, min_magnitude: float = 1000) -> Any:
    """Convert integer-valued floats of magnitude at least `min_magnitude` to int.

    `n: 1e4` and the levels of a range are parsed as floats, but NumPy needs an int as a size.
    """
    if isinstance(value, list):
        return [
            item if isinstance(item, list) else _coerce_counts_to_int(item, min_magnitude)
            for item in value
        ]
    if isinstance(value, float) and value.is_integer() and min_magnitude <= abs(value) < 2**53:
        return int(value)
    return value


class UserArguments(OpenSettings):
    """Values for the arguments of your functions, by name. Each may be swept."""

    @model_validator(mode="before")
    @classmethod
    def _coerce_counts(cls, raw_arguments: Any) -> Any:
        return (
            {k: _coerce_levels(v) for k, v in raw_arguments.items()}
            if isinstance(raw_arguments, dict)
            else raw_arguments
        )


def _coerce_levels(value: Any) -> Any:
    """Expand `value` if it is a range, and convert its counts to int."""
    if not (isinstance(value, dict) and isinstance(value.get("from"), int | float)):
        return _coerce_counts_to_int(value)
    try:
        levels = expand_range(value, is_integer=False)
    except ValueError:
        return value  # `Sweep` reports the error at the correct key
    is_integer = isinstance(_coerce_counts_to_int(value["from"]), int) and not any(
        v % 1 for v in levels
    )
    return _coerce_counts_to_int(levels, 0 if is_integer else 1000)


class UserMethod(UserArguments):
    """A method's settings, which are passed to its function by name."""

    code: str | None = define_setting(
        None, "Its own `file.py` or `file.R`; add `:name` for a function of another name."
    )


class UserMethods(MethodTable):
    """Functions of your code, by name."""

    model_config = OpenSettings.model_config
    __pydantic_extra__: dict[str, UserMethod]


class UserStep(UserMethod):
    """A step's settings, which are passed to its function by name."""


def _normalise_steps(raw_steps: Any) -> Any:
    return normalise_named_settings(raw_steps, "step")


UserSteps = Annotated[
    dict[str, UserStep], BeforeValidator(_normalise_steps, json_schema_input_type=Any)
]


def _describe_functions(functions: Mapping[str, UserMethod]) -> dict[str, Any]:
    return {
        name: {"code": function.code, "settings": sorted(function.model_extra or {})}
        for name, function in functions.items()
    }


def _iter_formulas(value: Any) -> Iterator[str]:
    """Yield the strings in `value` that may refer to user functions, such as "y ~ f(x)"."""
    if isinstance(value, str):
        yield from [value] if "~" in value else []
    elif isinstance(value, dict | list | Sweep):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_formulas(item)


class Custom(ComparisonStudy):
    """Your own data-generating mechanism and methods, as plain Python functions."""

    unseeded_settings: ClassVar[frozenset[str]] = SUMMARY_SETTINGS.union(
        ["code", "factors", "inputs", "fixed_data", "batch", "block"]
    )

    scenario_parent = "factors"

    kind: Literal["custom"]
    code: str = define_setting(
        "study.py", "The file with generate, truth, theory and the methods. It is run."
    )
    factors: UserArguments = define_setting({}, "The arguments of the data-generating mechanism.")
    methods: UserMethods | None = define_setting(
        None, "The functions to compare; by default every public one that takes `data`."
    )
    steps: UserSteps = define_setting(
        {}, "Functions that run once for each data set. A method takes a step's result by its name."
    )
    inputs: NameList = define_setting(
        [], "Files that compiled code reads unseen. An edit reruns the study."
    )
    fixed_data: bool = define_setting(False, "`generate` is meant to give the same data each time.")
    batch: bool = define_setting(False, "The functions take and return a whole block, as arrays.")
    block: Annotated[Count, Field(le=1_000_000)] | None = define_setting(
        None, f"With `batch`, the replications in a block; {DEFAULT_BATCH_SIZE:,} by default."
    )

    @classmethod
    def convert_scenario_value(cls, raw_value: Any) -> Any:
        """Return `raw_value` as the only level of a factor, so that a list is one vector."""
        value = coerce_user_arguments(raw_value)
        has_text = any(isinstance(item, str) for item in coerce_list(value))
        return [raw_value if has_text else _coerce_counts_to_int(value)]

    def get_source_spec(self) -> dict[str, Any]:
        """Return the specification for `load_source`. Raise `SettingsError` on conflicts."""
        factors: dict[str, KeyPath] = {n: ("factors", n) for n in self.factors.model_extra or {}}
        methods: dict[str, UserMethod] = (self.methods and self.methods.model_extra) or {}
        if issues := list(self._find_conflicts(factors, methods)):
            raise SettingsError(*issues)
        scenario_factors = [variant.study.factors.model_extra for variant in self.scenarios]
        argument_sets = [
            arguments_model.model_extra
            for arguments_model in (self.factors, *methods.values(), *self.steps.values())
        ]
        return {
            "kind": self.kind,
            "code": self.code,
            "inputs": self.inputs,
            "measures": self.list_measure_candidates(),
            "batch": self.batch,
            "formulas": sorted(set(_iter_formulas(argument_sets))),
            "factors": factors,
            "partial": [n for n in factors if any(n not in names for names in scenario_factors)],
            "methods": _describe_functions(methods),
            "steps": _describe_functions(self.steps),
        }

    def resolve_levels(self, levels: dict[str, Any]) -> dict[str, Any]:
        """Omit `steps`, whose settings belong to the methods and not to the cell."""
        return {k: v for k, v in super().resolve_levels(levels).items() if k != "steps"}

    def _find_conflicts(
        self,
        factors: dict[str, KeyPath],
        methods: Mapping[str, UserMethod],
    ) -> Iterator[ConfigIssue]:
        """Yield an issue for each reserved or duplicate name."""
        injected_arguments = ("rng", "data", "size") if self.batch else ("rng", "data")
        yield from find_reserved_names(factors, injected_arguments)
        for name in self.steps:
            if name in (*factors, *injected_arguments):
                owner = (
                    "an argument that simstat fills" if name in injected_arguments else "a factor"
                )
                yield ConfigIssue(("steps", name), f"is also the name of {owner}. Rename the step.")
        functions = {("methods", name): method for name, method in methods.items()}
        functions |= {("steps", name): step for name, step in self.steps.items()}
        for function_path, settings in functions.items():
            for name in settings.model_extra or {}:
                key_path = (*function_path, name)
                if name in self.steps:
                    yield ConfigIssue(key_path, "is also a step. Rename one of the two.")
                elif name in factors:
                    yield ConfigIssue(key_path, "is also a factor. Rename one of the two.")
                elif name not in ("low", "high"):  # these are prefixed with the method's name
                    yield from find_reserved_names({name: key_path}, injected_arguments)
        yield from self._find_unquoted_literals(factors)

    def _find_unquoted_literals(self, factors: Mapping[str, KeyPath]) -> Iterator[ConfigIssue]:
        """Yield an issue for each None or boolean level that the code uses as a string.

        YAML parses the first level of [null, shift] as None, which never equals "null".
        """
        code = Path(self.code).read_bytes() if Path(self.code).is_file() else b""
        for name, key_path in factors.items():
            levels = list((self.factors.model_extra or {})[name])
            for level in (level for level in levels if level is None or isinstance(level, bool)):
                literal = coerce_name(level)
                if re.search(f"[\"']{literal}[\"']".encode(), code) and str in map(type, levels):
                    message = f"{literal} reaches your code as {level}, but the code has the word"
                    yield ConfigIssue(key_path, f'{message}. Write it in quotes here: "{literal}".')

    def select_cells(self, crossed_cells: list[Cell]) -> list[Cell]:
        """Return `crossed_cells` with their methods and the settings that depend on the code."""
        methods, facts = self._expand_methods(crossed_cells[0]), crossed_cells[0].facts
        measure_settings, cells = self.build_measure_settings(facts), []
        for cell in crossed_cells:
            generate = facts["functions"].get("generate")
            levels = hash_json(select_seed_arguments(generate, cell.settings["factors"]))
            settings = {**cell.settings, "levels": levels, **measure_settings}
            cells.append(replace(cell, settings=settings, methods=methods))
        self.validate_null_scenarios(cells)
        return cells

    def _expand_methods(self, cell: Cell) -> tuple[Method, ...]:
        """Return the methods of `cell`, or else the default ones, crossed with their steps."""
        sweeps = {name: step.model_extra or {} for name, step in self.steps.items()}
        levels = (
            level
            for method in cell.methods or map(Method, cell.facts["methods"])
            for level in attach_steps(method, sweeps, cell.facts["functions"])
        )
        if len(methods := tuple(islice(levels, MAX_METHODS + 1))) > MAX_METHODS:
            message = f"they cross to more than {MAX_METHODS:,} levels of methods. Sweep less."
            raise SettingsError(ConfigIssue(("steps",), message))
        return methods

    def estimate_cost(self, cell: Cell) -> CellCost:
        batch_size = (self.block or DEFAULT_BATCH_SIZE) if self.batch else None
        return CellCost(
            max(1, BLOCK_SIZE // batch_size) * batch_size if batch_size else BLOCK_SIZE,
            None,
            batch_size=batch_size,
        )


STUDIES = (Custom, Estimates)
