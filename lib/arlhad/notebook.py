"""A notebook's parameters, checked before any work, whether papermill, a batch or a person set them."""

import ast
import difflib
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from arlhad.config import Parameters, convert, listed
from arlhad.errors import InputError, unknown

SEVERAL = ("methods", "datasets", "baselines", "focus")  # the notebooks read each of these as "a,b"
OUR_OPTIONS = (*SEVERAL, "margin", "class_weights", "strength", "upweight", "first_epochs", "output_dir", "report_dir")


def literals(source: str) -> dict[str, Any]:
    """The names that a parameters cell assigns, with their values."""
    found = {}
    for name, value in _assignments(ast.parse(source).body).items():
        try:
            found[name] = ast.literal_eval(value)
        except ValueError:
            raise InputError(
                f"The parameters cell computes {name}, so it would keep its default when other parameters "
                "are passed. Only literals belong there: move it to the next cell."
            ) from None
    return found


def like(default: Any, name: str, value: Any) -> Any:
    """`value` as the type of its default."""
    if name in SEVERAL and isinstance(default, str):
        return ",".join(listed(value))
    if value is None or default is None or isinstance(default, list | dict):
        return value
    return str(value) if isinstance(default, str) else convert(type(default), name, value)


def refuse_near_misses(names: Collection[str], known: Collection[str], namespace: dict[str, Any]) -> None:
    """A cell may hold options of its own, so only a name that is nearly a parameter's is taken for a slip."""
    for name in names:
        is_plural = name.removesuffix("s") in known and isinstance(namespace.get(name), list | tuple | range)
        near = difflib.get_close_matches("learning_rate" if name == "lr" else name.lower(), known, 1, 0.76)
        if near and name not in known and not is_plural:
            raise InputError(f"Unknown parameter {name!r}. Did you mean {near[0]!r}? If it is your own, rename it.")


def check_parameters(namespace: dict[str, Any], also: Any = ()) -> None:
    """Call it with `globals()` in the cell after the parameters. papermill only warns of a misspelt one.

    A passed name must be in the parameters cell or in `also`. Relative paths start at the project's folder,
    in JupyterLab as under papermill.
    """
    if Path.cwd().name == "notebooks" and Path("../params").is_dir():
        os.chdir("..")
    history = ["", "", *namespace.get("In", ())]
    if history[-2].startswith("# Parameters\n") and _names(history[-3], only=True):
        declared = literals(history[-3])
        for name in literals(history.pop(-2)):
            if name not in declared and name not in also:
                raise unknown("parameter", name, {*declared, *also})
            if name not in also:
                namespace[name] = like(declared[name], name, namespace[name])
    # The parameters cell is the longest that only assigns. Each edit of it is another entry of the history.
    cells = [_names(cell, only=True) for cell in history]
    versions = [
        at for at, names in enumerate(cells) if 2 * len(names & (longest := max(cells, key=len))) > len(longest)
    ]
    if versions:
        since = set().union(*map(_names, history[versions[-1] :]))
        for name in set().union(*(cells[at] for at in versions)) - since:
            namespace.pop(name, None)  # its line was deleted
        refuse_near_misses(sorted(cells[versions[-1]]), {*also, *OUR_OPTIONS}, namespace)
    splits = ".split(" in history[-1] or not history[-1]  # a notebook of the user's may want its lists as they are
    for name in SEVERAL:
        if isinstance(namespace.get(name), str) or (name in namespace and splits):
            namespace[name] = ",".join(listed(namespace[name]))


def read_settings[P: Parameters](namespace: dict[str, Any], kind: type[P]) -> P:
    """`check_parameters`, and then the notebook's variables that are fields of `kind`, as one object."""
    check_parameters(namespace, kind.model_fields)
    given = {name: namespace[name] for name in kind.model_fields if name in namespace}
    settings = kind.check(given)
    namespace.update({name: getattr(settings, name) for name in given})
    return settings


def _assignments(statements: list[ast.stmt]) -> dict[str, ast.expr]:
    return {
        ast.unparse(s.targets[0] if isinstance(s, ast.Assign) else s.target): s.value
        for s in statements
        if isinstance(s, ast.Assign | ast.AnnAssign) and s.value
    }


def _names(cell: str, only: bool = False) -> set[str]:
    """Those that a cell sets. With `only`, none unless it does nothing else."""
    try:
        tree = ast.parse(cell)
    except SyntaxError:
        return set()
    if only:
        plain = all(isinstance(s, ast.Assign | ast.AnnAssign) for s in tree.body) and "globals()" not in cell
        return set(_assignments(tree.body)) if plain else set()
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
