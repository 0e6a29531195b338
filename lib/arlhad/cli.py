"""The `arlhad` command. Each subcommand imports what it needs, so that help and refusals are quick."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from arlhad.errors import InputError

app = typer.Typer(
    help="Hate speech classifiers that do not lean on spurious words.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
Params = Annotated[Path, Argument(help="A file such as params/quickstart.yml.")]
RunFolder = Annotated[Path, Argument(help="A run folder that holds its model.")]
Dataset = Annotated[str, Argument(help="A corpus's name, a file or a folder.")]
Sets = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Sets a parameter. Repeatable.")
]


@app.command()
def run(
    params: Params,
    jobs: Annotated[
        int | None, Option(min=1, max=256, help="Runs at once, spread over GPUs and cores.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Lists the runs and their disk, and trains nothing.")
    ] = False,
    slurm: Annotated[bool, Option("--slurm", help="Submits the runs to Slurm.")] = False,
    output_dir: Annotated[str | None, Option(help="In place of the file's output_dir.")] = None,
    sets: Sets = None,
) -> None:
    """Runs a params file's notebooks through papermill, and then the analysis. Skips what is done."""
    from arlhad.sweep.plan import read_plan

    plan = read_plan(params, output_dir, _pairs(sets))
    from arlhad.sweep import batch, local
    from arlhad.sweep.receipts import LATER, NEW, UNCHECKED

    local.stop_on_signals()
    reasons = batch.pending(plan)
    todo, why = [job for job, _ in reasons], {id(job): reason for job, reason in reasons}
    batch.prepare(todo)
    for job in plan.jobs:
        if dry_run or why.get(id(job), NEW) not in (NEW, LATER, UNCHECKED):
            print(f"to run  {job}  ({why[id(job)]})" if id(job) in why else f"done    {job}")
    needed, free = batch.disk_needed(plan, todo)
    summary = f"{len(plan.jobs) - len(todo)} of {len(plan.jobs)} runs are done in {plan.output_dir}."
    disk = f"The rest need about {needed / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free."
    print(f"{summary} {disk}" if todo else summary, flush=True)
    if dry_run:
        return
    if needed > free:
        raise InputError(
            "The disk is too full for this batch. Free some space, or choose another --output-dir."
        )
    batch.record_plan(plan)
    if slurm:
        from arlhad.sweep.slurm import submit

        return submit(plan, todo)
    failures = local.run_here(plan, reasons, jobs or plan.jobs_at_once)
    raise typer.Exit(batch.conclude(plan, failures))


@app.command()
def fetch(params: Params, sets: Sets = None) -> None:
    """Downloads and checks a params file's models and corpora, for nodes with no network."""
    from arlhad.sweep import batch
    from arlhad.sweep.plan import read_plan

    plan = read_plan(params, overrides=_pairs(sets))
    batch.pending(plan)
    batch.prepare(plan.jobs, offline_later=True)
    print("Everything is on disk. Give the nodes the same HF_HOME, ARLHAD_CACHE and ARLHAD_DATA.")


@app.command()
def predict(
    run: RunFolder,
    file: Annotated[Path, Argument(help="CSV, TSV, JSON Lines, Parquet, Excel, or .txt with a text a line.")],
    output: Annotated[
        Path | None, Option(help="A .csv or .parquet file. Default: CSV on standard output.")
    ] = None,
    text_column: str | None = None,
    encoding: str = "utf-8",
    quoted: Annotated[bool, Option(help="Whether quotes in the file enclose cells.")] = True,
    device: str = "auto",
) -> None:
    """Scores each row of a file, with the run's own cleaning and threshold."""
    from arlhad.config import Parameters
    from arlhad.predict import predict_file

    options = Parameters.check(
        {"text_column": text_column, "encoding": encoding, "quoted": quoted, "device": device}
    )
    sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
    predict_file(run, file, output, options)


@app.command()
def evaluate(run: RunFolder, dataset: Dataset, sets: Sets = None) -> None:
    """Scores a saved model on another labelled corpus, and stores that for the analysis."""
    from arlhad.analysis.tables import run_table
    from arlhad.classifier import Classifier

    stored = Classifier(run).evaluate(dataset, **_pairs(sets))
    print(run_table(stored).to_string(), f"Stored in {stored.folder}", sep="\n")


@app.command()
def import_scores(
    file: Annotated[Path, Argument(help="A table with the columns id and score.")],
    dataset: Dataset,
    sets: Sets = None,
) -> None:
    """Stores another system's scores on a corpus as a run, for the analysis."""
    from arlhad import importing
    from arlhad.config import Settings
    from arlhad.data.corpora import corpus_of

    settings = Settings.check({"dataset": dataset, "method": file.stem} | _pairs(sets))
    print(f"Stored in {importing.import_scores(file, corpus_of(settings), settings).folder}")


@app.command()
def rale(
    dumps: Annotated[Path, Argument(help="A Pushshift comment dump, or a folder of them.")],
    output: Annotated[Path, Argument(help="The folder for the Parquet files.")],
    communities: Annotated[Path | None, Option(help="A name a line. Default: the HateBERT paper's.")] = None,
    until: Annotated[str, Option(help="The last day that is kept, in UTC.")] = "2017-03-31",
    authors: Annotated[bool, Option("--authors", help="Keeps the authors' names.")] = False,
    jobs: Annotated[int, Option(min=1, help="Files at once. Each may need 2 GiB.")] = 2,
) -> None:
    """Builds RAL-E, the comments of banned communities, from Reddit dumps."""
    from arlhad.config import RetrainSettings
    from arlhad.data.reddit_dumps import build

    counts = build(dumps, output, communities, RetrainSettings.check({"until": until}).until, authors, jobs)
    print(", ".join(f"{count:,} {what}" for what, count in counts.lines.items()))
    print(f"The comments of each community are counted in {output / 'counts.csv'}")


@app.command()
def init(folder: Path) -> None:
    """Copies the notebooks and params files into a folder. It overwrites nothing."""
    import shutil

    from arlhad.sweep.notebooks import project_files

    root = project_files()
    for file in [*root.glob("notebooks/*.ipynb"), *root.glob("params/*.yml")]:
        target = folder / file.relative_to(root)
        if target.exists():
            print(f"Kept your {target}")
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, target)
    print(f"Next, in {folder}: arlhad run params/quickstart.yml")


def _pairs(sets: list[str] | None) -> dict[str, Any]:
    if bad := [pair for pair in sets or [] if "=" not in pair]:
        raise InputError(f"--set takes NAME=VALUE, not {bad[0]!r}.")
    return dict(pair.split("=", 1) for pair in sets or [])


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
