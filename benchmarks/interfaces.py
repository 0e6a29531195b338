"""Four features through the notebook, the command and the import, at the usual size and ten times it.

The model is tiny, so that the rest shows. Each figure is from a new process and an empty output folder.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from commands import BIN, ROOT, seconds

from arlhad import load_corpus, train

ROWS, FOLDS = 10_000, 3
TRAIN = """import arlhad
for given in {runs}:
    reading = {{name: given.pop(name) for name in ("folds", "fold") if name in given}}
    arlhad.train("rw", arlhad.load_corpus(given.pop("dataset"), **reading), **given)"""
SCORE = """import arlhad
from arlhad.scoring.importing import store_scores
suites = [arlhad.load_corpus(name) for name in ("hatecheck", "hatemoji-check", "holisticbias")]
corpus = arlhad.load_corpus({data!r}, for_training=False, cleaning="none")
store_scores(arlhad.Classifier({model!r}), corpus, suites, method="tiny", output_dir={output_dir!r})"""


def write(file: Path, rows: int, sentences: int = 1) -> str:
    """Texts of `planted`, each made unique, and followed by harmless ones up to that many `sentences`."""
    planted, draw = load_corpus("planted"), np.random.default_rng(list(file.stem.encode()))
    frame = planted[["text", "label"]].sample(rows, replace=True, random_state=draw).reset_index(drop=True)
    more = draw.choice(planted["text"][planted["label"] == 0].to_numpy(), (rows, sentences - 1))
    frame["text"] += pd.Series(f" {file.stem}{n} {' '.join(own)}" for n, own in enumerate(more))
    frame.to_csv(file, index=False)
    return str(file)


def papermill(notebook: str, parameters: dict, folder: Path) -> float:
    file = ROOT / "notebooks" / f"{notebook}.ipynb"
    return seconds(BIN / "papermill", file, folder / "out.ipynb", "-y", json.dumps(parameters))


def trainings(runs: list[dict], folder: Path) -> Iterator[float]:
    def into(name: str) -> list[dict]:
        return [run | {"output_dir": tempfile.mkdtemp(name, dir=folder)} for run in runs]

    yield sum(papermill("02_baselines", run, folder) for run in into("notebook"))
    stages = [{"notebook": "02_baselines", "parameters": run} for run in runs]
    (folder / "batch.yml").write_text(json.dumps({"stages": stages, "output_dir": into("command")[0]["output_dir"]}))
    yield seconds(BIN / "arlhad", "run", folder / "batch.yml", until="Running 04")
    yield seconds(sys.executable, "-c", TRAIN.format(runs=into("import")))


def audits(model: Path, data: str, folder: Path) -> Iterator[float]:
    first, second, third = (tempfile.mkdtemp(dir=folder) for _ in range(3))
    yield papermill("10_audit", {"model": str(model), "data": data, "output_dir": first}, folder)
    yield seconds(BIN / "arlhad", "audit", model, data, "--set", f"output_dir={second}")
    yield seconds(sys.executable, "-c", SCORE.format(model=str(model), data=data, output_dir=third))


def main(*sizes: str) -> None:
    from tiny import build_model

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        quick = {"model": str(build_model(folder / "tiny")), "epochs": 1}
        model = train("rw", load_corpus("planted"), **quick, output_dir=name).folder
        print("\n| Seconds | Rows | Notebook | Command | Import |\n|---|---|---|---|---|")
        for rows in [ROWS * int(size) for size in sizes or (1, 10)]:
            one, long = write(folder / "one.csv", rows), write(folder / "long.csv", rows // 10, 40)
            pool = ",".join(write(folder / f"{part}.csv", rows // 4) for part in "abcd")
            folds = [quick | {"dataset": one, "folds": FOLDS, "fold": fold} for fold in range(FOLDS)]
            for title, size, times in [
                ("An audit", rows, audits(model, one, folder)),
                ("A run on texts of 40 sentences", rows // 10, trainings([quick | {"dataset": long}], folder)),
                ("A run on a pool of four files", rows, trainings([quick | {"dataset": pool}], folder)),
                (f"{FOLDS} folds", rows, trainings(folds, folder)),
            ]:
                print(f"| {title} | {size:,} | {' | '.join(f'{time:.1f}' for time in times)} |", flush=True)
