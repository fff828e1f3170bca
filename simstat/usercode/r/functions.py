"""The functions of an R file, as Python callables with the same arguments."""

import inspect
import json
import os
import re
import select
import shutil
import subprocess
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from simstat.core.hashing import hash_json
from simstat.usercode.r.serialization import RObject, encode_request
from simstat.usercode.runtime.supervised_process import describe_exit_code
from simstat.usercode.tracing.audit_hooks import TRACER

_SERVER_SCRIPT = Path(__file__).with_name("server.R")
_SUPPORT_SCRIPTS = [
    Path(__file__).with_name(name)
    for name in ("results.R", "step_results.R", "tracing.R", "fingerprint.R")
]
_POLL_INTERVAL = 0.1  # seconds
_STATEFUL_PATTERN = re.compile(r"<<-|assign\(|new\.env\(|memoise")


class RError(Exception):
    """An error in R, or the termination of its process."""


class RWarning(UserWarning):
    pass


def _decode_object(members: dict[str, Any]) -> Any:
    """A non-numeric R value becomes a placeholder whose type has the name of its R class."""
    return type(members["<R class>"], (), {})() if "<R class>" in members else members


class _RProcess:
    """The Rscript process of one file, which is started on demand."""

    def __init__(self, file: str) -> None:
        self.file = file
        self._process: subprocess.Popen[bytes] | None = None
        self._packages: Sequence[str] = ()
        # Stateful code can retain what it reads, so each file is a dependency of every caller.
        self._is_stateful = bool(_STATEFUL_PATTERN.search(Path(file).read_text(errors="ignore")))
        self._shared_accesses: dict[tuple[str, ...], None] = {}
        self._reported_states: dict[str, object] = {}

    def start_process(self) -> Mapping[str, Any]:
        """Start R and source the file. Return the response that describes its functions."""
        with TRACER.suspend_tracing(), TRACER.pause_timeout():
            if not (program := shutil.which("Rscript")):
                raise RError("it needs R, and Rscript is not on the PATH. Install R, or add it.")
            read_fd, write_fd = os.pipe()
            arguments = [self.file, f"/dev/fd/{write_fd}", *map(str, _SUPPORT_SCRIPTS)]
            self._process = subprocess.Popen(
                [program, "--no-init-file", _SERVER_SCRIPT, *arguments],
                stdin=subprocess.PIPE,
                pass_fds=[write_fd],
            )
            os.close(write_fd)
            self._response_pipe = os.fdopen(read_fd, "rb", buffering=0)
            response = self._read_response()
        if "error" in response or "death" in response:
            self.stop_process()
        return response

    def stop_process(self) -> None:
        if process := self._process:
            self._process = None
            process.communicate()
            self._response_pipe.close()

    def call_function(self, name: str, message: bytes) -> Any:
        """Call `name`. Retry once in a new process if R dies, since the cause may be external."""
        TRACER.add_candidate_paths([])  # records the time, which identifies a command's outputs
        response = self._send_request(message)
        return self.unpack_response(
            self._send_request(message) if "death" in response else response, name
        )

    def _send_request(self, message: bytes) -> Mapping[str, Any]:
        if self._process is None and "value" not in (start_response := self.start_process()):
            return start_response
        assert self._process and self._process.stdin
        with suppress(BrokenPipeError):  # `_read_response` detects the exit
            self._process.stdin.write(message)
            self._process.stdin.flush()
        return self._read_response()

    def _read_response_line(self) -> bytearray:
        """Read a line, which is incomplete if R has died. R's children may hold the pipe open."""
        assert self._process
        line = bytearray()
        while not line.endswith(b"\n"):
            has_exited = self._process.poll() is not None
            if select.select([self._response_pipe], [], [], _POLL_INTERVAL)[0]:
                if not (chunk := self._response_pipe.read(1 << 16)):
                    break
                line += chunk
            elif has_exited:
                break
        return line

    def _read_response(self) -> Mapping[str, Any]:
        assert self._process
        if not (line := self._read_response_line()).endswith(b"\n"):
            cause = describe_exit_code(self._process.wait())
            self.stop_process()
            return {"death": cause}
        response = json.loads(
            line.decode(errors="replace"), parse_int=float, object_hook=_decode_object
        )
        self._packages = response.get("packages", self._packages)
        return response

    def unpack_response(self, response: Mapping[str, Any], function_name: str) -> Any:
        """Record the dependencies and warnings of `response`. Return its value or raise."""
        self._record_dependencies(response.get("accesses", ()), function_name)
        for text in response.get("warnings", ()) if function_name else ():
            warnings.warn(text, RWarning, stacklevel=1)
        if "value" in response:
            return response["value"]
        error = RError(response.get("error") or response.get("death"))
        if trace := response.get("trace"):
            error.add_note(f"In R: {' > '.join(trace)}")
        raise error

    def _record_dependencies(self, accesses: Sequence[Sequence[str]], function_name: str) -> None:
        """Record `accesses`, each a type and a name."""
        new_accesses = dict.fromkeys(map(tuple, accesses))
        self._shared_accesses |= new_accesses if self._is_stateful and function_name else {}
        state = self._packages, len(self._shared_accesses)
        with TRACER.suspend_tracing():
            if self._reported_states.get(function_name) != state:
                self._reported_states[function_name] = state
                new_accesses = self._shared_accesses | new_accesses
                TRACER.record_dependency(("program", "Rscript"))
                for path in self._packages:
                    TRACER.record_dependency(("package", path))
            for access_type, name in new_accesses:
                match access_type:
                    case "written":
                        TRACER.record_write(name)
                    case "variable":
                        TRACER.record_variable(name)
                    case "command":
                        TRACER.record_command(name.split())
                    case _:
                        TRACER.record_path(access_type, name)


