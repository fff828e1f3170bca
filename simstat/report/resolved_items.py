"""Resolution of a study's texts and `report` entries against its results."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from simstat.core.errors import ConfigError, KeyPath, NotApplicableError, SimstatError
from simstat.report.adaptation import adapt_figure, check_table, names_broken_method
from simstat.report.tables.builder import TableBuilder
from simstat.report.values import format_placeholder
from simstat.schema.figure_spec import FigureSpec
from simstat.schema.presentation import Presentation
from simstat.schema.report_spec import ReportItem
from simstat.schema.table_spec import TableSpec
from simstat.schema.value_placeholders import substitute_placeholders


@dataclass(frozen=True)
class ResolvedItem:
    """An entry with its values substituted, and a note if it was adapted or skipped."""

    item: ReportItem | None  # None if skipped
    note: str = ""


@dataclass(frozen=True)
class ItemResolver:
    """Substitutes `value(...)` placeholders, and adapts or skips what the results lack."""

    table_builder: TableBuilder
    presentation: Presentation

    def resolve_items(self) -> list[ResolvedItem]:
        """Return a `ResolvedItem` for each entry of `report`."""
        items = map(ReportItem.model_validate, self.presentation.report)
        return [self._resolve_item(index, item) for index, item in enumerate(items)]

    def resolve_finding(self) -> ResolvedItem:
        """Return the study's `finding` as a text entry, if it has one that applies."""
        if not self.presentation.finding:
            return ResolvedItem(None)
        try:
            text = self._substitute_values(self.presentation.finding, ("finding",))
        except NotApplicableError as error:
            return ResolvedItem(
                None, f"The config's finding gives way to the computed one: {error}."
            )
        return ResolvedItem(ReportItem(text=text))

    def _resolve_item(self, index: int, item: ReportItem) -> ResolvedItem:
        key = "text" if item.text else "figure" if item.figure else "table"
        name = item.figure_name or item.table_name
        subject = f"The {key} {name}" if name else f"The text in entry {index + 1} of the report"
        value, key_path, reasons = getattr(item, key), ("report", index, key), list[str]()
        try:
            if item.text:
                value = self._substitute_values(item.text, key_path)
            elif isinstance(value, FigureSpec | TableSpec):
                value, reasons = self._resolve_spec(value, key_path)
        except NotApplicableError as error:
            return ResolvedItem(None, f"{subject} is skipped: {error}.")
        note = f"{subject} is adapted: {'; '.join(reasons)}." if reasons else ""
        return ResolvedItem(item.model_copy(update={key: value}), note)

    def _resolve_spec(
        self, spec: FigureSpec | TableSpec, key_path: KeyPath
    ) -> tuple[FigureSpec | TableSpec, list[str]]:
        results = self.table_builder.results
        with self._report_errors_at(key_path):
            if isinstance(spec, FigureSpec):
                spec, reasons = adapt_figure(results, spec)
            elif names_broken_method(results, spec.where):
                raise SimstatError("its method failed in every replication.")
            else:
                reasons = check_table(self.table_builder, spec)
        try:
            caption = spec.caption and self._substitute_values(spec.caption, (*key_path, "caption"))
        except NotApplicableError as error:
            caption, reasons = None, [*reasons, f"its caption is left out for {error}"]
        return spec.model_copy(update={"caption": caption}), reasons

    def _substitute_values(self, text: str, key_path: KeyPath) -> str:
        with self._report_errors_at(key_path):
            return substitute_placeholders(
                text, lambda placeholder: format_placeholder(self.table_builder, placeholder)
            )

    @contextmanager
    def _report_errors_at(self, key_path: KeyPath) -> Iterator[None]:
        """Re-raise a `SimstatError` as a `ConfigError` with the line of `key_path`."""
        try:
            yield
        except SimstatError as error:
            location = self.presentation.get_source_location(key_path)
            raise ConfigError(f"{location}: {error}") from None
