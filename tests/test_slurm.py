"""`--slurm` on a real Slurm. `slurm.sh` starts one."""

import os
import subprocess
from pathlib import Path

import pytest
from grids import TOY, arlhad, scores, started, tiny_grid, wait_for, write_notebook, write_params

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("ARLHAD_TEST_SLURM" not in os.environ, reason="see slurm.sh"),
]
RESOURCES = {"time": 10, "cpus_per_task": 1}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def submit():
    result = arlhad("run", "grid.yml", "--slurm")
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.split()[-1])


def drain():
    wait_for(lambda: not subprocess.check_output(["squeue", "-h"]), seconds=400)


def test_a_grid_gives_the_scores_of_a_local_run(tiny):
    assert subprocess.run(["sacct"], capture_output=True).returncode != 0
    tiny_grid(tiny, seeds=2, slurm=RESOURCES)
    log = submit()
    drain()
    assert "FPEG" in log.read_text()
    assert arlhad("run", "grid.yml", "--output-dir", "local", "--jobs", "2").returncode == 0
    assert len(scores("local")) == 4 and scores("outputs") == scores("local")


def test_preempted_and_warned_jobs_are_requeued_and_the_report_follows_a_failure():
    once = 'import os\nif fate == "hang" and os.path.exists(f"hanging{seed}"):\n    fate = "live"'
    write_notebook("toy.ipynb", 'seed = 0\nrate = 0.1\nflag = True\ncode = "a"\nfate = "live"', once, TOY)
    write_notebook("report.ipynb", "x = 0", "open('reported', 'w')")
    write_params(
        stages=[{"notebook": "toy", "grid": {"fate": ["raise", "hang"]}}, {"notebook": "report"}],
        slurm=RESOURCES,
    )
    log = submit()
    wait_for(Path("hanging0").exists)
    subprocess.run(["sbatch", "-p", "urgent", "-c", "2", "--wait", "--wrap", "true"], check=True)
    Path("hanging0").unlink()
    wait_for(Path("hanging0").exists, seconds=200)  # it was requeued, and hangs again
    running = subprocess.check_output(["squeue", "-h", "-t", "R", "-o", "%i"], text=True).split()
    subprocess.run(["scancel", "--signal", "USR2", running[-1]], check=True)  # as before its time runs out
    drain()
    assert len(started()) >= 4 and Path("reported").exists()
    assert "1 failed:\n  toy fate=raise seed=0\n    ValueError: a bad seed" in log.read_text()


def test_resources_that_slurm_refuses():
    write_notebook("toy.ipynb", "seed = 0")
    write_params(stages=[{"notebook": "toy"}], slurm={"partition": "nowhere"})
    assert "Slurm did not take the batch" in arlhad("run", "grid.yml", "--slurm").stderr
