"""Finding a notebook, and reading its parameters and code with no kernel."""

import ast
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from arlhad.config import Parameters, RetrainSettings, Settings
from arlhad.errors import InputError, unknown
from arlhad.notebook import OUR_OPTIONS, literals, refuse_near_misses


@dataclass
class Notebook:
    """What can be told of a notebook without running it."""

    path: Path
    defaults: dict[str, Any]
    cells: list[str | None]  # up to the one tagged `train`, or all. None stands where papermill puts its own
    kind: type[Parameters] | None
    methods: set[str]  # empty if only running it can tell

    @classmethod
    def read(cls, path: Path) -> Notebook:
        try:
            cells = [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]
        except ValueError, KeyError:
            raise InputError(f"{path} is not a notebook.") from None
        tags = [cell["metadata"].get("tags", []) for cell in cells]
        last = max((i for i, own in enumerate(tags) if "train" in own), default=len(cells))
        defaults, code, nodes = None, list[str | None](), list[ast.AST]()
        for cell, own in zip(cells[: last + 1], tags, strict=False):
            source = "".join(cell["source"])
            if "parameters" in own:
                defaults = literals(source)
                code += [source, None]
            elif "injected-parameters" not in own:
                code.append(source)
                nodes += ast.walk(_parsed(source, path))
        if defaults is None:
            raise InputError(f"{path} has no cell tagged 'parameters', so papermill cannot set any.")
        names = {getattr(node, "id", getattr(node, "attr", None)) for node in nodes}
        kind = RetrainSettings if "RetrainSettings" in names else Settings if "Settings" in names else None
        refuse_near_misses(defaults.keys() - names, {*getattr(kind, "model_fields", ()), *OUR_OPTIONS}, defaults)
        return cls(path, defaults, code, kind, _methods(nodes))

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
    package = Path(__file__).parents[1]
    return package / "project" if (package / "project").is_dir() else package.parents[1]


def _methods(nodes: list[ast.AST]) -> set[str]:
    """The names in `choose(method, [Reweight("rw"), ...])`, if the notebook spells them all out there."""
    for call in nodes:
        match call:
            case ast.Call(func=ast.Name(id="choose"), args=[_, ast.List(elts=listed)]):
                first = [item.args[0] for item in listed if isinstance(item, ast.Call) and item.args]
                names = {str(name.value) for name in first if isinstance(name, ast.Constant)}
                return names if len(names) == len(listed) else set()
    return set()


def _parsed(source: str, path: Path) -> ast.AST:
    try:
        return ast.parse(source)
    except SyntaxError:
        from IPython.core.inputtransformer2 import TransformerManager

        try:
            return ast.parse(TransformerManager().transform_cell(source))  # it may hold %magics
        except SyntaxError as error:
            raise InputError(f"A cell of {path} is not valid Python: {error.msg} in {error.text!r}.") from None