class _RParameter(inspect.Parameter):
    """A parameter whose name may be invalid in Python, such as `lambda` or `conf.level`."""

    def __init__(self, name: str, default: Sequence[Any]) -> None:
        kind = self.VAR_KEYWORD if name == "..." else self.KEYWORD_ONLY
        super().__init__("formal", kind, default=default[0] if default else self.empty)
        self._name = name


class RFunction:
    """An R function as a Python callable."""

    _should_convert: bool | None = None  # None unless it is a step

    def __init__(self, server: _RProcess, name: str, description: Mapping[str, Any]) -> None:
        self._server, self.__name__, self._code_hash = server, name, hash_json(description["text"])
        formals = (_RParameter(*formal) for formal in description["arguments"].items())
        self.__signature__ = inspect.Signature(sorted(formals, key=lambda formal: formal.kind))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # NumPy's global state is seeded for each call, and R's state is derived from it.
        seed = np.frombuffer(np.random.bytes(4 * 624), np.int32)
        arguments = [*(("", value) for value in args), *kwargs.items()]
        result = self._server.call_function(
            self.__name__, encode_request(self.__name__, arguments, seed, self._should_convert)
        )
        if self._should_convert is None or result is None:
            return result
        return RObject(bytes.fromhex(result[0]), result[1])

    def as_step(self, should_convert: bool) -> RFunction:
        """Return a copy that returns an `RObject`, with a description if `should_convert`."""
        step = object.__new__(RFunction)
        vars(step).update(vars(self), _should_convert=should_convert)
        return step

    def __reduce__(self) -> tuple[Any, ...]:
        """Reduce to the hash of its code and dependencies, without comments, for fingerprints."""
        return str, (self._code_hash,)


def load_r_functions(file: str, keep_running: bool) -> dict[str, RFunction]:
    """Return the functions of the R `file` by name. Stop R unless `keep_running`."""
    server = _RProcess(file)
    descriptions = server.unpack_response(server.start_process(), "")
    if not keep_running:
        server.stop_process()
    return {
        name: RFunction(server, name, description) for name, description in descriptions.items()
    }
