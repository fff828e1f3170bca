"""A method's replications as an Arrow table, with one row per replication and estimand.

Arrays are converted through buffers, because `pyarrow.array` and `to_numpy` would import
pandas in every job.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from simstat.core.cell import Array, Block
from simstat.inference.estimates import FIELDS
from simstat.studies.custom.return_values import (
    EstimandFields,
    iter_invalid_results,
    mask_missing_results,
)

RESERVED_COLUMNS = (
    "replication",
    "id",
    "method",
    "estimand",
    "truth",
    "seconds",
    "failure",
    "warning",
)
_RESULT_PREFIX = "result."  # prepended to a returned key that collides with another column


@dataclass(frozen=True)
class MethodBlock:
    """One method's results for a block. Failures and warnings are keyed by block index."""

    block: Block
    groups: EstimandFields
    truth: Mapping[str | None, Array]
    seconds: Array | None
    failures: Mapping[int, str]
    warnings: Mapping[int, Sequence[str]]


def build_replication_table(
    method_blocks: Sequence[MethodBlock], label_columns: Collection[str]
) -> Any:
    """Return one Arrow table with the rows of all `method_blocks`.

    `label_columns` are the names that factors and settings may have in the Parquet file.
    """
    row_count = sum(
        method_block.block.size * len(method_block.groups) for method_block in method_blocks
    )
    builder, start = _TableBuilder(row_count), 0
    for method_block in method_blocks:
        step = len(method_block.groups)
        stop = start + step * method_block.block.size
        for offset, estimand in enumerate(method_block.groups):
            builder.add_rows(range(start + offset, stop, step), method_block, estimand)
        start = stop
    return builder.build_table(label_columns)


class _TableBuilder:
    """Preallocated columns of a replication table."""

    def __init__(self, row_count: int) -> None:
        self.replication = np.empty(row_count, dtype=np.int64)
        self.numeric_columns: dict[str, Array] = {}
        self.text_columns: dict[str, dict[int, str]] = {"failure": {}, "warning": {}}
        self.estimand_codes = np.empty(row_count, dtype=np.int32)
        self.estimands: list[str | None] = []  # by code

    def add_rows(self, rows: range, method_block: MethodBlock, estimand: str | None) -> None:
        """Write the results of `method_block` for `estimand` at the indices `rows`."""
        block, fields = method_block.block, method_block.groups[estimand]
        row_slice = slice(rows.start, rows.stop, rows.step)
        self.replication[row_slice] = np.arange(block.start + 1, block.start + block.size + 1)
        result_columns = {
            _prefix_if_reserved(name, RESERVED_COLUMNS): values for name, values in fields.items()
        }
        truth = method_block.truth.get(estimand, method_block.truth.get(None))
        for name, values in (
            *result_columns.items(),
            ("truth", truth),
            ("seconds", method_block.seconds),
        ):
            if values is not None:
                if name not in self.numeric_columns:
                    self.numeric_columns[name] = np.full(len(self.replication), np.nan)
                self.numeric_columns[name][row_slice] = values
        is_missing, missing_name = mask_missing_results(fields, block.size)
        suffix = "" if estimand is None else f" for {estimand}"
        failures: dict[int, str] = {}
        for reason, mask in (
            *iter_invalid_results(fields),
            (f"no finite {missing_name}", is_missing),
        ):
            failures |= dict.fromkeys(np.flatnonzero(mask).tolist(), reason + suffix)
        failures |= dict(method_block.failures)
        self.text_columns["failure"] |= {rows[i]: text for i, text in failures.items()}
        self.text_columns["warning"] |= {
            rows[i]: "\n".join(messages) for i, messages in method_block.warnings.items()
        }
        self.estimand_codes[row_slice] = len(self.estimands)
        self.estimands.append(estimand)

    def build_table(self, label_columns: Collection[str]) -> Any:
        extra_names = sorted(self.numeric_columns.keys() - {*FIELDS, *RESERVED_COLUMNS})
        reserved_names = {*label_columns} - {*RESERVED_COLUMNS}
        numeric_arrays = {
            _prefix_if_reserved(name, reserved_names): _to_arrow_array(self.numeric_columns[name])
            for name in (*FIELDS, "truth", *extra_names, "seconds")
            if name in self.numeric_columns
        }
        text_arrays = {
            name: build_text_column(text_by_row, len(self.replication))
            for name, text_by_row in self.text_columns.items()
        }
        estimand_column = {}
        if names := {code: name for code, name in enumerate(self.estimands) if name is not None}:
            codes = _to_arrow_array(self.estimand_codes)
            estimand_column["estimand"] = build_text_column(names, len(self.estimands)).take(codes)
        return pa.table(
            {
                "replication": _to_arrow_array(self.replication),
                **estimand_column,
                **numeric_arrays,
                **text_arrays,
            }
        )


def _prefix_if_reserved(name: str, reserved_names: Collection[str]) -> str:
    return _RESULT_PREFIX + name if name in reserved_names else name


def _to_arrow_array(values: Array) -> Any:
    arrow_type = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(arrow_type, len(values), [None, pa.py_buffer(values)])


def build_text_column(text_by_row: Mapping[int, str], size: int) -> Any:
    """Return an Arrow string array of `size` rows, null where `text_by_row` has no key."""
    if not text_by_row:
        return pa.nulls(size, pa.string())
    rows = sorted(text_by_row)
    encoded = [text_by_row[row].encode() for row in rows]
    lengths, is_valid = np.zeros(size + 1, dtype=np.int32), np.zeros(size, dtype=bool)
    lengths[1:][rows], is_valid[rows] = list(map(len, encoded)), True
    buffers = (
        np.packbits(is_valid, bitorder="little"),
        lengths.cumsum(dtype=np.int32),
        b"".join(encoded),
    )
    return pa.Array.from_buffers(pa.string(), size, list(map(pa.py_buffer, buffers)))


class ReplicationTable:
    """A replication table as NumPy arrays. A column is NaN for blocks that lacked it."""

    def __init__(self, table: Any) -> None:
        self.table = table
        self.replication = self._read_numeric_column("replication")
        self.truth = self._read_numeric_column("truth") if "truth" in table.column_names else None
        self.fields = {
            name.removeprefix(_RESULT_PREFIX): self._read_numeric_column(name)
            for name in table.column_names
            if name not in RESERVED_COLUMNS
        }
        self.failures = self._read_text_column("failure")
        self.warnings = self._read_text_column("warning")
        self.is_failed = np.zeros(len(table), dtype=bool)
        self.is_failed[list(self.failures)] = True
        self.estimands: list[str | None] = [None]  # by code, in order of appearance
        self.estimand_codes: Array = np.zeros(len(table), dtype=np.int32)
        if "estimand" in table.column_names:
            encoded = table["estimand"].combine_chunks().dictionary_encode(null_encoding="encode")
            self.estimands = encoded.dictionary.to_pylist()
            self.estimand_codes = np.from_dlpack(encoded.indices)

    def _read_numeric_column(self, name: str) -> Array:
        chunks = self.table[name].chunks
        return np.concatenate(
            [
                np.full(len(chunk), np.nan) if chunk.null_count else np.from_dlpack(chunk)
                for chunk in chunks
            ]
        )

    def _read_text_column(self, name: str) -> dict[int, str]:
        column = self.table[name]
        values = column.to_pylist() if column.null_count < len(column) else ()
        return {row: value for row, value in enumerate(values) if value is not None}
