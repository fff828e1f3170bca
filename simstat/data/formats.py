"""File format detection, by magic bytes and then by suffix."""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from simstat.data.delimited import read_delimited
from simstat.data.json_lines import read_json_lines
from simstat.data.r_files import read_r_data
from simstat.data.raw_table import FileFormatError, RawTable, validate_file_size
from simstat.data.statistical_files import read_sas, read_sas_transport, read_spss, read_stata
from simstat.data.typed_files import read_arrow_stream, read_feather, read_parquet, read_workbook

Reader = Callable[[Mapping[str, Any], str | None], RawTable]

_COMPRESSION_MODULES: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_R_MAGIC = re.compile(rb"RD[XAB][23]\n|X\n\0\0\0|A\r?\n[23]\r?\n\d{6}\r?\n")
_JSON_OBJECT_MAGIC = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')
_READERS_BY_MAGIC: dict[bytes, Reader] = {
    rb"<stata_dta>|[f-s][\x01\x02]\x01\0": read_stata,
    rb"\$FL[23]": read_spss,
    rb"\0{12}\xc2\xea\x81\x60": read_sas,
    rb"HEADER RECORD\*{7}": read_sas_transport,
    rb"ARROW1\0|FEA1\0": read_feather,
    rb"\xff{4}": read_arrow_stream,
}
_UNSUPPORTED_BY_MAGIC = {
    rb"\x89HDF": "an HDF5 file",
    rb"CDF[\1\2\5]": "a NetCDF file",
    rb"MATLAB \d\.\d MAT": "a MATLAB file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x80[\2-\5]": "a Python pickle",
    rb"SQLite format 3\0": "an SQLite database",
    rb"\x0b\x0e\x0a[\xc0-\xc1\x0c]": "a file of R's package qs",
    rb"(\xef\xbb\xbf)?\s*\[\s*[\[{]": "a JSON file",
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff": "a picture",
    rb"\x1f\x8b": "packed with gzip, under a name that does not end in .gz",
    rb"BZh\d1AY": "packed with bzip2",
    rb"\xfd7zXZ": "packed with xz",
    rb"\x28\xb5\x2f\xfd": "packed with Zstandard",
    rb"7z\xbc\xaf": "a 7-Zip archive",
}
_UNSUPPORTED_BY_SUFFIX = {
    ".json": "a JSON file",
    ".zip": "a zip archive",
    ".npz": "an archive of NumPy arrays",
    ".docx": "a Word document",
    ".numbers": "a Numbers document",
    ".fst": "a file of R's package fst",
}


def select_reader(path: Path) -> Reader:
    """Return the reader for `path`. Raise `FileFormatError` for an unsupported format or size."""
    with path.open("rb") as stream:
        leading_bytes = stream.read(32)
    suffix = path.suffix.lower()
    if leading_bytes.startswith(b"PAR1") and suffix not in (".csv", ".tsv", ".txt"):
        return read_parquet
    validate_file_size(path.stat().st_size)
    if (
        leading_bytes.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))
        and suffix not in _UNSUPPORTED_BY_SUFFIX
    ):
        return read_workbook
    for magic, reader in _READERS_BY_MAGIC.items():
        if re.match(magic, leading_bytes):
            return reader
    decompressed_bytes = _decompress_leading_bytes(path, leading_bytes)
    if _R_MAGIC.match(decompressed_bytes):
        return read_r_data
    if _JSON_OBJECT_MAGIC.match(decompressed_bytes if suffix == ".gz" else leading_bytes):
        return read_json_lines
    unsupported_formats = (
        name for magic, name in _UNSUPPORTED_BY_MAGIC.items() if re.match(magic, leading_bytes)
    )
    format_name = next(unsupported_formats, _UNSUPPORTED_BY_SUFFIX.get(suffix))
    if format_name and suffix != ".gz":
        raise FileFormatError(
            f"it is {format_name}, which simstat does not read. "
            f"{FileFormatError.SUPPORTED_FORMATS_HINT}"
        )
    return read_delimited


def _decompress_leading_bytes(path: Path, leading_bytes: bytes) -> bytes:
    for magic, codec in _COMPRESSION_MODULES.items():
        if leading_bytes.startswith(magic):
            with codec.open(path) as stream:
                return stream.read(len(leading_bytes))
    return leading_bytes
