"""Encodes Python values in R's binary serialisation, which R reads much faster than text."""

import struct
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from simstat.core.cell import Array

_SYMBOL, _PAIR, _TEXT, _LOGICAL, _INTEGER, _REAL, _STRINGS, _LIST = 1, 2, 9, 10, 13, 14, 16, 19
_COMPLEX, _RAW, _NULL, _NA = 15, 24, 254, -(2**31)
_NA_REAL_BITS = 0x7FF8_0000_0000_07A2  # the NaN that R reads as NA
_OBJECT, _ATTRIBUTES, _TAG, _UTF8 = 1 << 8, 1 << 9, 1 << 10, 1 << 15
_SCALARS = (bool, int, float, np.number, np.bool_)
_TEMPORAL_TYPES = (date, timedelta, np.datetime64)


def _pack_ints(*values: int) -> bytes:
    return struct.pack(f"={len(values)}i", *values)


@dataclass(frozen=True)
class RObject:
    """The result of a shared step in R."""

    serialised: bytes  # by R's `serialize`, for R functions
    description: Any  # for `step_results.convert_value`; None if no Python function needs it


def encode_request(
    name: str, arguments: Sequence[tuple[str, Any]], seed: Array, should_convert: bool | None = None
) -> bytes:
    """Return a length-prefixed call message. A positional argument has the name "".

    `should_convert` is None unless the function is a step.
    """
    parts = [
        _encode_strings([name]),
        _encode_list([v for _, v in arguments], [k for k, _ in arguments]),
    ]
    body = _encode_vector(
        _LIST, 4, b"".join([*parts, _encode_integers(seed), _encode_value(should_convert)])
    )
    message = b"B\n" + _pack_ints(2, 0x040000, 0x020300) + body  # format, writer, min reader
    return _pack_ints(len(message)) + message


def _encode_vector(
    type_code: int, length: int, body: bytes, attributes: Mapping[str, bytes] = {}
) -> bytes:
    flags = (
        type_code | (_ATTRIBUTES if attributes else 0) | (_OBJECT if "class" in attributes else 0)
    )
    pairs = [
        _pack_ints(_PAIR | _TAG, _SYMBOL) + _encode_string(k) + value
        for k, value in attributes.items()
    ]
    return b"".join([_pack_ints(flags, length), body, *pairs, _pack_ints(_NULL) if pairs else b""])


def _encode_string(text: object) -> bytes:
    if not isinstance(text, str):
        return _pack_ints(_TEXT, -1)  # NA
    encoded = text.encode()
    return _pack_ints(_TEXT | _UTF8, len(encoded)) + encoded


def _encode_strings(texts: Sequence[object], attributes: Mapping[str, bytes] = {}) -> bytes:
    return _encode_vector(_STRINGS, len(texts), b"".join(map(_encode_string, texts)), attributes)


def _encode_integers(values: Any, attributes: Mapping[str, bytes] = {}) -> bytes:
    return _encode_vector(_INTEGER, len(values), np.asarray(values, np.int32).tobytes(), attributes)


def _encode_list(
    values: Sequence[Any], names: Sequence[Any] = (), attributes: Mapping[str, bytes] = {}
) -> bytes:
    name_attribute = {"names": _encode_strings(list(map(str, names)))} if len(names) else {}
    return _encode_vector(
        _LIST, len(values), b"".join(map(_encode_value, values)), {**name_attribute, **attributes}
    )


