"""Hashes a user function's transitive dependencies: functions, constants and libraries.

Functions are hashed by their syntax trees and constants by value, so comments, formatting and
unrelated functions have no effect. Whatever cannot be inspected sets `is_opaque`.
"""

import ast
import dis
import inspect
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any

from simstat.core.kind import Dependency
from simstat.usercode.fingerprint import syntax
from simstat.usercode.fingerprint.value_hash import ValueHasher, hash_repr
from simstat.usercode.libraries import is_user_file
from simstat.usercode.loading import LOADED_CODE
from simstat.usercode.rng.streams import RandomStreams
from simstat.usercode.tracing.audit_hooks import TRACER
from simstat.usercode.tracing.dependency_state import find_library_dependencies

_DYNAMIC_LOOKUPS = {"globals", "exec", "modules", "__globals__", "f_globals", "getmembers"}
_GLOBAL_OPNAMES = {"LOAD_GLOBAL", "LOAD_NAME"}
_STORE_OPNAMES = {"STORE_GLOBAL", "STORE_ATTR", "STORE_SUBSCR", "STORE_DEREF"}
_MUTATING_METHODS = {"setdefault", "append", "extend", "update", "add"}
_IGNORED_CLASS_ATTRIBUTES = {
    "__module__", "__dict__", "__weakref__", "__firstlineno__", "__annotations__", "__orig_bases__",
    "__dataclass_fields__", "__dataclass_params__", "__slotnames__", "_abc_impl",
    "__annotate_func__", "__annotations_cache__",
}  # fmt: skip

Namespace = dict[str, Any]


