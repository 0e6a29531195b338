"""Every notebook under nbval, on temporary copies with tiny parameters, and bad parameters under papermill."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import papermill
import pytest
from conftest import ROOT

from arlhad import InputError, Settings
from arlhad.data.reddit_dumps import read_communities
from arlhad.notebook import check_parameters, literals, read_settings
from arlhad.runs.code import Reach
from arlhad.sweep.notebooks import Notebook
from arlhad.training import methods

NOTEBOOKS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb"))
CHECKED = "nbval-check-output"
# An import of these fails, as where they are not installed.
NO_TORCH = """
import sys
class Blocker:
    def find_spec(self, name, *_):
        if name in ("torch", "transformers"):
            raise ImportError(f"{name} is blocked")
sys.meta_path.insert(0, Blocker())
"""


def read(name):
    return nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)


def nbval(name, folder, parameters, first=""):
    """Runs a copy with these parameters, and compares the tagged cells with their committed outputs."""
    notebook = read(name)
    at = next(i for i, cell in enumerate(notebook.cells) if "parameters" in cell.metadata.get("tags", []))
    notebook.cells[at].source += "".join(f"\n{key} = {value!r}" for key, value in parameters.items())
    notebook.cells.insert(0, nbformat.v4.new_code_cell(first or "pass"))
    nbformat.write(notebook, folder / f"{name}.ipynb")
    command = [sys.executable, "-m", "pytest", "-qx", "--nbval-lax", "--nbval-current-env", f"{name}.ipynb"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("name", [name for name in NOTEBOOKS if name != "10_audit"])  # test_audit.py runs that one
def test_nbval(name, tiny, corpus, tmp_path):
    corpus.drop(columns="split").to_csv(tmp_path / "mine.csv", index=False)
    training = {"model": str(tiny), "epochs": 1, "dataset": "planted"}
    corpus.assign(text="well " + corpus["text"]).to_csv(tmp_path / "other.csv", index=False)
    pool = {"dataset": ["planted", "other.csv"], "threshold_on": None, "evaluate_on": [], "rival": None}
    pool["frozen_layers"] = 1
    reference = ROOT / "outputs" / "reference"
    parameters = {
        "01": {"datasets": "planted"},
        "02": training,
        "03": training,
        "04": {"output_dir": str(reference / "arlhad"), "report_dir": "report"},
        "05": {"model": str(tiny), "texts": "planted", "max_steps": 3},
        "06": {"output_dir": str(reference / "hatebert-small"), "report_dir": "report"},
        "07": training
        | {"dataset": "mine.csv", "methods": ["tfidf", "rw"], "threshold": "recall=0.7"}
        | {"start": str(ROOT / "tests/released/run")},
        "08": training | {"method": "jtt"},
        "09": training,
        "11": training | pool | {"swap": True, "named": 0.1, "adversary": True, "strength": 1.0},
        "12": training | {"start": str(ROOT / "tests/released/run"), "sizes": [200], "seeds": [0]},
    }[name[:2]]
    result = nbval(name, tmp_path, parameters, first=NO_TORCH if name[:2] in ("04", "06") else "")
    assert result.returncode == 0, result.stdout


def test_nbval_fails_when_a_metric_is_wrong(tmp_path):
    """Too small a fault to show in the hand-sized cell, so only the stored runs can catch it."""
    broken = "from arlhad.analysis import metrics as m; m.rate = lambda n, of, f=m.rate: f(n, of + (of > 100))"
    parameters = {"output_dir": str(ROOT / "outputs/reference/arlhad"), "report_dir": "report"}
    result = nbval("04_analysis", tmp_path, parameters, first=broken)
    assert result.returncode == 1 and "Cell outputs differ" in result.stdout and "Worst-group" in result.stdout


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_committed_notebook_has_its_outputs_and_nothing_private(name):
    """nbval never compares a cell that was cleared."""
    cells = [cell for cell in read(name).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    shown = json.dumps([o.get("text") or o.get("data", {}).get("text/plain") for cell in cells for o in cell.outputs])
    assert not any(o.get("name") == "stderr" or o.output_type == "error" for cell in cells for o in cell.outputs)
    assert str(ROOT) not in shown and "site-packages" not in shown
    assert set(re.findall(r"\w+", shown.lower())).isdisjoint(map(str.lower, read_communities()))


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_no_parameter_of_ours_is_taken_for_a_slip(name):
    """nbval keeps no history of cells, so it never meets this check."""
    (cell,) = (cell.source for cell in read(name).cells if "parameters" in cell.metadata.get("tags", []))
    kind = Notebook.read(ROOT / "notebooks" / f"{name}.ipynb").kind
    namespace = {"In": ["import this_and_that", cell, "now"], **literals(cell)}
    check_parameters(namespace, kind.model_fields if kind else ())
    assert namespace.keys() >= literals(cell).keys()


@pytest.mark.parametrize("name", ["02_baselines", "03_arlhad", "08_peers", "09_offset"])
def test_the_methods_in_the_cells_are_those_of_the_library(name):
    from IPython.core.interactiveshell import InteractiveShell

    main, shell = sys.modules["__main__"], InteractiveShell(user_ns={})
    try:
        for cell in read(name).cells:
            if cell.cell_type == "code" and re.match(r"from |dataset =|@dataclass", cell.source):
                shell.run_cell(cell.source).raise_error()
        shell.run_cell("choose = lambda name, methods: methods")
        shell.run_cell(next(c.source for c in read(name).cells if "= choose(" in c.source)).raise_error()
        listed = shell.user_ns["chosen"]
        imported = {m.name for m in listed if type(m).__module__ != "__main__"}
        assert len(listed) > 1 and imported <= {"ce", "ldam-weighted", "arlhad-ce"}
        for method in listed:
            cell, library = Reach(), Reach()
            assert (cell.of_method(method), cell.options) == (
                library.of_method(methods.choose(method.name)),
                library.options,
            )
    finally:
        sys.modules["__main__"] = main


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"sead": 4}, "Unknown parameter 'sead'. Did you mean 'seed'"),
        ({"method": "arlhda"}, "Unknown method 'arlhda'"),
        ({"dataset": "stormfrnt"}, "Unknown dataset 'stormfrnt'"),
        ({"model": "./"}, "has no config.json"),
    ],
)
def test_plain_papermill_fails_before_training(parameters, message, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"dataset": "planted", "model": str(tiny)} | parameters
    with pytest.raises(papermill.PapermillExecutionError, match=message):
        papermill.execute_notebook(ROOT / "notebooks/03_arlhad.ipynb", "out.ipynb", given, progress_bar=False)
    assert not Path("outputs").exists()


def test_passed_values_take_the_type_of_their_defaults():
    cells = [
        "",
        'flag = True\nrate = 0.1\nname = "a"',
        '# Parameters\nflag = "false"\nrate = "2e-5"\nname = 7\n',
        "now",
    ]
    namespace = {"In": cells, **literals(cells[2])}
    check_parameters(namespace)
    assert [namespace[name] for name in ("flag", "rate", "name")] == [False, 2e-5, "7"]
    with pytest.raises(InputError, match="computes folder"):
        literals('seed = 0\nfolder = f"runs/{seed}"')


def in_jupyterlab(*cells):
    namespace = {
        "In": ["import this_and_that", *cells, "settings = read_settings(globals(), Settings)\nmethods.split(',')"]
    }
    exec("\n".join(cells), namespace)
    return read_settings(namespace, Settings), namespace


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("epoch", "epochs"), ("sed", "seed"), ("splitby", "split_by"), ("lr", "learning_rate"), ("margn", "margin")],
)
def test_a_slip_in_the_parameters_cell_stops_jupyterlab_too(typed, meant):
    with pytest.raises(InputError, match=f"'{typed}'. Did you mean '{meant}'"):
        in_jupyterlab(f"dataset = 'a'\nmethod = 'rw'\n{typed} = 1", "x = 1")


def test_a_deleted_line_stops_applying_and_own_options_and_lists_pass():
    cell = "dataset = 'a'\nmethods = ['rw', 'ldam']\ngamma = 2\nseeds = [1]\n"
    settings, namespace = in_jupyterlab(cell + "patience = 2\nsed = 1\nepochs = 9", cell, "print(epochs := 4)")
    assert (settings.patience, settings.epochs, namespace["methods"]) == (None, 4, "rw,ldam")
    assert Settings.check({"evaluate_on": "a, b"}).evaluate_on == ["a", "b"]


def test_the_analysis_shows_at_most_ten_tables_and_opens_on_its_answer():
    outputs = [output.get("data", {}) for cell in read("04_analysis").cells for output in cell.get("outputs", [])]
    assert sum("<table" in output.get("text/html", "") for output in outputs) <= 10
    assert "worst-group FPR" in outputs[0]["text/markdown"] and "image/png" in outputs[1]


def test_paths_start_at_the_project_in_jupyterlab_too(monkeypatch):
    monkeypatch.chdir(ROOT / "notebooks")
    check_parameters({})
    assert os.path.samefile(".", ROOT)
