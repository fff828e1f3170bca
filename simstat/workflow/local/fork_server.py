"""The fork server of a run's jobs. It imports the libraries once, and forks for each job.

Importing pandas and Matplotlib takes longer than most jobs. User code is imported only in
the children, so an edit always takes effect.
"""

import shutil
import socket
import sys
import tempfile
from collections.abc import Iterable
from contextlib import chdir, suppress
from functools import partial

from simstat.core.user_cache import ensure_user_cache
from simstat.processes.fork_requests import send_message
from simstat.processes.fork_server import ForkServer
from simstat.processes.fork_service import ForkService
from simstat.workflow.local import fork_client

ADDRESS_VARIABLE = "SIMSTAT_WARM"  # the address of a server started before Snakemake

# Every run with work ends by rendering and publishing the page. Neither needs pandas.
PAGE_MODULES = (
    "simstat.workflow.stages",
    "simstat.cache.store:hash_package",
    "simstat.workflow.provenance",
    "simstat.report.html.page",
    "uharfbuzz",
)
PUBLISHING_MODULES = ("simstat.workflow.job_actions", "filelock")
# For every stage that presents a study's results.
STUDY_MODULES = (
    "simstat.report.export.table_files",
    "simstat.aggregation.display_labels",
    "simstat.report.html.study_section",
    "simstat.findings.headline",
    "simstat.findings.regression_setup",
    "pyarrow.pandas_compat",
    "latex2mathml.converter",
)


class JobForkServer:
    """A fork server that accepts requests immediately, and exits on `close` or with its parent.

    A `persistent` one serves many runs, so it eagerly imports whatever a job has imported.
    """

    def __init__(self, persistent: bool = False) -> None:
        ensure_user_cache()
        self._options = ["--persistent"] if persistent else []
        self._socket_directory: tempfile.TemporaryDirectory[str] | None = None
        self.address = ""  # changes at each start
        self._fork_server = ForkServer()

    def start(self) -> None:
        """Start the server process. Do nothing if it is already running.

        Only the server holds the listening socket, so connections fail once it has died.
        """
        if self._fork_server.is_running():
            return
        self.close()
        self._socket_directory = tempfile.TemporaryDirectory(prefix="simstat-")  # mode 700
        self.address = self._socket_directory.name
        with socket.socket(socket.AF_UNIX) as listener:
            with chdir(self.address):
                listener.bind("socket")
            listener.listen(socket.SOMAXCONN)
            self._fork_server.spawn_interpreter(
                __name__, self.address, *self._options, fds=[listener.fileno()]
            )

    def close(self) -> None:
        self._fork_server.close()
        if self._socket_directory:
            self._socket_directory.cleanup()


def preload_modules(address: str, modules: Iterable[str]) -> None:
    """Ask the server at `address` to import `modules` in order when idle. Ignore a dead one."""
    with suppress(*fork_client.SERVER_ERRORS), fork_client.connect_to_server(address) as connection:
        send_message(connection, "preload_modules", list(dict.fromkeys(modules)))


if __name__ == "__main__":
    control_fd, listener_fd, address, *options = sys.argv[1:]
    ForkService(
        socket.socket(fileno=int(control_fd)),
        socket.socket(fileno=int(listener_fd)),
        persistent="--persistent" in options,
        on_exit=partial(shutil.rmtree, address, ignore_errors=True),
    ).serve_forever([*PAGE_MODULES, *PUBLISHING_MODULES])
