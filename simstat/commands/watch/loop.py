"""Runs the config whenever a file that it depends on is saved."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import chdir, closing, nullcontext
from functools import partial
from pathlib import Path

from simstat.aggregation.rerun_reasons import list_rerun_messages
from simstat.cache import store
from simstat.commands.watch.files import WatchedFiles, iter_project_paths
from simstat.commands.watch.report_server import ReportServer
from simstat.commands.watch.untraced_inputs import UntracedInputs
from simstat.core.errors import ConfigError, require_config_file
from simstat.core.hashing import hash_file
from simstat.planning.plan import Plan, load_plan
from simstat.usercode.loading import R_SUFFIXES
from simstat.usercode.runtime.supervised_process import POLL_CALLBACK
from simstat.verification.verifier import verify_plan
from simstat.workflow.job_factory import JobFactory
from simstat.workflow.local import fork_server
from simstat.workflow.local.scheduler import run_jobs
from simstat.workflow.process_control import USER_ERRORS, acquire_project_lock, format_user_error
from simstat.workflow.run_summary import RunSummary
from simstat.workflow.staleness import list_steps, list_summary_directories

_POLL_INTERVAL = 0.025  # seconds
_ERROR_POLL_INTERVAL = 0.2  # after an error, many more files are polled


class _RunSupersededError(Exception):
    """A file was saved during a run. The finished work is cached."""


def watch_config(config: Path, cores: int | None, port: int, open_browser: bool) -> None:
    """Serve the report on `port`, and rerun `config` after each change, until interrupted."""
    require_config_file(config := config.absolute())
    try:
        report_server = ReportServer(port)
    except OSError as error:
        raise ConfigError(f"--port {port}: {error.strerror}. Choose another.") from None
    with (
        report_server,
        closing(fork_server.JobForkServer(persistent=True)) as server,
        chdir(config.parent),
    ):
        server.start()
        threading.Thread(target=report_server.serve_forever, daemon=True).start()
        print(f"Watching {config.name}. The report is at {report_server.url}", flush=True)
        with report_server.open_in_browser(store.CACHE_ROOT) if open_browser else nullcontext():
            watcher = Watcher(config, cores, report_server, server)
            while True:
                watcher.run_and_wait()


class Watcher:
    def __init__(
        self,
        config: Path,
        cores: int | None,
        report_server: ReportServer,
        job_server: fork_server.JobForkServer,
    ) -> None:
        self.config, self.cores, self.report_server, self.job_server = (
            config,
            cores,
            report_server,
            job_server,
        )
        self.watched_files, self.untraced_inputs = WatchedFiles(), UntracedInputs(config)
        self.watched_files.add_paths([config])
        # The previous report, in case the config is invalid.
        self._serve_report(config.parent / "reports")
        self.report_server.update_status(working="Starting")

    def run_and_wait(self) -> None:
        """Run the config, and then wait until a file changes."""
        try:
            while self._run_config():
                pass
        except _RunSupersededError:
            pass
        except USER_ERRORS as error:
            print(format_user_error(error), file=sys.stderr, flush=True)
            # The fix may be in a file that no run has read yet.
            project_files = WatchedFiles()
            project_files.add_paths(self._list_project_files())
            project_files.add_paths(self.untraced_inputs.iter_pattern_paths())
            self.report_server.update_status(working="", error=format_user_error(error))
            while not (self.watched_files.has_changed() or project_files.has_changed()):
                time.sleep(_ERROR_POLL_INTERVAL)
        else:
            while not (self.watched_files.has_changed() or self.untraced_inputs.has_changed()):
                time.sleep(_POLL_INTERVAL)
        while self.watched_files.has_changed():  # until an editor has finished writing
            self.watched_files = self.watched_files.take_snapshot()
            time.sleep(_POLL_INTERVAL)

    def _run_config(self) -> bool:
        """Run once. Return whether it found unwatched inputs, which may have changed since."""
        previous_status = self.report_server.status
        self.report_server.update_status(working="Running")
        with acquire_project_lock():
            self.untraced_inputs.begin_run()
            job_factory = JobFactory(plan := self._plan_interruptibly())
            for message in list_rerun_messages(plan.studies.values()):
                print(message, flush=True)
            self.report_server.output_directory = plan.directory / plan.output
            has_new_files = self.watched_files.add_paths(_list_input_files(plan))
            messages = run_jobs(job_factory, self.cores, self.job_server, self._report_progress)
            summary = RunSummary.from_directories(list_summary_directories(plan))
        has_new_files |= self.watched_files.add_paths(_list_input_files(plan))
        has_new_files |= self.untraced_inputs.finish_run(plan)
        self._serve_report(plan.directory / plan.output)
        if messages or self.report_server.status != previous_status:
            print(*messages, summary, sep="\n", flush=True)
        fork_server.preload_modules(
            self.job_server.address, job_factory.iter_preload_modules(list_steps(plan))
        )
        return has_new_files

    def _plan_interruptibly(self) -> Plan:
        """Plan and verify the config, and abort if a source file is saved.

        Planning imports user code, which may hang before its files are known.
        """
        code_files = WatchedFiles()
        code_files.add_paths(
            p for p in self._list_project_files() if p.suffix in (".py", *R_SUFFIXES)
        )

        def raise_if_saved() -> None:
            if self.watched_files.has_changed() or code_files.has_changed():
                raise _RunSupersededError

        with POLL_CALLBACK.set(raise_if_saved):
            replan = partial(load_plan, self.config)
            return verify_plan(replan(), replan)

    def _list_project_files(self) -> Iterator[Path]:
        output_directory = self.report_server.output_directory or Path()
        return iter_project_paths(
            Path.cwd(), excluded=[store.CACHE_ROOT.absolute(), output_directory]
        )

    def _serve_report(self, output_directory: Path) -> None:
        self.report_server.output_directory = output_directory
        self.report_server.update_status(
            version=hash_file(output_directory / "index.html") or "", working="", error=""
        )

    def _report_progress(self, fraction: float) -> None:
        if self.watched_files.has_changed():
            raise _RunSupersededError
        self.report_server.update_status(working=f"Running, {fraction:.0%} done")


def _list_input_files(plan: Plan) -> list[Path]:
    return [
        Path(name).absolute() for s in plan.studies.values() for name in s.inputs.hash_input_files()
    ]
