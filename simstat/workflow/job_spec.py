"""The file through which a Snakemake rule receives its job."""

import pickle
from typing import NamedTuple


class JobSpec(NamedTuple):
    directory: str  # of the config, in which the job runs
    server_address: str  # of the run's fork server, or empty if there is none
    modules: tuple[str, ...]  # for the fork server to import first
    pickled_job: bytes  # a `Job`, which the client passes on without importing its modules
    memory_mb: int  # the resources of a first attempt
    runtime_minutes: int
    # Snakemake ignores a newer input with a known checksum, so a stale job's spec holds the time.
    timestamp_ns: int


def read_job_spec(path: str) -> JobSpec:
    with open(path, "rb") as stream:  # noqa: PTH123  # pathlib would slow the client's start-up
        return pickle.load(stream)
