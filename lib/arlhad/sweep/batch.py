"""What a batch does wherever it runs: check the grid, attempt a job, and end with the reports."""

import json
import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from filelock import Timeout

from arlhad import hub
from arlhad.config import READING, RetrainSettings, Settings
from arlhad.errors import InputError
from arlhad.io.page import notebook_as_page
from arlhad.io.storage import lock, write_json
from arlhad.mailbox import NEW
from arlhad.runs.folder import EXECUTED, RECORD, Run
from arlhad.sweep.asking import ask
from arlhad.sweep.execute import Outcome, execute
from arlhad.sweep.forks import Forks
from arlhad.sweep.plan import Job, Plan

BEGAN = time.time()
LATER, NO_RUN = "after an earlier stage", "it stores no run, so nothing shows it to be done"
RUN_BYTES = 300_000  # scores, record and executed notebook


def survey(plan: Plan, elsewhere: bool = False) -> dict[int, list[Path] | str]:
    """By each job's `id`, the folders of its stored results, or the reason that it has to run.

    If the jobs run `elsewhere`, a precision of `auto` means what it meant there before.
    """
    found: dict[int, list[Path] | str] = {}
    stored = " ".join(path.name for path in plan.output_dir.glob("[!.]*_seed*")) if plan.output_dir.is_dir() else ""
    for wave in plan.waves:
        questions = {}
        for job in wave:
            before, given = state_of(job).get("results"), job.parameters
            model = found[id(job.needs)] if job.needs else None
            found[id(job)] = LATER if isinstance(model, str) else NO_RUN if before == [] else NEW
            fold = f"_fold{given['fold']}" if given.get("folds") else ""
            alike = (
                any(plan.output_dir.glob("retrained/[!.]*"))
                if isinstance(job.settings, RetrainSettings)
                else f"_seed{given.get('seed')}{fold}_" in stored
            )
            if found[id(job)] == NEW and (before or (job.settings and alike)):
                passed = job.passed | ({"model": str(model[0])} if model else {})
                if elsewhere and given.get("precision") == "auto":
                    passed["precision"] = state_of(job).get("precision") or "auto"
                questions[id(job)] = job.notebook.cells, passed
        found |= zip(questions, ask(list(questions.values())), strict=True)
    return found


def state_of(job: Job) -> dict[str, Any]:
    """What came of a job's last attempt. It never decides whether a run is reused."""
    return json.loads(job.file(".json").read_bytes()) if job.file(".json").exists() else {}


def _set_state(job: Job, results: list[Path] | None, error: str | None = None) -> None:
    first = results[0] / RECORD if results else None
    precision = Run.read(first.parent).record.get("precision") if first and first.exists() else None
    names = None if results is None else [os.path.relpath(folder, job.output_dir.resolve()) for folder in results]
    write_json(
        job.file(".json"),
        {"job": str(job), "results": names, "error": error, "precision": precision, "time": time.time()},
    )


def prepare(jobs: Iterable[Job], offline_later: bool = False) -> None:
    """Fetches and reads each model, corpus and word list once, so that no run finds one missing or broken."""
    from arlhad.data.corpora import corpus_of, require_both_classes
    from arlhad.data.unlabelled import check_texts
    from arlhad.data.words import load_words
    from arlhad.runs.scores import other_corpora

    seen = set()
    for job in jobs:
        settings = job.settings
        if settings:
            hub.check_fits(_model_of(job), settings.max_length, getattr(settings, "frozen_layers", 0) or 0)
        if isinstance(settings, RetrainSettings):
            check_texts(settings, offline_later)
        elif isinstance(settings, Settings) and "dataset" in job.notebook.defaults:
            key = settings.model_dump_json(
                include={"dataset", "words", "identity_words", "evaluate_on", "threshold_on", *READING}
            )
            if key not in seen:
                seen.add(key)
                corpus = corpus_of(settings)
                require_both_classes(corpus)
                words = load_words(settings.words, corpus, settings.encoding, settings.identity_words)
                words.matches([""])
                other_corpora(corpus, settings, words)


