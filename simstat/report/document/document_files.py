"""Exports the Markdown document in each requested format."""

from collections.abc import Collection

from simstat.report.document.markdown_document import MarkdownDocument
lazy from simstat.report.document.docx import convert_to_docx
lazy from simstat.report.document.latex import convert_to_latex
lazy from simstat.report.document.pandoc import read_syntax_tree


def export_documents(
    document: MarkdownDocument, formats: Collection[str]
) -> tuple[dict[str, bytes], list[str]]:
    """Return the file of each of `formats`, and notes for the user."""
    files, notes, tree_json = {}, [], ""
    for file_format in formats:
        if file_format == "md":
            files[file_format] = document.text.encode()
            continue
        tree_json = tree_json or read_syntax_tree(document)
        convert_tree = convert_to_docx if file_format == "docx" else convert_to_latex
        files[file_format], format_notes = convert_tree(tree_json, document)
        notes += format_notes
    return files, notes
