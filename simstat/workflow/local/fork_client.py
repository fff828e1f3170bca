"""The command of every rule: `python -m simstat.workflow.local.fork_client SPEC LOG [FILE]`.

It submits the job to the run's fork server, or runs it directly if there is none. Snakemake
starts an interpreter for every job, so this module minimises its imports.
"""

# pathlib would add a tenth to the start-up.
# ruff: noqa: PTH109

import os
import socket
import sys

from simstat.processes.fork_requests import read_exit_code, request_fork
from simstat.workflow.job_spec import read_job_spec
lazy from simstat.workflow import progress_events
lazy from simstat.workflow.job import run_job

SERVER_ERRORS = (ConnectionError, FileNotFoundError)  # raised if no server is running
SERVER_DIED_MESSAGE = (
    "simstat's fork server was killed (out of memory, perhaps). "
    "Run the same command to resume from the finished work."
)


def connect_to_server(address: str) -> socket.socket:
    """Connect to the fork server whose socket is in the directory `address`."""
    connection, original_directory = socket.socket(socket.AF_UNIX), os.getcwd()
    try:
        os.chdir(address)  # a socket path is limited to about 100 bytes
        connection.connect("socket")
    except OSError:
        connection.close()
        raise
    finally:
        os.chdir(original_directory)
    return connection


def submit_job(
    address: str, modules: tuple[str, ...], arguments: tuple[object, ...], **variables: str
) -> socket.socket:
    """Start `run_job(*arguments)` in the current directory. Closing the socket kills it."""
    connection = connect_to_server(address)
    try:
        target = "simstat.workflow.job:run_in_fork"
        request_fork(connection, target, arguments, modules, variables=variables)
    except OSError:
        connection.close()
        raise
    return connection


def wait_for_exit_code(connection: socket.socket) -> int | None:
    """Wait for the job and return its exit code, or None if the server has died."""
    with connection:
        return read_exit_code(connection)


def main(spec_path: str, *paths: str) -> int:
    spec = read_job_spec(spec_path)
    log_path, *files = (os.path.relpath(path, spec.directory) for path in paths)
    arguments = (spec.pickled_job, log_path, *files)
    os.chdir(spec.directory)
    # The fork server loaded its libraries with one thread, and `--set-threads` may request more.
    if spec.server_address and os.environ.get("OMP_NUM_THREADS", "1") == "1":
        try:
            connection = submit_job(spec.server_address, spec.modules, arguments)
        except SERVER_ERRORS:
            pass
        else:
            if (exit_code := wait_for_exit_code(connection)) is None:
                progress_events.emit_event(error=SERVER_DIED_MESSAGE)
            return 1 if exit_code is None or exit_code < 0 else exit_code
    return run_job(spec.pickled_job, log_path, *files)


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)
