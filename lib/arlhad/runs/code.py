"""The checksum of all the code and values that something can reach. It decides whether a stored run is stale.

It follows the live objects, so a file's name or place counts for nothing. Where it cannot follow, it has a
*doubt*, and no stored run is reused.
"""

import ast
import builtins
import copyreg
import dataclasses
import functools
import hashlib
import importlib.util
import inspect
import io
import json
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from arlhad.config import Parameters
from arlhad.errors import InputError
from arlhad.io.storage import digest, sha256, shown
from arlhad.runs import source

PACKAGE, STANDARD = Path(__file__).parents[1], sysconfig.get_path("stdlib")
Scalar = bool | int | float | str | None
# Of ours, these do no arithmetic. A setting counts by its value, and a model by its files.
PLUMBING = ("arlhad.io", "arlhad.mailbox", "arlhad.errors", "arlhad.config", "arlhad.hub")
# These count by name, whatever their release. Any other installed package counts by its files.
COMMON = "torch transformers tokenizers numpy pandas scipy sklearn regex emoji pydantic matplotlib IPython tqdm".split()
BY_NAME = "globals eval exec __import__ importlib runpy pkgutil inspect get_ipython __subclasses__ _getframe".split()
READ_UNSEEN = "pyarrow safetensors h5py sqlite3 polars duckdb datasets ctypes".split()


def origin(file: str | None) -> str:
    """Whose code a file is: "ours", "installed" or "users"."""
    if file and file.startswith(f"{PACKAGE}{os.sep}"):
        return "ours"
    return "installed" if file is None or file.startswith((STANDARD, "<frozen")) or "-packages" in file else "users"


def same_arithmetic(checksum: str) -> str:
    """The first checksum under which this arithmetic was released. `tests/test_arithmetic.py` writes the table."""
    return json.loads(Path(__file__).with_name("arithmetic.json").read_bytes()).get(checksum, checksum)


