"""The report model of one study."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType

import pandas as pd

from simstat.charts.specs import Figure
from simstat.figures.chart_builder import build_figure
from simstat.figures.defaults import build_default_figures, build_named_figure
from simstat.report.resolved_items import ItemResolver, ResolvedItem
from simstat.report.tables.builder import TableBuilder
from simstat.report.tables.model import CaptionedTable, FormattedTable
from simstat.schema.figure_spec import FigureSpec, Style
from simstat.schema.presentation import Presentation
from simstat.schema.report_spec import ReportItem, match_figure_template
from simstat.schema.table_spec import DESIGN_TABLE, MAIN_TABLE, TableSpec
from simstat.studies import registry
from simstat.study_results import design_text
from simstat.study_results.model import StudyResults
from simstat.study_results.scenarios import list_listed_factors


@dataclass(frozen=True)
class StudyReport:
    """A study's results and presentation settings, and the tables and figures built from them."""

    name: str
    kind: str
    title: str | None  # defaults to the name
    aim: str | None
    config: str  # the study's section of the config, as YAML
    results: StudyResults
    presentation: Presentation = field(default_factory=Presentation)
    # The tables that have been laid out, by the `repr` of their spec. Later stages reuse them.
    table_bodies: dict[str, FormattedTable] = field(default_factory=dict)

    @property
    def heading(self) -> str:
        return self.title or self.name

    @property
    def csv_tables(self) -> dict[str, pd.DataFrame]:
        return self.results.csv_tables

    def get_table_path(self, suffix: str) -> str:
        return f"tables/{self.name}{suffix}"

    def get_file_stem(self, table: CaptionedTable) -> str:
        """Return the file stem of `table`. That of the main table is the study's name."""
        return self.name if table is self.main_table else f"{self.name}.{table.name}"

    @cached_property
    def resolved_items(self) -> list[ResolvedItem]:
        """The entries of `report`, adapted to the results."""
        return ItemResolver(self.table_builder, self.presentation).resolve_items()

    @cached_property
    def resolved_finding(self) -> ResolvedItem:
        return ItemResolver(self.table_builder, self.presentation).resolve_finding()

    @property
    def items(self) -> list[ReportItem]:
        """The entries of `report` that are not skipped."""
        return [resolved.item for resolved in self.resolved_items if resolved.item]

    @cached_property
    def table_builder(self) -> TableBuilder:
        return TableBuilder(self.results, self._import_kind_module("tables"))

    def _import_kind_module(self, name: str) -> ModuleType:
        model = registry.find_study_model(self.kind)
        assert model
        return registry.import_kind_module(registry.get_kind_package(model), f"report.{name}")

    @cached_property
    def main_table(self) -> CaptionedTable:
        return self._build_table(self.table_builder.default_specs[0])

    @cached_property
    def item_tables(self) -> list[list[CaptionedTable]]:
        """The tables of each of `resolved_items`. `default` omits those of other items."""
        explicit_names = {item.table_name for item in self.items}
        default_names = [spec.name for spec in self.table_builder.default_specs]
        if not list_listed_factors(self.results):  # the set-up text gives a crossed design
            default_names.remove(DESIGN_TABLE)

        def build_item_tables(item: ReportItem) -> list[CaptionedTable]:
            if isinstance(item.table, TableSpec):
                return [replace(self._build_table(item.table), is_user_defined=True)]
            if item.is_default:
                return self._build_default_tables(
                    [n for n in default_names if n not in explicit_names]
                )
            return self._build_default_tables([item.table] if item.table else [])

        return [build_item_tables(r.item) if r.item else [] for r in self.resolved_items]

    @cached_property
    def default_figures(self) -> list[Figure]:
        return build_default_figures(self.results, self._import_kind_module("figures"))

    @cached_property
    def figures(self) -> list[Figure]:
        """The figures that `report:` requests. User figures replace same-named defaults."""
        requested_names = {item.figure for item in self.items if isinstance(item.figure, str)}
        requested_names |= {*self.figure_substitutes.values()}
        has_default = any(item.is_default for item in self.items)
        figures_by_name: dict[str, Figure | None] = {
            f.name: f for f in self.default_figures if has_default or f.name in requested_names
        }
        for item in self.items:
            if isinstance(spec := item.figure, FigureSpec):
                figures_by_name[spec.stem] = self.build_figure(spec)
        figures = (figure for figure in figures_by_name.values() if figure)
        return [f for f in figures if not (self.presentation.omits_data_rows and f.shows_data_rows)]

    @cached_property
    def figure_substitutes(self) -> dict[str, str]:
        """For a requested figure of a removed method, the name of another method's equivalent."""
        requested_names = {item.figure_name for item in self.items}
        default_names = [figure.name for figure in self.default_figures]
        missing_names = [
            item.figure
            for item in self.items
            if isinstance(item.figure, str) and item.figure not in default_names
        ]
        spare_names = [name for name in default_names if name not in requested_names]
        substitutes: dict[str, str] = {}
        for template in self._import_kind_module("figures").list_figure_names():
            missing, spare = (
                [name for name in names if match_figure_template(template, name)]
                for names in (missing_names, spare_names)
            )
            substitutes.update(zip(missing, spare, strict=False))
        return substitutes

    def build_figure(self, spec: FigureSpec) -> Figure | None:
        """Build the figure of `spec`. Return None for a built-in one that the study lacks."""
        if spec.is_built_in:
            return build_named_figure(self.results, self._import_kind_module("figures"), spec)
        return build_figure(self.results, spec)

    @property
    def style(self) -> Style:
        return Style.model_validate(self.presentation.style)

    def _build_default_tables(self, names: Sequence[str]) -> list[CaptionedTable]:
        specs = (spec for spec in self.table_builder.default_specs if spec.name in names)
        tables = (
            self.main_table if spec.name == MAIN_TABLE else self._build_table(spec)
            for spec in specs
        )
        return [table for table in tables if table.body.columns]

    def _build_table(self, spec: TableSpec) -> CaptionedTable:
        if (body := self.table_bodies.get(repr(spec))) is None:
            body = self.table_bodies[repr(spec)] = self.table_builder.build_table(spec)
        labels = self.results.display_labels
        measures = [
            *map(labels.format_measure_heading, spec.measures[:1]),
            *map(labels.format_measure, spec.measures[1:]),
        ]
        return CaptionedTable(
            spec.name,
            spec.title or design_text.join_items(measures) or self.heading,
            spec.caption or "",
            body,
        )
