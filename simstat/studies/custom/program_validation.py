"""Validation of the names and arguments of user functions against the config."""

import inspect
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from graphlib import CycleError
from itertools import chain
from types import ModuleType
from typing import Any

from simstat.core.errors import ConfigIssue, KeyPath, suggest_names
from simstat.core.scenario import MissingSettingIssue
from simstat.studies.custom.signatures import (
    Function,
    get_parameter_names,
    inspect_signature,
    is_per_replication,
    list_defined_functions,
)
from simstat.studies.custom.steps import StepGraph, list_upstream_steps
from simstat.usercode.libraries import is_user_file
from simstat.usercode.loading import list_functions

ROLES = ("generate", "truth", "theory")
SCENARIO_FACTOR = "scenario"  # a factor that no function needs to take


@dataclass
class ProgramValidator:
    """Validates the functions of a study against its factors, settings and steps."""

    spec: Mapping[str, Any]
    modules: Mapping[str, ModuleType]
    locations: Mapping[str, tuple[str, str]]  # the file and function of each method
    step_locations: Mapping[str, tuple[str, str]]

    def iter_issues(self) -> Iterator[ConfigIssue]:
        main_file, used_arguments = self.spec["code"], set[str]()
        if not self.locations:
            yield ConfigIssue(
                ("methods",), f"{main_file} has no method: write a function that takes `data`."
            )
        for role, function, key_path, extra_arguments in self._iter_roles():
            yield from self._validate_arguments(
                role, function, key_path, extra_arguments, used_arguments
            )
        graph = self._build_step_graph()
        if issues := list(self._validate_steps(graph)):
            yield from issues
            return
        for name, (file, function_name) in {**self.step_locations, **self.locations}.items():
            key_path, module_functions = (
                self._get_key_path(name),
                list_functions(self.modules[file]),
            )
            if function_name not in module_functions or name in ROLES:
                hint = suggest_names(
                    function_name, list_defined_functions(self.modules[file]).keys() - set(ROLES)
                )
                noun = "method" if name in self.locations else "step"
                yield ConfigIssue(
                    key_path, f"{file} has no {noun} '{function_name}'. {hint}".strip()
                )
                continue
            owners = [*list_upstream_steps(name, graph), name]
            yield from self._find_repeated_settings(owners)
            settings = [setting for owner in owners for setting in self._get_settings(owner)]
            yield from self._validate_arguments(
                function_name,
                module_functions[function_name],
                key_path,
                ["rng", "data", *settings, *self.step_locations],
                used_arguments,
                self._get_settings(name),
            )
        yield from self._find_unused_names(used_arguments, graph)

    def _get_key_path(self, name: str) -> tuple[str, str]:
        return "steps" if name in self.step_locations else "methods", name

    def _get_settings(self, name: str) -> list[str]:
        return self.spec[self._get_key_path(name)[0]].get(name, {}).get("settings", [])

    def _build_step_graph(self) -> StepGraph:
        """Return the steps that each method and step takes. An invalid function takes none."""
        graph: dict[str, tuple[str, ...]] = {}
        for name, (file, function_name) in {**self.step_locations, **self.locations}.items():
            graph[name] = ()
            with suppress(KeyError, TypeError, ValueError):
                function = list_functions(self.modules[file])[function_name]
                graph[name] = inspect_signature(function).select_names(self.step_locations)
        return graph

    def _validate_steps(self, graph: StepGraph) -> Iterator[ConfigIssue]:
        for name in self.step_locations:
            if name in (*ROLES, *self.locations):
                owner = "a function that simstat calls" if name in ROLES else "a method"
                yield ConfigIssue(("steps", name), f"is also the name of {owner}. Rename the step.")
                return
            try:
                list_upstream_steps(name, graph)
            except CycleError as error:
                cycle = " takes ".join(reversed(error.args[1]))
                yield ConfigIssue(("steps", name), f"the steps form a cycle: {cycle}.")
                return

    def _find_repeated_settings(self, owners: list[str]) -> Iterator[ConfigIssue]:
        """Yield an issue for each setting of two of `owners`: a function, after its steps."""
        owner_by_setting: dict[str, str] = {}
        for owner in owners:
            for setting in self._get_settings(owner):
                if (first := owner_by_setting.setdefault(setting, owner)) != owner:
                    yield ConfigIssue(
                        (*self._get_key_path(owner), setting),
                        f"is also a setting of the step {first}, which {owners[-1]} uses. "
                        "Rename one of the two.",
                    )

    def _iter_roles(self) -> Iterator[tuple[str, Any, KeyPath, list[str]]]:
        """Yield each defined role with its function, key path and extra arguments."""
        settings = [
            s for name in (*self.locations, *self.step_locations) for s in self._get_settings(name)
        ]
        arguments_by_role = (["rng"], ["rng", "data"], ["method", "measure", "estimand", *settings])
        for role, extra_arguments in zip(ROLES, arguments_by_role, strict=True):
            if hasattr(self.modules[self.spec["code"]], role):
                yield (
                    role,
                    getattr(self.modules[self.spec["code"]], role),
                    ("code",),
                    extra_arguments,
                )

    def _validate_arguments(
        self,
        name: str,
        function: Any,
        key_path: KeyPath,
        extra_arguments: list[str],
        used_arguments: set[str],
        settings: Collection[str] = (),
    ) -> Iterator[ConfigIssue]:
        """Yield the argument issues of `function`, and update `used_arguments`."""
        try:
            function_signature = inspect_signature(function)
        except TypeError, ValueError:
            yield ConfigIssue(
                key_path, f"'{name}' must be a function whose arguments can be named."
            )
            return
        factors = self.spec["factors"]
        is_per_cell = name == "theory" or (name == "truth" and not is_per_replication(function))
        is_batched = self.spec["batch"] and not is_per_cell
        available_arguments = [*factors, *extra_arguments, *(["size"] if is_batched else [])]
        used_arguments.update(filter(function_signature.accepts_argument, available_arguments))
        description = f"{name}(){_format_source_location(function)}"
        for argument in function_signature.required:
            if argument not in available_arguments:
                hint = self._suggest_argument(argument, available_arguments, key_path)
                yield ConfigIssue(
                    key_path,
                    f"{description} takes '{argument}', which is no factor or setting. {hint}",
                )
            elif argument in self.spec["partial"]:
                yield MissingSettingIssue(
                    ("factors", argument), f"{description} needs '{argument}' in every scenario."
                )
        for setting in settings:
            if not function_signature.accepts_argument(setting):
                hint = suggest_names(
                    setting, [n for n in function_signature.names if n not in ("rng", "data")]
                )
                yield ConfigIssue(
                    (*key_path, setting), f"{description} takes no such argument. {hint}".strip()
                )
        if (
            self.spec["batch"]
            and name == "generate"
            and not function_signature.accepts_argument("size")
        ):
            yield ConfigIssue(
                ("batch",), f"{description} must take `size`, the replications in a block."
            )

    def _suggest_argument(self, argument: str, available: list[str], key_path: KeyPath) -> str:
        if argument == "size" and not self.spec["batch"]:
            return "Set `batch: true`."
        if argument in self.step_locations:
            return "Only methods and other steps can take a step."
        is_function = argument in list_defined_functions(self.modules[self.spec["code"]])
        if is_function and argument not in ROLES and key_path != ("code",):
            return f"To pass it the result of {argument}(), list that function under `steps`."
        return suggest_names(argument, available)

    def _find_unused_names(
        self, used_arguments: set[str], graph: StepGraph
    ) -> Iterator[ConfigIssue]:
        """Yield an issue for each unused factor or step, and each misspelt or missing role.

        A default argument or an optional role would otherwise hide these errors.
        """
        main_module = self.modules[self.spec["code"]]
        defined_functions = list_defined_functions(main_module)
        parameter_names = {
            name
            for function in defined_functions.values()
            for name in get_parameter_names(function)
        }
        for factor, key_path in self.spec["factors"].items():
            if factor not in (*used_arguments, *parameter_names, SCENARIO_FACTOR):
                hint = suggest_names(
                    factor, sorted(parameter_names - {"rng", "data", *self.spec["factors"]})
                )
                yield ConfigIssue(tuple(key_path), f"no function takes this factor. {hint}".strip())
        for step in self.step_locations:
            if step not in (*chain.from_iterable(graph.values()), *parameter_names):
                message = (
                    f"no method takes this step. Give one the argument `{step}`, or remove it."
                )
                yield ConfigIssue(("steps", step), message)
        unused_functions = [
            n for n in defined_functions if n not in (*ROLES, *graph) and not n.startswith("_")
        ]
        for role in (role for role in ROLES if not hasattr(main_module, role)):
            if close_matches := get_close_matches(role, unused_functions, n=1, cutoff=0.8):
                location = _format_source_location(defined_functions[close_matches[0]])
                yield ConfigIssue(
                    ("code",),
                    f"there is no {role}(), but {close_matches[0]}(){location}. Correct its "
                    "name, or if it is a helper start it with '_'.",
                )
            elif role == "generate" and "data" in used_arguments:
                yield ConfigIssue(
                    ("code",), f"{self.spec['code']} needs a generate() to make `data`."
                )


def _format_source_location(function: Function) -> str:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None or not is_user_file(code.co_filename):
        return ""
    return f" at {os.path.relpath(code.co_filename)}, line {code.co_firstlineno},"
