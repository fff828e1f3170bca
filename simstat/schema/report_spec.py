"""The entries of a study's `report:` list."""

from typing import Any

from pydantic import GetJsonSchemaHandler, model_validator
from pydantic_core import CoreSchema

from simstat.schema.fields import Settings, define_setting
from simstat.schema.figure_spec import FigureSpec
from simstat.schema.presentation import DEFAULT_REPORT_ITEM
from simstat.schema.table_spec import TableSpec


class ReportItem(Settings):
    """A paragraph, a figure or a table. With none of them, all that the kind would show."""

    text: str | None = define_setting(None, "Markdown, with $mathematics$ and `{{ value(...) }}`.")
    figure: FigureSpec | str | None = define_setting(
        None, "A figure, or the name of one of the kind's."
    )
    table: TableSpec | str | None = define_setting(
        None, "A table, or the name of one of the kind's."
    )

    @property
    def is_default(self) -> bool:
        return not (self.text or self.figure or self.table)

    @property
    def figure_name(self) -> str | None:
        return self.figure.stem if isinstance(self.figure, FigureSpec) else self.figure

    @property
    def table_name(self) -> str | None:
        return self.table.name if isinstance(self.table, TableSpec) else self.table

    @model_validator(mode="before")
    @classmethod
    def _validate_single_key(cls, value: Any) -> Any:
        if value == DEFAULT_REPORT_ITEM:
            return {}
        if not isinstance(value, dict) or not any(value.values()):
            raise ValueError(
                f"needs text:, figure: or table: with its value, or else {DEFAULT_REPORT_ITEM}."
            )
        if len(value) > 1:
            first_key, second_key, *_ = value
            hint = f"Indent '{second_key}' under '{first_key}'"
            if second_key in cls.model_fields:
                hint = f"Put a dash before '{second_key}'"
            raise ValueError(f"an entry is one text, figure or table. {hint}.")
        return value

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> Any:
        single_key_schema = handler.resolve_ref_schema(handler(core)) | {
            "minProperties": 1,
            "maxProperties": 1,
        }
        return {"anyOf": [single_key_schema, {"const": DEFAULT_REPORT_ITEM}]}


def match_figure_template(template: str, name: str) -> str:
    """Return the parameter of the figure `name` in `template`, or "" if it does not match.

    For example, "ridge" is the parameter of "fits_ridge" in "fits_{method}".
    """
    prefix, brace, _ = template.partition("{")
    return name.removeprefix(prefix) if brace and name.startswith(prefix) else ""
