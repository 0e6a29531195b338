"""No edit that can alter a result gives the old scores, and no other edit trains again."""

import importlib
import itertools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st

from arlhad import InputError, train
from arlhad.analysis.results import Results
from arlhad.runs.code import Reach

NAMES = itertools.count()
# Each is a module whose `value()` leads to that of the module NEXT.
LINKS = [
    "import NEXT\ndef value(): return NEXT.value()",
    "from NEXT import value",
    "from NEXT import *",
    "import NEXT as other\nvalue = lambda: other.value()",
    "def value():\n    import NEXT\n    return NEXT.value()",
    "def value():\n    from NEXT import value as inner\n    return inner()",
    "def value():\n    from NEXT_package import sub\n    return sub.value()",
    "import NEXT_package.sub\ndef value(): return NEXT_package.sub.value()",
    "import NEXT\ndef value(): return getattr(NEXT, 'val' + 'ue')()",
    "import NEXT\nKEPT = NEXT.value()\ndef value(): return KEPT",
    "import NEXT\ndef value(f=NEXT.value): return f()",
    "import NEXT\ndef value(*, m=NEXT): return m.value()",
    "import NEXT\ndef make(f):\n    return lambda: f()\nvalue = make(NEXT.value)",
    "import NEXT, functools\nvalue = functools.partial(lambda f: f(), NEXT.value)",
    "import NEXT, functools\n@functools.cache\ndef value(): return NEXT.value()",
    "import NEXT, functools\ndef wrap(f):\n    return functools.wraps(f)(lambda: NEXT.value())\n@wrap\n"
    "def value(): return 0",
    "import NEXT, torch\n@torch.no_grad()\ndef value(): return NEXT.value()",
    "import NEXT\nTABLE = {'a': [(NEXT.value,)]}\ndef value(): return [f() for (f,) in TABLE['a']][0]",
    "import NEXT\nclass A:\n    @property\n    def x(self): return NEXT.value()\nclass B(A): pass\n"
    "def value(): return B().x",
    "import NEXT\nclass A:\n    __slots__ = ['x']\n    def __call__(self): return self.x\nvalue = A()\n"
    "value.x = NEXT.value()",
    "import NEXT, dataclasses\n@dataclasses.dataclass\nclass A:\n    x: float = NEXT.value()\n"
    "def value(): return A().x",
    "import NEXT, dataclasses as d\n@d.dataclass\nclass A:\n    x: int = d.field(default_factory=NEXT.value)\n"
    "value = lambda: A().x",
    "import NEXT, types\nS = types.SimpleNamespace(f=NEXT.value)\ndef value(): return S.f()",
    "import NEXT, enum\nclass A(enum.Enum):\n    X = NEXT.value()\ndef value(): return A.X.value",
    "import NEXT, typing\nclass A(typing.NamedTuple):\n    x: int = NEXT.value()\ndef value(): return A().x",
    "import NEXT, numpy\nA = numpy.full(2000, NEXT.value())\ndef value(): return A[1000].item()",
    "import NEXT, pandas\nA = pandas.DataFrame({'x': [NEXT.value()], 'y': 'a'})\ndef value(): return A.x[0]",
    "import NEXT, torch\nA = torch.nn.Linear(1, 1, False)\nA.weight.data[:] = NEXT.value()\n"
    "value = lambda: A.weight.item()",
    "import NEXT\ndef value(): return value.x\nvalue.x = NEXT.value()",
    "import NEXT, os\nos.environ['ARLHAD_TEST_X'] = str(NEXT.value())\n"
    "value = lambda: float(os.environ['ARLHAD_TEST_X'])",
]
DYNAMIC = [
    "import importlib\ndef value(): return importlib.import_module('NEXT').value()",
    "import NEXT\ndef value(): return globals()['NEXT'].value()",
    "import NEXT\ndef value(): return eval('NEXT.value()')",
    "import NEXT, sys\ndef value(): return sys.modules['NEXT'].value()",
]
METHOD = "import NEXT, arlhad\nclass M(arlhad.Method):\n    def loss(self, b): return super().loss(b) ** NEXT.value()"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder := tmp_path_factory.mktemp("modules"))
        patch.setattr(sys, "dont_write_bytecode", True)
        yield folder
    os.environ.pop("ARLHAD_TEST_X", None)


def method_through(home, name, links, last):
    """As a new process would import it."""
    for number, source in enumerate([METHOD, *links, last]):
        (home / f"{name}_{number}.py").write_text(source.replace("NEXT", f"{name}_{number + 1}") + "\n")
        (package := home / f"{name}_{number}_package").mkdir(exist_ok=True)
        (package / "__init__.py").touch()
        (package / "sub.py").write_text(f"from {name}_{number} import value\n")
    for module in [module for module in sys.modules if module.startswith(f"{name}_")]:
        del sys.modules[module]
    importlib.invalidate_caches()
    return importlib.import_module(f"{name}_0").M("mine")


def verdicts(home, links):
    """The checksum and the doubts: at first, after a remark, and after an edit."""
    name, found = f"chain{next(NAMES)}", []
    for last in (
        "def value(): return 1",
        '# a remark\ndef value() -> "int":\n    """More."""\n    return (1)',
        "def value(): return 2",
    ):
        reach = Reach()
        found.append((reach.of_method(method_through(home, name, links, last)), reach.doubts))
    return found


