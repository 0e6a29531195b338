"""What users hold of release 0.1: its notebooks and params files, and a run with its model."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT

from arlhad import Classifier
from arlhad.analysis.results import Results
from arlhad.runs import Run
from arlhad.sweep.plan import read_plan

RELEASED = ROOT / "tests/released"
# One Python pays for the imports, and runs each notebook in a fork.
SCRIPT = """
import json, os, sys, pathlib
from arlhad.sweep.asking import _answer
from arlhad.runs import experiment
from transformers import AutoModelForSequenceClassification, BertModel
import sklearn.feature_extraction.text, matplotlib.pyplot, IPython
experiment.training_code()
for path, parameters in json.loads(sys.argv[1]):
    if not os.fork():
        cells = []
        for cell in json.loads(pathlib.Path(path).read_bytes())["cells"]:
            if cell["cell_type"] == "code":
                cells += ["".join(cell["source"]), *[None] * ("parameters" in cell["metadata"].get("tags", []))]
        print(f"\\nOUTCOME {_answer(cells, parameters) or 'ran'}", flush=True)
        os._exit(0)
    os.wait()
"""


def test_its_nine_notebooks_run_unchanged(tiny, corpus, tmp_path, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    corpus.drop(columns="split").to_csv(tmp_path / "mine.csv", index=False)
    runs = {"output_dir": "runs"}
    training = runs | {"model": str(tiny), "epochs": 1, "dataset": "planted", "evaluate_on": "appended"}
    given = {
        "01": {"datasets": "planted"},
        **dict.fromkeys(("02", "03", "08", "09"), training),
        "04": runs,
        "05": runs | {"model": str(tiny), "texts": "planted", "max_steps": 3},
        "06": runs,
        "07": training | {"dataset": "mine.csv"},
    }
    jobs = [(str(next(RELEASED.glob(f"notebooks/{number}*"))), parameters) for number, parameters in given.items()]
    result = subprocess.run(
        [sys.executable, "-c", SCRIPT, json.dumps(jobs)], cwd=tmp_path, capture_output=True, text=True
    )
    assert re.findall("OUTCOME (.*)", result.stdout) == ["ran"] * 9, result.stderr


@pytest.mark.parametrize("file", sorted(RELEASED.glob("params/*.yml")), ids=lambda file: file.stem)
def test_its_params_files_expand(file, monkeypatch):
    monkeypatch.chdir(RELEASED)
    assert {job.notebook.path.parent for job in read_plan(file).jobs} == {Path("notebooks")}


def test_its_run_opens_and_its_model_scores_as_before(corpus, tmp_path):
    shutil.copytree(RELEASED / "run", tmp_path / "run")
    run, classifier = Run.read(tmp_path / "run"), Classifier(tmp_path / "run")
    texts = corpus["text"][corpus["split"] == "test"].str.upper()
    np.testing.assert_allclose(classifier(texts), run.part("planted", "test")["score"], atol=1e-5)
    assert (classifier.threshold, classifier.reading["cleaning"]) == (0.4, "ramponi")
    assert len(classifier.evaluate(corpus.drop(columns="split")).part("own-planted", "test")) == 450
    (study,) = Results.read(tmp_path).studies()
    assert study.shared_settings().items() >= {"long_texts": "cut", "threshold": 0.4}.items()