def _encode_array(values: Array, attributes: Mapping[str, bytes] = {}) -> bytes:
    """Encode `values` as an R vector or array. Masked elements become NA.

    Integers become doubles, like R's literals, and so cannot overflow.
    """
    if values.ndim > 1:
        attributes = {**attributes, "dim": _encode_integers(values.shape)}
    mask = np.ma.getmaskarray(values).ravel("F") if hasattr(values, "mask") else None
    flat = np.asarray(values).ravel("F")
    match flat.dtype.kind:
        case "b":
            logicals = flat if mask is None else np.where(mask, _NA, flat.astype(np.int32))
            return _encode_vector(
                _LOGICAL, flat.size, logicals.astype(np.int32).tobytes(), attributes
            )
        case "i" | "u":
            _validate_integers(flat if mask is None else flat[~mask])
            return _encode_numbers(flat, mask, attributes)
        case "f" | "c":
            return _encode_numbers(flat, mask, attributes)
        case "M" | "m":
            return _encode_times(flat, mask, attributes)
        case "U" | "T" | "O":
            items = flat.tolist()
            if mask is not None:
                items = [None if masked else item for item, masked in zip(items, mask, strict=True)]
            if flat.dtype.kind == "O":
                return _encode_objects(items, attributes)
            return _encode_strings(items, attributes)
    raise TypeError(f"an array of {values.dtype} cannot be handed to R")


def _validate_integers(values: Array) -> None:
    """Raise `ValueError` if distinct `values` above 2**53 would be equal as doubles."""
    is_large = values.size and max(int(values.max()), -int(values.min())) > 2**53
    if is_large and len(np.unique(values.astype(float))) < len(np.unique(values)):
        raise ValueError("distinct integers above 2**53 would be equal in R. Pass them as strings")


def _encode_numbers(values: Array, mask: Array | None, attributes: Mapping[str, bytes]) -> bytes:
    is_complex = values.dtype.kind == "c"
    doubles = values.astype(complex if is_complex else float)
    if mask is not None:
        doubles.view(np.int64).reshape(-1, 2 if is_complex else 1)[mask] = _NA_REAL_BITS
    return _encode_vector(
        _COMPLEX if is_complex else _REAL, values.size, doubles.tobytes(), attributes
    )


def _encode_times(values: Array, mask: Array | None, attributes: Mapping[str, bytes]) -> bytes:
    """Encode as difftime, Date or POSIXct, in UTC unless `attributes` has a `tzone`."""
    mask = np.isnat(values) if mask is None else mask | np.isnat(values)
    if values.dtype.kind == "m":
        numbers = values / np.timedelta64(1, "s")
        type_attributes = {
            "class": _encode_strings(["difftime"]),
            "units": _encode_strings(["secs"]),
        }
    elif np.datetime_data(values.dtype)[0] in ("Y", "M", "W", "D"):
        numbers = values.astype("M8[D]").astype(np.int64)
        type_attributes = {"class": _encode_strings(["Date"])}
    else:
        numbers = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        type_attributes = {
            "class": _encode_strings(["POSIXct", "POSIXt"]),
            "tzone": _encode_strings(["UTC"]),
        }
    return _encode_numbers(numbers, mask, {**type_attributes, **attributes})


def _encode_time_zone(instant: datetime) -> Mapping[str, bytes]:
    """Encode the zone's IANA name, or else its offset as a POSIX TZ (west is positive)."""
    name = getattr(instant.tzinfo, "key", None) or getattr(instant.tzinfo, "zone", None)
    if not name and instant.utcoffset():
        offset = instant.strftime("%z")
        name = f"<{offset}>{'-' if offset[0] == '+' else '+'}{offset[1:3]}:{offset[3:5]}"
    return {"tzone": _encode_strings([name or "UTC"])}


def _is_missing(item: Any) -> bool:
    """Return whether `item` is None, NaN, NA or NaT, without importing pandas."""
    is_nan = isinstance(item, float | np.floating) and item != item
    return item is None or is_nan or type(item).__name__ in ("NAType", "NaTType")


