"""Traces the files, variables, modules and programs that user code accesses at run time.

Audit hooks report opened files, listings and launched programs. They miss existence checks, the
environment and imports of loaded modules, so those functions are wrapped. Native code is not seen.
"""

import builtins
import glob
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import CodeType, FrameType
from typing import Any
from urllib.parse import unquote, urlsplit

from simstat.usercode.libraries import is_user_file
from simstat.usercode.tracing.access_log import IMPORTED, AccessLog
from simstat.usercode.tracing.dependency_state import find_library_dependencies

_EVENTS = frozenset({
    "open", "ctypes.dlopen", "sqlite3.connect", "os.remove", "os.rename", "os.mkdir", "os.listdir",
    "os.scandir", "glob.glob/2", "pathlib.Path.glob", "tempfile.mkdtemp", "subprocess.Popen",
    "os.system", "stat", "getenv",
})  # fmt: skip
_WRITE_FLAGS = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_SOURCE_READING_MODULES = ("linecache", "tokenize", "inspect")
_FORWARDING_MODULES = (__name__, "os", "posixpath", "collections.abc", "ctypes", "pathlib")

Function = Callable[..., Any]


@contextmanager
def patch_attribute(owner: object, name: str, value: object) -> Iterator[None]:
    """Set the attribute `name` of `owner` to `value` for the duration of the block."""
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


