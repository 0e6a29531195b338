"""Several runs at once on one card, or on one CPU: the same batch under each `--jobs`."""

import os
import tempfile
from pathlib import Path

from commands import BIN, seconds


def main(dataset: str = "") -> None:
    import torch

    gpu = torch.cuda.is_available()
    counts, dataset = ([1, 2, 4, 8], dataset or "stormfront") if gpu else ([1, 2], dataset or "planted")
    card = [f"CUDA_VISIBLE_DEVICES={os.environ.get('CUDA_VISIBLE_DEVICES', '0').partition(',')[0]}"] * gpu
    with tempfile.TemporaryDirectory() as name:
        params, grid = Path(name, "batch.yml"), f"{{dataset: [{dataset}], seed: {list(range(counts[-1]))}}}"
        params.write_text(f"stages: [{{notebook: 02_baselines, grid: {grid}}}]")
        seconds(BIN / "arlhad", "fetch", params)
        print(f"\n{counts[-1]} runs of RW with MiniLM on {dataset}\n\n| Jobs | Seconds |\n|---|---|")
        for jobs in counts:
            command = BIN / "arlhad", "run", params, "--jobs", jobs, "--output-dir", Path(name, str(jobs))
            print(f"| {jobs} | {seconds('env', *card, *command, until='Running 04'):.1f} |", flush=True)
