"""Reader of R's .rds and .RData files, including factors and haven's value labels."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from simstat.core.cell import Array
from simstat.core.errors import suggest_names
from simstat.data.labelled_columns import PARSE_ERRORS, Factor, apply_value_labels, build_raw_table
from simstat.data.raw_table import (
    FileFormatError,
    RawTable,
    has_column_name,
    normalise_name,
)


class _RDataFrame(NamedTuple):
    columns: Mapping[str, Any]
    has_duplicate_names: bool = False


def read_r_data(spec: Mapping[str, Any], expected_column: str | None) -> RawTable:
    """Read a data frame from the .rds or .RData file that `spec` describes."""
    import rdata

    try:
        # rdata warns about each class that has no constructor, such as a tibble.
        with warnings.catch_warnings(action="ignore"):
            parsed = rdata.parser.parse_file(Path(spec["file"]))
            encoding = spec.get("encoding") or parsed.extra.encoding or "utf-8"
            convert = partial(
                rdata.conversion.convert,
                constructor_dict=_R_CONSTRUCTORS,
                default_encoding=encoding,
            )
            frames = dict(_iter_data_frames(parsed.object, "", convert))
    except PARSE_ERRORS as error:
        message = f"it cannot be read as R data ({error!r:.80}). Save the data frame alone, with"
        raise FileFormatError(f"{message} saveRDS.") from None
    name, frame = _select_data_frame(frames, spec.get("sheet"), expected_column)
    if frame.has_duplicate_names:
        raise FileFormatError("two columns have the same name. Give each a name of its own.")
    return build_raw_table(frame.columns, [f"Read from the object '{name}'."] if name else [])


def _construct_data_frame(columns: Any, attributes: Mapping[str, Any]) -> _RDataFrame:
    columns_by_name = columns if isinstance(columns, Mapping) else {}
    return _RDataFrame(columns_by_name, len(columns_by_name) < len(attributes.get("names", ())))


def _construct_factor(codes: Array, attributes: Mapping[str, Any]) -> Factor:
    levels = attributes["levels"].tolist()
    cells = pa.array(levels, pa.string()).take(pa.array(codes - 1))
    return Factor(cells, dict.fromkeys(filter(None, levels)))


def _create_date_constructor(unit: str) -> Any:
    def construct_dates(values: Array, attributes: Mapping[str, Any]) -> Array:
        integers = np.ma.masked_invalid(values).filled(0).astype(np.int64)
        is_missing = np.ma.getmaskarray(np.ma.masked_invalid(values))
        return np.where(is_missing, "", integers.astype(f"datetime64[{unit}]").astype(str))

    return construct_dates


def _construct_integer64(values: Array, attributes: Mapping[str, Any]) -> Array:
    """Reinterpret `values` as int64. The package bit64 stores integer bits in doubles."""
    return np.ma.masked_equal(np.asarray(values, float).view(np.int64), np.iinfo(np.int64).min)


_R_CONSTRUCTORS: dict[Any, Any] = {
    "data.frame": _construct_data_frame,
    "factor": _construct_factor,
    "Date": _create_date_constructor("D"),
    "POSIXct": _create_date_constructor("s"),
    "integer64": _construct_integer64,
}


def _iter_data_frames(
    node: Any, name: str, convert: Callable[[Any], Any]
) -> Iterator[tuple[str, _RDataFrame]]:
    """Yield the data frames and matrices with column names in a workspace or named lists.

    Other objects are not converted, because rdata fails on some, such as fitted models.
    """
    r_type, attributes = node.info.type.name, dict(_iter_pairlist(node.attributes, convert))
    children = dict(_iter_pairlist(node, convert))
    if "class" in attributes:
        if "data.frame" in convert(attributes["class"]):
            yield name, _convert_frame(node, convert)
    elif r_type in ("REAL", "INT") and "dimnames" in attributes:
        names = [convert(axis_names) for axis_names in attributes["dimnames"].value]
        if len(names) == 2 and names[1] is not None:
            columns = dict(zip(names[1], node.value.reshape(len(names[1]), -1), strict=True))
            yield name, _RDataFrame(columns, len(columns) < len(names[1]))
    elif r_type == "VEC" and "names" in attributes:
        children = dict(zip(convert(attributes["names"]).tolist(), node.value, strict=True))
    for key, child in children.items():
        yield from _iter_data_frames(child, f"{name}${key}" if name else key, convert)


def _convert_frame(node: Any, convert: Callable[[Any], Any]) -> _RDataFrame:
    """Convert a data frame with its value labels. rdata drops the names of string labels."""
    frame = convert(node)
    if frame.has_duplicate_names or not frame.columns:
        return frame
    columns = dict(frame.columns)
    for (name, values), column in zip(frame.columns.items(), node.value, strict=True):
        values = values.to_numpy() if hasattr(values, "dims") else values
        if isinstance(values, np.ndarray) and values.ndim == 1:
            columns[name] = _apply_haven_labels(values, column, convert)
    return _RDataFrame(columns)


def _apply_haven_labels(values: Array, node: Any, convert: Callable[[Any], Any]) -> Factor | Array:
    """Apply a column's `labels`, and the `na_values` and `na_range` that SPSS declares missing."""
    attributes = dict(_iter_pairlist(node.attributes, convert))
    if not attributes.keys() & {"labels", "na_values", "na_range"}:
        return values
    is_character = values.dtype.kind in "UO"
    if not is_character:
        values = np.ma.filled(np.ma.asarray(values, float), np.nan)
    is_missing = np.equal(values, np.array(None)) if is_character else np.isnan(values)
    if "na_values" in attributes:
        is_missing |= np.isin(values, convert(attributes["na_values"]))
    if "na_range" in attributes and not is_character:
        low, high = np.asarray(convert(attributes["na_range"]))
        is_missing |= (low <= values) & (values <= high)
    labels: dict[Any, str] = {}
    label_node = attributes.get("labels")
    if label_node is not None and "names" in (
        label_attributes := dict(_iter_pairlist(label_node.attributes, convert))
    ):
        codes = np.asarray(convert(label_node)).tolist()
        labels = dict(zip(codes, convert(label_attributes["names"]).tolist(), strict=True))
    values = np.where(is_missing, np.array(None) if is_character else np.nan, values)
    return apply_value_labels(values, labels)


def _iter_pairlist(node: Any, convert: Callable[[Any], Any]) -> Iterator[tuple[str, Any]]:
    """Yield the names and values of an R pairlist."""
    while node is not None and node.info.type.name == "LIST":
        if node.tag is not None:
            yield str(convert(node.tag)), node.value[0]
        node = node.value[1]


def _select_data_frame(
    frames: Mapping[str, _RDataFrame], requested_name: str | None, expected_column: str | None
) -> tuple[str, _RDataFrame]:
    if not frames:
        raise FileFormatError("it holds no data frame. Bind the results into one, and save that.")
    if requested_name is not None:
        names = [name for name in frames if normalise_name(name) == normalise_name(requested_name)]
        if not names:
            raise FileFormatError(
                f"it has no data frame '{requested_name}'. {suggest_names(requested_name, frames)}",
                "sheet",
            )
    else:
        names = [
            name
            for name, frame in frames.items()
            if has_column_name([*frame.columns], expected_column)
        ]
        names = names or list(frames)
    if len(names) > 1:
        name_list = ", ".join(f"'{name}'" for name in names[:30])
        raise FileFormatError(
            f"the table could be any of the objects {name_list}. Name one as `sheet`."
        )
    return names[0], frames[names[0]]
