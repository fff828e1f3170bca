"""The factors and settings that identify a function's random stream and its cached calls.

Only arguments that the function accepts and that differ from their defaults count, so
turning a default into a factor preserves the random numbers.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from simstat.core.cell import Cell, Method, list_steps

TRUTH_METHOD = Method("truth")  # if `truth` takes `data`, it is called like a method


class FunctionInterface(NamedTuple):
    """The picklable description of a user function that planning uses."""

    name: str
    parameter_names: tuple[str, ...] | None  # None with **kwargs
    defaults: Mapping[str, Any]  # only those that a config can express
    steps: tuple[str, ...] = ()  # the parameters that name shared steps


def resolve_function_location(name: str, code: str | None, main_file: str) -> tuple[str, str]:
    """Return the file and name of a function. `code` is `file.py`, `file.py:name` or None."""
    file, colon, function = (code or "").rpartition(":")
    # R names may have dots.
    has_function_name = (function.replace(".", "_") if colon else function).isidentifier()
    return (file or main_file, function) if has_function_name else (code or main_file, name)


def to_config_value(default: Any) -> Any:
    """Return `default` as a config would express it, or NotImplemented if none can."""
    if type(default) in (list, tuple):
        items = [to_config_value(item) for item in default]
        return NotImplemented if any(item is NotImplemented for item in items) else items
    return (
        default if default is None or type(default) in (bool, int, float, str) else NotImplemented
    )


def canonicalise_level(value: Any) -> Any:
    """Return `value` in canonical form, so that 1 and 1.0 get the same seed."""
    if isinstance(value, list):
        return [canonicalise_level(item) for item in value]
    if isinstance(value, dict):
        return {str(key): canonicalise_level(item) for key, item in value.items()}
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _select_non_default_arguments(
    function: FunctionInterface | None, available_arguments: Mapping[str, Any], normalise: Any
) -> dict[str, Any]:
    """Return the normalised arguments that `function` accepts, other than defaults."""
    if function is None:
        return {}
    parameter_names = (
        available_arguments.keys() - {"scenario"}
        if function.parameter_names is None
        else function.parameter_names
    )
    accepted = {
        name: normalise(available_arguments[name])
        for name in parameter_names
        if name in available_arguments
    }
    defaults = {name: normalise(value) for name, value in function.defaults.items()}
    return {k: v for k, v in accepted.items() if k not in defaults or repr(v) != repr(defaults[k])}


def select_seed_arguments(
    function: FunctionInterface | None, available_arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the arguments that determine the random stream of `function`."""
    return _select_non_default_arguments(function, available_arguments, canonicalise_level)


def get_method_arguments(method: Method) -> dict[str, Any]:
    """Return the settings of `method` without `code`."""
    return {name: value for name, value in method.settings.items() if name != "code"}


def get_available_arguments(cell: Cell, method: Method) -> dict[str, Any]:
    """Return the factors of `cell` and the settings of `method`, by name."""
    return {**cell.settings["factors"], **get_method_arguments(method)}


def get_stream_name(cell: Cell, method: Method) -> object:
    """Return the stream name of `method`, from its function name and not its config name."""
    function = cell.facts["functions"][method.name]
    return function.name, select_seed_arguments(function, get_available_arguments(cell, method))


def get_call_inputs(cell: Cell, method: Method) -> object:
    """Return the inputs that identify the cached calls of `method` in `cell`.

    1 and 1.0 differ here, because code can distinguish them. The scenario's name is included
    if a function takes **kwargs.
    """
    inputs = _get_function_inputs(cell, method)
    steps = [(step.name, _get_function_inputs(cell, step)) for step in list_steps([method])]
    return (*inputs, *steps)


def _get_function_inputs(cell: Cell, method: Method) -> tuple[object, ...]:
    functions, available_arguments = cell.facts["functions"], get_available_arguments(cell, method)
    method_interface, generate_interface = functions.get(method.name), functions.get("generate")
    has_kwargs = any(
        interface and interface.parameter_names is None
        for interface in (method_interface, generate_interface)
    )
    return (
        _select_non_default_arguments(generate_interface, cell.settings["factors"], repr),
        method_interface and method_interface.name,
        _select_non_default_arguments(method_interface, available_arguments, repr),
        available_arguments.get("scenario") if has_kwargs else None,
    )
