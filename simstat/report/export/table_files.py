"""Export of a study's tables to files."""

from collections.abc import Callable
from dataclasses import replace

from simstat.report.export.csv import export_csv
from simstat.report.study_report import StudyReport
from simstat.report.tables.model import CaptionedTable


def export_table_files(report: StudyReport) -> dict[str, bytes]:
    """Return the CSV files, the main table and every displayed table, keyed by path."""
    files = {
        report.get_table_path(suffix): export_csv(frame)
        for suffix, frame in report.csv_tables.items()
    }
    displayed_tables = (table for tables in report.item_tables for table in tables)
    for stem, table in {
        report.get_file_stem(t): t for t in (report.main_table, *displayed_tables)
    }.items():
        if not table.is_user_defined:  # a standalone file's title must name the study
            table = replace(
                table,
                title=f"{report.heading.rstrip('.')}: {table.title[0].lower()}{table.title[1:]}",
            )
        for file_format in report.presentation.table_formats:
            files[f"tables/{stem}.{file_format}"] = _load_exporter(file_format)(table, stem)
    return files


def _load_exporter(file_format: str) -> Callable[[CaptionedTable, str], bytes]:
    if file_format == "docx":
        from simstat.report.export.docx import export_docx

        return export_docx
    from simstat.report.export.latex import export_latex
    from simstat.report.export.markdown import export_markdown

    return export_latex if file_format == "tex" else export_markdown
