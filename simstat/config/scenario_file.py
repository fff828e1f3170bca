"""Reading of a design file: a table with a row for each scenario and a column for each setting."""

import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from simstat.config import yaml_parser
from simstat.config.validation_errors import translate_validation_error
from simstat.core.errors import ConfigIssue, SettingsError
from simstat.core.file_patterns import is_pattern
from simstat.core.scenario import NAME_KEY, Assignment, Scenario
from simstat.data.settings import TableFile
from simstat.data.table import Column, Table, read_table

_KEY_PATH = ("scenarios",)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+([eE][-+]?\d+)?")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_AMBIGUOUS_COMMA = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def read_scenario_file(raw_options: Mapping[str, Any]) -> list[Scenario]:
    """Return a scenario for each row of the table that `raw_options` describes, as under `data`.

    An empty cell leaves its setting out. A first column without a header holds row names, which
    name the scenarios unless they are numbers.
    """
    table = _read_design_table(raw_options)
    columns = {}
    for index, column in enumerate(table.columns):
        if column.has_name:
            table.get_column(column.name, _KEY_PATH)  # raises if the name is not unique
            columns[NAME_KEY if column.name.casefold() == NAME_KEY else column.name] = column
        elif index:
            raise table.create_error(_KEY_PATH, f"{column.name} has no name. Name its setting.")
        elif column.type == "text" and not table.has_column(NAME_KEY):
            columns[NAME_KEY] = column
    return [
        Scenario(
            (
                tuple(
                    Assignment(key, _parse_cell(table, column, row), _KEY_PATH)
                    for key, column in columns.items()
                    if not math.isnan(column.values[row])
                ),
            ),
            _KEY_PATH, table.file, table.sha256, table.format_row_location(row),
        )
        for row in range(table.row_count)
    ]  # fmt: skip


def _read_design_table(raw_options: Mapping[str, Any]) -> Table:
    try:
        spec = TableFile.model_validate(raw_options).get_source_spec()
        if is_pattern(spec["file"]):
            raise SettingsError(ConfigIssue((), "needs the name of one file, not a pattern."))
        # Any row may be a scenario, and `null` is a common name for one.
        spec |= {"totals": "keep", "keep_footers": True}
        return read_table(spec | {"not_missing": [*spec["not_missing"], "null"]})
    except ValidationError as error:
        issues = list(translate_validation_error(error, TableFile, raw_options))
    except SettingsError as error:
        issues = [
            ConfigIssue((), issue.message.replace("under `data`", "beside `file`"))
            for issue in error.issues
        ]
    raise SettingsError(*(ConfigIssue((*_KEY_PATH, *i.key_path), i.message) for i in issues))


def _parse_cell(table: Table, column: Column, row: int) -> Any:
    """Return the value in `row` of `column` as a config would give it, whatever the other rows."""
    value = float(column.values[row])
    if column.type == "number":
        if column.ambiguity:
            raise table.create_cell_error(_KEY_PATH, column, *column.ambiguity)
        return _coerce_whole_number(value)
    text = (column.boolean_labels or column.levels)[int(value)]
    if text.casefold() in ("true", "false") or column.boolean_labels == ("F", "T"):
        return text.casefold() in ("true", "t")
    if _AMBIGUOUS_COMMA.fullmatch(text):
        message = (
            f"'{text}' can be read in two ways. Write it with a decimal point, or with no mark."
        )
        raise table.create_cell_error(_KEY_PATH, column, row, message)
    if _NUMBER.fullmatch(text) or _DECIMAL_COMMA.fullmatch(text):
        return _coerce_whole_number(float(text.replace(",", ".")))
    if not text.startswith(("[", "{")):
        return text
    try:
        return yaml_parser.parse_yaml(text).value
    except yaml_parser.YamlSyntaxError as error:
        raise table.create_cell_error(_KEY_PATH, column, row, error.message) from None


def _coerce_whole_number(value: float) -> float:
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