@pytest.mark.parametrize("link", LINKS, ids=range(len(LINKS)))
def test_an_edit_is_seen_through_each_kind_of_link_and_a_remark_is_not(link, home):
    first, remarked, edited = verdicts(home, [link])
    assert first == remarked != edited and not first[1]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(st.sampled_from(LINKS + DYNAMIC), min_size=2, max_size=5))
def test_an_edit_through_random_links_is_never_reused(home, links):
    first, _, edited = verdicts(home, links)
    assert edited[1] or edited[0] != first[0]


def test_code_that_cannot_be_followed_trains_each_time_and_says_why(home, corpus, quick, capsys):
    runs = [train(method_through(home, "dynamic", DYNAMIC[:1], "value = lambda: 1"), corpus, **quick) for _ in "ab"]
    assert "cannot be followed: it uses importlib" in capsys.readouterr().out
    assert len(Results.of(runs).rows["variant"].unique()) == 2


@pytest.mark.parametrize(
    "reads",
    ["float(open('w.txt').read())", "float(pathlib.Path('.', 'w' + str('.txt')).read_text())",
     "numpy.loadtxt(sorted(glob.glob('*.txt'))[-1]).item()", "float(subprocess.getoutput('cat w*'))"],
)  # fmt: skip
def test_a_file_that_a_method_reads_is_part_of_the_run(reads, home, corpus, quick, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    source = (
        f"import glob, numpy, pathlib, subprocess\ndef value():\n    open('../log', 'a').close()\n    return {reads}"
    )
    runs = []
    for contents in ("1", "1", "2"):
        Path("w.txt").write_text(contents)
        runs.append(train(method_through(home, "reads", [], source), corpus, **quick | {"batch_size": 300}))
    assert (runs[0].folder == runs[1].folder) == ("subprocess" not in reads)
    assert not runs[2].scores["score"].equals(runs[0].scores["score"])
    assert len(Results.of(runs[1:]).rows["variant"].unique()) == 2


@pytest.mark.parametrize("edited", ["X = 1\ndef value(): return X + 1\n", "X = 2\ndef value(): return X\n"])
def test_a_module_that_was_edited_and_not_reloaded_is_refused(edited, home):
    method = method_through(home, "kept", [], "X = 1\ndef value(): return X  # at first")
    Reach().of_method(method)
    (home / "kept_1.py").write_text(edited)
    with pytest.raises(InputError, match="kept_1.py was edited after it was imported"):
        Reach().of_method(method)
    importlib.reload(sys.modules["kept_1"])
    assert Reach().of_method(method)


def test_a_cells_plain_variables_are_options():
    from IPython.core.interactiveshell import InteractiveShell

    main, shell, found = sys.modules["__main__"], InteractiveShell(user_ns={}), []
    try:
        for first in ("gamma = 2", "gamma = 3"):
            shell.run_cell(f"import arlhad, torch\n{first}\nsettings = arlhad.Settings(seed=gamma)")
            shell.run_cell("class M(arlhad.Method):\n    def loss(self, b): return torch.exp(gamma / settings.epochs)")
            found.append(((reach := Reach()).of_method(shell.user_ns["M"]("m")), reach.options))
    finally:
        sys.modules["__main__"] = main
    assert found[0][0] == found[1][0]
    assert found[1][1] == {"name": "m", "edit": None, "average": False, "gamma": 3, "epochs": 3}


def test_a_checksum_is_the_same_in_every_process():
    script = "from arlhad.runs.code import Reach; from arlhad.data import words; print(Reach().of(words.WordList))"
    seeds = [os.environ | {"PYTHONHASHSEED": seed} for seed in "1234"]
    assert len({subprocess.check_output([sys.executable, "-c", script], env=env) for env in seeds}) == 1


def test_edits_to_the_library(tmp_path, tiny):
    shutil.copytree(ROOT / "lib/arlhad", library := tmp_path / "arlhad", ignore=shutil.ignore_patterns("__pycache__"))
    script = f"""
import importlib, pathlib, sys
def again(*edits):
    for name, old, new in edits:
        file = pathlib.Path({str(library)!r}, name)
        text = file.read_text() if file.exists() else ""
        assert old in text, old
        file.write_text(text.replace(old, new))
    for module in [module for module in sys.modules if module.startswith("arlhad")]:
        del sys.modules[module]
    importlib.invalidate_caches()
    import arlhad
    run = arlhad.train("rw-mask", arlhad.load_corpus("planted"), model={str(tiny)!r}, epochs=1, batch_size=300)
    print("RUN", run.folder.name, run.scores["score"].sum(), run.scores["has_spurious"].sum())
weights = "def balanced_weights(counts: Tensor) -> Tensor:"
again()
again(("training/losses.py", "labels: Tensor", 'labels: "Tensor"'), ("training/trainer.py", "The one training", "A"))
again(("training/moved.py", "", "def balanced_weights(counts):\\n    return counts.sum() / (2 * counts)\\n"),
      ("training/losses.py", weights, "from arlhad.training.moved import balanced_weights\\ndef unused(counts):"))
again(("training/moved.py", "return counts", "return -counts"))
again(("training/fitting.py", "limit, method.edit, spans", "limit, None, spans"))
again(("data/groups.py", "[bool(found) for", "[not found for"))
"""
    result = subprocess.run([sys.executable, "-Bc", script], cwd=tmp_path, capture_output=True, text=True)
    runs = [line.split()[1:] for line in result.stdout.splitlines() if line.startswith("RUN")]
    assert len(runs) == 6 and runs[0] == runs[1] == runs[2], result.stderr
    assert len({score for _, score, _ in runs[2:5]}) == 3 and int(runs[5][2]) == 600 - int(runs[4][2])
