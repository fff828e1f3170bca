import pytest

import simstat


@pytest.fixture
def snakemake(command, tmp_path):
    """A function that runs simstat's Snakefile in `tmp_path` and returns its output."""

    def run_snakemake(*arguments, code=0):
        argv = ("--snakefile", simstat.SNAKEFILE, "--cores", 2, *arguments)
        return command("snakemake", *argv, cwd=tmp_path, code=code)

    return run_snakemake


@pytest.fixture
def snapshot(tmp_path):
    """A function that returns the bytes and mtime of every file that matches a pattern."""

    def take_snapshot(pattern):
        files = (path for path in tmp_path.glob(pattern) if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

    return take_snapshot
