"""Loads the functions of a custom study, and describes them for planning."""

import glob
import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

from simstat import usercode
from simstat.core.errors import ConfigIssue, KeyPath, SettingsError, SimstatError, suggest_names
from simstat.core.hashing import hash_file, hash_json
from simstat.core.kind import Source
from simstat.studies.custom.arguments import (
    TRUTH_METHOD,
    FunctionInterface,
    resolve_function_location,
    to_config_value,
)
from simstat.studies.custom.program_validation import ROLES, ProgramValidator
from simstat.studies.custom.signatures import (
    Function,
    get_parameter_names,
    inspect_signature,
    is_per_replication,
    list_defined_functions,
)
from simstat.studies.custom.steps import list_upstream_steps
from simstat.usercode.loading import R_SUFFIXES


@dataclass(frozen=True)
class UserProgram:
    """The "file:function" references of a study's methods, roles and shared steps."""

    methods: Mapping[str, str]
    roles: Mapping[str, str]
    steps: Mapping[str, str]

    @property
    def references(self) -> dict[str, str]:
        return {**self.methods, **self.roles, **self.steps}

    def find_role_function(self, name: str) -> Function | None:
        """Return the function for the role `name`, or None if the code defines none."""
        return usercode.resolve_reference(self.roles[name]) if name in self.roles else None


def load_program(spec: Mapping[str, Any]) -> Source:
    """Import the user code and validate every name, so that a typo fails before any job."""
    main_file, inputs = spec["code"], {name: hash_file(name) for name in spec["inputs"]}
    locations, step_locations = (
        {
            name: resolve_function_location(name, f["code"], main_file)
            for name, f in spec[key].items()
        }
        for key in ("methods", "steps")
    )
    key_paths: dict[str, KeyPath] = {main_file: ("code",)}
    for name, (file, _) in (locations | step_locations).items():
        key_paths.setdefault(file, ("methods" if name in locations else "steps", name, "code"))
    file_issues = [
        ConfigIssue(
            key_path,
            f"there is no file '{file}'. {suggest_names(file, _list_sibling_files(file))}".strip(),
        )
        for file, key_path in (
            *key_paths.items(),
            *((f, ("inputs", i)) for i, f in enumerate(inputs)),
        )
        if not Path(file).is_file()
    ]
    if main_file.endswith(R_SUFFIXES):
        message = f"needs Python, for generate(). Give a method in R its own `code: {main_file}`."
        file_issues.append(ConfigIssue(("code",), message))
    if file_issues:
        raise SettingsError(*file_issues)
    modules = {file: usercode.load_module(file) for file in key_paths}
    locations = locations or {
        name: (main_file, name)
        for name in _list_default_methods(modules[main_file], step_locations)
        if (main_file, name) not in step_locations.values()
    }
    if issues := list(ProgramValidator(spec, modules, locations, step_locations).iter_issues()):
        raise SettingsError(*issues)
    program = UserProgram(
        {name: ":".join(location) for name, location in locations.items()},
        {role: f"{main_file}:{role}" for role in ROLES if hasattr(modules[main_file], role)},
        {name: ":".join(location) for name, location in step_locations.items()},
    )
    return _build_source(program, inputs, spec["formulas"], find_user_measures(spec["measures"]))


def find_user_measures(candidates: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return the facts on `candidates`, from `ComparisonStudy.list_measure_candidates`.

    `measures` has the reference of each candidate that is a user function. The others are
    built-in measures or returned keys. `measure_functions` names the functions of their files.
    """
    references, function_names = {}, set[str]()
    for name, candidate in candidates.items():
        file, is_required = candidate["file"], candidate["required"]
        if not (is_required or Path(file).is_file()):
            continue
        if not is_required:
            function_names.update(list_defined_functions(usercode.load_module(file)))
        reference = f"{file}:{candidate['name']}"
        try:
            signature = inspect_signature(usercode.resolve_reference(reference))
        except (SimstatError, TypeError, ValueError) as error:
            if is_required:
                raise SettingsError(ConfigIssue(("measures", name), str(error))) from None
        else:
            if is_required or "data" not in signature.required:  # else it is a method
                references[name] = reference
    return {"measures": references, "measure_functions": sorted(function_names)}


def _build_source(
    program: UserProgram,
    inputs: Mapping[str, str | None],
    formulas: list[str],
    measure_facts: Mapping[str, Any],
) -> Source:
    references = program.references
    functions_by_name = {
        name: usercode.resolve_reference(reference) for name, reference in references.items()
    }
    truth_varies = "truth" in functions_by_name and is_per_replication(functions_by_name["truth"])
    interfaces = {
        name: _describe_interface(
            references[name], function, () if name in ROLES else program.steps
        )
        for name, function in functions_by_name.items()
    }
    graph = {name: interface.steps for name, interface in interfaces.items()}
    facts = {
        "methods": list(program.methods),
        "about": {
            name: _extract_docstring_summary(function)
            for name, function in functions_by_name.items()
        },
        "functions": interfaces,
        "truth_varies": truth_varies,
        **measure_facts,
    }
    auxiliary_methods = (TRUTH_METHOD,) if truth_varies else ()
    data_references, scoring_references, summary_references = (
        [program.roles[r]] if r in program.roles else [] for r in ROLES
    )
    return usercode.attach_user_code(
        Source(
            program,
            inputs,
            hash_json(list(inputs.values())),
            facts,
            auxiliary_methods=auxiliary_methods,
        ),
        {
            name: references[name]
            for name in (*program.methods, *(m.name for m in auxiliary_methods))
        },
        data=data_references,
        scoring=scoring_references,
        conclusion=[*summary_references, *measure_facts["measures"].values()],
        formulas=formulas,
        steps=program.steps,
        step_names={name: list_upstream_steps(name, graph) for name in program.methods},
    )


def _describe_interface(
    reference: str, function: Function, step_names: Collection[str]
) -> FunctionInterface:
    function_signature, parameters = (
        inspect_signature(function),
        inspect.signature(function).parameters,
    )
    defaults = {name: to_config_value(parameter.default) for name, parameter in parameters.items()}
    return FunctionInterface(
        reference.rpartition(":")[2],
        None if function_signature.has_kwargs else function_signature.names,
        {name: value for name, value in defaults.items() if value is not NotImplemented},
        function_signature.select_names(step_names),
    )


def _list_sibling_files(file: str) -> list[str]:
    """Return the files with the same directory and suffix as `file`."""
    return sorted(map(str, Path(file).parent.glob(f"*{glob.escape(Path(file).suffix)}")))


def _extract_docstring_summary(function: Function) -> str:
    docstring = inspect.getdoc(function) if inspect.isfunction(inspect.unwrap(function)) else ""
    return " ".join((docstring or "").split("\n\n")[0].split())


def _list_default_methods(module: ModuleType, step_names: Collection[str]) -> list[str]:
    """Return the public functions of `module` that take `data` or a step, and have no role."""
    return [
        name
        for name, function in list_defined_functions(module).items()
        if name not in (*ROLES, *step_names)
        and not name.startswith("_")
        and not {"data", *step_names}.isdisjoint(get_parameter_names(function))
    ]
