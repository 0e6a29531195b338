"""Contenders in processes of their own, taking turns, so that each meets the same machine and none another's memory."""

import multiprocessing
import os
import platform
import re
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

BERT, MINILM = "google-bert/bert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2"
ENCODERS = {
    "bert": BERT,
    "minilm": MINILM,
    "roberta": "FacebookAI/roberta-base",
    "distilbert": "distilbert/distilbert-base-uncased",
    "modernbert": "answerdotai/ModernBERT-base",
}
CORPORA = {"stormfront": "short texts", "reddit": "long texts", "hateval": "not tuned on"}
GPU_STEPS = 32
Round = tuple[list[Any], float]


def cases(arguments: tuple[str, ...], *encoders: str) -> list[tuple[str, str]]:
    """Each pair of a model and a corpus that the arguments name. With none of a kind, the usual ones."""
    models, corpora = [a for a in arguments if a in ENCODERS], [a for a in arguments if a not in ENCODERS]
    return [(ENCODERS[model], corpus) for model in models or encoders for corpus in corpora or CORPORA]


class Turns:
    """A contender's clock. It calls `start` once it is warm, and `lap` after each round."""

    def __init__(self, pipe: Connection) -> None:
        self.pipe = pipe

    def start(self, seconds: float = 0.0) -> None:
        torch = sys.modules.get("torch")
        on_gpu = torch is not None and torch.cuda.is_initialized()
        if torch and on_gpu:
            torch.cuda.synchronize()  # or the warm-up's last kernels would run in another's turn
        peak = torch.cuda.max_memory_allocated() if torch and on_gpu else peak_memory()
        self.pipe.send((seconds, peak))
        if not self.pipe.recv():
            os._exit(0)
        self.began = time.perf_counter()

    def lap(self, scale: float = 1.0) -> None:
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.synchronize()
        self.start((time.perf_counter() - self.began) * scale)


@dataclass
class Timing:
    seconds: np.ndarray  # of each round
    peak_bytes: np.ndarray  # up to its end


def race(contenders: dict[str, Callable[[Turns], None]], rounds: int) -> dict[str, Timing]:
    context, pipes = multiprocessing.get_context("spawn"), {}
    for name, contender in contenders.items():
        pipes[name], theirs = context.Pipe()
        context.Process(target=contender, args=(Turns(theirs),), daemon=True).start()
        theirs.close()
    for pipe in pipes.values():
        pipe.recv()
    laps: dict[str, list] = {name: [] for name in pipes}
    for _ in range(rounds):
        for name, pipe in pipes.items():
            pipe.send(True)
            try:
                laps[name].append(pipe.recv())
            except EOFError:
                sys.exit(f"The contender {name!r} died. If it printed no error, memory ran out.")
    for pipe in pipes.values():
        pipe.send(False)
    return {name: Timing(*np.array(own).T) for name, own in laps.items()}


def show(title: str, timings: dict[str, Timing], total: bool = False) -> None:
    """Each contender's time, and its ratio to ours with the range over the rounds."""
    ours = timings["ours"].seconds
    print(f"\n{title}\n\n| | Seconds | Over ours (range) | Peak GB |\n|---|---|---|---|")
    for name, timing in timings.items():
        ratios, seconds = timing.seconds / ours, timing.seconds.sum() if total else timing.seconds.mean()
        ratio = f"{timing.seconds.sum() / ours.sum():.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
        print(
            f"| {name} | {seconds:#.3g} | {'' if name == 'ours' else ratio} | {timing.peak_bytes[-1] / 1e9:.1f} |",
            flush=True,
        )


def typical(batches: list[Any], size: Callable[[Any], int], rounds: int) -> list[Round]:
    """A round to warm up and `rounds` more, each with the factor that scales its time to the epoch's mean step.

    On a CPU a round is one of the batches nearest to the mean size. A GPU's step is too short to time alone,
    and its time is not in proportion to its size: every round is the same batches, spread over the sizes.
    """
    sizes = np.array([size(batch) for batch in batches])
    if device() == "cuda":
        spread = np.argsort(sizes)[((np.arange(GPU_STEPS) + 0.5) * len(sizes) / GPU_STEPS).astype(int)]
        return [([batches[i] for i in spread], 1 / GPU_STEPS)] * (rounds + 1)
    nearest = np.argsort(abs(sizes - sizes.mean()))[: rounds + 1]
    return [([batches[i]], sizes.mean() / sizes[i]) for i in nearest]


def time_steps(turns: Turns, step: Callable[[Any], object], rounds: list[Round]) -> None:
    for number, (batches, scale) in enumerate(rounds):
        for batch in batches:
            step(batch)
        turns.lap(scale) if number else turns.start()


def peak_memory() -> int:
    """This process's own peak. After a fork, getrusage would start from the parent's."""
    if (status := Path("/proc/self/status")).exists():
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status.read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def device() -> str:
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


@cache
def precision() -> str:
    """Ours, which the stock contenders are given too."""
    import torch

    from arlhad.encoder.hardware import fastest_precision

    return fastest_precision(torch.device(device()))


def machine() -> str:
    import torch
    import transformers

    chip = torch.cuda.get_device_name() if torch.cuda.is_available() else torch.cpu.get_capabilities().get("cpu_name")
    return (
        f"{chip} ({platform.machine()}), {torch.get_num_threads()} threads, {precision()}, "
        f"torch {torch.__version__}, transformers {transformers.__version__}"
    )


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int


def cost(function: Callable[[], object]) -> Cost:
    """What one call takes in a new process, imports within the call included."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_cost, function).result()


def _cost(function: Callable[[], object]) -> Cost:
    began, cpu = time.perf_counter(), time.process_time()
    function()
    return Cost(time.perf_counter() - began, time.process_time() - cpu, peak_memory())
