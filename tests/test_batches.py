"""`arlhad run`: the plan, what counts as done, failures, signals and two commands at once."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from conftest import ROOT
from grids import ARLHAD, TOY, alive, arlhad, started, wait_for, write_notebook, write_params
from typer.testing import CliRunner

from arlhad import InputError
from arlhad.cli import app
from arlhad.sweep import batch, local
from arlhad.sweep.plan import read_plan


def pending(**overrides):
    plan = read_plan(Path("grid.yml"), overrides=overrides)
    return [why for why in batch.survey(plan).values() if isinstance(why, str)]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_notebook("toy.ipynb", 'seed = 0\nrate = 0.1\nflag = True\ncode = "a"\nfate = "live"', TOY)


@pytest.mark.parametrize(
    ("name", "waves"),
    [
        ("quickstart", [4]),
        ("stormfront", [7]),
        ("arlhad-paper", [105]),
        ("hatebert-paper", [1, 30]),
        ("hatebert-small", [1, 30]),
        ("arlhad-fast", [10]),
        ("offset", [15]),
        ("baselines", [25]),
        ("gab-reddit", [48]),
        ("bert-base", [40]),
        ("offenseval", [5]),
        ("offset-retrained", [1, 10]),
        ("peers", [33]),
        ("folds", [60]),
        ("general-leads", [19, 2]),
        ("bert-base-corpora", [90]),
        ("hatebert-base", [1, 18]),
    ],
)
def test_our_params_files_expand(name, waves):
    plan = read_plan(ROOT / "params" / f"{name}.yml")
    assert [len(wave) for wave in plan.waves] == waves and len(plan.reports) == 1
    assert not any(job.passed.get("save_model") for job in plan.jobs)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("stages: [{notebook: 02_baselines, grid: {sead: [1]}}]", "stage 1 .*Did you mean 'seed'"),
        ("stages: [{notebook: 02_baselines, grid: {method: [rw, lddam]}}]", "Did you mean 'ldam'"),
        ("stages: [{notebook: 03_arlhad, parameters: {epochs: 0}}]", "epochs: .*greater than or equal to 1"),
        ("stages: [{notebook: 03_arlhad, parameters: {margin: wide}}]", "margin: .*valid number"),
        ("stages: [{notebook: 03_arlhad, grid: {seed: [1, 1]}}]", "repeats a value"),
        ("stages: [{notebook: 03_arlhad, grid: {seed: 1}}]", "seed: .*valid list"),
        ("stages: [{notebook: 03_arlhad, parameters: {model: 'stage:x'}}]", "an earlier stage"),
        ("stages: [{notebook: 03_arlhard}]", "Did you mean '03_arlhad'"),
        ("stages: [{notebook: toy}]\nslurm: {time: soon}", "time is in minutes"),
        ("stages: [{notebook: toy}]\nslurm: {partiton: a}", "Did you mean 'partition'"),
        ("stages: [{notebook: toy}]\nslurm: {cpus_per_task: many}", "cpus_per_task: .*valid integer"),
        ("stage: []", "stages: Field required"),
        ("jobs: 1\njobs: 2", "jobs is set twice"),
        ("stages: [", "line 1"),
        ("output_dir: $NO_SUCH_VARIABLE/runs\nstages: [{notebook: toy}]", "not set"),
    ],
)
def test_a_bad_params_file_is_refused(text, message):
    Path("grid.yml").write_text(text)
    with pytest.raises(InputError, match=f"(?s)grid.yml: .*{message}"):
        read_plan(Path("grid.yml"))


def test_a_bad_corpus_late_in_the_grid_stops_the_first_run(tiny):
    write_params(
        stages=[
            {
                "notebook": "02_baselines",
                "parameters": {"model": str(tiny)},
                "grid": {"dataset": ["planted", "plantd"]},
            }
        ]
    )
    result = arlhad("run", "grid.yml")
    assert result.returncode == 1 and "Did you mean 'planted'" in result.stderr and not Path("outputs").exists()


def test_slurm_gets_its_resources_as_it_wants_them(tmp_path, monkeypatch):
    monkeypatch.setattr(local, "stop_on_signals", lambda: None)
    for name, script in {
        "sbatch": 'cp "$1" "$0.$$"; echo Submitted batch job $$',
        "srun": "",
        "scontrol": "echo MaxArraySize = 3",
    }.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    for block, lines in [
        ('{time: "04:00:00", setup: module load x}', ["--time=240", "\nmodule load x\n", "--cpus-per-task=2 "]),
        ("{time: 1-00:30, cpus_per_gpu: 4, gpus_per_task: 1}", ["--time=1470", "--cpus-per-gpu=4"]),
    ]:
        Path("grid.yml").write_text(f"stages: [{{notebook: toy, grid: {{seed: [0, 1, 2]}}}}]\nslurm: {block}")
        assert (
            CliRunner().invoke(app, ["run", "grid.yml", "--slurm"], catch_exceptions=False).stdout.count("Submitted")
            == 2
        )
        scripts = [file.read_text() for file in tmp_path.glob("sbatch.*")]
        assert any(all(line in script for line in lines) for script in scripts)
        assert not any("cpus-per-gpu" in script and "cpus-per-task" in script for script in scripts)


def test_help_and_the_plan_import_nothing_heavy():
    heavy = {"torch", "pandas", "numpy", "papermill"}
    code = f"import sys, arlhad.cli, arlhad.sweep.plan; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_slots_take_the_gpus_in_turn_and_share_the_threads(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert [(s["CUDA_VISIBLE_DEVICES"], s["OMP_NUM_THREADS"]) for s in local.slots(3)] == [
        ("2", "2"),
        ("5", "2"),
        ("2", "2"),
    ]


def test_values_arrive_typed_and_each_kernel_has_its_gpu_whatever_the_folders_are_called(tmp_path):
    Path("grid.yml").write_text(
        "stages:\n- notebook: toy\n  parameters: {rate: 2e-5, flag: false, code: 007}\n  grid: {seed: [1, 2]}"
    )
    (long := tmp_path / ("x" * 85)).mkdir()
    given = os.environ | {"CUDA_VISIBLE_DEVICES": "4,6", "TMPDIR": str(long)}
    assert arlhad("run", "grid.yml", "--jobs", "2", "--output-dir", "runs{a}", env=given).returncode == 0
    assert len(list(Path("runs{a}").rglob("*.ipynb"))) == 2 and pending() == ["new"] * 2
    assert [line[:-2] for line in started()] == ["1 2e-05 False '007'", "2 2e-05 False '007'"]
    assert {line[-1] for line in started()} == {"4", "6"}


def test_failures_do_not_stop_the_rest_and_are_named():
    write_params(stages=[{"notebook": "toy", "grid": {"fate": ["raise", "die", "live"]}}])
    result = arlhad("run", "grid.yml", "--jobs", "2")
    assert result.returncode == 1 and "1/3 done, 0 running, 2 failed" in result.stdout
    assert "fate=raise seed=0\n    ValueError: a bad seed" in result.stdout
    assert "fate=die seed=0\n    The kernel died" in result.stdout
    named = [line.strip() for line in result.stdout.splitlines() if line.endswith(".ipynb")]
    assert len(named) == 2 and all(map(os.path.isfile, named))
    assert [job.passed["fate"] for job, _ in batch.stored_failures(read_plan(Path("grid.yml")))] == ["raise", "die"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_stops_every_kernel_and_its_children(number):
    write_params(stages=[{"notebook": "toy", "parameters": {"fate": "hang"}, "grid": {"seed": [0, 1]}}])
    command = subprocess.Popen([ARLHAD, "run", "grid.yml", "--jobs", "2"])
    wait_for(lambda: Path("hanging0").exists() and Path("hanging1").exists())
    family = psutil.Process(command.pid).children(recursive=True)
    command.send_signal(number)
    assert command.wait() != 0 and len(family) == 6
    wait_for(lambda: not alive(family), seconds=5)
    assert len(pending()) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each kernel starts anew")
def test_kernels_start_warm_and_share_no_state(tiny):
    look = "print(warm, hasattr(torch, 'left'), np.random.rand(), torch.rand(1).item(), file=log)"
    write_notebook(
        "warm.ipynb",
        f"model = {str(tiny)!r}\nseed = 0",
        "import sys\nwarm = 'torch' in sys.modules",
        "import numpy as np, torch\nfrom arlhad import Settings\nSettings",
        f"with open('started', 'a') as log:\n    {look}\ntorch.left = 1",
    )
    write_params(stages=[{"notebook": "warm", "grid": {"seed": [0, 1]}}])
    assert arlhad("run", "grid.yml").stdout.count("ended without storing a run") == 2
    first, second = (line.split() for line in started())
    assert first[:2] == second[:2] == ["True", "False"] and first[2] != second[2] and first[3] != second[3]


def test_two_commands_never_run_the_same_job():
    write_params(stages=[{"notebook": "toy", "grid": {"seed": [0, 1, 2]}}])
    commands = [subprocess.Popen([ARLHAD, "run", "grid.yml"]) for _ in range(2)]
    assert [command.wait() for command in commands] == [0, 0]
    assert [line[0] for line in started()] == ["0", "1", "2"]


def test_a_notebook_that_exits_early_is_not_done(tiny):
    write_notebook(
        "quits.ipynb", f"model = {str(tiny)!r}", "from arlhad import Settings\nSettings\nraise SystemExit(0)"
    )
    write_params(stages=[{"notebook": "quits"}])
    result = arlhad("run", "grid.yml")
    assert result.returncode == 1 and "ended without storing a run" in result.stdout


def edit(notebook, old, new):
    text = Path(notebook).read_text()
    assert json.dumps(old)[1:-1] in text
    Path(notebook).write_text(text.replace(json.dumps(old)[1:-1], json.dumps(new)[1:-1]))


def test_a_real_batch_from_init_to_the_table_and_what_makes_it_stale(tiny, corpus):
    assert CliRunner().invoke(app, ["init", "."]).exit_code == 0
    notebook = "notebooks/02_baselines.ipynb"
    edit(
        notebook,
        "return balanced_weights(batch.counts)[batch.labels] *",
        "import outer\n\n        return outer.scale() *",
    )
    Path("outer.py").write_text("import inner\ndef scale():\n    return inner.SCALE\n")
    Path("inner.py").write_text("SCALE = 1\n")
    corpus.to_csv("notebooks/posts.csv", index=False)
    given = {"dataset": "posts.csv", "model": str(tiny), "epochs": 1}
    write_params(parameters=given, stages=[{"notebook": "02_baselines", "grid": {"method": ["rw", "ldam"]}}])
    first = arlhad("run", "grid.yml", "--jobs", "2")
    assert first.returncode == 0 and "Worst-group FPR" in first.stdout and "\nldam " in first.stdout, first.stdout
    page = Path(first.stdout.split()[-1]).read_text()
    assert "One seed decides nothing" in page and "<img" in page and not re.search('import |<script|src="http', page)
    assert {path.suffix[1:] for path in Path("outputs/runs/grid/report").iterdir()} == {
        *"ipynb html csv md tex png pdf".split()
    }
    assert not list(Path("outputs").rglob("*.safetensors"))
    assert not [path for path in Path("outputs").rglob("*.ipynb") if "Warning" in path.read_text()]
    subprocess.run("git init -q && git add .", shell=True, check=True)
    assert "outputs" not in subprocess.check_output(["git", "ls-files"], text=True)

    edit(notebook, "Hate is rare", "Hate is seldom seen")
    edit(notebook, '        Method("ce"),', '        Method("ce"), Method("another"),')
    shutil.copytree(tiny, "moved")
    shutil.copytree("outputs/runs/grid", "elsewhere")
    shutil.copy("notebooks/posts.csv", "renamed.csv")
    again = arlhad(
        "run", "grid.yml", "--output-dir", "elsewhere", "--set", "model=moved", "--set", "dataset=renamed.csv"
    )
    assert "2 of 2 runs are done" in again.stdout and "Missing" not in again.stdout

    Path("inner.py").write_text("SCALE = 20\n")
    next(Path("outputs").rglob("*_ldam*/scores.parquet")).write_bytes(b"cut")
    second = arlhad("run", "grid.yml", "--jobs", "2")
    assert "(the method code changed (beside" in second.stdout and "cut off" in second.stdout
    assert "\nrw (older code) " in second.stdout and "\nrw (newer code) " in second.stdout


def test_the_hatebert_chain_from_dumps(tiny, corpus):
    os.mkdir("dumps")
    for month, texts in enumerate([corpus["text"][:200], corpus["text"][200:400]]):
        comments = (json.dumps({"subreddit": "pol", "body": text, "created_utc": 1}) for text in texts)
        Path(f"dumps/RC_{month}.jsonl").write_text("\n".join(comments))
    retraining = {"dumps": "dumps", "texts": "rale", "model": str(tiny), "max_steps": 3}
    stages = [
        {"notebook": "05_hatebert", "name": "first", "parameters": retraining},
        {
            "notebook": "02_baselines",
            "parameters": {"model": "stage:first", "dataset": "planted", "method": "ce", "epochs": 1},
        },
        {"notebook": "06_portability"},
    ]
    write_params(stages=stages)
    result = arlhad("run", "grid.yml")
    assert result.returncode == 0, result.stdout
    assert "Held-out perplexity" in result.stdout and "planted tiny+rale" in result.stdout
    assert not pending()
