"""Canonical forms of Python code, without comments, docstrings and formatting."""

import ast
import dis
import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from functools import cache
from types import CodeType
from typing import Any

_MAIN_GUARDS = ("__name__ == '__main__'", "'__main__' == __name__")


@cache
def parse_source(source: bytes) -> ast.Module:
    """Return the syntax tree of `source` without docstrings. Callers must not modify it."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [s for s in body if not _is_docstring(s)] or [ast.Pass()]
    return ast.fix_missing_locations(tree)


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


@cache
def dump_functions(source: bytes) -> dict[tuple[str, int], str]:
    """Return the syntax tree of each `def` as text, by its `co_name` and `co_firstlineno`."""
    return {
        (node.name, (node.decorator_list[0] if node.decorator_list else node).lineno): " ".join(
            map(ast.dump, [*node.decorator_list, node.args, *node.body])
        )
        for node in ast.walk(parse_source(source))
        if isinstance(node, ast.FunctionDef)
    }


def dump_bytecode(code: CodeType) -> object:
    """Return a canonical form of `code` that has no source, such as a pickled function's.

    It omits what depends on line breaks: no-ops, offsets and the fusing of instructions.
    """
    bytecode = dis.Bytecode(code)
    steps: list[tuple[int, str, Any]] = []
    for step in bytecode:
        if step.opcode in dis.haslocal:
            names = step.argval if isinstance(step.argval, tuple) else [step.argval]
            accesses = re.findall("([A-Z]+)_FAST", step.opname) or [step.opname]
            steps += [(step.offset, *pair) for pair in zip(accesses, names, strict=True)]
        elif step.opname not in ("NOP", "NOT_TAKEN", "EXTENDED_ARG"):
            steps.append((step.offset, step.opname, step.argval))
    offsets = [offset for offset, _, _ in steps]

    def dump_argument(opname: str, value: Any) -> object:
        if dis.opmap.get(opname) in dis.hasjump:
            return bisect_left(offsets, value)
        if isinstance(value, frozenset):
            return sorted(map(repr, value))
        return dump_bytecode(value) if isinstance(value, CodeType) else value

    return (
        (code.co_argcount, code.co_kwonlyargcount, code.co_varnames, code.co_flags & 0b1100),
        [(opname, dump_argument(opname, value)) for _, opname, value in steps],
        [[bisect_left(offsets, o) for o in entry[:3]] for entry in bytecode.exception_entries],  # type: ignore[attr-defined]
    )


def iter_unknown_effects(source: bytes, namespace: Mapping[str, Any]) -> Iterator[ast.stmt]:
    """Yield the top-level statements that may do more than bind a name in `namespace`."""
    tree = parse_source(source)
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    used_names = {name.id for name in names if isinstance(name.ctx, ast.Load)}
    for statement in tree.body:
        match statement:
            case ast.Import() | ast.ImportFrom() | ast.FunctionDef() | ast.ClassDef() | ast.Pass():
                pass
            case ast.Assert() | ast.Expr(value=ast.Call(func=ast.Name(id="print"))):
                pass
            case ast.If(test=test) if ast.unparse(test) in _MAIN_GUARDS:
                yield from statement.orelse
            case ast.Assign() | ast.AnnAssign() if bound_names := _list_bound_names(statement):
                # A call whose result is not used is there for its effect: `_ = np.seterr(...)`.
                is_used = any(n in used_names or callable(namespace.get(n)) for n in bound_names)
                if not is_used and any(isinstance(n, ast.Call) for n in ast.walk(statement)):
                    yield statement
            case _:
                yield statement


def iter_bindings(source: bytes, name: str) -> Iterator[ast.stmt]:
    """Yield the top-level assignments to `name`, and its decorators as statements."""
    for statement in parse_source(source).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef) and statement.name == name:
            yield from (ast.copy_location(ast.Expr(d), d) for d in statement.decorator_list)
        elif isinstance(statement, ast.Assign) and name in _list_bound_names(statement):
            yield statement


def _list_bound_names(statement: ast.Assign | ast.AnnAssign) -> list[str]:
    """Return the names that `statement` binds, or [] if it also sets an attribute or an item."""
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    nodes = [node for target in targets for node in ast.walk(target)]
    is_mutation = any(isinstance(node, ast.Attribute | ast.Subscript) for node in nodes)
    return [] if is_mutation else [node.id for node in nodes if isinstance(node, ast.Name)]
