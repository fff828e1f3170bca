"""`simstat replay`: reruns one replication of user methods, with data and traceback."""

import faulthandler
import io
import pdb
import pickle
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path
from pprint import pformat
from typing import Any

import numpy as np

from simstat.core.cell import Block, Cell, Method, list_steps, to_label
from simstat.core.errors import SimstatError, suggest_names
from simstat.core.kind import Source
from simstat.core.values import CallResults, add_step_prefix
from simstat.execution.call_store import TIMEOUT_PREFIX
from simstat.execution.cell_evaluator import CellEvaluator
from simstat.execution.cell_runner import CellRunner
from simstat.execution.evaluator_proxy import EvaluatorProxy
from simstat.execution.solve_runner import solve_study
from simstat.planning.cell_plan import CellPlan
from simstat.planning.plan import Plan, StudyPlan, load_plan
from simstat.usercode.r.serialization import RObject
from simstat.usercode.r.step_results import convert_value
from simstat.usercode.runtime.method_runner import GENERATE_INDEX, MethodRunner
from simstat.usercode.runtime.session import UserCodeSession
from simstat.usercode.runtime.supervised_process import (
    CallPosition,
    ParentChannel,
    WorkerTerminatedError,
    create_shared_position,
)


@dataclass(frozen=True)
class _ReplayRequest:
    cell_plan: CellPlan
    total: int
    replication: int  # 0-based
    save_path: Path | None


def replay_replication(
    config: Path,
    study: str,
    cell: int,
    method: str | None,
    levels: Mapping[str, str],
    replication: int,
    debug: bool,
    save_path: Path | None,
    overrides: Sequence[str] = (),
) -> int:
    """Rerun one replication. Return the exit code: 1 if a method fails, and otherwise 0.

    `cell` and `replication` are 1-based. `method` and `levels` select the methods, or a step.
    `debug` opens pdb at a failure, and the data set is pickled to `save_path` if that is given.
    `overrides` are as for `read_config`.
    """
    plan, save_path = load_plan(config, overrides), save_path and save_path.absolute()
    study_plan = _find_study(plan, study)
    with chdir(plan.directory), CellRunner(study_plan.inputs) as runner:
        cell_plans = solve_study(study_plan, runner.run_cell)[0].cell_plans
        if not 1 <= cell <= len(cell_plans):
            raise SimstatError(f"--cell: '{study}' has cells 1 to {len(cell_plans):,}.")
        cell_plan = cell_plans[cell - 1]
        user_methods = tuple(
            m for m in cell_plan.cell.methods if m.name in study_plan.inputs.source.methods
        )
        methods = _select_methods(replace(cell_plan.cell, methods=user_methods), method, levels)
        if not 1 <= replication <= (total := runner.resolve_replications(cell_plan)):
            raise SimstatError(f"--replication: this cell has replications 1 to {total:,}.")
        position = {"cell": cell, **cell_plan.cell.labels, "replication": replication}
        print(f"{study}, {_format_values(position)}")
        request, proxy = (
            _ReplayRequest(cell_plan, total, replication - 1, save_path),
            _ReplayProxy(study_plan.inputs),
        )
        failure_flags = [
            (_replay_with_debugger if debug else _replay_in_subprocess)(proxy, request, m)
            for m in methods
        ]
    return int(any(failure_flags))


def _find_study(plan: Plan, name: str) -> StudyPlan:
    valid_names = [study.name for study in plan.studies.values() if study.inputs.source.methods]
    if name not in valid_names:
        hint = suggest_names(name, valid_names)
        raise SimstatError(
            f"{plan.config_name} has no study '{name}' with methods of yours. {hint}"
        )
    return plan.studies[name]


def _select_methods(cell: Cell, name: str | None, levels: Mapping[str, str]) -> list[Method]:
    methods = [method for method in cell.methods if name in (None, method.name)]
    steps = list_steps(cell.methods)
    if not (methods := methods or [step for step in steps if step.name == name]):
        hint = suggest_names(name, (method.name for method in (*cell.methods, *steps)))
        raise SimstatError(f"--method: this cell has no method or step '{name}'. {hint}")
    for setting, requested in levels.items():
        valid_levels = [
            str(to_label(m.settings[setting])) for m in methods if setting in m.settings
        ]
        if not valid_levels:
            hint = suggest_names(setting, (s for m in methods for s in m.settings if s != "code"))
            raise SimstatError(f"--set: there is no setting '{setting}'. {hint}".strip())
        if requested not in valid_levels:
            raise SimstatError(
                f"--set: {setting} is one of {', '.join(dict.fromkeys(valid_levels))}."
            )
        methods = [m for m in methods if str(to_label(m.settings.get(setting))) == requested]
    return methods


def _get_step_user(source: Source, function: Method) -> Method:
    """Return the method `function`, or if it is a step, a placeholder method that takes it."""
    return Method("", steps=(function,)) if function.name in source.steps else function


def _replay_in_subprocess(proxy: EvaluatorProxy, request: _ReplayRequest, method: Method) -> bool:
    """Replay in a child process, as in a run, because the call may crash or time out."""
    timeout = request.cell_plan.timeout or inf

    def get_timeout(position: CallPosition) -> float:
        return (
            inf
            if position[0] == GENERATE_INDEX
            else timeout * (request.cell_plan.cost.batch_size or 1)
        )

    try:
        return proxy.call_once(
            "replay_with_forwarding",
            request,
            method,
            on_partial=_print_forwarded,
            get_timeout=get_timeout,
        )
    except WorkerTerminatedError as error:
        cause = f"{TIMEOUT_PREFIX} {timeout:g} s" if error.timed_out else error.cause
        if error.position and error.position[0] > 0:
            steps = list_steps([_get_step_user(proxy.inputs.source, method)])
            cause = add_step_prefix(steps[error.position[0] - 1].name, cause)
        print(f"failure = {cause}")
        return True
    finally:
        proxy.close()