class Reach:
    """Walks values, and keeps what it learns on the way. For the `library`, every installed package counts by name."""

    def __init__(self, library: bool = False) -> None:
        self.library = library
        self.options: dict[str, Scalar] = {}  # plain variables of a notebook, which count by name and value
        self.doubts: list[str] = []
        self.strings: set[str] = set()  # any of which may name a file
        self.codes: set[CodeType] = set()
        self._names: set[str] = set()  # that the user's code mentions
        self._known: dict[int, tuple[Any, str]] = {}

    def of_method(self, method: Any) -> str:
        """Its plain attributes become `options`, so the defaults of its fields do not count."""
        plain = {name: value for name, value in vars(method).items() if isinstance(value, Scalar)}
        self.options |= plain
        rest = {name: value for name, value in vars(method).items() if name not in plain}
        checksum = self.of([self._members(kind, defaults=False) for kind in type(method).__mro__], rest)
        self.strings |= {value for value in self.options.values() if isinstance(value, str)}
        self.options = {k: shown(v) if isinstance(v, str) else v for k, v in self.options.items()}
        return checksum

    def of(self, *values: Any) -> str:
        found = [self._walk(list(values))]
        if self._names & {"environ", "getenv"}:
            found += sorted(f"{k}={v}" for k, v in os.environ.items() if any(s in k for s in self.strings if s[2:]))
        self.doubts += [f"it uses {name}" for name in (*BY_NAME, *READ_UNSEEN) if name in self._names]
        self.doubts += ["it uses sys.modules"] * ({"sys", "modules"} <= self._names)
        return digest(found)

    def _walk(self, value: Any) -> Any:
        if isinstance(value, str | os.PathLike):
            self.strings.add(str(value))
        if value is None or type(value) in (bool, int, float, complex, str):
            return repr(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, "a cycle"
            try:
                self._known[id(value)] = value, digest(self._contents(value))
            except InputError:
                raise
            except Exception as error:
                self.doubts.append(f"it holds a {type(value).__name__} that cannot be compared ({error})")
        return self._known[id(value)][1]

    def _contents(self, value: Any) -> Any:
        kind, walk = type(value), self._walk
        if kind in (list, tuple):
            return [kind.__name__, *map(walk, value)]
        if kind in (set, frozenset):
            return sorted(map(walk, value))
        if kind in (dict, MappingProxyType):
            return [(walk(key), walk(item)) for key, item in value.items()]
        if kind in (bytes, bytearray):
            return hashlib.sha256(value).hexdigest()
        if isinstance(value, ModuleType):
            if self._is_followed(value):
                return walk({name: item for name, item in sorted(vars(value).items()) if not name.startswith("__")})
            return self._outside(value.__name__)
        if isinstance(value, type):
            return walk([self._members(base) for base in value.__mro__])
        if isinstance(value, FunctionType):
            return self._function(value)
        if kind is ContextVar or _is_global_draw(value) or (isinstance(value, io.IOBase) and not value.readable()):
            return getattr(value, "__name__", kind.__name__)
        if isinstance(value, MethodType | property | staticmethod | classmethod | functools.cached_property):
            return [walk(getattr(value, name, None)) for name in ("__func__", "__self__", "fget", "fset", "func")]
        if hasattr(kind, "cache_clear"):  # what it remembers may come from a file that has since changed
            if origin(getattr(sys.modules.get(value.__module__), "__file__", "")) == "users":
                value.cache_clear()
            return walk(value.__wrapped__)
        if kind.__name__ == "Pattern" and hasattr(value, "flags"):  # its compiled form differs between processes
            return [repr(value.pattern), value.flags]
        if kind.__module__.startswith("torch") and hasattr(value, "data_ptr"):
            return [str(value.dtype), value.requires_grad, walk(value.detach().cpu().double().numpy())]
        parts = copyreg.dispatch_table.get(kind, lambda thing: thing.__reduce_ex__(4))(value)  # type: ignore[attr-defined]
        if isinstance(parts, str):
            return parts
        return [walk(list(part) if isinstance(part, Iterator) else part) for part in parts]

    def _is_followed(self, module: ModuleType) -> bool:
        file = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), None)
        if module.__name__ != "__main__" and (origin(file) == "installed" or module.__name__.startswith(PLUMBING)):
            return False
        if str(file).endswith((".so", ".pyd")):
            self.doubts.append(f"it uses the compiled {module.__name__}")
        source.refuse_if_edited(vars(module))
        return True

    def _outside(self, module: str, name: str = "") -> Any:
        package = module.partition(".")[0]
        self._names |= {package} & {*READ_UNSEEN, *BY_NAME} - {"inspect"}
        by_name = self.library or package in (*COMMON, "arlhad", *sys.stdlib_module_names)
        return [package, name, None if by_name else _files(package)]

    def _members(self, kind: type, defaults: bool = True) -> Any:
        module = sys.modules.get(kind.__module__)
        if module and not self._is_followed(module) and not any(map(_is_users_function, vars(kind).values())):
            return self._outside(kind.__module__, kind.__qualname__)
        fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
        own = {k: v for k, v in sorted(vars(kind).items()) if _is_written(k, v) and k not in [f.name for f in fields]}
        unset = dataclasses.MISSING
        given = [(f.name, *(x for x in (f.default, f.default_factory) if x is not unset)) for f in fields if defaults]
        return [own, given]

    def _function(self, function: FunctionType) -> Any:
        code, scope, whose = function.__code__, function.__globals__, origin(function.__code__.co_filename)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        closed = {
            name: cell.cell_contents
            for name, cell in cells.items()
            if name != "__class__" and "empty" not in repr(cell)
        }
        if whose == "installed" or scope.get("__name__", "").startswith(PLUMBING):
            wrapped = getattr(function, "__wrapped__", None)  # a decorator's workings differ between releases
            if function.__module__ and function.__module__.startswith("arlhad") and wrapped:
                return self._walk(wrapped)
            made = code.co_flags & inspect.CO_NESTED and (not wrapped or _is_users_function(wrapped))
            return [self._outside(scope.get("__name__", ""), function.__name__), self._walk(closed if made else None)]
        source.refuse_if_edited(scope)
        self.codes.add(code)
        tree, steps = source.syntax(function), source.instructions(code)
        visible = {s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        reads = {name: v[name] for v in (vars(builtins), scope) for name in sorted(visible) if name in v} | closed
        imported = list(_imports(steps, scope, whose == "ours" and self.library))
        if whose == "users":
            self._names |= {
                part for s in steps if isinstance(s.argval, str) and s.opname != "LOAD_CONST" for part in _mentions(s)
            }
            self.strings |= {s.argval for s in steps if s.opname == "LOAD_CONST" and isinstance(s.argval, str)}
        attributes = {s.argval for s in steps if s.opname in ("LOAD_ATTR", "IMPORT_FROM")}
        whole = _used_whole(tree) if tree else set(reads)
        found = [self._read(name, value, attributes, name in whole, scope) for name, value in sorted(reads.items())]
        found += [self._read("", module, attributes, not tree or bare, {}) for module, bare in imported]
        body = (
            source.shape([[a.arg for a in ast.walk(tree.args) if isinstance(a, ast.arg)], tree.body])
            if tree
            else source.bytecode(code)
        )
        return [
            body,
            sorted(map(digest, found)),
            self._walk([function.__defaults__, function.__kwdefaults__, vars(function)]),
        ]

    def _read(self, name: str, value: Any, attributes: set[str], whole: bool, scope: Mapping[str, Any]) -> Any:
        """Of a module or of settings, only the `attributes` that the code names count, unless it is used `whole`."""
        if isinstance(value, Parameters) and not whole:
            return [self._read(k, v, set(), True, {"__name__": "__main__"}) for k, v in value if k in attributes]
        if isinstance(value, ModuleType) and not whole and self._is_followed(value):
            if "__getattr__" in vars(value) and origin(value.__file__) == "users":
                return self._walk([value, vars(value)["__getattr__"]])
            named = [(key, getattr(value, key)) for key in sorted(attributes) if hasattr(value, key)]
            return [name, *((key, self._walk(item)) for key, item in named)]
        is_option = isinstance(value, Scalar) and scope.get("__name__") == "__main__" and not name.isupper()
        if is_option and self.options.setdefault(name, value) == value:
            return name
        return [name, self._walk(value)]


def patches() -> list[Any]:
    """The user's own functions that have been put into torch or transformers."""
    within = ("torch.nn", "torch.optim", "transformers.model")
    spaces: list[Any] = [vars(m) for name, m in list(sys.modules.items()) if name == "torch" or name.startswith(within)]
    spaces += [vars(v) for space in spaces for v in list(space.values()) if type(v) is type]
    found = {name: v for space in spaces for name, v in list(space.items()) if _is_users_function(v)}
    return sorted(found.items())


def _is_users_function(value: Any) -> bool:
    value = value.func if type(value) is functools.partial else value
    file = value.__code__.co_filename if type(value) is FunctionType else None
    return (
        file is not None
        and origin(file) == "users"
        and origin(value.__globals__.get("__file__", "")) == "users"
        and not _is_generated(value)
    )


def _is_generated(function: FunctionType) -> bool:
    """By `dataclass` or `namedtuple`, in ways that differ between releases of Python."""
    code = getattr(function, "__wrapped__", function).__code__
    made = "__create_fn__" in code.co_qualname or origin(code.co_filename) == "installed"
    return made and function.__name__.startswith(("__", "_replace"))


def _is_written(name: str, value: Any) -> bool:
    if isinstance(value, FunctionType):
        return not _is_generated(value) and name != "__annotate_func__"
    return not name.startswith(("__", "_abc_", "_backward_cls")) or isinstance(value, staticmethod | classmethod)


def _is_global_draw(value: Any) -> bool:
    """`random.choice` and `np.random.rand` are methods of generators that each run seeds."""
    name = getattr(value, "__name__", None) if hasattr(value, "__self__") else None
    return isinstance(name, str) and any(
        getattr(sys.modules.get(m), name, None) is value for m in ("random", "numpy.random")
    )


def _mentions(step: Any) -> list[str]:
    """`model.eval()` is not `eval`."""
    is_attribute = step.opname == "LOAD_ATTR" or "FAST" in step.opname
    return (
        []
        if is_attribute and step.argval in ("eval", "exec", "globals", "inspect", "datasets")
        else step.argval.split(".")
    )


def _used_whole(tree: Any) -> set[str]:
    """The names that stand anywhere but before a dot."""
    dotted = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    body = tree.body if isinstance(tree.body, list) else [tree.body]
    return {n.id for part in body for n in ast.walk(part) if isinstance(n, ast.Name) and id(n) not in dotted}


def _imports(steps: list[Any], scope: Mapping[str, Any], only_ours: bool) -> Iterator[tuple[ModuleType, bool]]:
    """Imports now what a function will import, unless it is common, and says whether that is bound as a module."""
    steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
    for level, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        package = step.argval.partition(".")[0] if step.opname == "IMPORT_NAME" else None
        wanted = package == "arlhad" or not (only_ours or package in (*COMMON, *sys.stdlib_module_names))
        if package is not None and (level.argval or wanted):
            try:
                module = __import__(step.argval, dict(scope), None, names.argval, level.argval)
            except ImportError:
                continue
            yield module, not names.argval
            yield from ((m, True) for n in names.argval or () if isinstance(m := getattr(module, n, None), ModuleType))


def _files(package: str) -> str | None:
    spec = importlib.util.find_spec(package) if package.isidentifier() else None
    if not spec or not spec.has_location:
        return None
    folders = spec.submodule_search_locations
    return digest(
        [sha256(f) for f in (sorted(Path(folders[0]).rglob("*.py")) if folders else [Path(str(spec.origin))])]
    )
