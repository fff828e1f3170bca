"""Jobs share the fork server's imports, and a cached plan is used only while it is current."""

import os
import pickle
import resource
import subprocess
import sys
from contextlib import chdir, closing
from functools import partial

import pandas as pd
import pytest

from simstat.planning.plan_cache import PlanCache
from simstat.workflow.job import Job
from simstat.workflow.local import fork_client, fork_server

CONFIG = "studies: {own: {kind: custom, methods: [mean], replications: 20, report: [text: A]}}"
CODE = """\
import os, sys
def generate(rng): return rng.normal(size=5)
def truth(): return 0
def mean(data):
    forked = "simstat.workflow.local.fork_server" in sys.orig_argv
    return {"forked": forked, "threads": int(os.environ["OMP_NUM_THREADS"])}
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "config.yaml").write_text(CONFIG)
    (tmp_path / "study.py").write_text(CODE)
    with chdir(tmp_path):
        yield tmp_path


@pytest.mark.parametrize("threads", [1, 2])
def test_only_single_threaded_jobs_use_fork_server(snakemake, project, threads):
    snakemake("reports/tables/own.csv", "--set-threads", f"simulate={threads}")
    rows = pd.read_parquet(project / "reports/replications/own.parquet")
    assert set(zip(rows["forked"], rows["threads"], strict=True)) == {(threads == 1, threads)}


def test_job_imports_are_preloaded_only_for_same_modules(project):
    probe = "import sys; assert ('wave' in sys.modules) is {}; import wave"

    def run_probe(modules, is_preloaded):
        job = pickle.dumps(Job("Probing", "", partial(exec, probe.format(is_preloaded))))
        return (
            fork_client.wait_for_exit_code(
                fork_client.submit_job(server.address, modules, (job, "log"))
            )
            == 0
        )

    with closing(fork_server.JobForkServer()) as server:
        server.start()
        assert run_probe(("json",), is_preloaded=False)
        assert run_probe(("csv",), is_preloaded=False)
        assert run_probe(("json",), is_preloaded=True)


def test_job_cpu_time_is_included_in_child_rusage(project):
    busy_loop = "import time\nwhile time.process_time() < 1: pass"
    initial_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with closing(fork_server.JobForkServer()) as server:
        server.start()
        for code in (*[busy_loop] * 3, ""):
            job = pickle.dumps(Job("Working", "", partial(exec, code)))
            assert (
                fork_client.wait_for_exit_code(
                    fork_client.submit_job(server.address, (), (job, "log"))
                )
                == 0
            )
    assert sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - initial_seconds > 2


def test_plan_cache_lists_imports_of_edited_code(project):
    open_cache = partial(PlanCache, project / "config.yaml", {}, project)
    (project / "study.py").write_text(f"import scipy.special\n{CODE}")
    open_cache().rebuild_plan()
    assert open_cache().list_edited_code_imports() == []
    (project / "study.py").write_text(CODE)
    assert "scipy.special" in open_cache().list_edited_code_imports()


def test_fork_server_removes_socket_after_parent_dies():
    imports = "import os; from simstat.workflow.local.fork_server import JobForkServer"
    code = "s = JobForkServer(); s.start(); print(s.address, flush=True); os._exit(1)"
    argv = [sys.executable, "-c", f"{imports}; {code}"]
    # The fork server inherits stdout, so this returns only after the server has exited.
    address = subprocess.run(argv, capture_output=True, text=True).stdout.strip()
    assert address and not os.path.exists(address)  # noqa: PTH110


def test_page_with_cached_sections_does_not_import_pandas(snakemake, project):
    snakemake()
    (project / "config.yaml").write_text(f"title: Anew\n{CONFIG}")
    code = """
import sys, pathlib
from simstat.planning.plan import load_plan
from simstat.workflow import stages, staleness
stages.run_stage(staleness.PAGE_STEP, load_plan(pathlib.Path("config.yaml")))
print("pandas" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True) == "False\n"
    assert "Anew" in (project / "results/stages/config/page/public/index.html").read_text()


@pytest.mark.parametrize(
    ("file", "text", "overrides"),
    [
        ("config.yaml", CONFIG.replace("20", "30"), []),
        ("study.py", CODE.replace("size=5", "size=6"), []),
        ("reports", "A file where the directory should be.", []),
        ("notes.txt", "", ["seed=2"]),
    ],
)
def test_cached_plan_is_invalidated_by_any_input_change(project, file, text, overrides):
    open_cache = partial(PlanCache, project / "config.yaml", directory=project)
    assert open_cache([]).load_if_current() is None
    assert open_cache([]).rebuild_plan() == open_cache([]).load_if_current()
    (project / file).write_text(text)
    assert open_cache(overrides).load_if_current() is None
