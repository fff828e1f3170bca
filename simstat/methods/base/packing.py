"""Packing of a user model's results, for one level and data set, into one flat array."""

from collections.abc import Callable, Collection, Mapping, Sequence
from math import prod

import numpy as np

from simstat.core.cell import Array, Method, MethodGroup, RowKey
from simstat.core.rows import Row
from simstat.core.values import WARNING_PREFIX, CallResults

PartShapes = Mapping[str, tuple[int, ...]]  # the shape of each part of the packed array

NOT_FINITE_REASON = "a prediction was not finite"


def pack_results(parts: Mapping[str, Array], layout: PartShapes) -> Array:
    """Flatten and concatenate `parts` in the order of `layout`. A missing part is NaN."""
    arrays = (parts.get(name, np.full(shape, np.nan)) for name, shape in layout.items())
    return np.concatenate([np.ravel(part) for part in arrays])


def unpack_results(
    method_group: MethodGroup, get_call_results: Callable[[Method], CallResults], layout: PartShapes
) -> dict[str, Array]:
    """Invert `pack_results` for each method. Each part has the shape (R, L, *shape)."""
    sizes = [prod(shape) for shape in layout.values()]
    packed = np.stack(
        [get_call_results(method).to_array(sum(sizes)) for method in method_group], axis=1
    )
    parts = zip(layout.items(), np.split(packed, np.cumsum(sizes)[:-1], axis=2), strict=True)
    return {name: part.reshape(*packed.shape[:2], *shape) for (name, shape), part in parts}


def collect_failure_masks(
    keys: Sequence[RowKey],
    method_group: MethodGroup,
    get_call_results: Callable[[Method], CallResults],
    failed: Array,
) -> list[tuple[RowKey, Mapping[str, Array]]]:
    """Return `BlockValues.failures` for the user models of `method_group`.

    These are the exceptions and warnings of the calls, and the entries of `failed` (R, L)
    whose call raised no exception.
    """
    failure_masks: list[tuple[RowKey, Mapping[str, Array]]] = []
    for key, method, is_failed in zip(keys, method_group, failed.T, strict=True):
        reasons = get_call_results(method).build_failure_masks()
        exception_masks = [
            mask for reason, mask in reasons.items() if not reason.startswith(WARNING_PREFIX)
        ]
        failure_masks.append(
            (key, {**reasons, NOT_FINITE_REASON: is_failed & ~np.any(exception_masks, axis=0)})
        )
    return failure_masks


def find_nonlinear_methods(
    rows: Sequence[Row], coefficient_measure: str, general_measure: str
) -> Collection[str]:
    """Return the names of the methods that have a fit without coefficients.

    Such a method has more failures in `coefficient_measure` than in `general_measure`.
    """
    excess_failures: dict[str, int] = {}
    for row in rows:
        if row.reference is None and row.measure in (coefficient_measure, general_measure):
            sign = 1 if row.measure == coefficient_measure else -1
            excess_failures[row.key["method"]] = (
                excess_failures.get(row.key["method"], 0) + sign * row.failures
            )
    return {method for method, count in excess_failures.items() if count > 0}


def involves_methods(row: Row, methods: Collection[str]) -> bool:
    """Return whether the method of `row`, or its reference, is in `methods`."""
    return any(key and key["method"] in methods for key in (row.key, row.reference))
