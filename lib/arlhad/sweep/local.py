"""A batch on this machine: several kernels at once, over its GPUs and cores."""

import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from dataclasses import dataclass, field

from filelock import Timeout
from tqdm import tqdm

from arlhad.sweep.batch import attempt
from arlhad.sweep.execute import Outcome
from arlhad.sweep.forks import Forks
from arlhad.sweep.plan import Job, Plan


def slots(jobs: int) -> list[dict[str, str]]:
    """An environment for each of `jobs` kernels: the GPUs in turn, and an equal share of the threads."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    allowed = os.environ.get("OMP_NUM_THREADS", "")
    threads = str(max(1, (int(allowed) if allowed.isdigit() else cores) // jobs))
    shared = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), threads) if jobs > 1 else {}
    gpus = _gpus() if jobs > 1 else []
    return [shared | ({"CUDA_VISIBLE_DEVICES": gpus[slot % len(gpus)]} if gpus else {}) for slot in range(jobs)]


def stop_on_signals() -> None:
    """Ends the command at once. Each kernel sees that and ends too, and no half-written run has a name."""

    def stop(number: int, _: object) -> None:
        os.write(2, b"\nStopped. The same command goes on from the finished runs and the checkpoints.\n")
        os._exit(128 + number)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)


@dataclass
class Tally:
    total: int
    done: int
    failures: list[tuple[Job, str]] = field(default_factory=list)
    running: dict[int, tuple[float, Outcome]] = field(default_factory=dict)  # by slot: since when, and what
    durations: list[float] = field(default_factory=list)
    messages: queue.SimpleQueue[str] = field(default_factory=queue.SimpleQueue)
    guard: threading.Lock = field(default_factory=threading.Lock)

    def line(self, slots: int) -> str:
        now, running = time.monotonic(), list(self.running.values())
        known = [(now - since, left) for since, outcome in running if (left := outcome.seconds_left()) is not None]
        lengths = self.durations or [gone + left for gone, left in known]
        counts = f"{self.done}/{self.total} done, {len(running)} running, {len(self.failures)} failed"
        if not lengths:
            return counts
        waiting = self.total - self.done - len(self.failures) - len(known)
        work = sum(left for _, left in known) + waiting * sum(lengths) / len(lengths)
        return f"{counts}, about {tqdm.format_interval(max([work / slots, *(left for _, left in known)]))} left"


def run_here(plan: Plan, todo: list[Job], jobs: int) -> list[tuple[Job, str]]:
    """Runs `todo` wave by wave, and returns each failure with its cause."""
    wanted, tally = set(map(id, todo)), Tally(len(plan.jobs), len(plan.jobs) - len(todo))
    for wave in plan.waves:
        waiting: queue.SimpleQueue[Job] = queue.SimpleQueue()
        for job in wave:
            if id(job) in wanted:
                waiting.put(job)
        environments = slots(min(jobs, waiting.qsize())) if waiting.qsize() else []
        places = enumerate(Forks(each, trains=any(job.settings for job in wave)) for each in environments)
        workers = [threading.Thread(target=_work, args=(waiting, *place, tally), daemon=True) for place in places]
        for worker in workers:
            worker.start()
        _watch(workers, tally)
    return tally.failures


def _work(waiting: queue.SimpleQueue[Job], slot: int, forks: Forks, tally: Tally) -> None:
    while True:
        try:
            job = waiting.get_nowait()
        except queue.Empty:
            return forks.close()
        began, outcome = tally.running[slot] = time.monotonic(), Outcome()
        try:
            attempt(job, forks, outcome, wait=False)
        except Timeout:  # another command is running it: come back to it later
            del tally.running[slot]
            waiting.put(job)
            time.sleep(0.5)
            continue
        for sentence in outcome.said:
            tally.messages.put(f"{job}: {sentence}")
        with tally.guard:
            del tally.running[slot]
            if outcome.error:
                tally.failures.append((job, outcome.error))
            else:
                tally.done += 1
                tally.durations += [time.monotonic() - began] if outcome.mailbox else []


def _watch(workers: list[threading.Thread], tally: Tally) -> None:
    """Keeps one line up to date. In a log, it prints a line whenever the counts change."""
    live, shown = sys.stdout.isatty(), ""
    while workers:
        workers[0].join(0.5)
        alive = [worker for worker in workers if worker.is_alive()]
        line, start = tally.line(len(workers)), "\r\033[K" if live else ""
        while not tally.messages.empty():
            print(start + tally.messages.get(), flush=True)
        if live:
            print(start + line, end="" if alive else "\n", flush=True)
        elif (counts := "".join(line.partition(", about")[:2])) != shown:
            print(line, flush=True)
            shown = counts
        workers = alive


def _gpus() -> list[str]:
    if "CUDA_VISIBLE_DEVICES" in os.environ:
        return [gpu.strip() for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu.strip()]
    if not shutil.which("nvidia-smi"):
        return []
    listing = subprocess.run(
        ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
    )
    return listing.stdout.split() if listing.returncode == 0 else []
