"""Users' functions as methods of a built-in kind: `name: {code: file.py, argument: value}`."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from simstat import usercode
from simstat.core.cell import Method
from simstat.core.errors import ConfigIssue, SettingsError, SimstatError, suggest_names
from simstat.core.kind import Source
from simstat.usercode.loading import get_reference_file


@dataclass(frozen=True)
class FunctionInterface:
    """How a kind calls a user's function."""

    data_names: tuple[str, ...]  # of the leading positional arguments, for error messages
    reserved_keys: tuple[str, ...]  # the method's settings that are not passed to the function

    def attach_functions(self, source: Source | None, methods: Mapping[str, Any]) -> Source:
        """Validate `methods` and add their code to `source`. Raise `SettingsError` if invalid.

        `methods` maps each name to its `code` and the names of its `settings`.
        """
        references = {name: _get_reference(name, spec["code"]) for name, spec in methods.items()}
        issues = [
            issue
            for name, spec in methods.items()
            for issue in self._validate_function(name, references[name], spec["settings"])
        ]
        if issues:
            raise SettingsError(*issues)
        return usercode.attach_user_code(source, references)

    def bind_function(self, method: Method) -> Callable[[np.random.Generator], Callable[..., Any]]:
        """Bind the settings of `method` to its function, and return a function that binds `rng`."""
        function = usercode.resolve_reference(_get_reference(method.name, method.settings["code"]))
        arguments = {k: v for k, v in method.settings.items() if k not in self.reserved_keys}
        bound_function = partial(function, **arguments)
        if any(map(_is_rng_parameter, _inspect_parameters(function) or ())):
            return lambda rng: partial(bound_function, rng=rng)
        return lambda rng: bound_function

    def _validate_function(
        self, name: str, reference: str, setting_names: Sequence[str]
    ) -> Iterator[ConfigIssue]:
        key_path = ("methods", name)
        try:
            function = usercode.resolve_reference(reference)
        except SimstatError as error:
            yield ConfigIssue((*key_path, "code"), str(error))
            return
        if not callable(function):
            yield ConfigIssue((*key_path, "code"), f"{reference} is not a function.")
            return
        if (parameters := _inspect_parameters(function)) is None:
            return
        variadic_kinds = {p.kind for p in parameters} & {_VAR_POSITIONAL, _VAR_KEYWORD}
        named_parameters = [p for p in parameters if p.kind not in variadic_kinds]
        if len(named_parameters) < len(self.data_names) and _VAR_POSITIONAL not in variadic_kinds:
            message = f"{reference} must take the arguments ({', '.join(self.data_names)})."
            yield ConfigIssue((*key_path, "code"), message)
        other_parameters = named_parameters[len(self.data_names) :]
        accepted_names = [p.name for p in other_parameters if not _is_rng_parameter(p)]
        for key in setting_names:
            if key not in accepted_names and _VAR_KEYWORD not in variadic_kinds:
                hint = suggest_names(key, [*accepted_names, *self.reserved_keys])
                yield ConfigIssue((*key_path, key), f"{reference} has no such argument. {hint}")
        for key in (p.name for p in other_parameters if p.default is p.empty):
            if key in self.reserved_keys:
                yield ConfigIssue(key_path, f"'{key}' is a key of simstat's. Rename that argument.")
            elif key not in (*setting_names, "rng"):
                message = f"{reference} needs '{key}'. Give it as a setting here."
                yield ConfigIssue(key_path, message)


_VAR_POSITIONAL, _VAR_KEYWORD = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


def _get_reference(name: str, code: str) -> str:
    """Return the reference of a method's function: `code:name` if `code` is only a file."""
    return f"{code}:{name}" if get_reference_file(f"{code}:{name}") == code else code


def _inspect_parameters(function: Callable[..., Any]) -> list[inspect.Parameter] | None:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # a compiled function may have no signature
        return None


def _is_rng_parameter(parameter: inspect.Parameter) -> bool:
    """Return whether `parameter` takes a random number generator.

    The `rng` of scipy.stats.iqr is a percentile range, recognised by its sequence default.
    """
    return parameter.name == "rng" and not isinstance(parameter.default, tuple | list)
