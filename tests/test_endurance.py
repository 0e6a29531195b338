"""Batches of real notebooks under abuse. They take minutes: pytest -m slow tests/test_endurance.py"""

import os
import random
import subprocess
import time
from pathlib import Path

import psutil
import pytest
from grids import ARLHAD, alive, arlhad, scores, tiny_grid, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ARLHAD_CACHE", str(tmp_path / "cold"))


def finished():
    return {path.parent.name: path.stat().st_mtime_ns for path in Path("killed").glob("[!.]*/run.json")}


def test_a_hundred_runs_four_at_a_time_do_not_clash(tiny):
    tiny_grid(tiny, seeds=50)
    assert subprocess.run([ARLHAD, "run", "grid.yml", "--jobs", "4", "--output-dir", "many"]).returncode == 0
    assert len(scores("many")) == 100


def test_twenty_kills_change_nothing(tiny):
    tiny_grid(tiny, seeds=6)
    began = time.monotonic()
    assert arlhad("run", "grid.yml", "--jobs", "2", "--output-dir", "alone").returncode == 0
    pair = (time.monotonic() - began) / 6  # about what two runs at once take
    draw, seen, progress = random.Random(0), {}, []
    for _ in range(20):
        command = subprocess.Popen([ARLHAD, "run", "grid.yml", "--jobs", "2", "--output-dir", "killed"])
        time.sleep(pair * (draw.uniform(0, 0.5) if draw.random() < 0.5 else draw.uniform(0.7, 1.2)))
        family = psutil.Process(command.pid).children(recursive=True)
        command.kill()
        command.wait()
        wait_for(lambda family=family: not alive(family), seconds=5)
        assert seen.items() <= finished().items()
        seen = finished()
        progress.append(len(seen))
    print("Runs finished after each kill:", progress)
    assert len(set(progress)) > 2
    assert arlhad("run", "grid.yml", "--jobs", "2", "--output-dir", "killed").returncode == 0
    assert seen.items() <= finished().items() and not list(Path("killed").glob(".*.partial"))
    assert len(scores("killed")) == 12 and scores("killed") == scores("alone")


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a small disk")
def test_a_disk_that_fills_during_a_batch(tiny):
    os.mkdir("disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", "disk"], check=True)
    try:
        tiny_grid(tiny, seeds=1)
        command = subprocess.Popen(
            [ARLHAD, "run", "grid.yml", "--output-dir", "disk"], stdout=subprocess.PIPE, text=True
        )
        wait_for(lambda: len(list(Path("disk/executed").rglob("*.ipynb"))) == 2)
        first = scores("disk")
        subprocess.run("cat /dev/zero > disk/filler", shell=True)
        assert "The disk is full" in command.communicate()[0] and command.returncode == 1
        assert len(first) == 1 and scores("disk") == first
        assert "too full" in arlhad("run", "grid.yml", "--output-dir", "disk").stderr
        os.remove("disk/filler")
        assert arlhad("run", "grid.yml", "--output-dir", "disk").returncode == 0 and len(scores("disk")) == 2
    finally:
        subprocess.run(["umount", "disk"], check=True)
