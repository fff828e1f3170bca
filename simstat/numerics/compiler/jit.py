"""Numba compilation, with a disk cache keyed by the processor and by all source dependencies."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from simstat.core.hashing import hash_file, hash_json
from simstat.core.source_imports import find_module_file, iter_imports
from simstat.core.user_cache import ensure_user_cache, is_usable_directory


class _FastLoadingCache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load cached code without importing Numba's compiler.

        That import takes longer than a small study. Cached code needs only the runtime,
        and a compilation imports the rest itself.
        """
        rtsys.initialize(context)
        return self._load_overload(signature, context)

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(OSError):  # on a full disk, the next process compiles the function again
            super().save_overload(signature, data)


def jit[F: Callable[..., Any]](**options: Any) -> Callable[[F], F]:
    """Return a cached `numba.njit` decorator, with IEEE division and no C wrapper."""

    def compile_lazily(function: F) -> F:
        # Numba detects edits to the function's file, but not to the files of its callees.
        source_hash = _hash_sources(Path(function.__code__.co_filename))
        previous_directory = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(
            _get_cache_root(previous_directory) / _get_processor_id() / source_hash
        )
        try:
            function_cache = _FastLoadingCache(function)
        finally:
            numba.config.CACHE_DIR = previous_directory
        defaults = {"error_model": "numpy", "no_cfunc_wrapper": True}
        compiled = numba.njit(**defaults | options)(function)
        compiled._cache = function_cache
        return compiled

    return compile_lazily


@cache
def _get_cache_root(configured: str) -> Path:
    """Given an unwritable directory, Numba would fall back to one that is not keyed by source."""
    if configured and is_usable_directory(Path(configured)):
        return Path(configured)
    return ensure_user_cache()


@cache
def _get_processor_id() -> str:
    """Return the name of the cache directory for this processor type.

    Numba numbers a function's overloads without a lock, so in a shared directory, nodes of
    two types that compile concurrently could load each other's machine code.
    """
    name = numba.config.CPU_NAME or binding.get_host_cpu_name()
    features = numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
    return f"{name}-{hash_json(features)[:8]}"


@cache
def _hash_sources(path: Path) -> str:
    """Hash the module at `path` and its transitive imports from `simstat.numerics`."""
    modules = (module for module, _ in iter_imports(path) if module.startswith("simstat.numerics."))
    return hash_json(hash_file(path), [_hash_sources(find_module_file(name)) for name in modules])
