"""The functions that a user's module defines, and the arguments that each accepts."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

from simstat.usercode.loading import PICKLE_SUFFIX, R_SUFFIXES, list_functions

Function = Callable[..., Any]


@dataclass(frozen=True)
class Signature:
    """The keyword parameters of a function."""

    names: tuple[str, ...]
    required: tuple[str, ...]
    has_kwargs: bool  # accepts **kwargs

    def accepts_argument(self, name: str) -> bool:
        return self.has_kwargs or name in self.names

    def select_names(self, names: Collection[str]) -> tuple[str, ...]:
        """Return the parameters that are among `names`. **kwargs matches none."""
        return tuple(name for name in self.names if name in names)

    def select_arguments(self, available_arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Return the items of `available_arguments` that the function accepts."""
        return {
            name: value
            for name, value in available_arguments.items()
            if self.accepts_argument(name)
        }


@cache
def inspect_signature(function: Function) -> Signature:
    """Return the signature of `function`.

    Raise `ValueError` or `TypeError` if it cannot be called with keyword arguments.
    """
    parameters = inspect.signature(function).parameters.values()
    if any(p.kind is p.POSITIONAL_ONLY and p.default is p.empty for p in parameters):
        raise TypeError("positional-only argument")
    keyword_parameters = [
        p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    ]
    return Signature(
        tuple(p.name for p in keyword_parameters),
        tuple(p.name for p in keyword_parameters if p.default is p.empty),
        any(p.kind is p.VAR_KEYWORD for p in parameters),
    )


def is_per_replication(truth: Function) -> bool:
    """Return whether `truth` takes `data`, and so varies by replication."""
    return "data" in inspect_signature(truth).names


def list_defined_functions(module: ModuleType) -> dict[str, Function]:
    """Return the functions that `module` defines, excluding imported ones.

    A module pickled from a notebook contains only the user's functions, so all are returned.
    """
    if (module.__file__ or "").endswith(R_SUFFIXES):
        return list_functions(module)
    candidates, is_pickled = (
        list_functions(module).items(),
        (module.__file__ or "").endswith(PICKLE_SUFFIX),
    )
    return {
        name: function
        for name, function in candidates
        if inspect.isfunction(inspect.unwrap(function))
        and (is_pickled or function.__module__ == module.__name__)
    }


def get_parameter_names(function: Function) -> Collection[str]:
    return inspect.signature(function).parameters.keys()
