import errno
import os
import shutil
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numba
import pytest

import simstat
from simstat.core.user_cache import ensure_user_cache
from simstat.numerics.compiler import jit
from simstat.workflow import progress_events
from simstat.workflow.process_control import format_user_error


@pytest.fixture
def fallback(tmp_path, monkeypatch):
    """The expected fallback directory, under a home directory that cannot be created."""
    (tmp_path / "file").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "file" / "home"))
    for name in ("XDG_CACHE_HOME", "MPLCONFIGDIR"):
        monkeypatch.setenv(name, "")  # registers the variable for restoration
        monkeypatch.delenv(name)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"simstat-cache-{os.getuid()}"


def test_unwritable_home_gets_a_private_cache(fallback):
    assert ensure_user_cache() == ensure_user_cache() == fallback / "simstat"
    assert fallback.stat().st_mode & 0o077 == 0
    assert Path(os.environ["MPLCONFIGDIR"]).parent == fallback


def test_writable_home_is_used_until_it_is_full(fallback, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert ensure_user_cache().is_relative_to(tmp_path / "home")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=100_000))
    assert ensure_user_cache().parent == fallback


def test_world_writable_fallback_is_not_trusted(fallback):
    fallback.mkdir()
    fallback.chmod(0o777)
    root = ensure_user_cache().parent
    assert root != fallback and root.stat().st_mode & 0o077 == 0


def test_snakemake_starts_under_an_unwritable_home(fallback, command, tmp_path):
    (tmp_path / "config.yaml").write_text("studies: {s: {kind: estimators, m: 5}}")
    output = command("snakemake", "-s", simstat.SNAKEFILE, "--dry-run", cwd=tmp_path)
    assert "Simulating" in output and (fallback / "snakemake").is_dir()


@pytest.mark.parametrize(
    ("code", "expected"),
    [(errno.EROFS, "read-only. Copy"), (errno.EACCES, "Change its"), (errno.EDQUOT, "Free some")],
)
def test_write_errors_give_a_remedy(code, expected):
    assert expected in format_user_error(OSError(code, os.strerror(code), "results"))


def test_job_that_could_not_report_on_a_full_disk_is_not_called_killed(tmp_path, monkeypatch):
    with progress_events.open_listener(tmp_path) as listener:
        listener.running_jobs["job"] = "Simulating s"
        assert "killed" in listener.format_errors()
        monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=4096))
        assert listener.format_errors().startswith("The disk is full")


def test_kernels_are_cached_in_the_fallback_and_not_in_the_installation(fallback, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", os.environ["HOME"])
    monkeypatch.setattr(jit, "_get_cache_root", jit._get_cache_root.__wrapped__)
    assert jit.jit()(lambda x: 2 * x)(3) == 6
    assert list(fallback.rglob("*.nbc"))
