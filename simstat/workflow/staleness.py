"""The inputs of each stage, and which stages are stale.

Timestamps are not used. A step is current if its files are intact and its manifest has the
key computed from the plan, the code and the files of its prerequisites.
"""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from simstat.cache import store
from simstat.core.hashing import hash_json
from simstat.planning.plan import Plan, StudyPlan
from simstat.schema.presentation import DEFAULT_REPORT_ITEM, Presentation
from simstat.workflow.stage_manifest import Stage, StageManifest, StagePaths

STUDY_STAGES: tuple[Stage, ...] = ("results", "tables", "figures")


@dataclass(frozen=True)
class Step:
    """A stage of one study, or the page, or the documents."""

    stage: Stage
    study: str = ""

    def get_directory(self, plan: Plan) -> Path:
        studies = [plan.studies[self.study]] if self.study else plan.studies.values()
        # The report of `simstat archive --no-data` is cached beside the ordinary one.
        is_redacted = self.stage != "results" and any(
            s.presentation.omits_data_rows for s in studies
        )
        name = f"{self.stage}-no-data" if is_redacted else self.stage
        return StagePaths.for_config(plan.config_name).get_directory(name, self.study)

    def list_prerequisites(self, plan: Plan) -> list[Step]:
        if not self.study:
            return [Step(stage, study) for study in plan.studies for stage in STUDY_STAGES]
        return [] if self.stage == "results" else [Step("results", self.study)]

    def compute_key(self, plan: Plan) -> str:
        """Hash this step's settings and the output files of its prerequisites."""
        manifests = [
            StageManifest.from_directory(step.get_directory(plan))
            for step in self.list_prerequisites(plan)
        ]
        return hash_json(
            repr(self._select_settings(plan)),
            [manifest and manifest.files for manifest in manifests],
        )

    def _select_settings(self, plan: Plan) -> object:
        code_hash = store.hash_package().complete
        if not self.study:
            studies = [serialise_page_settings(study) for study in plan.studies.values()]
            excluded = ["directory", "output", "studies", "text_location", "config_path"]
            if self.stage == "page":
                excluded += ["document_formats", "pandoc_version"]
            return code_hash, _list_fields_except(plan, *excluded), studies
        study = plan.studies[self.study]
        if self.stage == "results":
            return code_hash, study.cache_key
        presentation = study.presentation
        if self.stage == "tables":
            presentation = replace(
                presentation,
                finding=None,
                style={},
                report=_select_report_items(presentation, "table"),
            )
            return code_hash, study.title, presentation
        presentation = replace(
            presentation,
            finding=None,
            table_formats=(),
            report=_select_report_items(presentation, "figure"),
        )
        return code_hash, plan.figure_formats, presentation


def serialise_page_settings(study: StudyPlan) -> str:
    """Return the settings of `study` that the page may show, apart from stage outputs."""
    return repr(_list_fields_except(study, "cell_plans", "inputs"))


def _select_report_items(presentation: Presentation, item_type: str) -> tuple[Any, ...]:
    return tuple(
        item for item in presentation.report if item == DEFAULT_REPORT_ITEM or item_type in item
    )


def _list_fields_except(record: Any, *names: str) -> list[Any]:
    return [getattr(record, field.name) for field in fields(record) if field.name not in names]


PAGE_STEP, DOCUMENT_STEP = Step("page"), Step("document")


def list_report_steps(plan: Plan) -> list[Step]:
    """Return the steps that join all studies: the page, and the documents if any is requested."""
    return [PAGE_STEP, DOCUMENT_STEP] if plan.document_formats else [PAGE_STEP]


def list_steps(plan: Plan) -> list[Step]:
    """Return the steps of `plan` in topological order."""
    return [*PAGE_STEP.list_prerequisites(plan), *list_report_steps(plan)]


def list_summary_directories(plan: Plan) -> list[Path]:
    """Return the stage directories that hold a part of a complete run's `RunSummary`."""
    steps = [*(Step("results", name) for name in plan.studies), *list_report_steps(plan)]
    return [step.get_directory(plan) for step in steps]


def find_stale_steps(plan: Plan) -> list[Step]:
    """Return the steps that are not current, and all that depend on them."""
    stale: list[Step] = []
    for step in list_steps(plan):
        if any(
            prerequisite in stale for prerequisite in step.list_prerequisites(plan)
        ) or not _is_current(step, plan):
            stale.append(step)
    return stale


def _is_current(step: Step, plan: Plan) -> bool:
    manifest = StageManifest.from_directory(directory := step.get_directory(plan))
    return (
        manifest is not None
        and manifest.key == step.compute_key(plan)
        and manifest.verify_files(directory)
    )
