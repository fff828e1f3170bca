"""Finds simstat's source files and their imports, without importing them."""

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

PACKAGE_ROOT = Path(__file__).parent.parent


class ModuleImport(NamedTuple):
    module: str
    is_deferred: bool  # a lazy import, or one that is not at the top level


def find_module_file(module: str) -> Path:
    """Return the source file of the simstat module or package `module`."""
    stem = PACKAGE_ROOT.joinpath(*module.split(".")[1:])
    for path in (stem / "__init__.py", stem.with_suffix(".py")):
        if path.is_file():
            return path
    raise ModuleNotFoundError(f"simstat has no module {module!r}", name=module)


def iter_imports(path: Path) -> Iterator[ModuleImport]:
    """Yield the modules that the file at `path` imports, including simstat's submodules."""
    statements = ast.parse(path.read_bytes(), path).body
    for node in _iter_statements(statements):
        if isinstance(node, ast.Import | ast.ImportFrom):
            is_deferred = bool(node.is_lazy) or node not in statements
            yield from (ModuleImport(name, is_deferred) for name in _list_modules(node))


def is_simstat_module(module: str) -> bool:
    return module.partition(".")[0] == "simstat"


def _iter_statements(nodes: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield `nodes` and their nested statements. `ast.walk` would visit every expression too."""
    for node in nodes:
        yield node
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from _iter_statements(getattr(node, field, []))


def _list_modules(node: ast.Import | ast.ImportFrom) -> list[str]:
    names = [alias.name for alias in node.names]
    if isinstance(node, ast.Import):
        return names
    assert node.module and not node.level, "simstat uses absolute imports only"
    if is_simstat_module(node.module):
        file = find_module_file(node.module)
        if file.name == "__init__.py":
            children = {path.stem for path in file.parent.iterdir()}
            return [node.module, *(f"{node.module}.{name}" for name in names if name in children)]
    return [node.module]
