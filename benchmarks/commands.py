"""What a user waits for besides training: the command, a finished grid, a run's start-up, the analysis."""

import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from arlhad import runs
from arlhad.runs.folder import write_scores
from arlhad.sweep.plan import read_plan

ROOT, BIN = Path(__file__).parents[1], Path(sys.executable).parent
PAPER = ROOT / "params" / "arlhad-paper.yml"
sys.path.append(str(ROOT / "tests"))


def seconds(*command: object, until: str | None = None) -> float:
    """Until the command ends, or prints a line that starts with `until`."""
    began = time.perf_counter()
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        lines = []
        for line in child.stdout or []:
            lines.append(line)
            if until and line.startswith(until):
                child.kill()
                return time.perf_counter() - began
    assert until is None and child.returncode == 0, "".join(lines)
    return time.perf_counter() - began


def fill(folder: Path, seeds: int) -> list[Path]:
    """Copies of a stored Stormfront run under the paper's grid of names. Only their number matters."""
    stored, made = runs.Run.read(min(ROOT.glob("outputs/reference/arlhad/stormfront_rw_seed0_*"))), []
    own = stored.scores[stored.scores["corpus"] == "stormfront"]
    for job in read_plan(PAPER).jobs:
        for seed in range(job.settings.seed, seeds, 5):
            names = {"dataset": job.settings.dataset, "method": job.settings.method, "seed": seed}
            identity = stored.record["identity"] | {
                "data": names["dataset"],
                "settings": stored.record["identity"]["settings"] | {"seed": seed},
            }
            record = stored.record | {"parameters": stored.parameters | names, "identity": identity}
            made.append(place := folder / f"run{len(made)}")
            place.mkdir(parents=True)
            record |= {"format": 2} | write_scores(place, own.assign(corpus=names["dataset"]))
            (place / "run.json").write_text(json.dumps(record))
    return made


def overhead(folder: Path) -> float:
    """The CPU seconds of a batch for each further run, less its training and scoring."""
    from tiny import build_model

    model, spent = build_model(folder / "tiny"), []
    for seeds in ("[0]", "[0]", "[0, 1, 2, 3]"):  # the first warms the caches
        shutil.rmtree(folder / "batch", ignore_errors=True)
        given = f"{{dataset: stormfront, model: {model}, epochs: 1, max_length: 8}}"
        stage = f"{{notebook: 02_baselines, parameters: {given}, grid: {{seed: {seeds}}}}}"
        (folder / "batch.yml").write_text(f"output_dir: {folder / 'batch'}\nstages: [{stage}]")
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        seconds("env", "OMP_NUM_THREADS=1", BIN / "arlhad", "run", folder / "batch.yml")
        training = sum(run.record["history"][0]["seconds"] for run in runs.find_runs(folder / "batch")[0])
        spent.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before - training)
    return (spent[2] - spent[1]) / 3


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, arlhad = Path(name), BIN / "arlhad"
        (folder / "bad.yml").write_text("stages: [{notebook: 02_baselines, grid: {sead: [1]}}]")
        fill(folder / "105", 5)
        fill(folder / "1050", 50)

        def analysis(count: str) -> tuple:
            return (
                BIN / "papermill",
                ROOT / "notebooks/04_analysis.ipynb",
                folder / "out.ipynb",
                "-p",
                "output_dir",
                folder / count,
            )

        cases = {
            "`arlhad --help`": lambda: seconds(arlhad, "--help"),
            "A refusal of bad params": lambda: seconds(arlhad, "run", folder / "bad.yml", until="Error"),
            "A finished batch of four runs, up to the analysis": lambda: seconds(
                arlhad, "run", folder / "batch.yml", until="Running 04"
            ),
            "`04_analysis` on 105 runs": lambda: seconds(*analysis("105")),
            "`04_analysis` on 1,050 runs": lambda: seconds(*analysis("1050")),
        }
        beyond = overhead(folder)
        print("\n| | Seconds: median (range) |\n|---|---|")
        for title, case in cases.items():
            times = [case() for _ in range(3)]
            print(f"| {title} | {np.median(times):.2f} ({min(times):.2f} to {max(times):.2f}) |", flush=True)
        print(f"| A run in a batch beyond its training, in CPU seconds | {beyond:.1f} |")
