"""A notebook's parameters, checked before any work, whether papermill, a batch or a person set them."""

import ast
import os
import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from arlhad.config import Parameters
from arlhad.errors import InputError, unknown

P = TypeVar("P", bound=Parameters)


def literals(source: str) -> dict[str, Any]:
    """The names that a parameters cell assigns, with their values."""
    found = {}
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            name = ast.unparse(
                statement.targets[0] if isinstance(statement, ast.Assign) else statement.target
            )
            try:
                found[name] = ast.literal_eval(statement.value)
            except ValueError:
                raise InputError(
                    f"The parameters cell computes {name}, so it would keep its default when other parameters "
                    "are passed. Only literals belong there: move it to the next cell."
                ) from None
    return found


def like(default: Any, name: str, value: Any) -> Any:
    """`value` as the type of its default: papermill passes `false` and `2e-5` as strings."""
    if value is None or default is None or isinstance(default, list | dict):
        return value
    if isinstance(default, str):
        return str(value)
    try:
        return TypeAdapter(int | float if type(default) is int else type(default)).validate_python(value)
    except ValidationError:
        raise InputError(
            f"{name} must be a {type(default).__name__}, like {default!r}, not {value!r}."
        ) from None


def check_parameters(namespace: dict[str, Any], also: Any = ()) -> None:
    """Call it with `globals()` in the cell after the parameters. papermill only warns of a misspelt one.

    A passed name must be in the parameters cell or in `also`. Relative paths start at the project's folder,
    in JupyterLab as under papermill.
    """
    if Path.cwd().name == "notebooks" and Path("../params").is_dir():
        os.chdir("..")
    before, passed, _ = ["", "", "", *namespace.get("In", ())][-3:]
    # Before a parameters cell that happens to start like papermill's come the imports.
    if passed.startswith("# Parameters\n") and not re.search(r"^(import|from) ", before, re.MULTILINE):
        declared = literals(before)
        for name in literals(passed):
            if name not in declared and name not in also:
                raise unknown("parameter", name, {*declared, *also})
            if name not in also:
                namespace[name] = like(declared[name], name, namespace[name])


def read_settings(namespace: dict[str, Any], kind: type[P]) -> P:
    """`check_parameters`, and then the notebook's variables that are fields of `kind`, as one object."""
    check_parameters(namespace, kind.model_fields)
    given = {name: namespace[name] for name in kind.model_fields if name in namespace}
    settings = kind.check(given)
    namespace.update({name: getattr(settings, name) for name in given})
    return settings
