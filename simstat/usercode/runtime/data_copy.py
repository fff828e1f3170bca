"""Copies a data set for each method. `deepcopy` alone would cost more than the call loop."""

import copy
from dataclasses import is_dataclass
from functools import lru_cache
from types import NoneType, SimpleNamespace
from typing import Any

import numpy as np

_IMMUTABLE_TYPES = frozenset(
    {bool, int, float, complex, str, bytes, range, NoneType, np.bool_, np.int64, np.float64}
)
# A frozen SciPy distribution refers to NumPy's global state, and so must its copy.
_GLOBAL_STATE = np.random.mtrand._rand
_OBJECT_DTYPE = np.dtype(object)
_SHARED_COLUMNS = "simstat_shared"  # a key of the cache that the views of a pandas Index share


def copy_data(value: Any) -> Any:
    """Return a deep copy of `value`, with fast paths for common types."""
    value_type = type(value)
    if value_type is np.ndarray and not value.dtype.hasobject:
        return value.copy("K")
    if value_type in _IMMUTABLE_TYPES:
        return value
    if value_type.__name__ in ("DataFrame", "Series") and value_type.__module__.startswith(
        "pandas"
    ):
        return _copy_pandas_object(value)
    if value_type is tuple:
        return tuple([copy_data(item) for item in value])
    if value_type is dict:
        return {key: copy_data(item) for key, item in value.items()}
    if value_type is list:
        is_flat = _IMMUTABLE_TYPES.issuperset(map(type, value))
        return value.copy() if is_flat else [copy_data(item) for item in value]
    if isinstance(value, tuple) and hasattr(value_type, "_make"):
        return value_type._make([copy_data(item) for item in value])
    if value_type is SimpleNamespace:
        return SimpleNamespace(**copy_data(vars(value)))
    if is_dataclass(value_type) and value_type.__base__ is object and hasattr(value, "__dict__"):
        instance = object.__new__(value_type)
        vars(instance).update(copy_data(vars(value)))
        return instance
    memo: dict[int, Any] = {id(_GLOBAL_STATE): _GLOBAL_STATE}
    if value_type.__module__.startswith("statsmodels."):
        _copy_formula_data(getattr(getattr(value, "model", value), "data", None), memo)
    return copy.deepcopy(value, memo)


def _copy_formula_data(model_data: Any, memo: dict[int, Any]) -> None:
    """Add a copy of a statsmodels model's `model_data` to `memo`, sharing its parsed formula.

    `deepcopy` would evaluate the formula again, without the user's names such as `np`.
    """
    if (model_spec := getattr(model_data, "model_spec", None)) is not None:
        memo[id(model_spec)] = model_spec
        memo[id(model_data)] = copied = object.__new__(type(model_data))
        vars(copied).update(copy.deepcopy(vars(model_data), memo))


def _copy_pandas_object(value: Any) -> Any:
    """Copy the DataFrame or Series `value`, through pandas' block manager.

    `value.copy()` is slower, and shares the index and any objects in the cells.
    Copy-on-write is no faster than that, and `Series.array` bypasses it.
    """
    manager = value._mgr
    *column_axes, index = manager.axes
    axes = [*map(_copy_columns, column_axes), _copy_index(index)]
    if (
        column_axes
        and manager.is_consolidated()
        and not value._attrs
        and value._flags._allows_duplicate_labels
    ):
        copied = type(manager)(tuple([b.copy(deep=True) for b in manager.blocks]), axes, False)
        copied._blknos, copied._blklocs = manager.blknos.copy(), manager.blklocs.copy()
        result = value._from_mgr(copied, axes)
    else:
        result = value.copy()
        (copied := result._mgr).axes = axes
    for block in copied.blocks:
        values = block.values
        if values.dtype is _OBJECT_DTYPE and not _IMMUTABLE_TYPES.issuperset(
            map(type, values.flat)
        ):
            for position, item in np.ndenumerate(values):
                values[position] = copy_data(item)
    return result


def _copy_index(index: Any) -> Any:
    if type(index).__name__ == "RangeIndex":
        return index._simple_new(index._range, index._name)
    return index.copy(deep=True)


def _copy_columns(columns: Any) -> Any:
    """Copy a column index. Equal string labels are immutable, and share one hash table.

    Building that table for each data set would take as long as a fast method.
    """
    if (shared := columns._cache.get(_SHARED_COLUMNS)) is None:
        if type(columns._values).__name__ != "ArrowStringArray":
            return _copy_index(columns)
        shared = _create_shared_columns(columns.__class__, tuple(columns.tolist()), columns.dtype)
    result = shared._view()
    result._name = columns._name
    return result


@lru_cache(maxsize=32)
def _create_shared_columns(index_type: Any, labels: tuple[str, ...], dtype: Any) -> Any:
    columns = index_type(labels, dtype=dtype)
    columns._cache[_SHARED_COLUMNS] = columns
    return columns
