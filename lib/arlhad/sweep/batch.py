"""What a batch does wherever it runs: check the grid, attempt a job, and end with the reports."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from filelock import Timeout

from arlhad import hub
from arlhad.config import RetrainSettings, Settings
from arlhad.errors import InputError
from arlhad.storage import lock, write_json
from arlhad.sweep.execute import Outcome, execute
from arlhad.sweep.plan import Job, Plan
from arlhad.sweep.receipts import EXECUTED, Ledger

RUN_BYTES = 300_000  # scores, record and executed notebook


def pending(plan: Plan) -> list[tuple[Job, str]]:
    """The jobs that are not done, each with the reason."""
    ledger = Ledger()
    return [(job, why) for job in plan.jobs if (why := ledger.why(ledger.ticket(job)))]


def prepare(jobs: Iterable[Job], offline_later: bool = False) -> None:
    """Fetches and reads each model, corpus and word list once, so that no run finds one missing or broken."""
    from arlhad.data.corpora import READING, corpus_of, require_both_classes
    from arlhad.data.unlabelled import check_texts
    from arlhad.data.words import load_words
    from arlhad.scoring import other_corpus

    seen = set()
    for job in jobs:
        settings = job.settings
        if settings:
            hub.check_fits(_model_of(job), settings.max_length, getattr(settings, "frozen_layers", 0) or 0)
        if isinstance(settings, RetrainSettings):
            check_texts(settings, offline_later)
        elif isinstance(settings, Settings) and "dataset" in job.notebook.defaults:
            key = settings.model_dump_json(include={"dataset", "words", "evaluate_on", *READING})
            if key not in seen:
                seen.add(key)
                corpus = corpus_of(settings)
                require_both_classes(corpus)
                words = load_words(settings.words, corpus, settings.encoding)
                words.matches([""])
                for name in settings.evaluate_on:
                    other_corpus(name, corpus, words)


def disk_needed(plan: Plan, jobs: list[Job]) -> tuple[int, int]:
    """The bytes that `jobs` will write, and the bytes that are free."""
    needed = RUN_BYTES * len(jobs)
    for job in jobs:
        # Retraining keeps the weights and Adam's two moments, and holds two checkpoints while it writes one.
        copies = (
            6 if isinstance(job.settings, RetrainSettings) else int(bool(job.parameters.get("save_model")))
        )
        needed += copies * hub.weight_bytes(_model_of(job)) if copies and job.settings else 0
    existing = next(
        folder for folder in [plan.output_dir, *plan.output_dir.absolute().parents] if folder.exists()
    )
    return needed, shutil.disk_usage(existing).free


def record_plan(plan: Plan) -> None:
    """Notes the runs that are expected, so that the analysis can name those that are missing."""
    from arlhad.data.published import corpus_name

    wanted = [
        {
            "dataset": corpus_name(s.dataset),
            "method": s.method,
            "seed": s.seed,
            "fold": s.fold,
            "model": s.model,
        }
        for job in plan.jobs
        if isinstance(s := job.settings, Settings) and {"dataset", "method"} <= set(job.notebook.defaults)
    ]
    write_json(plan.output_dir / EXECUTED / f"{plan.name}.plan.json", wanted)


def attempt(job: Job, environment: dict[str, str], outcome: Outcome, wait: bool = True) -> Outcome:
    """Runs a job unless it is done. Without `wait`, raises `filelock.Timeout` if another command has it."""
    try:
        ledger = Ledger()
        if (ticket := ledger.ticket(job)) is None:
            raise InputError(f"Its model comes from {job.needs}, which did not finish.")
        with lock(job.output_dir, ticket.name).acquire(blocking=wait):
            if not ledger.is_done(ticket):
                files = ticket.named_files()
                execute(job.notebook.path, ticket.file(".ipynb"), ticket.passed, environment, outcome)
                if not outcome.error and job.settings and not outcome.results:
                    outcome.error = "The notebook ended without storing a run."
                if outcome.error:
                    outcome.error += f"\n    {ticket.file('.ipynb')}"
                    ticket.file(".failed").write_text(outcome.error, encoding="utf-8")
                else:
                    ticket.finish(outcome.results, files)
                    ticket.file(".failed").unlink(missing_ok=True)
    except Timeout:
        raise
    except Exception as error:  # one failure must not stop the rest
        outcome.error = outcome.error or f"{type(error).__name__}: {error}".removeprefix("InputError: ")
    return outcome


def stored_failures(plan: Plan) -> list[tuple[Job, str]]:
    """Each job that is not done, with the cause that its attempt left on disk."""
    ledger, failures = Ledger(), []
    for job, _ in pending(plan):
        ticket = ledger.ticket(job)
        left = (
            ticket and ticket.file(".failed").exists() and ticket.file(".failed").read_text(encoding="utf-8")
        )
        failures.append((job, left or "It was cancelled, ran out of time or memory, or lacked its model."))
    return failures


def conclude(plan: Plan, failures: list[tuple[Job, str]]) -> int:
    """Runs the reports, even after failures, and names each failure. Returns the exit status."""
    for number, job in enumerate(plan.reports):
        print(f"Running {job.notebook.path.stem}", flush=True)
        executed = (
            plan.output_dir / "report" / f"{job.notebook.path.stem}{f'-{number}' if number else ''}.ipynb"
        )
        outcome = execute(job.notebook.path, executed, job.passed, {}, Outcome())
        print("", *outcome.said, sep="\n")
        if outcome.error:
            failures = [*failures, (job, f"{outcome.error}\n    {executed}")]
        else:
            print(f"Report: {executed}")
    if failures:
        print(f"\n{len(failures)} failed:", *(f"  {job}\n    {cause}" for job, cause in failures), sep="\n")
    return int(bool(failures))


def _model_of(job: Job) -> Path:
    """The job's model, or the one of the same shape from which an earlier stage will make it."""
    return _model_of(job.needs) if job.needs else hub.model_folder(job.parameters["model"])