class DependencyTracer(AccessLog):
    """Traces user code. It has one instance, since an audit hook cannot be removed."""

    _is_hook_installed = _is_patched = False
    _iterated_names: Sequence[Any] = ()  # the keys of the last iteration over the environment

    @contextmanager
    def enable_tracing(self) -> Iterator[None]:
        """Trace the block. It may be nested."""
        if self._is_patched:
            yield
            return
        if not self._is_hook_installed:
            sys.addaudithook(self._handle_event)
        self._is_tracing = self._is_hook_installed = self._is_patched = True
        with ExitStack() as stack:
            for owner, name, wrap in (
                (os, "stat", partial(self._add_event, "stat")),
                (os, "access", partial(self._add_event, "stat")),
                (type(os.environ), "__getitem__", partial(self._add_event, "getenv")),
                (type(os.environ), "__iter__", self._wrap_iteration),
                (builtins, "__import__", self._wrap_import),
                (importlib, "import_module", self._wrap_import_module),
            ):
                stack.enter_context(patch_attribute(owner, name, wrap(getattr(owner, name))))
            try:
                yield
            finally:
                self._is_tracing = self._is_patched = False

    def _collect_user_stack(self) -> list[CodeType]:
        """Return the user functions on the call stack, or [] during a library's import."""
        user_stack: list[CodeType] = []
        for code, module in _iter_frames():
            if code.co_name == "<module>" and code.co_filename == "<string>":
                pass  # code passed to eval is attributed to its caller
            elif is_user_file(code.co_filename):
                user_stack.append(code)
            elif module.startswith("simstat.") and module != __name__:
                return user_stack
            elif not user_stack and (
                code.co_name == "<module>" or module in _SOURCE_READING_MODULES
            ):
                return []
        # Another thread's stack has no simstat frame. Attribute its accesses to the current call.
        return user_stack or [self._collect_user_stack.__code__]

    def _handle_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_tracing and event in _EVENTS:
            # A file descriptor in place of a path raises TypeError.
            with self.suspend_tracing(), suppress(OSError, ValueError, TypeError, IndexError):
                if stack := self._collect_user_stack():
                    self._stack = stack
                    self._record_event(event, arguments)

    def _record_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        caller, module = next(f for f in _iter_frames() if f[1] not in _FORWARDING_MODULES)
        match event, *arguments:
            case "open", path, _, int(flags) if flags & _WRITE_FLAGS:
                self.record_write(path)
            case "open", path, _, int(flags) if flags & os.O_RDWR:
                self.add_candidate_paths([path])
            case "open", str(path), *_ if path.endswith(".pyc"):
                self.record_path("file", importlib.util.source_from_cache(path))
            case "open" | "stat", path, *_:
                self.record_path("file" if event == "open" else "presence", path)
            # What a library reads from the environment, or loads, describes the machine.
            case "getenv", _, name if caller is self._stack[0]:
                if not any(name is iterated for iterated in self._iterated_names):
                    self.record_variable(os.fsdecode(name))
            case "ctypes.dlopen", path if caller is self._stack[0]:
                self.add_candidate_paths([path])
            case "sqlite3.connect", path:
                self.add_candidate_paths([path, unquote(urlsplit(os.fsdecode(path)).path)])
            case "os.remove" | "os.mkdir" | "tempfile.mkdtemp", path, *_:
                self.record_write(path, is_directory=event == "tempfile.mkdtemp")
            case "os.rename", source, target, *_:
                self.record_write(source)
                self.record_write(target)
            case "os.listdir" | "os.scandir", directory:
                if module.partition(".")[0] not in ("glob", "importlib"):
                    self._record_listing(directory, "*")
            case "glob.glob/2", pattern, _, directory, _:
                self._record_listing(directory, pattern)
            case "pathlib.Path.glob", directory, pattern:
                self._record_listing(directory, pattern)
            case "os.system", command:
                self.record_command(os.fsdecode(command).split())
            case "subprocess.Popen", _, argv, directory, _:
                words = [os.fsdecode(word) for word in argv]
                is_shell = words[1:2] == ["-c"] and words[0].endswith("sh")
                self.record_command(words[2].split() if is_shell else words, directory or "")

    def _record_listing(self, directory: Any, pattern: Any) -> None:
        escaped = glob.escape(self._spell_path(directory or ""))
        self.record_path("pattern", Path(self._states.root, escaped, os.fsdecode(pattern)))

    def _add_event(self, event: str, original: Function) -> Function:
        def raise_event(*arguments: Any, **options: Any) -> Any:
            if options.get("dir_fd") is None:
                self._handle_event(event, arguments)
            return original(*arguments, **options)

        return raise_event

    def _wrap_iteration(self, original: Function) -> Function:
        def trace_iteration(environment: Any) -> Iterator[Any]:
            """A copy of the environment, as for a subprocess, is not a read of each variable."""
            self._iterated_names = list(original(environment))
            return iter(self._iterated_names)

        return trace_iteration

    def _wrap_import(self, original: Function) -> Function:
        def trace_import_statement(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            # `globals` comes first, since `sys._getframe` is audited and so slow.
            file = (globals and globals.get("__file__")) or sys._getframe(1).f_code.co_filename
            if not self._is_tracing or (name in sys.modules and not is_user_file(file)):
                return original(name, globals, locals, fromlist, level)
            package = globals.get("__package__") if level and globals else None
            with self._observe_import("." * level + name, package, fromlist or ()):
                return original(name, globals, locals, fromlist, level)

        return trace_import_statement

    def _wrap_import_module(self, original: Function) -> Function:
        def trace_import_module(name: str, package: str | None = None) -> Any:
            with self._observe_import(name, package, ()):
                return original(name, package)

        return trace_import_module

    @contextmanager
    def _observe_import(self, name: str, package: str | None, fromlist: Any) -> Iterator[None]:
        stack = self._collect_user_stack() if self._is_tracing else []
        with self.pause_timeout():
            try:
                yield
            finally:
                if stack and (package or not name.startswith(".")):
                    with self.suspend_tracing(stack):
                        full_name = importlib.util.resolve_name(name, package)
                        self._record_import(full_name, fromlist)

    def _record_import(self, name: str, fromlist: Sequence[str]) -> None:
        parts = name.split(".")
        chain = [".".join(parts[: i + 1]) for i in range(len(parts))]
        submodules = (f"{name}.{member}" for member in fromlist)
        for module_name in (*chain, *filter(sys.modules.__contains__, submodules)):
            file = getattr(sys.modules.get(module_name), "__file__", None)
            if module_name not in sys.modules:  # the import failed
                self.record_module_search(module_name)
            elif file in self.import_dependencies:
                self._emit_dependencies(self.import_dependencies[file])
            elif file:
                self.on_dependency((IMPORTED, module_name), None, self._stack)
                for dependency in find_library_dependencies(module_name):
                    self.record_dependency(dependency)


def _iter_frames() -> Iterator[tuple[CodeType, str]]:
    """Yield the code and the module name of each frame on the call stack, innermost first."""
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame.f_code, str(frame.f_globals.get("__name__"))
        frame = frame.f_back


TRACER = DependencyTracer()
