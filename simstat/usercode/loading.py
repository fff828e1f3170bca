"""Imports user files from source, with their sibling modules importable."""

import ast
import importlib
import importlib.util
import os
import pickle
import pkgutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from simstat.core.errors import SimstatError, suggest_names
from simstat.core.hashing import hash_file, hash_json
from simstat.usercode.error_locations import describe_error
from simstat.usercode.libraries import is_user_file
from simstat.usercode.r.functions import load_r_functions
from simstat.usercode.rng.streams import isolate_rng_state
from simstat.usercode.tracing.audit_hooks import TRACER

R_SUFFIXES = (".R", ".r")
PICKLE_SUFFIX = ".pkl"  # a pickled mapping of names to functions, from the Python API


@dataclass
class _LoadedCode:
    """The user code that this process has loaded."""

    project_directory: Path | None = None
    is_pinned: bool = False
    import_seconds: float = 0.0  # spent in the top-level code of the entry modules
    search_path: list[str] = field(default_factory=list)  # the directories of the entry modules
    entry_modules: dict[Path, ModuleType] = field(default_factory=dict)
    modules: dict[str, ModuleType] = field(default_factory=dict)  # by file
    sources: dict[str, bytes] = field(default_factory=dict)
    file_hashes: dict[str, str | None] = field(default_factory=dict)
    resolved: dict[str, Any] = field(default_factory=dict)  # by reference; reused only if pinned


LOADED_CODE = _LoadedCode()


class _LibraryLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with isolate_rng_state(use_fixed_seed=False):
            super().exec_module(module)


class _UserSourceLoader(SourceFileLoader):
    """Ignores .pyc files, whose check of size and whole seconds can miss a quick edit."""

    is_found_by_name = True  # False for a file that the config names

    def get_code(self, fullname: str) -> CodeType:
        LOADED_CODE.sources[self.path] = source = self.get_data(self.path)
        return self.source_to_code(source, self.path)

    def exec_module(self, module: ModuleType) -> None:
        with TRACER.suspend_tracing():
            LOADED_CODE.modules[self.path] = module
            LOADED_CODE.file_hashes[self.path] = hash_file(self.path)
        name = self.name if self.is_found_by_name else None
        with TRACER.trace_import(self.path, name), isolate_rng_state(use_fixed_seed=True):
            if self.path.endswith(PICKLE_SUFFIX):
                vars(module).update(pickle.loads(self.get_data(self.path)))
            elif self.path.endswith(R_SUFFIXES):
                vars(module).update(load_r_functions(self.path, keep_running=LOADED_CODE.is_pinned))
            else:
                super().exec_module(module)

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin and type(spec.loader) is SourceFileLoader:
            with TRACER.suspend_tracing():
                loader_class = _UserSourceLoader if is_user_file(spec.origin) else _LibraryLoader
            spec.loader = loader_class(name, spec.origin)
        return spec


def unload_modules(pin: bool = False) -> None:
    """Unload the user modules. With `pin`, those imported next stay loaded after an edit."""
    module_ids = set(map(id, LOADED_CODE.modules.values()))
    for name in [name for name, module in sys.modules.items() if id(module) in module_ids]:
        del sys.modules[name]
    sys.path[:] = [directory for directory in sys.path if directory not in LOADED_CODE.search_path]
    vars(LOADED_CODE).update(vars(_LoadedCode(Path.cwd(), pin)))
    TRACER.reset_records(Path.cwd())
    importlib.invalidate_caches()


def _prepare_import(directory: Path) -> None:
    if not LOADED_CODE.is_pinned:
        is_edited = any(
            hash_file(file) != expected_hash
            for file, expected_hash in LOADED_CODE.file_hashes.items()
        )
        if is_edited or LOADED_CODE.project_directory != Path.cwd():
            unload_modules()
    if str(directory) not in LOADED_CODE.search_path:
        sys.path.insert(len(LOADED_CODE.search_path), str(directory))
        LOADED_CODE.search_path.append(str(directory))
    if _UserSourceLoader not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _UserSourceLoader)


