"""The return value of `simstat.run`."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from markupsafe import Markup

from simstat.core.errors import SimstatError, suggest_names
from simstat.planning.plan import Plan, StudyPlan
from simstat.workflow import stages
from simstat.workflow.run_summary import RunSummary
from simstat.workflow.staleness import PAGE_STEP, list_summary_directories

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from simstat.study_results.model import StudyResults


@dataclass(frozen=True)
class _LoadedStudy:
    """One study's results, held in memory because a later run may replace its files."""

    plan: StudyPlan
    results: StudyResults
    replications: Any  # memory-mapped Parquet, valid after unlinking; None if not exported

    @classmethod
    def from_plan(cls, plan: Plan, study: StudyPlan) -> Self:
        import pyarrow

        path = stages.get_replications_path(plan, study)
        buffer = pyarrow.memory_map(str(path)).read_buffer() if study.exports_replications else None
        return cls(study, stages.load_study_results(plan, study), buffer)


@dataclass(frozen=True, repr=False, eq=False)
class Result(Mapping[str, "pd.DataFrame"]):
    """A finished run. `result[name]` is the table that tables/<name>.csv holds."""

    tables: Mapping[str, pd.DataFrame]  # includes auxiliary ones: "<study>.differences"
    verdicts: Mapping[str, int]  # the number of checks with each verdict
    report: Path
    _studies: Mapping[str, _LoadedStudy]
    _findings: list[list[str]]  # each study's heading, and its finding as HTML
    _summary: RunSummary

    @classmethod
    def from_plan(cls, plan: Plan) -> Self:
        """Load the results of a finished run. Call it with `plan.directory` as the cwd."""
        studies = {
            name: _LoadedStudy.from_plan(plan, study) for name, study in plan.studies.items()
        }
        tables = {
            name + suffix.removesuffix(".csv"): table.copy(deep=False)  # a user may edit it
            for name, study in studies.items()
            for suffix, table in study.results.csv_tables.items()
        }
        summary = RunSummary.from_directories(list_summary_directories(plan))
        findings = json.loads((PAGE_STEP.get_directory(plan) / stages.HEADLINES_FILE).read_bytes())
        report = plan.directory / plan.output / "index.html"
        return cls(tables, summary.verdicts, report, studies, findings, summary)

    @property
    def notes(self) -> Sequence[str]:
        """The run's diagnostic messages, such as that a method failed every time."""
        return self._summary.notes

    def replications(self, study: str) -> pd.DataFrame:
        """Return every replication of `study`, as in replications/<study>.parquet."""
        import pandas as pd
        import pyarrow

        if (buffer := (loaded := self._get_study(study)).replications) is None:
            raise SimstatError(
                f"'{study}' is of the kind {loaded.plan.kind}, which keeps sums and not every "
                "replication. A custom study keeps them."
            )
        return pd.read_parquet(pyarrow.BufferReader(buffer))

    def figure(self, study: str, name: str) -> Figure:
        """Return figures/<study>/<name>.svg as a Matplotlib figure, to edit and save."""
        from simstat.plotting.cached_render import build_matplotlib_figure

        loaded = self._get_study(study)
        study_report = stages.build_study_report(loaded.plan, loaded.results)
        figures = {
            figure.name: figure for figure in (*study_report.default_figures, *study_report.figures)
        }
        if name not in figures:
            raise SimstatError(f"'{study}' has no figure '{name}'. {suggest_names(name, figures)}")
        return build_matplotlib_figure(figures[name], stages.build_theme(study_report))

    def _get_study(self, name: str) -> _LoadedStudy:
        if name not in self._studies:
            raise SimstatError(f"There is no study '{name}'. {suggest_names(name, self._studies)}")
        return self._studies[name]

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tables)

    def __len__(self) -> int:
        return len(self.tables)

    def __repr__(self) -> str:
        return f"Result(tables={list(self)}, verdicts={self.verdicts}, report='{self.report}')"

    def _repr_html_(self) -> str:
        """Return the findings and the run summary as HTML, for a notebook."""
        findings = (Markup("<h4>{}</h4>{}").format(h, Markup(text)) for h, text in self._findings)
        lines = [*str(self._summary).splitlines(), f"Tables: {', '.join(self)}."]
        footer = Markup("<br>").join([*lines, f"Report: {self.report}"])
        # These classes stop a notebook's MathJax from parsing a name that contains $.
        template = Markup(
            '<div class="tex2jax_ignore mathjax_ignore">{}<p><small>{}</small></p></div>'
        )
        return str(template.format(Markup().join(findings), footer))
