"""Builds the jobs of a run, for both Snakemake and the local scheduler."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from simstat.core.hashing import hash_json
from simstat.execution.job_packing import PackingOptions, estimate_row_count, pack_batches
from simstat.planning.plan import Plan, StudyPlan
from simstat.processes.fork_service import Modules
from simstat.workflow import job_actions
from simstat.workflow.job import Job
from simstat.workflow.local.fork_server import PAGE_MODULES, PUBLISHING_MODULES, STUDY_MODULES
from simstat.workflow.publish import PublishPlan
from simstat.workflow.stage_manifest import StagePaths
from simstat.workflow.staleness import Step, find_stale_steps, list_steps, list_summary_directories

_JOB_LABELS = {
    "results": "Summarising {}",
    "tables": "Writing the tables of {}",
    "figures": "Drawing the figures of {}",
    "page": "Rendering the page",
    "document": "Writing the documents",
}
_BASE_SECONDS = {"results": 0.1, "tables": 0.3, "figures": 0.4, "page": 0.2, "document": 1.0}
_SECONDS_PER_ROW, _BYTES_PER_ROW = 2e-5, 2e3  # per row of a study's table
_SECONDS_PER_RECORD = 2e-6  # to aggregate and export one replication of one method

# Slow to import. The jobs need one of these if planning imported it.
_OPTIONAL_MODULES = ("simstat.populations.scipy_distributions",)


@dataclass(frozen=True)
class JobFactory:
    """Builds jobs for the stale stages of `plan`. Use it in the plan's directory."""

    plan: Plan
    config_id: str = ""  # distinguishes configs that have the same path

    @property
    def paths(self) -> StagePaths:
        return StagePaths.for_config(self.plan.config_name)

    @cached_property
    def stale_steps(self) -> list[Step]:
        return find_stale_steps(self.plan)

    def build_simulation_jobs(
        self, name: str, packing: PackingOptions, discard_before: float | None = None
    ) -> list[Job]:
        """Return the simulation jobs of the study `name`.

        If `discard_before` is a timestamp, results cached before it are simulated again.
        """
        study = self.plan.studies[name]
        if discard_before is None and Step("results", name) not in self.stale_steps:
            return []
        discard = (
            None
            if discard_before is None
            else partial(job_actions.discard_cached_results, study, discard_before)
        )
        modules = _list_simulation_modules(study)
        runs_user_code = any(cell_plan.has_user_methods for cell_plan in study.cell_plans)
        return [
            Job(
                f"Simulating {name}",
                name,
                partial(
                    job_actions.run_simulation,
                    batch,
                    discard,
                    runs_user_code,
                    self.plan.config_path,
                ),
                batch.seconds,
                batch.memory_bytes,
                runs_user_code=runs_user_code,
                is_rough_estimate=runs_user_code,
                modules=modules,
            )
            for batch in pack_batches(study, packing, ignore_cache=discard_before is not None)
        ]

    def build_stage_job(self, step: Step) -> Job:
        """Return the job for `step`, with estimates of its time and memory."""
        plan = self.plan
        if step.study:
            plan = replace(plan, studies={step.study: plan.studies[step.study]})
        studies = plan.studies.values()
        row_count = sum(map(estimate_row_count, studies))
        seconds = _BASE_SECONDS[step.stage] + _SECONDS_PER_ROW * row_count
        if step.stage == "results" and plan.studies[step.study].exports_replications:
            cell_plans = plan.studies[step.study].cell_plans
            seconds += _SECONDS_PER_RECORD * sum(
                cell_plan.max_replications * len(cell_plan.cell.methods) for cell_plan in cell_plans
            )
        peak_bytes = max(
            cell_plan.cost.memory_bytes for study in studies for cell_plan in study.cell_plans
        )
        return Job(
            _JOB_LABELS[step.stage].format(step.study),
            step.study,
            partial(job_actions.run_stage, step, plan, seconds),
            seconds,
            _BYTES_PER_ROW * row_count + peak_bytes,
            runs_user_code=step.stage == "results"
            and any(
                cell_plan.has_user_methods for study in studies for cell_plan in study.cell_plans
            ),
            modules=self.list_step_modules(step),
        )

    def list_step_modules(self, step: Step) -> Modules:
        """Return the heavy modules that `step` always imports."""
        if step.stage == "page":
            return PAGE_MODULES
        if step.stage == "document":
            return (*PAGE_MODULES, *STUDY_MODULES, "simstat.report.document.document_files")
        study = self.plan.studies[step.study]
        docx_modules = (
            ["simstat.report.export.docx"] if "docx" in study.presentation.table_formats else []
        )
        stage_modules = {
            "results": (
                *_list_simulation_modules(study),
                "simstat.aggregation.result_tables",
                "scipy.special",
            ),
            "tables": ("simstat.report.export.latex", *docx_modules),
            "figures": ("simstat.plotting.render",),
        }
        report_module = f"simstat.studies.{study.inputs.kind_package}.report"
        return (*stage_modules[step.stage], *PAGE_MODULES, *STUDY_MODULES, report_module)

    def iter_preload_modules(self, steps: Iterable[Step]) -> Iterator[str]:
        """Yield the modules of `steps`, in the order in which they are needed."""
        for step in sorted(steps, key=lambda step: list(_JOB_LABELS).index(step.stage)):
            yield from self.list_step_modules(step)

    def build_publish_plan(self, steps: Sequence[Step] | None = None) -> PublishPlan:
        """Return the plan to publish the files of `steps`, or by default the entire report."""
        output_directory = Path(self.plan.output)
        config_path = os.path.relpath(self.plan.config_name, output_directory)
        owner = hash_json(config_path, self.config_id)[:12]
        selected = list_steps(self.plan) if steps is None else steps
        stage_directories = {
            Path(s.study, s.stage).as_posix(): s.get_directory(self.plan) for s in selected
        }
        return PublishPlan(output_directory, owner, stage_directories, is_complete=steps is None)

    def is_published(self, steps: Sequence[Step] | None = None) -> bool:
        stale = self.stale_steps if steps is None else set(steps) & set(self.stale_steps)
        return not stale and self.build_publish_plan(steps).is_published()

    def build_publish_job(self, steps: Sequence[Step] | None = None) -> Job:
        result_directories = list_summary_directories(self.plan) if steps is None else []
        action = partial(
            job_actions.publish_outputs, self.build_publish_plan(steps), result_directories
        )
        return Job("Publishing", "", action, modules=PUBLISHING_MODULES)


def _list_simulation_modules(study: StudyPlan) -> Modules:
    kind_module = f"simstat.studies.{study.inputs.kind_package}.simulation"
    imported = (name for name in _OPTIONAL_MODULES if name in sys.modules)
    return ("simstat.execution.job_packing", kind_module, *imported, *study.inputs.source.imports)
