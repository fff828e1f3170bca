"""Conversion of the return values of user functions to arrays by estimand and field."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from math import nan
from typing import Any

import numpy as np

from simstat.core.cell import Array
from simstat.core.values import ArraysByPath, InvalidReturnError
from simstat.inference.estimates import BROOM_FIELDS, FIELDS
from simstat.usercode.runtime.function_runner import SCALAR_TYPES, to_float_array

EstimandFields = dict[str | None, dict[str, Array]]  # by estimand and field
_PER_REPLICATION_FIELDS = ("estimate", "lower", "upper", "p")


def normalise_result(
    value: Any,
    get_estimands: Callable[[], Sequence[str] | None],
    size: int | None,
    report_dropped: Callable[[str], None] | None = None,
) -> Any:
    """Return `value` as a number or as nested dicts of numbers, sharing no memory with it.

    A vector is matched in order with `get_estimands()`; if that is None, its items are
    numbered from 1. With `size`, each number may be an array of that many replications. An
    extra key whose value is neither numeric nor a string is passed to `report_dropped`, or
    raises `InvalidReturnError` if there is no such callback.
    """
    if type(value) in SCALAR_TYPES or (type(value) is int and abs(value) < 2**1023):
        return value
    if value is None or type(value).__name__ == "NAType":  # pandas.NA
        return nan
    if (mapping := _coerce_mapping(value, size)) is not None:
        normalised = {}
        for key, item in _name_positions(mapping, get_estimands):
            try:
                normalised[str(key)] = (
                    item
                    if type(item) in SCALAR_TYPES
                    else normalise_result(item, get_estimands, size, report_dropped)
                )
            except InvalidReturnError as error:
                is_field = key in FIELDS or key in BROOM_FIELDS
                if is_field or isinstance(item, int) or str(key) in (get_estimands() or ()):
                    raise InvalidReturnError(f"'{key}' {error}") from None
                if isinstance(item, str):
                    continue
                if report_dropped is None:
                    raise InvalidReturnError(f"'{key}' {error}") from None
                report_dropped(f"'{key}' {error}")
        return normalised
    if isinstance(value, tuple):  # more likely (estimate, se) than two estimands
        raise InvalidReturnError("is of type tuple, not a number or a mapping of numbers")
    numbers = to_float_array(value)
    shape = () if size is None else (size,)
    if numbers.shape in (shape, ()):
        return numbers if numbers.ndim else float(numbers)
    if numbers.shape[:-1] == shape:
        names = (
            range(1, numbers.shape[-1] + 1) if (estimands := get_estimands()) is None else estimands
        )
        if len(names) == numbers.shape[-1]:
            return dict(zip(map(str, names), numbers.T, strict=True))
        if numbers.shape[-1] == 1:
            return numbers.T[0]
    expected = "a number" if size is None else f"one number for each of {size:,} replications"
    raise InvalidReturnError(f"has shape {numbers.shape}, not {expected}")


def _name_positions(
    mapping: Any, get_estimands: Callable[[], Sequence[str] | None]
) -> Iterable[tuple[Any, Any]]:
    """Return the items of `mapping`, with keys 0 to m − 1 replaced by the m estimands.

    Such keys are positions, as in a default pandas index, unless 0 is an estimand's name.
    """
    if 0 in mapping and "0" not in (estimands := get_estimands() or ()):
        items = dict(mapping.items())
        if items.keys() == set(range(len(estimands))):
            return ((name, items[index]) for index, name in enumerate(estimands))
    return mapping.items()


def _coerce_mapping(value: Any, size: int | None) -> Any:
    """Return `value` as an object with `items()`, or None if it is not mapping-like."""
    if type(value) is dict or isinstance(value, Mapping):
        return value
    if hasattr(value, "_asdict"):
        return value._asdict()
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if size is None and "term" in getattr(value, "columns", ()) and hasattr(value, "set_index"):
        return value.set_index("term")  # a pandas DataFrame in broom's layout
    # A pandas Series is indexed by estimand, except in a batch, where it is indexed by replication.
    is_labelled = hasattr(value, "items") and (size is None or getattr(value, "ndim", 2) > 1)
    return value if is_labelled else None


def validate_batch_result(
    values_by_path: ArraysByPath, get_estimands: Callable[[], Sequence[str] | None]
) -> None:
    """Raise `InvalidReturnError` if a per-replication field of a batch is a scalar.

    `se` and `df` may be constants, but a scalar estimate was reduced over all axes.
    """
    for path, values in _rename_broom_fields(values_by_path).items():
        if values.ndim or np.isnan(values):
            continue
        is_bare_estimate = not path or (
            len(path) == 1 and path[0] not in FIELDS and path[0] in (get_estimands() or ())
        )
        if (
            field := "estimate"
            if is_bare_estimate
            else next((key for key in path if key in _PER_REPLICATION_FIELDS), None)
        ):
            raise InvalidReturnError(f"has one {field} for the whole batch. Reduce along an axis")


def _rename_broom_fields(values_by_path: ArraysByPath) -> ArraysByPath:
    """Replace broom's names by those of the fields, unless the field is returned as well."""
    renamed = {}
    for path, values in values_by_path.items():
        field_path = tuple(BROOM_FIELDS.get(key, key) for key in path)
        renamed[path if field_path in values_by_path else field_path] = values
    return renamed


