"""Columns with value labels or factor levels, as statistical packages store them."""

import struct
from collections.abc import Mapping
from lzma import LZMAError
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from simstat.core.cell import Array
from simstat.data.raw_table import (
    ArrowColumn,
    RawTable,
    validate_table_size,
)
from simstat.data.typed_files import cast_to_string_or_float

# Neither pandas nor rdata has a dedicated exception for a corrupt file.
PARSE_ERRORS = (
    ValueError, LookupError, NotImplementedError, AssertionError, AttributeError, TypeError,
    OverflowError, MemoryError, RecursionError, StopIteration, struct.error, LZMAError,
)  # fmt: skip


class Factor(NamedTuple):
    """An R factor, or a variable with value labels from Stata, SPSS or R's haven."""

    cells: ArrowColumn
    codes: Mapping[str, float | None]  # labels in order, each with its numeric code, if any


def apply_value_labels(values: Array, labels: Mapping[Any, str]) -> Factor | Array:
    """Return `values` as a factor, or unchanged if none of them has a label.

    Unlabelled values keep their numbers, so that a few labels among numbers are detected.
    """
    if values.dtype == object:  # string codes
        strings = pa.array(values, pa.string(), from_pandas=True).to_pylist()
        label_by_code = {code: labels.get(code) or code for code in sorted(set(strings) - {None})}
        cells = pa.array(map(label_by_code.get, strings), pa.string())
        return Factor(cells, dict.fromkeys(label_by_code.values()))
    distinct, indices = np.unique(values, return_inverse=True)
    present = [value for value in distinct.tolist() if value == value]  # NaN is sorted last
    if not any(labels.get(value) for value in present):
        return values
    names = [labels.get(value) or str(value).removesuffix(".0") for value in present]
    codes: dict[str, float | None] = dict.fromkeys(names)
    # Labels keep their numeric codes only if every value has a distinct label.
    if len(codes) == len(present) and all(labels.get(value) for value in present):
        codes = dict(zip(names, map(float, present), strict=True))
    return Factor(pa.array([*names, None], pa.string()).take(indices), codes)


def build_raw_table(columns: Mapping[str, Any], notes: list[str]) -> RawTable:
    flat_columns = {
        str(name): cells for name, values in columns.items() if (cells := _to_arrow_column(values))
    }
    row_count = max(map(len, flat_columns.values()), default=0)
    validate_table_size(row_count, len(flat_columns))
    if row_count and len(flat_columns) < len(columns):
        notes.append("Columns of lists or matrices were skipped.")
    raw_table = RawTable(
        list(flat_columns),
        list(flat_columns.values()),
        np.arange(row_count) + 1,
        "row",
        notes,
        has_native_nulls=True,
    )
    for j, name in enumerate(flat_columns):
        if isinstance(values := columns[name], Factor):
            raw_table.value_labels[j] = values.codes
    return raw_table


def _to_arrow_column(values: Any) -> ArrowColumn | None:
    """Return `values` as an Arrow column, or None for a list, matrix or complex vector."""
    if isinstance(values, Factor):
        return pa.chunked_array([values.cells])
    # A named vector, such as the result of coef(), is converted to an xarray.
    values = values.to_numpy() if hasattr(values, "dims") else values
    if not isinstance(values, np.ndarray) or values.size != len(values) or values.dtype.kind == "c":
        return None
    return cast_to_string_or_float(pa.chunked_array([pa.array(values.ravel(), from_pandas=True)]))