class DependencyHasher(ValueHasher):
    """Hashes values together with the globals that their code refers to.

    `formulas` are strings from the config, such as "y ~ f(x)", which may name globals.
    """

    def __init__(self, formulas: Sequence[str] = ()) -> None:
        super().__init__()
        self.components: list[tuple[str, str]] = []  # (display name, hash)
        self.dependencies: dict[Dependency, None] = {}
        self.libraries: set[str] = set()  # by top-level module
        self.code_objects: list[CodeType] = []
        self.stateful_code: set[CodeType] = set()  # may retain what it reads between calls
        # Globals whose state a library hides, such as the signature in `njit("int64(float64)")`.
        self.wrapped_globals: list[tuple[Namespace, str]] = []
        self._formulas = list(formulas)
        self._visited_globals: set[tuple[int, str]] = set()
        self._pending: list[tuple[Namespace, str, Any]] = []

    def add_component(self, namespace: Namespace, name: str, value: Any) -> None:
        """Hash `value`, the global `name`, and every global that it transitively refers to."""
        self._pending.append((namespace, name, value))
        self._hash_pending()

    def add_statements(self, namespace: Namespace, statements: list[ast.stmt]) -> None:
        """Hash top-level `statements` and the globals that they refer to.

        They run only at import, so their generators and seeds play no part in a call.
        """
        generators, code_objects = list(self.generators), list(self.code_objects)
        tree = ast.Module(statements, [])
        display_name = f"the top-level code of {Path(namespace['__file__']).name}"
        self.components.append((display_name, hash_repr(ast.dump(tree))))
        self._follow_references(compile(tree, "<top level>", "exec", dont_inherit=True), namespace)
        self._hash_pending()
        self.generators, self.code_objects = generators, code_objects

    def _hash_pending(self) -> None:
        while self._pending:
            (namespace, name, value), wrapper_count = self._pending.pop(0), len(self.wrappers)
            display_name = f"{name}()" if inspect.isroutine(value) else name
            self.components.append((display_name, self.hash_value(value)))
            self.wrapped_globals += [(namespace, name)] * (len(self.wrappers) > wrapper_count)
        self.stateful_code |= {f.__code__ for f in self.wrappers if isinstance(f, FunctionType)}

    def create_streams(self, name: str) -> RandomStreams:
        code_names = {code_name for code in self.code_objects for code_name in code.co_names}
        return RandomStreams(name, self.generators, self.libraries, code_names)

    def record_library(self, module_name: object) -> None:
        if isinstance(module_name, str) and not _is_user_module(sys.modules.get(module_name)):
            self.libraries.add(module_name.partition(".")[0])
            self.dependencies |= dict.fromkeys(find_library_dependencies(module_name))

    def encode_definition(self, value: Any) -> object:
        if isinstance(value, ModuleType):
            if _is_user_module(value):
                return self._enqueue_namespace(vars(value))
            self.record_library(value.__name__)
            return value.__name__
        if isinstance(value, type):
            return self._encode_class(value)
        return self._encode_function(value)

    def _encode_class(self, cls: type) -> object:
        module = sys.modules.get(cls.__module__)
        if module and cls.__module__ != "__main__" and not _is_user_module(module):
            self.record_library(cls.__module__)
            files = (m.__code__.co_filename for m in vars(cls).values() if _is_user_function(m))
            if not any(file.endswith(".py") for file in files):
                return cls.__module__, cls.__qualname__
        members = {k: v for k, v in vars(cls).items() if k not in _IGNORED_CLASS_ATTRIBUTES}
        hashed_members = {k: v for k, v in members.items() if type(v).__name__ != "_tuplegetter"}
        return cls.__name__, self.encode_value(cls.__bases__), self.encode_value(hashed_members)

    def _encode_function(self, function: FunctionType) -> object:
        code, namespace = function.__code__, function.__globals__
        closure = [_get_cell_contents(cell) for cell in function.__closure__ or ()]
        bound_values = function.__defaults__, function.__kwdefaults__, closure, vars(function)
        if _is_user_function(function):
            self._follow_references(code, namespace)
            source = get_source(namespace) if namespace.get("__file__") == code.co_filename else b""
            tree = syntax.dump_functions(source).get((code.co_name, code.co_firstlineno))
            return tree or syntax.dump_bytecode(code), self.encode_value(bound_values)
        self.record_library(module_name := namespace.get("__name__"))
        if module_name == type(TRACER).__module__:  # its wrapper of a built-in function
            return function.__qualname__
        if _is_user_function(unwrapped := inspect.unwrap(function)):
            self.wrappers.append(unwrapped)
        elif "<locals>" not in function.__qualname__:
            return module_name, function.__qualname__
        return module_name, code.co_qualname, self.encode_value(bound_values)

    def _follow_references(self, code: CodeType, namespace: Namespace) -> None:
        """Enqueue the globals that `code` uses. Their order determines each generator's stream."""
        self.code_objects.append(code)
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        if _STORE_OPNAMES & {step.opname for step in steps} or _MUTATING_METHODS & {*code.co_names}:
            self.stateful_code.add(code)
        loads = {i: s.argval for i, s in enumerate(steps) if s.opname in _GLOBAL_OPNAMES}
        if _DYNAMIC_LOOKUPS & {*code.co_names} or "eval" in loads.values():
            self.components.append(("the list of globals", self._enqueue_namespace(namespace)))
        self.is_opaque |= "__subclasses__" in code.co_names
        constants = [step.argval for step in steps if step.opcode in dis.hasconst]
        for text in (*constants, *self._formulas):
            if isinstance(text, str) and ("~" in text or "@" in text):  # a formula or a query
                for name in re.findall(r"\w+", text):
                    self._enqueue_global(namespace, name)
        for index, step in enumerate(steps):
            if isinstance(step.argval, CodeType):
                self._follow_references(step.argval, namespace)
            elif step.opcode in dis.hasconst:
                self.encode_value(step.argval)  # collects `strings`
            elif index in loads:
                owner, name = namespace, step.argval
                for later in steps[index + 1 : index + 9]:  # `helpers.fit` depends only on `fit`
                    module = _read_global(owner, name) if later.opname == "LOAD_ATTR" else None
                    if not (_is_user_module(module) and later.argval in vars(module)):
                        break
                    owner, name = vars(module), later.argval
                self._enqueue_global(owner, name)

    def _enqueue_global(self, namespace: Namespace, name: str) -> None:
        if name in namespace and (id(namespace), name) not in self._visited_globals:
            self._visited_globals.add((id(namespace), name))
            if name == "__file__":
                self._pending.append((namespace, name, Path(namespace[name]).parent))
            elif not name.startswith("__"):
                self._pending.append((namespace, name, _read_global(namespace, name)))

    def _enqueue_namespace(self, namespace: Namespace) -> str:
        names = sorted(name for name in namespace if not name.startswith("__"))
        for name in names:
            self._enqueue_global(namespace, name)
        return hash_repr(names)


def get_source(namespace: Namespace) -> bytes:
    """Return the source from which the user module with `namespace` was imported, or b""."""
    module = LOADED_CODE.modules.get(file := namespace.get("__file__", ""))
    return LOADED_CODE.sources.get(file, b"") if module and vars(module) is namespace else b""


def _read_global(namespace: Namespace, name: str) -> Any:
    """Return the global `name`. A lazy import runs now, as a part of its module's import."""
    if isinstance(namespace.get(name), LazyImportType):
        file = namespace.get("__file__", "<unknown>")
        with TRACER.enable_tracing(), TRACER.trace_import(file), suppress(Exception, SystemExit):
            return eval(compile(name, file, "eval"), namespace)
    return namespace.get(name)


def _is_user_module(module: object) -> bool:
    if not isinstance(module, ModuleType):
        return False
    if (file := getattr(module, "__file__", None)) is None:  # a namespace package
        return any(is_user_file(str(directory)) for directory in getattr(module, "__path__", ()))
    return is_user_file(file) and not file.endswith((".so", ".pyd"))


def _is_user_function(function: Any) -> bool:
    return isinstance(function, FunctionType) and is_user_file(function.__code__.co_filename)


def _get_cell_contents(cell: Any) -> Any:
    with suppress(ValueError):  # the variable is unbound
        return cell.cell_contents