def group_by_estimand(values_by_path: ArraysByPath, estimands: Sequence[str]) -> EstimandFields:
    """Return `values_by_path` grouped by estimand and then by field.

    Both {estimand: {field: ...}} and {field: {estimand: ...}} are accepted.
    """
    values_by_path = _rename_broom_fields(values_by_path)
    outer_estimands = {
        *estimands,
        *(p[0] for p in values_by_path if p[1:] and p[1] in FIELDS and p[0] not in FIELDS),
    }
    inner_estimands = {
        *estimands,
        *(p[1] for p in values_by_path if p[1:] and p[0] in FIELDS and p[0] not in outer_estimands),
    }
    groups: EstimandFields = {}
    for path, values in values_by_path.items():
        estimand, field_path = None, path
        if path and path[0] in outer_estimands:
            estimand, field_path = path[0], path[1:]
        elif path[1:] and path[1] in inner_estimands:
            estimand, field_path = path[1], (path[0], *path[2:])
        estimand_fields, field = groups.setdefault(estimand, {}), ".".join(field_path) or "estimate"
        estimand_fields[field] = (
            np.where(np.isnan(values), estimand_fields[field], values)
            if field in estimand_fields
            else values
        )
    return _distribute_shared_fields(groups, estimands)


def _distribute_shared_fields(groups: EstimandFields, estimands: Sequence[str]) -> EstimandFields:
    """Copy the fields returned without an estimand, such as `df`, to every estimand."""
    shared_fields = groups.get(None, {})
    if len(groups) > 1 and "estimate" not in shared_fields:
        return {
            name: shared_fields | estimand_fields
            for name, estimand_fields in groups.items()
            if name is not None
        }
    if list(groups) == [None] and len(estimands) == 1:
        return {estimands[0]: shared_fields}
    if (
        list(groups) == [None]
        and estimands
        and not np.isnan(shared_fields.get("estimate", nan)).all()
    ):
        raise InvalidReturnError(f"has one estimate, but the estimands are {', '.join(estimands)}")
    return groups or {None: {}}


def mask_missing_results(estimand_fields: Mapping[str, Array], size: int) -> tuple[Array, str]:
    """Return the mask of replications without a result, and the name of what is missing."""
    if "estimate" in estimand_fields:
        return np.broadcast_to(~np.isfinite(estimand_fields["estimate"]), size), "estimate"
    primary_values = [
        estimand_fields[field] for field in _PER_REPLICATION_FIELDS if field in estimand_fields
    ] or estimand_fields.values()
    is_missing = np.ones(size, dtype=bool)
    for values in primary_values:
        is_missing &= np.isnan(values)
    return is_missing, "result"


def iter_invalid_results(estimand_fields: Mapping[str, Array]) -> Iterator[tuple[str, Array]]:
    """Yield each validity error, with the mask of the replications that have it."""
    if "lower" in estimand_fields and "upper" in estimand_fields:
        yield "lower is above upper", estimand_fields["lower"] > estimand_fields["upper"]
    if "se" in estimand_fields:
        yield "se is negative", estimand_fields["se"] < 0
    if "df" in estimand_fields:
        yield "df is not positive", estimand_fields["df"] <= 0
    if "p" in estimand_fields:
        yield "p is outside [0, 1]", (estimand_fields["p"] < 0) | (estimand_fields["p"] > 1)
