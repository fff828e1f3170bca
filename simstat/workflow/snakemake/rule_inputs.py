"""Paths, input functions and resources for the Snakemake rules.

Snakemake compares timestamps, which miss an edited module or a file replaced by an older one.
So simstat compares contents, and signals the result through the job spec, a pickled file that
is an input of its job. A stale job's spec is new, and a current job's is dated 1970. Job specs
are in .snakemake/, so a dry run changes no result.
"""

import json
import math
import os
import pickle
import re
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

from simstat.cache import store
from simstat.execution.job_packing import PackingOptions
from simstat.workflow import job_actions, progress_events
from simstat.workflow.job import Job
from simstat.workflow.job_factory import JobFactory
from simstat.workflow.job_spec import JobSpec, read_job_spec
from simstat.workflow.process_control import exit_on_user_error
from simstat.workflow.publish import read_manifest
from simstat.workflow.snakemake.workflow_adapter import SnakemakeAdapter
from simstat.workflow.stage_manifest import Stage, StagePaths, get_document_name
from simstat.workflow.staleness import STUDY_STAGES, Step

_CURRENT_SPEC_MTIME = 86_400
_PUBLISHED_STAGES: dict[str, Sequence[Stage]] = {
    "tables": ("results", "tables"),
    "figures": ("figures",),
}
# For Python with its libraries and Numba's compiler, and for the two Snakemake processes that the
# Slurm plugin runs around each job. User code gets more, for its own libraries.
_BASE_MEMORY_MB, _USER_CODE_MEMORY_MB = 1200, 1300
_BASE_MINUTES, _USER_CODE_MINUTES = 15, 30
_MAX_SLOTS = 1000


