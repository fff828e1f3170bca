"""Compressed CSV tables embedded in the page, with the labels that its script needs."""

import base64
import gzip
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from simstat.core.number_format import is_number
from simstat.core.path_redaction import strip_directories
from simstat.core.rows import MEASURE_COLUMNS
from simstat.plotting.render_context import RenderContext
from simstat.plotting.style import Theme
from simstat.report.export.csv import export_csv
from simstat.report.study_report import StudyReport
from simstat.report.tables.cell_format import format_column_header
from simstat.study_results.model import StudyResults

MAX_EMBEDDED_BYTES = 4_800_000  # of all tables after compression; base 64 adds a third
_RESULT_TITLES = {
    "mcse": "MCSE",
    "se": "SE",
    **{name: name.capitalize() for name in MEASURE_COLUMNS if name != "mcse"},
}
_OTHER_LABEL_COLUMNS = ("reference", "term", "measure", "verdict")


@dataclass(frozen=True)
class EmbeddedTable:
    payload: str  # gzip, in base 64
    row_count: int
    total_row_count: int
    columns: Mapping[str, Any]  # each column's title, and a label column's ordered levels


def build_embedded_tables(
    report: StudyReport, files: Mapping[str, bytes], study_count: int
) -> dict[str, EmbeddedTable]:
    """Return a study's embedded tables, keyed by file name suffix.

    Small tables are embedded in full. Large ones share the rest of the study's byte budget,
    and are truncated to their first rows.
    """
    frames, tables, byte_budget = report.csv_tables, {}, MAX_EMBEDDED_BYTES // study_count
    for index, suffix in enumerate(
        sorted(frames, key=lambda suffix: len(files[report.get_table_path(suffix)]))
    ):
        frame = _redact_frame(report, frames[suffix])
        full_csv = (
            files[report.get_table_path(suffix)] if frame is frames[suffix] else export_csv(frame)
        )
        row_count, compressed = _compress_within_budget(
            frame, full_csv, byte_budget // (len(frames) - index)
        )
        byte_budget -= len(compressed)
        columns = _describe_columns(report.results, frames[suffix], frame)
        tables[suffix] = EmbeddedTable(
            base64.b64encode(compressed).decode(), row_count, len(frame), columns
        )
    return {suffix: tables[suffix] for suffix in frames}


def _compress_within_budget(
    frame: pd.DataFrame, full_csv: bytes, byte_budget: int
) -> tuple[int, bytes]:
    """Return the count and gzipped CSV of the leading rows that fit in `byte_budget`."""
    row_count = min(len(frame), len(frame) * 8 * byte_budget // len(full_csv))
    while True:
        text = full_csv if row_count == len(frame) else export_csv(frame.head(row_count))
        compressed = gzip.compress(text, 5, mtime=0)
        if len(compressed) <= byte_budget or not row_count:
            return row_count, compressed
        row_count = int(0.95 * row_count * byte_budget / len(compressed))


def _redact_frame(report: StudyReport, frame: pd.DataFrame) -> pd.DataFrame:
    """Return a copy of `frame` with paths redacted, or `frame` itself if it has none."""
    labels, paths, replacements = report.results.display_labels, report.presentation.paths, {}
    for column in (name for name in frame if frame[name].dtype.kind == "O"):
        texts = (value for value in frame[column].unique() if isinstance(value, str))
        if texts_with_paths := [text for text in texts if strip_directories(text, paths) != text]:
            replacements[column] = {
                t: strip_directories(labels.format_level(column, t), paths)
                for t in texts_with_paths
            }
    return frame.replace(replacements) if replacements else frame


def _describe_columns(
    results: StudyResults, frame: pd.DataFrame, redacted: pd.DataFrame
) -> dict[str, Any]:
    """Describe each column for scripts/tables/table-data.js, label columns first."""
    labels = results.display_labels
    roles = {
        **dict.fromkeys(results.factors, "factor"),
        **dict.fromkeys(results.method_settings, "setting"),
    }
    descriptions: dict[str, Any] = {}
    for column in (c for c in (*labels.order, *_OTHER_LABEL_COLUMNS) if c in frame):
        pairs = pd.DataFrame({"level": frame[column], "embedded": redacted[column]})
        embedded_values = dict(pairs.drop_duplicates().astype(object).to_numpy().tolist())
        levels = (level for level in labels.sort_levels(column, embedded_values) if level != "")
        descriptions[column] = {
            "role": roles.get(column, column),
            "axisLabel": labels.format_axis_label(column),
            "levels": [_describe_level(results, column, v, embedded_values[v]) for v in levels],
        }
    for column in frame:
        title = format_column_header(results, column)
        descriptions.setdefault(column, {})["title"] = _RESULT_TITLES.get(title, title)
    return descriptions


def _describe_level(
    results: StudyResults, column: str, level: Any, embedded_value: Any
) -> dict[str, Any]:
    labels, column = results.display_labels, "method" if column == "reference" else column
    description = {
        "text": str(embedded_value),
        "label": labels.format_level(column, level),
        "phrase": RenderContext(Theme(labels)).format_key(((column, level),)),  # as in figures
        "isNumber": is_number(level),
        "isUserLabel": bool(labels.get_user_label(column, level)),
        "isRedacted": embedded_value != level,
    }
    if column == "measure":
        description["heading"] = labels.format_measure_heading(level)
        description["isProportion"] = results.get_measure(level).unit == "share"
    return description