def load_module(path: str | Path) -> ModuleType:
    """Import the file `path`. It is imported again only if it or its imports were edited."""
    file = Path(
        LOADED_CODE.project_directory
        if LOADED_CODE.is_pinned and LOADED_CODE.project_directory
        else "",
        path,
    ).resolve()
    _prepare_import(Path.cwd() if file.suffix == PICKLE_SUFFIX else file.parent)
    if file not in LOADED_CODE.entry_modules:
        if not file.is_file():
            hint = suggest_names(file.name, sorted(path.name for path in file.parent.glob("*.py")))
            raise SimstatError(f"there is no file {os.path.relpath(file)}. {hint}".strip())
        LOADED_CODE.entry_modules[file] = LOADED_CODE.modules.get(str(file)) or _execute_file(file)
    return LOADED_CODE.entry_modules[file]


def _execute_file(file: Path) -> ModuleType:
    name = file.stem if file.suffix == ".py" else ""
    if name in sys.modules or name in sys.stdlib_module_names or not name.isidentifier():
        name = f"_user_{hash_json(str(file))}"
    loader = _UserSourceLoader(name, str(file))
    loader.is_found_by_name = False
    # The stub still requires load_module, which Python 3.15 removed.
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)  # type: ignore[arg-type]
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        with TRACER.enable_tracing():
            start_time, start_cpu_time = time.perf_counter(), time.process_time()
            loader.exec_module(module)
            seconds = time.perf_counter() - start_time - TRACER.finish_call()
            # A busy machine must not make the code count as slow, and so escape verification.
            LOADED_CODE.import_seconds += min(seconds, time.process_time() - start_cpu_time)
    except (Exception, SystemExit) as error:
        cause = describe_error(error)
        unload_modules(LOADED_CODE.is_pinned)
        raise SimstatError(f"{os.path.relpath(file)} fails on import. {cause}") from error
    return module


def get_reference_file(reference: str) -> str | None:
    """Return the file of a `file.py:name` reference, or None for an import path."""
    file = reference.rpartition(":")[0]
    return (
        file if file.endswith((".py", PICKLE_SUFFIX, *R_SUFFIXES)) or Path(file).is_file() else None
    )


def resolve_reference(reference: str) -> Any:
    """Return the object that `file.py:name` or an import path such as `sklearn.svm.SVR` names."""
    if not (LOADED_CODE.is_pinned and reference in LOADED_CODE.resolved):
        value = _import_reference(reference)
        LOADED_CODE.resolved[reference] = value
    return LOADED_CODE.resolved[reference]


def _import_reference(reference: str) -> Any:
    if file := get_reference_file(reference):
        callables, name = list_functions(load_module(file)), reference.rpartition(":")[2]
        if name not in callables:
            raise SimstatError(f"{file} has no function '{name}'. {suggest_names(name, callables)}")
        return callables[name]
    _prepare_import(Path.cwd())
    try:
        with TRACER.enable_tracing():
            return pkgutil.resolve_name(reference)
    except AttributeError as error:
        classes = [name for name in dir(error.obj) if name[:1].isupper()]
        raise SimstatError(
            f"cannot find {reference}. {suggest_names(error.name, classes)}"
        ) from error
    except Exception as error:
        raise SimstatError(
            f"cannot import {reference}. {describe_error(error)}. Check the path and install "
            "its package (scikit-learn for sklearn), or name your own code as file.py:name."
        ) from error


def list_functions(module: ModuleType) -> dict[str, Callable[..., Any]]:
    """Return the callables of `module` by name, except dunder names."""
    return {k: v for k, v in vars(module).items() if callable(v) and not k.startswith("__")}


def check_shadowed_modules() -> None:
    """Raise `SimstatError` if a module beside a user file is shadowed by one of its name."""
    for file in LOADED_CODE.entry_modules:
        for name in _iter_imported_names(LOADED_CODE.sources.get(str(file), b"")):
            sibling, imported = file.with_name(f"{name}.py"), sys.modules.get(name)
            origin = getattr(imported, "__file__", None)
            is_loaded = origin == str(sibling) or sibling in LOADED_CODE.entry_modules
            if imported and sibling.is_file() and not is_loaded:
                other = os.path.relpath(origin) if origin and is_user_file(origin) else name
                raise SimstatError(
                    f"{os.path.relpath(sibling)} is hidden by another module, {other}. Rename it."
                )


def _iter_imported_names(source: bytes) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Import(names=names):
                yield from (alias.name.partition(".")[0] for alias in names)
            case ast.ImportFrom(module=str(module), level=0):
                yield module.partition(".")[0]
