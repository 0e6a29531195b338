"""Finding a notebook, and reading its parameters and code with no kernel."""

import ast
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arlhad import fingerprint
from arlhad.config import Parameters, RetrainSettings, Settings
from arlhad.errors import InputError, unknown
from arlhad.notebook import literals


@dataclass
class Notebook:
    """What can be told of a notebook without running it."""

    path: Path
    defaults: dict[str, Any]
    code: list[str]  # of the cells that training depends on: up to the one tagged `train`, or all
    strings: set[str]
    imports: set[str]
    kind: type[Parameters] | None
    methods: set[str]  # empty if only running it can tell

    @classmethod
    def read(cls, path: Path) -> "Notebook":
        try:
            cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
        except (ValueError, KeyError):
            raise InputError(f"{path} is not a notebook.") from None
        tags = [cell["metadata"].get("tags", []) for cell in cells]
        last = max((i for i, own in enumerate(tags) if "train" in own), default=len(cells))
        defaults, code, nodes = None, [], list[ast.AST]()
        for cell, own in zip(cells[: last + 1], tags, strict=False):
            source = "".join(cell["source"])
            if "parameters" in own:
                defaults = literals(source)
            elif "injected-parameters" not in own:
                code.append(_python(source, path))
                nodes += ast.walk(ast.parse(code[-1]))
        if defaults is None:
            raise InputError(f"{path} has no cell tagged 'parameters', so papermill cannot set any.")
        names = {getattr(node, "id", getattr(node, "attr", None)) for node in nodes}
        modules = [a.name for n in nodes if isinstance(n, ast.Import) for a in n.names]
        modules += [n.module or "" for n in nodes if isinstance(n, ast.ImportFrom)]
        strings = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
        kind = RetrainSettings if "RetrainSettings" in names else Settings if "Settings" in names else None
        return cls(
            path, defaults, code, strings, {name.partition(".")[0] for name in modules}, kind, _methods(nodes)
        )

    @property
    def trains(self) -> bool:
        """A notebook with no seed is a report: it only reads, and runs every time."""
        return self.kind is not None or "seed" in self.defaults


def find_notebook(name: str, params: Path) -> Path:
    file = name if name.endswith(".ipynb") else f"{name}.ipynb"
    folders = [
        Path(),
        Path("notebooks"),
        params.parent,
        params.parent.parent / "notebooks",
        project_files() / "notebooks",
    ]
    for folder in folders:
        if (folder / file).is_file():
            return folder / file
    raise unknown("notebook", name, {path.stem for folder in folders for path in folder.glob("*.ipynb")})


def project_files() -> Path:
    """The folder with our notebooks and params: in the package if it is a wheel, else the checkout."""
    packaged = fingerprint.PACKAGE / "project"
    return packaged if packaged.is_dir() else fingerprint.PACKAGE.parents[1]


def _methods(nodes: list[ast.AST]) -> set[str]:
    """The names in `choose(method, [Reweight("rw"), ...])`, if the notebook spells them all out there."""
    for call in nodes:
        match call:
            case ast.Call(func=ast.Name(id="choose"), args=[_, ast.List(elts=listed)]):
                first = [item.args[0] for item in listed if isinstance(item, ast.Call) and item.args]
                names = {str(name.value) for name in first if isinstance(name, ast.Constant)}
                return names if len(names) == len(listed) else set()
    return set()


def _python(source: str, path: Path) -> str:
    """A cell as bare Python."""
    try:
        return fingerprint.bare(source)
    except SyntaxError:
        from IPython.core.inputtransformer2 import TransformerManager

        try:
            return fingerprint.bare(TransformerManager().transform_cell(source))  # it may hold %magics
        except SyntaxError as error:
            raise InputError(
                f"A cell of {path} is not valid Python: {error.msg} in {error.text!r}."
            ) from None
