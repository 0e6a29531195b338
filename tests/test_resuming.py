"""A fine-tuning that is killed goes on from its checkpoint."""

import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import torch
from safetensors.torch import load_file

from arlhad import train
from arlhad.runs import find_runs
from arlhad.training.checkpoint import Checkpoint

# Each fork is killed by the n-th checkpoint that it writes: just before, or just after, that is renamed into place.
KILLED = """
import os, sys, arlhad, sklearn.feature_extraction.text
corpus = arlhad.load_corpus("planted")
arlhad.train("ce", corpus[::7], **{options!r} | {{"output_dir": "warm"}})  # the imports, once
def kill_at(event, arguments):
    global left
    if left < 0 and event == "open":
        os.kill(os.getpid(), 9)
    if event == "os.rename" and str(arguments[1]).endswith(".pt"):
        left -= 1
        if left < 0 and early:
            os.kill(os.getpid(), 9)
for method in {methods!r}:
    for left, early in [(1, True), (2, False), (0, False), (3, True), (1, False), (999, False)]:
        if not os.fork():
            sys.addaudithook(kill_at)
            arlhad.train(method, corpus, **{options!r})
            sys.stdout.flush()
            os._exit(0)
        print("ended", os.wait()[1], flush=True)
"""


def test_five_kills_change_no_weight_and_leave_no_checkpoint(corpus, quick, tmp_path):
    methods, options = ["rw", "arlhad", "offset"], quick | {"epochs": 3, "batch_size": 100, "device": "cpu"}
    script = KILLED.format(methods=methods, options=options | {"checkpoint_every": 2})
    result = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert result.stdout.count("ended 9") == 15 and result.stdout.count("Resuming from step 20 of 27") == 3, result
    for resumed in find_runs(quick["output_dir"])[0]:
        alone = train(resumed.parameters["method"], corpus, **options | {"output_dir": tmp_path / "alone"})
        torch.testing.assert_close(
            *(load_file(r.folder / "model/model.safetensors") for r in (alone, resumed)), atol=0, rtol=0
        )
        assert [alone.record[key] for key in ("epoch", "recorded", "notes")] == [
            resumed.record[key] for key in ("epoch", "recorded", "notes")
        ]
        methods.remove(resumed.parameters["method"])
    assert not methods and not list(tmp_path.rglob("*.pt")) and not list(tmp_path.rglob("*.partial"))


def test_a_checkpoint_makes_no_copy_of_the_best_weights(tmp_path):
    weights = torch.randn(2**20)
    log, again = SimpleNamespace(best={"w": weights}, same=weights), SimpleNamespace()
    tracemalloc.start()
    Checkpoint(tmp_path / "c.pt", 1, [], [log]).save_if_due(1)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert peak < weights.nbytes / 2 and Checkpoint(tmp_path / "c.pt", 1, [], [again]).resume(2) == 1
    assert again.best["w"].equal(weights) and again.same is again.best["w"]