def _replay_with_debugger(proxy: EvaluatorProxy, request: _ReplayRequest, method: Method) -> bool:
    """Replay in this process, which has the terminal that pdb needs."""
    session = UserCodeSession(
        proxy.inputs.source,
        ParentChannel(create_shared_position(), _print_forwarded, lambda entry: None),
    )
    with session.open_session():
        return _ReplayEvaluator(proxy.inputs, proxy.content, session).replay_method(
            request, method, debug=True
        )


def _print_forwarded(message: tuple[str, str]) -> None:
    print(message[1], end="", file=getattr(sys, message[0]), flush=True)


class _ForwardingStream(io.TextIOBase):
    def __init__(self, name: str, send: Callable[[tuple[str, str]], None]) -> None:
        self._name, self._send = name, send

    def write(self, text: str) -> int:
        self._send((self._name, text))
        return len(text)


class _ReplayEvaluator(CellEvaluator):
    def replay_with_forwarding(self, request: _ReplayRequest, method: Method) -> bool:
        """Replay `method`, forwarding stdout and stderr to the parent process."""
        assert self.session is not None
        faulthandler.enable(2)  # print the traceback of a crash to stderr
        stdout, stderr = (
            _ForwardingStream(name, self.session.channel.send_partial)
            for name in ("stdout", "stderr")
        )
        with redirect_stdout(stdout), redirect_stderr(stderr):
            return self.replay_method(request, method, debug=False)

    def replay_method(self, request: _ReplayRequest, method: Method, debug: bool) -> bool:
        """Replay `method`, print its results, and return whether it failed."""
        try:
            return self._call_and_print(request, method, debug)
        except SimstatError as error:
            if error.__cause__ is None:
                raise
            print(error, file=sys.stderr)
            _print_traceback(error.__cause__, debug)
            return True

    def _call_and_print(self, request: _ReplayRequest, method: Method, debug: bool) -> bool:
        runner, index = (
            self.get_method_runner(request.cell_plan),
            request.replication % (request.cell_plan.cost.batch_size or 1),
        )
        batch_start = request.replication - index
        starts, sizes, data = runner.generate_datasets(
            (batch_start, batch_start + 1), request.total
        )
        if request.save_path:
            request.save_path.write_bytes(pickle.dumps(data.results[0]))
        step_user = _get_step_user(self.inputs.source, method)
        key = {
            "step" if k == "method" and step_user != method else k: v for k, v in method.key.items()
        }
        print(f"\n{_format_values(key)}\ndata: {_format_object(data.results[0])}")
        batches = {
            m: runner.call_method(m, starts, sizes, data)
            for m in self.inputs.source.auxiliary_methods
        }
        runner.run_steps_alone(step_user, starts, sizes, data)
        _print_step_results(runner, step_user)
        if step_user != method:
            return _print_step_failure(runner, method, debug)
        batches[method] = runner.call_method(method, starts, sizes, data)
        call_results = {
            m: b.to_call_results(1, sizes, data).slice_replications(index, index + 1)
            for m, b in batches.items()
        }
        block = Block(replace(request.cell_plan.cell, methods=(method,)), request.replication, 1)
        rows = self._build_rows(block, call_results)
        for row in rows:
            print(
                _format_values(
                    {k: v for k, v in row.items() if k not in ("replication", "seconds")}
                )
            )
        if (error := batches[method].error) is not None:
            _print_traceback(error, debug)
        return any(row["failure"] for row in rows)

    def _build_rows(
        self, block: Block, call_results: Mapping[Method, CallResults]
    ) -> list[dict[str, Any]]:
        if self.kind.replication_export:
            (table,) = self.kind.replication_export.build_tables(
                block, self.content, {}, call_results.__getitem__
            )
            return table.to_pylist()
        method_results = call_results[block.cell.methods[0]]
        result = next((values[0] for values in method_results.arrays.values()), None)
        is_non_finite = result is not None and not np.isfinite(result).all()
        failure = method_results.failures.get(
            0, "the result is not finite" if is_non_finite else None
        )
        warning = "; ".join(method_results.warnings.get(0, ())) or None
        return [{"result": result, "failure": failure, "warning": warning}]


class _ReplayProxy(EvaluatorProxy):
    evaluator_class = _ReplayEvaluator


def _print_step_results(runner: MethodRunner, method: Method) -> None:
    for step in list_steps([method]):
        if not (outcome := runner.step_runner.outcomes[step][0]).failure:
            print(f"{step.name}: {_format_object(outcome.result)}")


def _print_step_failure(runner: MethodRunner, step: Method, debug: bool) -> bool:
    """Print any warnings and failure of `step`. Return whether it failed."""
    outcome = runner.step_runner.outcomes[step][0]
    values = {"failure": outcome.failure, "warning": "; ".join(outcome.warnings) or None}
    print(_format_values(values), end="\n" * any(values.values()))
    if errors := list(runner.step_runner.errors.values()):
        _print_traceback(errors[0], debug)
    return bool(outcome.failure)


def _format_object(value: Any) -> str:
    if type(value) is RObject:
        converted = convert_value(value.description)
        return "an R object" if converted is None else _format_object(converted)
    return pformat(value, compact=True)[:2000]


def _format_values(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items() if value is not None)


def _print_traceback(error: BaseException, debug: bool) -> None:
    """Print the traceback from the first user frame. With `debug`, then open pdb."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("simstat."):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    if debug and frames:
        pdb.post_mortem(frames)
