"""Reader of JSON Lines, in which each line is an object that holds one row."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from simstat.data.delimited import open_binary
from simstat.data.raw_table import (
    NESTED_COLUMNS_NOTE,
    ArrowColumn,
    FileFormatError,
    RawTable,
    create_encoding_error,
    validate_file_size,
    validate_table_size,
)
from simstat.data.text import TextDecodingError, open_text

_NESTED_TYPES = {dict, list}


def read_json_lines(spec: Mapping[str, Any], expected_column: str | None) -> RawTable:
    """Read the file that `spec` describes, which may be gzipped. An absent key is a missing value.

    Arrow's reader is not used, because it rejects a key whose type varies, such as "NA" in numbers.
    """
    values_by_name: dict[str, list[Any]] = {}
    line_numbers: list[int] = []
    encoding = spec.get("encoding")
    try:
        with open_binary(Path(spec["file"])) as stream, open_text(stream, encoding) as text:
            for line_number, record in _iter_records(text, encoding):
                for name in () if record.keys() <= values_by_name.keys() else record:
                    values_by_name.setdefault(name, [None] * len(line_numbers))
                for name, values in values_by_name.items():
                    values.append(record.get(name))
                line_numbers.append(line_number)
                if len(line_numbers) % 1000 == 1:
                    validate_file_size(stream.tell())
                    validate_table_size(len(line_numbers), len(values_by_name), 4 * stream.tell())
    except (TextDecodingError, LookupError) as error:
        raise create_encoding_error(error, encoding) from None
    columns = {
        name: _to_arrow_column(values)
        for name, values in values_by_name.items()
        if _NESTED_TYPES.isdisjoint(map(type, values))
    }
    notes = [NESTED_COLUMNS_NOTE] if len(columns) < len(values_by_name) else []
    return RawTable(list(columns), list(columns.values()), np.array(line_numbers), "line", notes)


def _iter_records(lines: Iterable[str], encoding: str | None) -> Iterator[tuple[int, Any]]:
    decode = json.JSONDecoder(parse_int=float).decode
    for line_number, line in enumerate(lines, 1):
        if "\0" in line:
            raise TextDecodingError(line_number, encoding)
        if line.isspace():
            continue
        try:
            record = decode(line)
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict) or _NESTED_TYPES.issuperset(map(type, record.values())):
            raise FileFormatError(
                f"it is a JSON file whose line {line_number} is not one complete row. Write JSON "
                'Lines, with an object such as {"rep": 1, "estimate": 0.5} on each line.'
            )
        yield line_number, record


def _to_arrow_column(values: Sequence[Any]) -> ArrowColumn:
    if {float, type(None)}.issuperset(map(type, values)):
        return pa.chunked_array([pa.array(values, pa.float64(), from_pandas=True)])
    cells = [
        value if isinstance(value, str | None) else json.dumps(value).removesuffix(".0")
        for value in values
    ]
    return pa.chunked_array([pa.array(cells, pa.string())])
