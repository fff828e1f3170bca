"""The keys under `data:`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from simstat.schema.study import (
    REQUIRED,
    Count,
    Name,
    NameList,
    Proportion,
    Settings,
    define_setting,
)
from simstat.schema.sweep import Sweep

MAX_DEGREE = 100


class TableFile(Settings):
    """A table on disk. Its form is worked out; the options settle what the file leaves open."""

    file: str = define_setting(
        REQUIRED,
        "Delimited text such as CSV, a workbook, Parquet, Feather, JSON Lines, or a file of R, "
        "Stata, SPSS or SAS. A pattern such as out/job_*.csv joins several files.",
    )
    na_values: NameList = define_setting(
        [], "What marks a missing value, besides an empty cell, NA and ?."
    )
    not_missing: NameList = define_setting(
        [], "Labels such as NA, and numbers such as -999, that are data."
    )
    totals: Literal["drop", "keep"] | None = define_setting(
        None, "What to do with rows that hold the sums or means of others. By default, to ask."
    )
    sheet: str | None = define_setting(
        None, "A workbook's sheet, by name or counted from 1; or an object of an R file."
    )
    delimiter: Literal[",", ";", "|", "\t", "tab", " ", "space"] | None = define_setting(
        None, "What separates the columns. `space` means any run of spaces and tabs."
    )
    decimal: Literal[".", ","] | None = define_setting(
        None, "The decimal mark. The other mark may then group thousands."
    )
    encoding: str | None = define_setting(
        None, "The text encoding, such as cp1252 or utf-16. By default UTF-8."
    )
    header_line: Count | None = define_setting(
        None, "The line with the column names, counted from 1."
    )

    def get_source_spec(self) -> dict[str, Any]:
        """Return the JSON values that `read_table` needs."""
        return {name: getattr(self, name) for name in TableFile.model_fields}


class DataSettings(TableFile):
    """A response and its predictors, from a table."""

    response: Name = define_setting(REQUIRED, "The column to predict.")
    predictors: NameList | None = define_setting(
        None, "The columns to predict from; all others by default."
    )
    ignore: NameList = define_setting([], "Columns to leave out of the default predictors.")
    categorical: NameList = define_setting(
        [], "Columns to turn into indicators, whatever they hold."
    )
    degree: Sweep[Annotated[Count, Field(le=MAX_DEGREE)]] = define_setting(
        1, "The highest power of each numeric predictor."
    )
    missing: Literal["drop", "error"] = define_setting(
        "drop", "Leave out and report the rows that lack a value in use, or stop at the first."
    )
    positive: Name | None = define_setting(
        None, "Of two classes, the one coded 1; by default true, the larger or the later one."
    )
    fold_column: Name | None = define_setting(
        None, "The column that gives each row's group or fold. No split divides a group."
    )
    test_column: Name | None = define_setting(None, "The column that marks the test rows.")
    test_value: Name | None = define_setting(
        None, "The value of `test_column` in test rows; by default 1, true, yes or test."
    )
    test_fraction: Sweep[Annotated[Proportion, Field(lt=1)]] | None = define_setting(
        None,
        "The share of rows, or of the groups of `fold_column`, set aside at random for testing, "
        "where there is no `test_column`: by default 0.2 in cross_validation and 0 in logistic. "
        "solvers always uses every row.",
    )

    @model_validator(mode="after")
    def _validate_test_split(self) -> Self:
        if self.test_value is not None and self.test_column is None:
            raise ValueError("'test_value' needs 'test_column'. Name the column that holds it.")
        if self.test_column is not None and any(self.test_fraction or ()):
            raise ValueError("'test_column' and 'test_fraction' both choose test rows. Keep one.")
        return self

    def get_source_spec(self, is_binary: bool = False) -> dict[str, Any]:
        """Return the JSON values for `load_source`. `is_binary` requires two classes."""
        names = (n for n in DataSettings.model_fields if n not in ("degree", "test_fraction"))
        return {**{name: getattr(self, name) for name in names}, "classes": is_binary}
