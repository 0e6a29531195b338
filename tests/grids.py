"""What the tests of batches share."""

import subprocess
import sys
import time
from pathlib import Path

import nbformat
import psutil
import yaml

from arlhad.runs import find_runs

ARLHAD = str(Path(sys.executable).with_name("arlhad"))

# A user's own notebook. It imports nothing heavy, so that the machinery can be tested quickly.
TOY = """
import os, subprocess, time
with open("started", "a") as file:
    print(seed, repr(rate), repr(flag), repr(code), os.environ.get("CUDA_VISIBLE_DEVICES"), file=file)
if fate == "raise":
    raise ValueError("a bad seed")
if fate == "die":
    os.kill(os.getpid(), 9)
if fate == "hang":
    subprocess.Popen(["sleep", "300"])
    open(f"hanging{seed}", "w").close()
    time.sleep(300)
time.sleep(0.3)
"""


def write_notebook(path, parameters, *cells):
    new = nbformat.v4.new_code_cell
    nbformat.write(
        nbformat.v4.new_notebook(cells=[new(parameters, metadata={"tags": ["parameters"]}), *map(new, cells)]),
        path,
    )


def write_params(**spec):
    Path("grid.yml").write_text(yaml.safe_dump(spec))


def arlhad(*arguments, **options):
    return subprocess.run([ARLHAD, *arguments], capture_output=True, text=True, timeout=240, **options)


def started():
    return sorted(Path("started").read_text().splitlines())


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def alive(processes):
    def running(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(running, processes))


def tiny_grid(tiny, seeds, **more):
    stages = [{"notebook": "02_baselines", "grid": {"method": ["rw", "ldam"], "seed": list(range(seeds))}}]
    write_params(parameters={"dataset": "planted", "model": str(tiny), "epochs": 2}, stages=stages, **more)


def scores(folder):
    runs, problems = find_runs(folder)
    assert not problems
    return {run.folder.name: run.scores["score"].tolist() for run in runs}