class RuleInputs:
    """The interface of the rules to the plan. Paths are relative to the module's prefix."""

    def __init__(
        self,
        adapter: SnakemakeAdapter,
        paths: StagePaths,
        job_factory: JobFactory | None,
        get_server_address: Callable[[], str],
    ) -> None:
        """Write the run's metadata, or read it in a cluster job, where `job_factory` is None.

        `get_server_address` returns the fork server's address, and starts it if necessary.
        """
        self.adapter, self.paths = adapter, paths
        self._job_factory, self._get_server_address = job_factory, get_server_address
        self._prefix, self.directory = adapter.prefix, adapter.prefix.absolute()
        self.spec_directory = store.SCRATCH_ROOT / paths.config_name
        self._simulate_rule = adapter.resolve_rule_name("simulate")
        self._batch_counts: dict[str, int] = {}
        self._written_specs: set[Path] = set()
        metadata_path = self.directory / self.spec_directory / "metadata.json"
        if job_factory:
            with exit_on_user_error(), chdir(self.directory):
                _write_bytes_atomically(
                    metadata_path, json.dumps(self._build_metadata(job_factory)).encode()
                )
                _clamp_future_mtimes(job_factory, now=metadata_path.stat().st_mtime)
                self._create_spec_placeholders(job_factory)
        self._start_time = metadata_path.stat().st_mtime  # by the file system's clock
        metadata = json.loads(metadata_path.read_bytes())
        self.output_directory, self._exports_replications, self._document_formats = metadata
        self.studies = list(self._exports_replications)

    def _build_metadata(
        self, job_factory: JobFactory
    ) -> tuple[str, dict[str, bool], Sequence[str]]:
        exports_replications = {
            name: study.exports_replications for name, study in job_factory.plan.studies.items()
        }
        output = self._make_safe_output_path(job_factory.plan.output)
        return output, exports_replications, job_factory.plan.document_formats

    def _create_spec_placeholders(self, job_factory: JobFactory) -> None:
        """Create the spec files now, since Snakemake lists each directory only once."""
        for name in ("page", "document", "publish"):
            self._get_spec_path(name, "").touch()
        for study in job_factory.plan.studies:
            self._get_spec_path("shares", study).mkdir(parents=True, exist_ok=True)
            for name in (*STUDY_STAGES, *(f"publish-{part}" for part in _PUBLISHED_STAGES)):
                self._get_spec_path(name, study).touch()

    def _make_safe_output_path(self, output: str) -> str:
        """Return `output`, or a symlink to it if Snakemake would mishandle the path.

        Snakemake interprets {} and <>, and its backups of ../../x escape their directory.
        """
        if not re.search(r"[{}<>]|\.\./\.\.", output := os.path.normpath(output)):
            return output
        Path(output).mkdir(parents=True, exist_ok=True)
        (link := self.spec_directory / "output").parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(Path(output).absolute())
        return str(link)

    @staticmethod
    def build_command(wildcards: Any, input: Any) -> list[str]:
        """Return the command line that runs a job spec.

        It depends only on `input`, since Snakemake imports pandas to record other parameters.
        Without -P, a user's random.py would shadow the standard library's.
        """
        return [sys.executable, "-P", "-m", "simstat.workflow.local.fork_client", input.job_spec]

    @property
    def study_pattern(self) -> str:
        """A regex for any study, longest first: tables/a.b.csv may belong to the study a.b."""
        return "|".join(map(re.escape, sorted(self.studies, key=len, reverse=True)))

    def get_stage_path(self, name: str, study: str = "{study}") -> str:
        return str(self.paths.get_directory(name, study))

    def get_log_path(self, name: str, study: str = "{study}") -> str:
        return str(self.paths.get_log_path(name, study))

    def list_stage_paths(self, *names: str) -> list[str]:
        return [self.get_stage_path(name, study) for study in self.studies for name in names]

    def list_report_stage_paths(self) -> list[str]:
        """Return the directories of the page, and of the documents if any is requested."""
        stages = ["page", "document"] if self._document_formats else ["page"]
        return [self.get_stage_path(stage, "") for stage in stages]

    def list_document_paths(self) -> list[str]:
        return [f"{self.output_directory}/{get_document_name(f)}" for f in self._document_formats]

    def list_table_paths(self, study: str) -> list[str]:
        """Return the published files of `study` whose names are known before it runs."""
        files = [f"{self.output_directory}/tables/{study}.csv"]
        if self._exports_replications[study]:
            files.append(f"{self.output_directory}/replications/{study}.parquet")
        return files

    def list_batch_outputs(self, study: str) -> list[str]:
        """Return the outputs of the simulate jobs of `study`.

        Packing is deferred to this call, since the executor is not known earlier.
        """
        if study not in self._batch_counts:
            self._batch_counts[study] = self._write_batch_specs(study)
        return [
            self.get_stage_path(f"shares/{n + 1}", study) for n in range(self._batch_counts[study])
        ]

    def _write_batch_specs(self, study: str) -> int:
        """Write a spec for each simulate job of `study`, and return their count."""
        directory = self.directory / self.spec_directory / "studies" / study / "shares"
        previous_count = len(list(directory.glob("*"))) or 1
        if self._job_factory is None:
            return previous_count
        slot_count = min(self.adapter.slot_count, _MAX_SLOTS)
        packing = (
            PackingOptions.for_cluster(slot_count)
            if self.adapter.is_cluster
            else PackingOptions(slot_count)
        )
        with exit_on_user_error(), chdir(self.directory):
            discard_before = (
                self._start_time if self.adapter.is_forced(self._simulate_rule) else None
            )
            jobs = self._job_factory.build_simulation_jobs(study, packing, discard_before)
            shutil.rmtree(directory, ignore_errors=True)
            # A finished study retains its job count, or Snakemake would detect changed inputs.
            no_op_jobs = [
                Job(f"Simulating {study}", study, job_actions.skip_simulation)
            ] * previous_count
            for number, job in enumerate(jobs or no_op_jobs, 1):
                self._write_job_spec(
                    self._get_spec_path(f"shares/{number}", study), job, is_stale=bool(jobs)
                )
        return len(jobs or no_op_jobs)

    def prepare_batch_spec(self, wildcards: Any) -> str:
        self.list_batch_outputs(wildcards.study)
        return str(self._get_spec_path(f"shares/{wildcards.share}", wildcards.study))

    def prepare_stage_spec(self, stage: Stage, study: str = "") -> str:
        """Write the job spec of `stage` for `study` once, and return its path."""
        path, step = self._get_spec_path(stage, study), Step(stage, study)
        if self._job_factory and path not in self._written_specs:
            with exit_on_user_error(), chdir(self.directory):
                self._write_job_spec(
                    path,
                    self._job_factory.build_stage_job(step),
                    step in self._job_factory.stale_steps,
                )
        return str(path)

    def prepare_report_spec(self) -> str:
        if self._job_factory:
            progress_events.emit_event(page=f"{self._job_factory.plan.output}/index.html")
        return self._prepare_publish_spec(self._get_spec_path("publish", ""), None)

    def prepare_part_spec(self, part: str, study: str) -> str:
        """Return the path of the spec that publishes `part`, "tables" or "figures"."""
        steps = [Step(stage, study) for stage in _PUBLISHED_STAGES[part]]
        return self._prepare_publish_spec(self._get_spec_path(f"publish-{part}", study), steps)

    def prepare_figure_directory_spec(self, study: str) -> str:
        """Also remove a killed run's directory backup, which Snakemake cannot overwrite."""
        directory = (self._prefix / self.output_directory / "figures" / study).as_posix()
        shutil.rmtree(Path(".snakemake", "backups", directory.lstrip("/")), ignore_errors=True)
        return self.prepare_part_spec("figures", study)

    def _prepare_publish_spec(self, path: Path, steps: Sequence[Step] | None) -> str:
        if (job_factory := self._job_factory) and path not in self._written_specs:
            with exit_on_user_error(), chdir(self.directory):
                is_stale = not job_factory.is_published(steps)
                self._write_job_spec(path, job_factory.build_publish_job(steps), is_stale)
            studies = [steps[0].study] if steps else self.studies
            directories = [self.get_stage_path("results", name) for name in studies]
            directories += [] if steps else self.list_report_stage_paths()
            progress_events.emit_event(requested=directories)
        return str(path)

    def list_requested_page(self) -> list[str]:
        """Return a list of the page's path if the targets require it or a document, or else []."""
        page = f"{self.output_directory}/index.html"
        paths = (self._prefix / path for path in (page, *self.list_document_paths()))
        return [page] if any(map(self.adapter.is_required, paths)) else []

    def guard_unmanaged_file(self, name: str) -> list[str]:
        """Return a missing input if `name` is a user's file, so that no rule overwrites it."""
        output_directory = self.directory / self.output_directory
        is_file = (output_directory / name).is_file()
        is_unmanaged = is_file and name not in read_manifest(output_directory)
        return [f"{self.spec_directory}/not-written-by-simstat"] if is_unmanaged else []

    def estimate_memory_mb(self, job_spec: str, attempt: int) -> int:
        return attempt * read_job_spec(job_spec).memory_mb

    def estimate_runtime_minutes(self, job_spec: str, attempt: int) -> int:
        return attempt * read_job_spec(job_spec).runtime_minutes

    def _get_spec_path(self, name: str, study: str) -> Path:
        return (
            self.spec_directory / "studies" / study / name if study else self.spec_directory / name
        )

    def _needs_fork_server(self) -> bool:
        """Return whether jobs run on this machine, and any does more than copy files."""
        has_stale_steps = bool(self._job_factory and self._job_factory.stale_steps)
        has_work = has_stale_steps or self.adapter.is_forced(self._simulate_rule)
        return has_work and not self.adapter.is_cluster

    def _write_job_spec(self, path: Path, job: Job, is_stale: bool) -> None:
        base_mb = _BASE_MEMORY_MB + (_USER_CODE_MEMORY_MB if job.runs_user_code else 0)
        base_minutes = _BASE_MINUTES + (_USER_CODE_MINUTES if job.runs_user_code else 0)
        spec = JobSpec(
            directory=str(self.directory),
            server_address=self._get_server_address() if self._needs_fork_server() else "",
            modules=job.modules,
            pickled_job=pickle.dumps(job),
            memory_mb=math.ceil(base_mb + 1.5 * job.memory_bytes / 1e6),
            # Far above the estimate. A killed job's finished work is cached.
            runtime_minutes=base_minutes + math.ceil(6 * job.seconds / 60),
            timestamp_ns=time.time_ns() if is_stale else 0,
        )
        _write_bytes_atomically(path, pickle.dumps(spec))
        self._written_specs.add(path)
        if is_stale:
            progress_events.emit_event(is_stale=True, **job.estimate_event)
        else:
            os.utime(path, (_CURRENT_SPEC_MTIME, _CURRENT_SPEC_MTIME))


def _clamp_future_mtimes(job_factory: JobFactory, now: float) -> None:
    """Backdate outputs from a machine with a fast clock, so that a job spec can be newer."""
    output_directory = Path(job_factory.plan.output)
    published = (output_directory / name for name in read_manifest(output_directory))
    for path in (
        *job_factory.paths.stage_root.rglob("*"),
        *published,
        *output_directory.glob("figures/*/.snake*"),
    ):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime > now:
                os.utime(path, (now - 1, now - 1))


def _write_bytes_atomically(path: Path, content: bytes) -> None:
    with store.write_atomically(path) as temporary:
        temporary.write_bytes(content)
