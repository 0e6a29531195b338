"""The code of a running function, in a form that is blind to comments, annotations, layout and place."""

import ast
import dis
import functools
import linecache
import sys
from types import CodeType, FunctionType
from typing import Any

from arlhad.errors import InputError

FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_FIRST_SEEN: dict[str, tuple[Any, Any]] = {}


@functools.cache
def instructions(code: CodeType) -> list[dis.Instruction]:
    """Those of `code`, and of the functions inside it."""
    steps = dis.get_instructions(code)
    return [inner for s in steps for inner in (instructions(s.argval) if isinstance(s.argval, CodeType) else [s])]


@functools.cache
def bytecode(code: CodeType) -> tuple:
    """What runs. It differs between releases of Python, so it stands in only where there is no source."""
    steps = [
        (step.opname, sorted(map(repr, step.argval)) if isinstance(step.argval, frozenset) else repr(step.argval))
        for step in instructions(code)
    ]
    return code.co_varnames, code.co_argcount, steps


def syntax(function: FunctionType) -> Any:
    """The tree that compiles to the code which `function` runs, or None if there is no such source."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    found = _definitions("".join(linecache.getlines(code.co_filename))).get(code.co_name, [])
    trees = [node for other, node in found if bytecode(other) == bytecode(code)]
    if found and not trees and _is_plainly_imported(function.__globals__):
        raise _edited(code.co_filename)
    return trees[0] if trees else None


def refuse_if_edited(module: dict[str, Any]) -> None:
    """A module whose file has changed under a running Python would give the old code's scores."""
    if _is_plainly_imported(module):
        linecache.checkcache(module["__file__"])
        now = _statements("".join(linecache.getlines(module["__file__"])))
        spec, then = _FIRST_SEEN.get(module["__file__"], (None, None))
        if spec is module["__spec__"] and then != now:
            raise _edited(module["__file__"])
        _FIRST_SEEN[module["__file__"]] = module["__spec__"], now


def shape(node: Any) -> Any:
    """A tree as nested lists, without what cannot change a result."""
    if isinstance(node, list):
        return [shape(item) for item in node if not _is_inert(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    parts = ((k, v) for k, v in ast.iter_fields(node) if k not in ("annotation", "returns", "kind", "ctx", "is_lazy"))
    return [type(node).__name__, *([name, shape(value)] for name, value in parts if value not in (None, []))]


def _is_inert(node: Any) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def _is_plainly_imported(module: dict[str, Any]) -> bool:
    return type(getattr(module.get("__spec__"), "loader", None)).__name__ == "SourceFileLoader" and (
        module["__name__"] != "__main__" and module["__name__"] in sys.modules
    )


def _edited(file: str) -> InputError:
    return InputError(f"{file} was edited after it was imported. Restart the kernel, or reload that module.")


@functools.cache
def _statements(source: str) -> Any:
    """A module less its functions, which `syntax` checks one by one."""
    try:
        body = ast.parse(source).body
    except SyntaxError:
        return None
    flat = [inner for node in body for inner in (node.body if isinstance(node, ast.ClassDef) else [node])]
    return shape([node.args if isinstance(node, FUNCTIONS) else node for node in flat])


@functools.cache
def _definitions(source: str) -> dict[str, list[tuple[CodeType, Any]]]:
    """By name, each function's code and tree. A notebook compiles a statement at a time, so both ways are tried."""
    try:
        tree = ast.parse(source)
        todo = [compile(ast.Module(body, []), "", "exec") for body in [tree.body, *([s] for s in tree.body)]]
    except SyntaxError:
        return {}
    nodes: dict[tuple[str, int], list[Any]] = {}
    for node in ast.walk(tree):
        if isinstance(node, FUNCTIONS):
            line = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
            nodes.setdefault((getattr(node, "name", "<lambda>"), line), []).append(node)
    found: dict[str, list[tuple[CodeType, Any]]] = {}
    while todo:
        code = todo.pop()
        todo += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
        if here := nodes.get((code.co_name, code.co_firstlineno)):
            found.setdefault(code.co_name, []).append((code, here[0] if len(here) == 1 else None))
    return found
