"""Fits a table to the width of a printed page."""

import textwrap
from dataclasses import replace

from simstat.report.tables.model import CaptionedTable, FormattedTable, Tabular

_LINE_LENGTHS = (60, 40, 28, 20, 14)  # of a text cell, in characters


def fit_table(table: CaptionedTable, max_width: int) -> list[Tabular]:
    """Return `table` as tabulars of at most `max_width` digits.

    MCSEs are stacked if the user chose the layout, long text is wrapped, and then the columns
    are split.
    """
    body = table.body
    if table.is_user_defined and body.is_splittable and Tabular(body.columns).width > max_width:
        body = body.stack_mcses()
    for line_length in _LINE_LENGTHS:
        wrapped = _wrap_text_cells(body, line_length)
        labels = Tabular([column for column in wrapped.columns if column.role == "label"])
        if Tabular(wrapped.columns).width <= max_width or (
            body.is_splittable and labels.width <= max_width / 2
        ):
            return wrapped.split_to_width(max_width)
    return replace(wrapped, is_splittable=True).split_to_width(max_width)


def _wrap_text_cells(body: FormattedTable, line_length: int) -> FormattedTable:
    columns = [
        column
        if column.is_numeric or column.role == "count"
        else replace(
            column,
            cells=[
                replace(cell, wrapped_lines=tuple(textwrap.wrap(cell.text, line_length)))
                for cell in column.cells
            ],
        )
        for column in body.columns
    ]
    return replace(body, columns=columns)