def _encode_objects(items: Sequence[Any], attributes: Mapping[str, bytes]) -> bytes:
    """Encode an atomic vector if the non-missing `items` have one type, or else a list."""
    mask = np.array([_is_missing(item) for item in items], dtype=bool)
    present = [item for item, missing in zip(items, mask, strict=True) if not missing]

    def has_type(*types: Any) -> bool:
        return all(isinstance(item, types) for item in present)

    if has_type(str) and (present or not items):
        return _encode_strings(items, attributes)
    if has_type(bool, np.bool_):  # also if all are missing, since R's NA is logical
        values = np.array(present, bool)
    elif has_type(timedelta):
        values = np.array(present, "m8[us]")
    elif has_type(np.datetime64) or has_type(np.timedelta64):
        values = np.array(present)
    elif has_type(datetime):
        attributes = {**attributes, **_encode_time_zone(present[0])}
        in_utc = (item.astimezone(UTC) if item.tzinfo else item for item in present)
        values = np.array([item.replace(tzinfo=None) for item in in_utc], "M8[us]")
    elif has_type(date) and not any(isinstance(item, datetime) for item in present):
        values = np.array(present, "M8[D]")
    elif has_type(Real, Decimal):
        if has_type(int):
            _validate_integers(np.array(present, object))
        values = np.array(present, float)
    else:
        return _encode_list(items, (), attributes)
    filled = np.zeros(len(items), values.dtype)
    filled[~mask] = values
    return _encode_array(np.ma.array(filled, mask=mask), attributes)


def _encode_series(column: Any, attributes: Mapping[str, bytes] = {}) -> bytes:
    """Encode the pandas Series `column`."""
    if column.dtype.name == "category":
        codes, levels = column.cat.codes.to_numpy(np.int32), list(map(str, column.cat.categories))
        classes = ["ordered", "factor"] if column.cat.ordered else ["factor"]
        attributes = {
            **attributes,
            "levels": _encode_strings(levels),
            "class": _encode_strings(classes),
        }
        return _encode_integers(np.where(codes < 0, _NA, codes + 1), attributes)
    if isinstance(column.dtype, np.dtype):
        return _encode_array(column.to_numpy(), attributes)
    if column.dtype.type is str:
        return _encode_strings(column.tolist(), attributes)
    if dtype := {"b": bool, "i": np.int64, "u": np.uint64, "f": float}.get(column.dtype.kind):
        values = column.to_numpy(dtype, na_value=dtype(0))
        return _encode_array(np.ma.array(values, mask=column.isna().to_numpy(bool)), attributes)
    return _encode_objects(column.tolist(), attributes)


def _encode_value(value: Any) -> bytes:
    if value is None:
        return _pack_ints(_NULL)
    if type(value) is RObject:
        attributes = {"class": _encode_strings(["simstat_serialised"])}
        return _encode_vector(_RAW, len(value.serialised), value.serialised, attributes)
    if isinstance(value, (np.ndarray, np.datetime64, str, complex, *_SCALARS)):
        return _encode_array(np.asanyarray(value))
    if isinstance(value, date | timedelta | Real | Decimal) or _is_missing(value):
        return _encode_objects([value], {})
    if hasattr(value, "columns") and hasattr(value, "iloc"):
        frame_attributes = {
            "names": _encode_strings(list(map(str, value.columns))),
            "class": _encode_strings(["data.frame"]),
            "row.names": _encode_integers([_NA, -len(value)]),
        }
        columns = [_encode_series(column) for _, column in value.items()]
        return _encode_vector(_LIST, len(columns), b"".join(columns), frame_attributes)
    if hasattr(value, "iloc"):
        has_names = value.index.inferred_type == "string"
        return _encode_series(
            value, {"names": _encode_strings(value.index.tolist())} if has_names else {}
        )
    if hasattr(value, "isna") and hasattr(value, "dtype"):  # a pandas Index or extension array
        return _encode_series(sys.modules["pandas"].Series(value))
    if hasattr(value, "_asdict"):
        value = value._asdict()
    elif is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return _encode_list(list(value.values()), list(value))
    if isinstance(value, list | tuple):
        if value and all(isinstance(item, _TEMPORAL_TYPES) for item in value):
            return _encode_objects(value, {})
        is_atomic = any(
            all(isinstance(item, item_type) for item in value) for item_type in (_SCALARS, str)
        )
        return _encode_array(np.array(value)) if is_atomic else _encode_list(value)
    raise TypeError(f"a {type(value).__name__} cannot be handed to R")
