"""`arlhad run`: the plan, what counts as done, failures, signals and two commands at once."""

import json
import os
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
        ("peers", [13]),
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
        ("stages: [{notebook: 03_arlhad, parameters: {margin: wide}}]", "margin must be a float"),
        ("stages: [{notebook: 03_arlhad, grid: {seed: [1, 1]}}]", "repeats a value"),
        ("stages: [{notebook: 03_arlhad, grid: {seed: 1}}]", "seed: .*valid list"),
        ("stages: [{notebook: 03_arlhad, parameters: {model: 'stage:x'}}]", "an earlier stage"),
        ("stages: [{notebook: 03_arlhard}]", "Did you mean '03_arlhad'"),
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
    assert (
        result.returncode == 1 and "Did you mean 'planted'" in result.stderr and not Path("outputs").exists()
    )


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


def test_values_arrive_typed_each_kernel_has_its_gpu_and_a_rerun_skips():
    Path("grid.yml").write_text(
        "stages:\n- notebook: toy\n  parameters: {rate: 2e-5, flag: false, code: 007}\n  grid: {seed: [1, 2]}"
    )
    for _ in range(2):
        assert (
            arlhad(
                "run", "grid.yml", "--jobs", "2", env=os.environ | {"CUDA_VISIBLE_DEVICES": "4,6"}
            ).returncode
            == 0
        )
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
    assert [job.passed["fate"] for job, _ in batch.pending(read_plan(Path("grid.yml")))] == ["raise", "die"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_stops_every_kernel_and_its_children(number):
    write_params(stages=[{"notebook": "toy", "parameters": {"fate": "hang"}, "grid": {"seed": [0, 1]}}])
    command = subprocess.Popen([ARLHAD, "run", "grid.yml", "--jobs", "2"])
    wait_for(lambda: Path("hanging0").exists() and Path("hanging1").exists())
    family = psutil.Process(command.pid).children(recursive=True)
    command.send_signal(number)
    assert command.wait() != 0 and len(family) == 4
    wait_for(lambda: not alive(family), seconds=5)
    assert len(batch.pending(read_plan(Path("grid.yml")))) == 2


def test_two_commands_never_run_the_same_job():
    write_params(stages=[{"notebook": "toy", "grid": {"seed": [0, 1, 2]}}])
    commands = [subprocess.Popen([ARLHAD, "run", "grid.yml"]) for _ in range(2)]
    assert [command.wait() for command in commands] == [0, 0]
    assert [line[0] for line in started()] == ["0", "1", "2"]


def test_a_module_or_file_that_a_notebook_reads_is_part_of_the_job():
    write_notebook("own.ipynb", "seed = 0", 'import helper\nopen("weights.txt")')
    write_params(stages=[{"notebook": "own"}])
    Path("helper.py").write_text("x = 1")
    Path("weights.txt").write_text("1")
    assert arlhad("run", "grid.yml").returncode == 0
    for name, why in [("helper.py", "the notebook code changed"), ("weights.txt", "weights.txt changed")]:
        assert not batch.pending(read_plan(Path("grid.yml")))
        original = Path(name).read_text()
        Path(name).write_text("x = 2")
        assert batch.pending(read_plan(Path("grid.yml")))[0][1] == why
        Path(name).write_text(original)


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


def test_a_real_batch_from_init_to_the_table_and_what_makes_it_stale(tiny):
    assert CliRunner().invoke(app, ["init", "."]).exit_code == 0
    given = {"dataset": "planted", "model": str(tiny), "epochs": 1}
    write_params(parameters=given, stages=[{"notebook": "02_baselines", "grid": {"method": ["rw", "ldam"]}}])
    first = arlhad("run", "grid.yml", "--jobs", "2")
    assert first.returncode == 0 and "FPEG" in first.stdout and "\nldam " in first.stdout
    assert first.stdout.endswith("Report: outputs/runs/grid/report/04_analysis.ipynb\n")
    assert {path.suffix for path in Path("outputs/runs/grid/report").iterdir()} == {
        ".ipynb",
        ".csv",
        ".md",
        ".tex",
        ".png",
        ".pdf",
    }
    assert not list(Path("outputs").rglob("*.safetensors"))
    assert not [path for path in Path("outputs").rglob("*.ipynb") if "Warning" in path.read_text()]

    def reasons(**overrides):
        return [why for _, why in batch.pending(read_plan(Path("grid.yml"), overrides=overrides))]

    notebook = "notebooks/02_baselines.ipynb"
    edit(notebook, "Hate is rare", "Hate is seldom seen")
    edit(notebook, "figures.training(run)", "figures.training(run).suptitle('Mine')")
    shutil.copytree(tiny, "moved")
    assert reasons() == reasons(model="moved", device="cpu") == []
    assert reasons(epochs=2) == ["epochs was 1"] * 2
    shutil.copytree("outputs/runs/grid", "elsewhere")
    assert (
        arlhad("run", "grid.yml", "--dry-run", "--output-dir", "elsewhere").stdout.count("done    02_") == 2
    )

    edit(
        notebook,
        "return balanced_weights(batch.counts)[batch.labels] *",
        "return 2 * balanced_weights(batch.counts)[batch.labels] *",
    )
    assert reasons() == ["the notebook code changed"] * 2
    second = arlhad("run", "grid.yml", "--jobs", "2")
    assert second.stdout.count("which is kept: the method code changed") == 1
    assert sorted(path.parent.name.split("_")[1] for path in Path("outputs").rglob("run.json")) == [
        "ldam",
        "rw",
        "rw",
    ]
    assert second.stdout.count("\nrw (code=") == 2

    next(Path("outputs").rglob("planted_ldam*/scores.parquet")).write_bytes(b"cut")
    (reason,) = reasons()
    assert "cut off" in reason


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
    assert not batch.pending(read_plan(Path("grid.yml")))
