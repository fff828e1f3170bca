"""The settings of `kind: estimates`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from simstat.core.cell import Cell, Method
from simstat.core.errors import ConfigIssue, KeyPath, SettingsError, suggest_names
from simstat.core.kind import CellCost
from simstat.data.settings import TableFile
from simstat.schema.study import (
    REQUIRED,
    MethodTable,
    Name,
    NameList,
    OpenSettings,
    Real,
    Settings,
    coerce_name,
    define_setting,
)
from simstat.studies.custom.base_settings import (
    SUMMARY_SETTINGS,
    ComparisonStudy,
    find_reserved_names,
)

_ColumnsByName = Name | Annotated[dict[str, Name], Field(min_length=1)]
# One column. A wide table has one per method or estimand, or one per method and estimand.
ResultColumn = Name | Annotated[dict[str, _ColumnsByName], Field(min_length=1)]
KeyColumns = Name | Annotated[list[Name], Field(min_length=1)]


class Columns(Settings):
    """The file's name for each column. One that is not named is looked for under the key itself."""

    estimate: ResultColumn | None = define_setting(
        None,
        "The point estimate. In a wide table, this and the next six map methods or estimands to "
        "columns.",
    )
    se: ResultColumn | None = define_setting(None, "Its standard error.")
    variance: ResultColumn | None = define_setting(
        None, "Its variance, in place of `se`. It is read only if named here."
    )
    df: ResultColumn | None = define_setting(None, "Degrees of freedom, for a t interval.")
    lower: ResultColumn | None = define_setting(None, "The interval's lower limit.")
    upper: ResultColumn | None = define_setting(None, "The interval's upper limit.")
    p: ResultColumn | None = define_setting(None, "The p-value.")
    method: KeyColumns | None = define_setting(
        None, "The method's name, or the columns that name it together."
    )
    estimand: Name | None = define_setting(None, "The estimand's name, where there are several.")
    replication: KeyColumns | None = define_setting(
        None, "The data set's id, which pairs the methods, or the columns that form it."
    )
    other: NameList = define_setting(
        [], "Further columns of numbers, each given a mean with its error."
    )

    @model_validator(mode="after")
    def _validate_one_variance(self) -> Self:
        if self.se is not None and self.variance is not None:
            are_mappings = isinstance(self.se, dict) and isinstance(self.variance, dict)
            if not (are_mappings and set(self.se).isdisjoint(self.variance)):
                raise ValueError("'se' and 'variance' both give the standard error. Keep one.")
        return self


class NamedMethods(MethodTable):
    """Values of the method column."""

    model_config = OpenSettings.model_config
    __pydantic_extra__: dict[str, Settings]


class Estimates(ComparisonStudy):
    """Replications that another program produced, a row for each replication and method."""

    scenario_refusal = (
        "the file of replications has its own scenarios. Name their columns under `factors`, and "
        "leave some out with `exclude`."
    )

    kind: Literal["estimates"]
    data: TableFile = define_setting(REQUIRED, "The table of replications.")
    columns: Columns = define_setting({}, "Which column holds what.")
    factors: NameList = define_setting([], "The columns that tell scenarios apart.")
    truth: Name | Real | dict[str, Name | Real] | None = define_setting(
        None, "The true value: a number or a column's name, or one of these for each estimand."
    )
    methods: NamedMethods | None = define_setting(
        None, "The methods to show; all in the file by default."
    )

    def get_source_spec(self) -> dict[str, Any]:
        names: dict[str, KeyPath] = {name: ("factors",) for name in self.factors if name != "truth"}
        issues = list(find_reserved_names(names))
        if len(set(self.factors)) < len(self.factors):
            issues.append(ConfigIssue(("factors",), "lists a column twice."))
        if "replications" in self.model_fields_set:
            issues.append(ConfigIssue(("replications",), "is fixed by the file. Remove this key."))
        if issues:
            raise SettingsError(*issues)
        return {
            "kind": self.kind,
            "data": self.data.get_source_spec(),
            "columns": {"other": [], **self.columns.model_dump(exclude_unset=True)},
            "factors": self.factors,
            "truth": coerce_name(self.truth) if "truth" in self.model_fields_set else None,
            "null_value": self.null_value,
            "paired": self.reference is not None,
            "measures": self.list_measure_candidates(),
        }

    def select_cells(self, crossed_cells: list[Cell]) -> list[Cell]:
        """Return one cell per scenario of the file that has a selected method."""
        (base_cell,) = crossed_cells
        selected_methods = _select_methods(base_cell.methods, base_cell.facts["methods"])
        names = {"kind", *SUMMARY_SETTINGS}
        shared_settings = {k: v for k, v in base_cell.settings.items() if k in names}
        shared_settings |= self.build_measure_settings(base_cell.facts)
        cells = [
            replace(
                base_cell,
                settings={**shared_settings, "scenario": index},
                methods=tuple(
                    Method(name) for name in selected_methods if name in cell_facts["methods"]
                ),
                labels=cell_facts["labels"],
            )
            for index, cell_facts in enumerate(base_cell.facts["cells"])
        ]
        self.validate_null_scenarios(cells)
        return [cell for cell in cells if cell.methods]

    def estimate_cost(self, cell: Cell) -> CellCost:
        replication_count = cell.facts["cells"][cell.settings["scenario"]]["replications"]
        return CellCost(50_000, 1e-6 * len(cell.methods), replications=replication_count)


def _select_methods(methods: Sequence[Method], file_methods: list[str]) -> list[str]:
    """Return `methods` as spelt in the file, or all `file_methods` if there are none."""
    # YAML does not distinguish unquoted TRUE from true.
    spellings = {name.casefold(): name for name in file_methods} | {
        name: name for name in file_methods
    }
    issues = [
        ConfigIssue(
            ("methods", method.name),
            f"is not in the file. {suggest_names(method.name, file_methods)}",
        )
        for method in methods
        if method.name not in spellings
    ]
    if issues:
        raise SettingsError(*issues)
    return list(dict.fromkeys(spellings[method.name] for method in methods)) or file_methods
