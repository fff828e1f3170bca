"""The specification of a table, written in a config or listed by a kind."""

from typing import Annotated, Any

from pydantic import Field

from simstat.schema.fields import REQUIRED, NonNegativeInt, Settings, define_setting
from simstat.schema.figure_spec import FileStem, StringList

MAIN_TABLE = "main"  # the kind's first table; its file names have no table suffix
SOLVED_MEASURE = "solved"  # the measure name of the solutions of `solve`
DESIGN_TABLE = "design"
STANDARD_TABLES = (MAIN_TABLE, "by_factor", "scenarios", DESIGN_TABLE, "measures")

Decimals = Annotated[NonNegativeInt, Field(le=15)]


class TableSpec(Settings):
    """Measures laid out by settings. Whatever varies and is given no place goes down the side."""

    name: FileStem = define_setting(REQUIRED, "Names the table's files: tables/<study>.<name>.tex.")
    measures: StringList = define_setting(
        [], "The measures to show, in this order; all by default."
    )
    rows: StringList = define_setting(
        [], "What goes down the side: settings, `method`, `estimand` or `measure`."
    )
    columns: StringList | None = define_setting(
        None, "What goes across, outermost first. The measures do, unless they have a place."
    )
    where: dict[str, Any] = define_setting(
        {}, "The rows to keep: settings, each with a value or a list."
    )
    mean_over: StringList = define_setting([], "Settings to average over, with equal weights.")
    margins: bool = define_setting(
        False, "Give the means at each level of each `mean_over` setting."
    )
    range: bool = define_setting(False, "Put the least and the greatest value beside each mean.")
    digits: dict[str, Decimals] | Decimals | None = define_setting(
        None, "Decimals, for all measures or by measure. By default they follow the MCSE."
    )
    mcse: bool = define_setting(True, "Put each estimate's MCSE after it, in brackets.")
    theory: bool = define_setting(False, "Put the exact value beside each estimate that has one.")
    marks: bool = define_setting(True, "Mark the estimates that depart from their target.")
    source: str = define_setting(
        "results",
        "The rows to draw on: `results`, `differences`, `coefficients` or `effects`.",
    )
    title: str | None = define_setting(None, "The heading above the table.")
    caption: str | None = define_setting(None, "What to see in it, in Markdown. A key is added.")
