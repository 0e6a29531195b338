"""Checksums of code, blind to comments, docstrings and layout: they decide whether a run is stale."""

import ast
import dataclasses
import dis
import functools
import hashlib
import inspect
import pickle
import sys
import sysconfig
import textwrap
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from arlhad.storage import digest

PACKAGE = Path(__file__).parent
# Methods and losses are not among these: `of_method` follows the ones that a run uses,
# so adding a method leaves the other methods' runs fresh.
TRAINER = tuple(
    f"training/{name}.py" for name in ("trainer", "averaging", "encoder", "packed", "tokens", "models")
)
FOLLOWED = tuple(f"arlhad.training.{name}" for name in ("interface", "methods", "peers", "offset", "losses"))
Scalar = bool | int | float | str | None


def bare(source: str) -> str:
    """The code without its comments, docstrings and layout."""
    tree = ast.parse(textwrap.dedent(source))
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body = node.body[1:] or [ast.Pass()]
    return ast.unparse(tree)


@functools.cache
def of_library(*patterns: str) -> str:
    """The checksum of the package's files that match `patterns`."""
    files = sorted(file for pattern in patterns for file in PACKAGE.glob(pattern))
    return digest([bare(file.read_text(encoding="utf-8")) for file in files])


def of_method(method: object) -> tuple[str, dict[str, Scalar]]:
    """The checksum of a method's code, and its options.

    The code is that of its class and of every function or class of the user's that it reaches. The options
    are its plain attributes, and the plain variables that this code reads from the notebook.
    """
    options = {name: value for name, value in vars(method).items() if isinstance(value, Scalar)}
    seen: list[object] = []

    def named(name: str, value: Any) -> Any:
        if isinstance(value, Scalar) and not name.isupper() and options.setdefault(name, value) == value:
            return name
        return walk(value)

    def walk(value: Any) -> Any:
        if isinstance(value, Scalar):
            return value
        if isinstance(value, ModuleType):
            return bare(inspect.getsource(value)) if _is_users(value.__name__) else value.__name__
        if any(value is other for other in seen):
            return "again"
        seen.append(value)
        if isinstance(value, list | tuple):
            return [walk(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, dict):
            return {str(key): walk(item) for key, item in value.items()}
        if isinstance(value, functools.partial):
            return walk([value.func, value.args, value.keywords])
        if isinstance(value, MethodType):
            return walk([value.__func__, value.__self__])
        if isinstance(value, property | staticmethod | classmethod):
            return walk(value.fget if isinstance(value, property) else value.__func__)
        if isinstance(value, FunctionType):
            return function(inspect.unwrap(value))
        if isinstance(value, type):
            if not _is_users(value.__module__):
                return value.__qualname__
            # The instance holds the fields' values, so their defaults do not count.
            fields = [f.name for f in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
            members = {k: v for k, v in vars(value).items() if k not in fields and _written_by_hand(k, v)}
            return [walk(value.__bases__), walk(members)]
        if hasattr(value, "tolist"):  # tensors, arrays and series
            return digest(value.tolist())
        if hasattr(value, "to_json"):  # data frames
            return digest(value.to_json())
        if hasattr(value, "__dict__") and (_is_users(type(value).__module__) or hasattr(value, "state_dict")):
            return [walk(type(value)), walk(vars(value))]
        if callable(value) and hasattr(value, "__name__"):
            return value.__name__
        try:
            return hashlib.sha256(pickle.dumps(value)).hexdigest()
        except (TypeError, AttributeError, pickle.PicklingError):  # an open file, a logger's lock
            return type(value).__qualname__

    def function(f: FunctionType) -> Any:
        if not _is_users(f.__module__):
            return f.__qualname__
        free = zip(f.__code__.co_freevars, f.__closure__ or (), strict=True)
        reads = {name: f.__globals__[name] for name in _globals_read(f.__code__) if name in f.__globals__}
        reads |= {name: cell.cell_contents for name, cell in free}
        reached = {name: named(name, value) for name, value in sorted(reads.items())}
        return [_source(f), walk(f.__defaults__), walk(f.__kwdefaults__), reached]

    parts = {name: value for name, value in vars(method).items() if not isinstance(value, Scalar)}
    return digest([walk(type(method)), walk(parts)]), options


def _is_users(module: str | None) -> bool:
    """Whether a module's code can change between runs without a new library version to show for it."""
    if module == "__main__" or module in FOLLOWED:
        return True
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    installed = (sysconfig.get_path("stdlib"), str(PACKAGE))
    return file is not None and not file.startswith(installed) and "-packages" not in file


def _written_by_hand(name: str, value: Any) -> bool:
    """Leaves out what Python and `dataclass` add to a class, which differs between versions."""
    if isinstance(value, FunctionType):
        return inspect.unwrap(value).__code__.co_filename != "<string>" and name not in (
            "__replace__",
            "__annotate_func__",
        )
    return not name.startswith("__")


def _globals_read(code: CodeType) -> set[str]:
    names = {op.argval for op in dis.get_instructions(code) if op.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return names.union(*(_globals_read(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _source(f: FunctionType) -> Any:
    try:
        if f.__name__ != "<lambda>":
            return bare(inspect.getsource(f))
        # getsource gives a lambda's whole line, which may not parse and may hold other methods.
        tree = ast.parse("".join(inspect.findsource(f)[0]))
        line = f.__code__.co_firstlineno
        found = [ast.unparse(n) for n in ast.walk(tree) if isinstance(n, ast.Lambda) and n.lineno == line]
        return found if len(found) == 1 else _bytecode(f.__code__)
    except (OSError, SyntaxError):  # typed at a prompt that keeps no source
        return _bytecode(f.__code__)


def _bytecode(code: CodeType) -> Any:
    constants = [_bytecode(c) if isinstance(c, CodeType) else repr(c) for c in code.co_consts]
    return [code.co_code.hex(), code.co_names, constants]
