import math
import shutil
import textwrap
from collections import Counter
from contextlib import chdir
from unittest import mock

import pytest

from simstat import testing
from simstat.aggregation.rerun_reasons import list_rerun_messages
from simstat.verification import verifier
from simstat.verification.verifier import verify_plan

# `read_hidden` opens a file in C, where no audit hook sees it.
SUPPORT_CODE = """
import ctypes, os
def read_hidden(path):
    libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    fd = libc.open(os.fsencode(f"{path}.hidden"), os.O_RDONLY)
    libc.read(fd, buffer, 63), libc.close(fd)
    return float(buffer.value)
def log_call(name):
    with open("calls.log", "a") as log: print(name, file=log)
"""


class Project:
    """A directory in which one study runs repeatedly, and what its last run did."""

    def __init__(self, directory):
        self.directory = directory
        self.fast_seconds = math.inf  # whatever the machine's load
        self.write_files({"support.py": SUPPORT_CODE})

    def write_files(self, files):
        for name, text in files.items():
            (path := self.directory / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(str(text)))

    def run_study(self, verify=True, force=False, **settings):
        """Set `verified_calls`, `simulated_calls`, `messages` and `results`. Return the means."""

        def verify_and_record(plan, replan):
            plan = verify_plan(plan, replan, force) if verify else plan
            self.verified_calls = self._take_calls()
            with chdir(self.directory):
                self.messages = list_rerun_messages(plan.studies.values())
            return plan

        with (
            mock.patch.object(testing, "verify_plan", verify_and_record),
            mock.patch.object(verifier, "FAST_SECONDS", self.fast_seconds),
        ):
            settings = {"kind": "custom", "replications": 2, **settings}
            self.results = testing.run_study(settings, self.directory)
        self.simulated_calls = self._take_calls()
        means = self.results.select_rows("mean", "bias")
        return dict(zip(means["method"], means["estimate"], strict=True))

    def run_without_cache(self, **settings):
        cache, backup = self.directory / "results", self.directory.with_name("cache_backup")
        cache.rename(backup)
        means = self.run_study(**settings)
        shutil.rmtree(cache)
        backup.rename(cache)
        return means

    def _take_calls(self):
        log = self.directory / "calls.log"
        calls = Counter(log.read_text().split() if log.exists() else ())
        log.unlink(missing_ok=True)
        return calls


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("shared") / "project")
