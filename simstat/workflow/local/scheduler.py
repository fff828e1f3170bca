"""Runs jobs on the fork server, for callers that cannot afford Snakemake's start-up time.

It uses the same jobs and files as Snakemake, so either can resume the other's run.
"""

import pickle
import select
import socket
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from simstat.core.errors import SimstatError
from simstat.core.machine import count_usable_cores
from simstat.execution.job_packing import PackingOptions
from simstat.workflow import progress_events
from simstat.workflow.job import Job
from simstat.workflow.job_factory import JobFactory
from simstat.workflow.local import fork_client, fork_server
from simstat.workflow.staleness import Step


@dataclass(eq=False)
class _JobNode:
    job: Job
    log_path: Path
    prerequisites: list[_JobNode] = field(default_factory=list)


def run_jobs(
    job_factory: JobFactory,
    cores: int | None,
    server: fork_server.JobForkServer,
    on_progress: Callable[[float], None],
) -> list[str]:
    """Run the stale jobs on up to `cores` cores, and return their messages for the user.

    Call it in the plan's directory, with the project lock held. `on_progress` receives the
    fraction done.
    """
    cores = cores or count_usable_cores()
    pending = _build_job_graph(job_factory, cores)
    server.start()
    fork_server.preload_modules(
        server.address, job_factory.iter_preload_modules(job_factory.stale_steps)
    )
    running: dict[socket.socket, _JobNode] = {}
    succeeded: set[_JobNode] = set()
    with progress_events.open_listener(Path()) as listener:
        for node in pending:
            listener.seconds.update(node.job.estimate_event)
        try:
            while (
                ready := [n for n in pending if succeeded.issuperset(n.prerequisites)]
            ) or running:
                for node in ready[: cores - len(running)]:
                    pending.remove(node)
                    running[_submit_node(node, server, listener)] = node
                for connection in select.select(list(running), [], [], 0.1)[0]:
                    node = running.pop(connection)
                    if (exit_code := fork_client.wait_for_exit_code(connection)) is None:
                        raise SimstatError(fork_client.SERVER_DIED_MESSAGE)
                    if exit_code == 0:
                        succeeded.add(node)
                listener.read_events()
                on_progress(listener.fraction_done)
        finally:
            for connection in running:
                connection.close()
    if pending or listener.format_errors():
        raise SimstatError(
            listener.format_errors() or "A job was killed as it started. Run it again."
        )
    return listener.messages


def _submit_node(
    node: _JobNode, server: fork_server.JobForkServer, listener: progress_events.EventListener
) -> socket.socket:
    arguments = (pickle.dumps(node.job), str(node.log_path))
    variables = {progress_events.EVENTS_VARIABLE: listener.stream.name}
    server.start()
    try:
        return fork_client.submit_job(server.address, node.job.modules, arguments, **variables)
    except fork_client.SERVER_ERRORS:
        raise SimstatError(fork_client.SERVER_DIED_MESSAGE) from None


def _build_job_graph(job_factory: JobFactory, cores: int) -> list[_JobNode]:
    paths, packing = job_factory.paths, PackingOptions(cores)
    simulations: list[_JobNode] = []
    step_nodes: dict[Step, _JobNode] = {}
    for step in job_factory.stale_steps:
        prerequisites = [
            step_nodes[prerequisite]
            for prerequisite in step.list_prerequisites(job_factory.plan)
            if prerequisite in step_nodes
        ]
        if step.stage == "results":
            jobs = enumerate(job_factory.build_simulation_jobs(step.study, packing), 1)
            prerequisites = [
                _JobNode(job, paths.get_log_path(f"simulate-{n}", step.study)) for n, job in jobs
            ]
            simulations += prerequisites
        step_nodes[step] = _JobNode(
            job_factory.build_stage_job(step),
            paths.get_log_path(step.stage, step.study),
            prerequisites,
        )
    nodes = [*sorted(simulations, key=lambda node: -node.job.seconds), *step_nodes.values()]
    if not job_factory.is_published():
        nodes.append(
            _JobNode(
                job_factory.build_publish_job(),
                paths.get_log_path("publish"),
                list(step_nodes.values()),
            )
        )
    return nodes
