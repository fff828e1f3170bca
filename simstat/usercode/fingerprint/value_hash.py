"""A structural hash of any Python value, which is identical in every process."""

import copyreg
import hashlib
import io
import logging
import sys
import threading
from functools import cached_property
from pathlib import Path, PurePath
from types import FunctionType, MappingProxyType, MethodType, ModuleType, NoneType
from typing import Any

import numpy as np

from simstat.usercode.libraries import is_user_file
from simstat.usercode.rng.streams import GENERATOR_TYPES

_SCALAR_TYPES = frozenset(
    {bool, int, float, complex, range, NoneType, type(...), type(NotImplemented)}
)
_IGNORED_TYPES = (logging.Logger, type(threading.Lock()), type(threading.RLock()))


def hash_repr(value: object) -> str:
    return hashlib.sha256(repr(value).encode(errors="replace")).hexdigest()[:32]


class ValueHasher:
    """Traverses values as pickle does, but sorts sets and ignores object identity."""

    def __init__(self) -> None:
        self.is_opaque = False  # some value could not be inspected
        self.generators: list[Any] = []
        self.output_streams: list[io.IOBase] = []
        self.strings: set[str] = set()
        self.wrappers: list[Any] = []  # the functions inside a library's cache or compiler
        self.has_memoisation = False  # a cache may hold data that were read at import
        self._memo: dict[int, tuple[Any, object]] = {}

    def hash_value(self, value: Any) -> str:
        """Return the hash of `value`. If it is nested too deeply, set `is_opaque`."""
        try:
            return hash_repr(self.encode_value(value))
        except RecursionError:
            self.is_opaque = True
            return ""

    def encode_value(self, value: Any) -> object:
        """Return a canonical form of `value`, whose repr is hashed."""
        if type(value) is np.ndarray and not value.dtype.hasobject:
            return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()
        if type(value) in _SCALAR_TYPES or isinstance(value, np.number | np.bool_):
            return repr(value)
        if type(value) is str or isinstance(value, PurePath):
            self.strings.add(text := str(value))
            return "text", text.replace(str(Path.cwd()), "") if text.startswith("/") else text
        if type(value) is bytes:
            return hashlib.sha256(value).digest()
        if id(value) not in self._memo:
            self._memo[id(value)] = value, "itself"
            self._memo[id(value)] = value, hash_repr(self._encode_compound(value))
        return self._memo[id(value)][1]

    def _encode_compound(self, value: Any) -> object:
        value_type = type(value)
        if value_type in (list, tuple):
            return value_type.__name__, [self.encode_value(item) for item in value]
        if value_type in (dict, MappingProxyType):
            items = ((k, v) for k, v in value.items() if not (type(k) is str and k == "__doc__"))
            return [(self.encode_value(k), self.encode_value(v)) for k, v in items]
        if value_type in (set, frozenset):
            return "set", sorted(self.hash_value(item) for item in value)
        if isinstance(value, ModuleType | FunctionType | type):
            return self.encode_definition(value)
        if value_type in (MethodType, staticmethod, classmethod):
            members = value.__func__, getattr(value, "__self__", None)
            return value_type.__name__, self.encode_value(members)
        if value_type is cached_property:
            self.wrappers.append(value.func)
            return self.encode_value(value.func)
        if value_type is property:
            return self.encode_value((value.fget, value.fset))
        if isinstance(value, io.IOBase) and (value.closed or value.writable()):
            self.output_streams += [] if value in (sys.stdout, sys.stderr) else [value]
            return value_type.__name__
        if isinstance(value, _IGNORED_TYPES):
            return value_type.__name__
        return self._encode_instance(value)

    def encode_definition(self, value: Any) -> object:
        """Encode a module, function or class. By default only its name counts."""
        return getattr(value, "__qualname__", None)

    def record_library(self, module_name: object) -> None:
        """Record the name of a module that a value comes from. By default do nothing."""

    def _encode_instance(self, value: Any) -> object:
        value_type = type(value)
        module = sys.modules.get(value_type.__module__)
        is_library_type = not is_user_file(getattr(module, "__file__", None))
        if module and is_library_type:
            # A library's module-level object, such as os.environ or NumPy's global state.
            for name, attribute in list(vars(module).items()):
                if attribute is value:
                    return self.encode_value(value_type), name
        if isinstance(value, GENERATOR_TYPES) and value_type.__name__ != "SystemRandom":
            self.generators.append(value)  # it is seeded before each use, so ignore its state
            return self.encode_value(value_type)
        if is_library_type and "__wrapped__" in getattr(value, "__dict__", ()):
            self.wrappers.append(value.__wrapped__)
            self.has_memoisation |= hasattr(value, "cache_info")
            options = [getattr(value, name, None) for name in ("targetoptions", "otypes")]
            return self.encode_value((value_type, value.__wrapped__, options))
        return self._encode_reduced(value)

    def _encode_reduced(self, value: Any) -> object:
        value_type = type(value)
        try:
            reducer = copyreg.dispatch_table.get(value_type)
            parts = reducer(value) if reducer else value.__reduce_ex__(4)
        except Exception:
            self.is_opaque = True
            return self.encode_value(value_type)
        if isinstance(parts, str):
            self.record_library(getattr(value, "__module__", None))
            return self.encode_value(value_type), getattr(value, "__module__", None), parts
        items = [list(part) for part in parts[3:5] if part is not None]
        return self.encode_value(value_type), self.encode_value(parts[:3]), self.encode_value(items)
