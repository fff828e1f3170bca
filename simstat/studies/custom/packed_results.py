"""Storage of one call's results for many estimands as one array, not as one number per key.

The array's key holds the key paths of its items. This makes the cost of stacking, sending and
caching a call independent of the number of estimands, apart from copying.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from simstat.core.values import ArraysByPath
from simstat.usercode.runtime.function_runner import flatten_result

_MIN_PACKED_COUNT = 32
_ITEM_SEPARATOR, _KEY_SEPARATOR = "\x1e", "\x1f"  # ASCII's record and unit separators


def pack_result(result: Any, get_estimands: Callable[[], Sequence[str] | None]) -> Any:
    """Return the normalised `result` of one replication, with its long dicts packed.

    Only a dict of all `get_estimands()` is packed, or any if that is None. Keys that varied
    between calls would each take an array for all replications.
    """
    if type(result) is not dict:
        return result
    is_nested = dict in map(type, result.values())
    if len(result) < _MIN_PACKED_COUNT or get_estimands() not in (None, list(result)):
        return (
            {k: pack_result(v, get_estimands) for k, v in result.items()} if is_nested else result
        )
    if is_nested:
        result = {_KEY_SEPARATOR.join(path): v for path, v in flatten_result(result).items()}
    return {_ITEM_SEPARATOR + _ITEM_SEPARATOR.join(result): np.fromiter(result.values(), float)}


def unpack_arrays(values_by_path: ArraysByPath) -> ArraysByPath:
    """Return the stacked results of `pack_result` with one array (R,) for each key path."""
    unpacked: ArraysByPath = {}
    for path, values in values_by_path.items():
        items = [(path, values)]
        if values.ndim > 1:
            names = path[-1].split(_ITEM_SEPARATOR)[1:]
            paths = ((*path[:-1], *name.split(_KEY_SEPARATOR)) for name in names)
            items = list(zip(paths, values.T, strict=True))
        for item_path, column in items:
            earlier = unpacked.get(item_path)
            unpacked[item_path] = (
                column if earlier is None else np.where(np.isnan(column), earlier, column)
            )
    return unpacked
