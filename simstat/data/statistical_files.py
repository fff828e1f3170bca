"""Readers of Stata, SPSS and SAS files, including value labels."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
lazy import pandas as pd
lazy import pyreadstat

from simstat.data.labelled_columns import PARSE_ERRORS, apply_value_labels, build_raw_table
from simstat.data.raw_table import (
    FileFormatError,
    RawTable,
    create_encoding_error,
)

_TRANSPORT_RECORD_BYTES = 80


def read_stata(spec: Mapping[str, Any], expected_column: str | None) -> RawTable:
    """Read the Stata file that `spec` describes."""
    try:
        with warnings.catch_warnings(action="ignore"):
            frame = pd.read_stata(spec["file"], convert_categoricals=False)
            with pd.read_stata(spec["file"], iterator=True) as reader:
                labels = reader.value_labels()
                # pandas rejects duplicate value labels unless they are applied here, and has no
                # public API for which label set a variable uses.
                label_set_by_column = dict(zip(frame.columns, reader._lbllist, strict=True))
                is_legacy = reader._format_version < 118
    except PARSE_ERRORS as error:
        raise FileFormatError(
            f"it cannot be read as Stata data ({error}). Save it again."
        ) from None
    recode = partial(_decode_legacy_text, encoding=spec.get("encoding")) if is_legacy else str
    columns = {}
    for name, series in frame.items():
        values = series.to_numpy()
        if is_legacy and values.dtype == object:
            values = series.map(lambda v: recode(v) if isinstance(v, str) else v).to_numpy()
        if values.dtype == np.float32:  # as Stata displays it: 0.1, not 0.10000000149
            values = pa.array(values).cast(pa.string()).cast(pa.float64()).to_numpy()
        value_labels = {
            code: recode(label) for code, label in labels.get(label_set_by_column[name], {}).items()
        }
        columns[recode(name)] = apply_value_labels(values, value_labels) if value_labels else values
    return build_raw_table(columns, [])


def read_spss(spec: Mapping[str, Any], expected_column: str | None) -> RawTable:
    """Read the .sav or .zsav file that `spec` describes. User-missing values are missing."""
    return _read_with_readstat(pyreadstat.read_sav, "SPSS", spec)


def read_sas(spec: Mapping[str, Any], expected_column: str | None) -> RawTable:
    """Read the .sas7bdat file that `spec` describes. Special missing values are missing."""
    return _read_with_readstat(pyreadstat.read_sas7bdat, "SAS", spec)


def read_sas_transport(spec: Mapping[str, Any], expected_column: str | None) -> RawTable:
    """Read the .xpt file that `spec` describes."""
    # The format stores no row count, so ReadStat detects neither truncation nor a second table.
    content = Path(spec["file"]).read_bytes()
    if len(content) % _TRANSPORT_RECORD_BYTES:
        raise FileFormatError("it is truncated in the middle of a record. Save it again.")
    if content.count(b"HEADER RECORD*******MEMB") > 1:
        raise FileFormatError("it holds several SAS data sets. Export one of them alone.")
    return _read_with_readstat(pyreadstat.read_xport, "SAS", spec)


def _read_with_readstat(
    read: Callable[..., Any], program: str, spec: Mapping[str, Any]
) -> RawTable:
    try:
        with warnings.catch_warnings(action="ignore"):
            frame, metadata = read(spec["file"], encoding=spec.get("encoding"))
    except UnicodeError as error:
        raise create_encoding_error(error, spec.get("encoding")) from None
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, *PARSE_ERRORS) as error:
        raise FileFormatError(
            f"it cannot be read as {program} data ({error}). Save it again, or set `encoding` if "
            "its text is the cause."
        ) from None
    columns = {name: series.to_numpy() for name, series in frame.items()}
    for name, labels in metadata.variable_value_labels.items():
        if frame[name].dtype in (float, "str"):  # the labels of dates are not applied
            columns[name] = apply_value_labels(columns[name], labels)
    return build_raw_table(columns, [])


def _decode_legacy_text(text: str, encoding: str | None) -> str:
    """Re-decode `text`. Before Stata 14, files name no encoding and pandas uses Latin-1."""
    try:
        return text.encode("latin-1").decode(encoding or "utf-8")
    except (UnicodeError, LookupError) as error:
        raise create_encoding_error(error, encoding) from None