def disk_needed(plan: Plan, jobs: list[Job]) -> tuple[int, int]:
    """The bytes that `jobs` will write, and the bytes that are free."""
    needed = RUN_BYTES * len(jobs)
    for job in jobs:
        # Retraining keeps the weights and Adam's two moments, and holds two checkpoints while it writes one.
        copies = 6 if isinstance(job.settings, RetrainSettings) else int(bool(job.parameters.get("save_model")))
        needed += copies * hub.weight_bytes(_model_of(job)) if copies and job.settings else 0
    existing = next(folder for folder in [plan.output_dir, *plan.output_dir.absolute().parents] if folder.exists())
    return needed, shutil.disk_usage(existing).free


def record_plan(plan: Plan, found: dict[int, list[Path] | str]) -> None:
    """Notes each job's state, so that a later stage finds its model, and the analysis can name what is missing."""
    ours = {job.file(".json") for job in plan.jobs}
    for file in (plan.output_dir / EXECUTED / plan.name).glob("*.json"):
        if file not in ours and json.loads(file.read_bytes())["results"] is None:
            file.unlink()
    for job in plan.jobs:
        if not _ended_meanwhile(job):
            _set_state(job, None if isinstance(results := found[id(job)], str) else results)


def _ended_meanwhile(job: Job) -> bool:
    """Whether another command has run it since this one began."""
    return state_of(job).get("results") is not None and state_of(job)["time"] > BEGAN


def attempt(job: Job, forks: Forks | None, outcome: Outcome, wait: bool = True) -> Outcome:
    """Runs a job. Without `wait`, raises `filelock.Timeout` if another command has it."""
    try:
        model = state_of(job.needs).get("results") if job.needs else None
        if job.needs and not model:
            raise InputError(f"Its model comes from {job.needs}, which did not finish.")
        passed = job.passed | ({"model": str(job.output_dir / model[0])} if model else {})
        with lock(job.output_dir, job.file("").name).acquire(blocking=wait):
            # One that stores a run is asked again, since the other command's code may have been older.
            if not _ended_meanwhile(job) or state_of(job)["results"]:
                execute(job.notebook.path, executed := job.file(".ipynb"), passed, forks, outcome)
                if not outcome.error and job.settings and not outcome.results:
                    outcome.error = "The notebook ended without storing a run."
                if outcome.error:
                    outcome.error += f"\n    {executed}"
                elif outcome.results:  # it shows the code that made this run, and outlives the next edit
                    executed.replace(executed.with_name(f"{outcome.results[0].name}.ipynb"))
                _set_state(job, None if outcome.error else outcome.results, outcome.error)
    except Timeout:
        raise
    except Exception as error:  # one failure must not stop the rest
        outcome.error = outcome.error or f"{type(error).__name__}: {error}".removeprefix("InputError: ")
    return outcome


def stored_failures(plan: Plan) -> list[tuple[Job, str]]:
    """Each job that is not done, with the cause that its attempt left on disk."""
    usual = "It was cancelled, ran out of time or memory, or lacked its model."
    return [(job, state.get("error") or usual) for job in plan.jobs if (state := state_of(job)).get("results") is None]


def conclude(plan: Plan, failures: list[tuple[Job, str]]) -> int:
    """Runs the reports, even after failures, and names each failure. Returns the exit status."""
    for number, job in enumerate(plan.reports):
        print(f"Running {job.notebook.path.stem}", flush=True)
        executed = plan.output_dir / "report" / f"{job.notebook.path.stem}{f'-{number}' if number else ''}.ipynb"
        outcome = execute(job.notebook.path, executed, job.passed, None, Outcome())
        print("", *outcome.said, sep="\n")
        if outcome.error:
            failures = [*failures, (job, f"{outcome.error}\n    {executed}")]
        else:
            print(f"Report: {executed}", f"To send, with no code: {notebook_as_page(executed)}", sep="\n")
    if failures:
        print(f"\n{len(failures)} failed:", *(f"  {job}\n    {cause}" for job, cause in failures), sep="\n")
    return int(bool(failures))


def _model_of(job: Job) -> Path:
    """The job's model, or the one of the same shape from which an earlier stage will make it."""
    return _model_of(job.needs) if job.needs else hub.model_folder(job.parameters["model"])
