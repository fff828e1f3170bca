"""Writes a config that was passed as a mapping to a file, so that every command can read it.

Its functions and DataFrames are also written to files, and then treated like any other code
and data: jobs load them, and cache keys depend on their contents and not on their names.
"""

import hashlib
import io
import json
import os
import pickle
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from simstat.cache import store
from simstat.config import yaml_parser
from simstat.core.errors import ConfigError, KeyPath
from simstat.usercode.libraries import is_user_file

if TYPE_CHECKING:
    import pandas as pd

OBJECTS_DIRECTORY = store.CACHE_ROOT / "objects"


def write_config(config: Mapping[str, Any], path: Path) -> None:
    """Write `config` to `path` as YAML. Call it in the base directory of its relative paths."""
    text = yaml_parser.dump_yaml(_to_yaml_value(config, ()))
    with store.write_atomically(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def _to_yaml_value(value: Any, key_path: KeyPath) -> Any:
    key = key_path[-1] if key_path else ""
    if _is_dataframe(value) and key in ("data", "file", "scenarios"):
        file = _store_dataframe(value, key_path)
        return {"file": file} if key == "data" else file
    if callable(value):
        name = getattr(value, "__name__", "")
        name = name if name.isidentifier() else "function"
        return f"{_store_functions({name: value}, key_path)}:{name}"
    if key == "code" and isinstance(value, Mapping):
        return _store_functions(value, key_path)
    if hasattr(value, "tolist"):  # NumPy arrays and scalars
        value = value.tolist()
    if isinstance(value, Mapping):
        return {
            _to_yaml_value(k, key_path): _to_yaml_value(item, (*key_path, k))
            for k, item in value.items()
        }
    if isinstance(value, list | tuple | range):
        return [_to_yaml_value(item, (*key_path, index)) for index, item in enumerate(value)]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, int | float | str):
        return json.loads(json.dumps(value))  # YAML needs the built-in type, not a subclass
    raise _build_config_error(
        key_path,
        "a config holds numbers, text, lists, mappings, functions and, under 'data' or "
        f"'scenarios', a DataFrame; not this {type(value).__name__}.",
    )


def _is_dataframe(value: Any) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def _store_dataframe(frame: pd.DataFrame, key_path: KeyPath) -> str:
    """Store `frame` as Parquet and return the path. Only named index levels become columns."""
    index_names = [name for name in frame.index.names if name is not None and name not in frame]
    stream = io.BytesIO()
    try:
        frame = frame.reset_index(index_names) if index_names else frame
        frame = frame.rename(columns=str)
        # Parquet keeps the order of categories only where they are strings.
        for index, (_, column) in enumerate(list(frame.items())):
            if column.dtype == "category":
                frame.isetitem(index, column.cat.rename_categories(str))
        frame.to_parquet(stream, index=False)
    except (ValueError, TypeError, NotImplementedError) as error:
        message = f"each column needs its own name, and values of one type ({error})."
        raise _build_config_error(key_path, message) from None
    return _store_object("DataFrame.parquet", stream.getvalue())


def _store_functions(functions: Mapping[str, Callable[..., Any]], key_path: KeyPath) -> str:
    import cloudpickle

    if non_callables := [name for name, function in functions.items() if not callable(function)]:
        raise _build_config_error(
            (*key_path, non_callables[0]), "needs a function: give its name, without calling it."
        )
    with ExitStack() as stack:
        registered = cloudpickle.list_registry_pickle_by_value()
        for module in {m for m in _iter_user_modules() if m.__name__ not in registered}:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return _store_object("functions.pkl", cloudpickle.dumps(dict(functions)))
        except (pickle.PicklingError, TypeError) as error:
            raise _build_config_error(
                key_path,
                f"a function uses an object that cannot be sent to another process ({error}). "
                "Make that object inside the function.",
            ) from None


def _iter_user_modules() -> Iterator[ModuleType]:
    """Yield the user modules, which are pickled by value so that jobs run the loaded code."""
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if str(file).endswith(".py") and module.__name__ == name and is_user_file(file):
            yield module


def _store_object(name: str, content: bytes) -> str:
    path = OBJECTS_DIRECTORY / hashlib.sha256(content).hexdigest()[:16] / name
    with store.write_atomically(path) as temporary:
        temporary.write_bytes(content)
    return path.as_posix()


def _build_config_error(key_path: KeyPath, message: str) -> ConfigError:
    return ConfigError(f"{'.'.join(key for key in key_path if isinstance(key, str))}: {message}")
