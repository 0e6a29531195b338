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
Model = Annotated[str, Argument(help="A run folder, a model folder or a name on the Hub.")]
Sets = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Sets a parameter. Repeatable.")]


@app.command()
def run(
    params: Params,
    jobs: Annotated[int | None, Option(min=1, max=256, help="Runs at once, spread over GPUs and cores.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Lists the runs and their disk, and trains nothing.")] = False,
    slurm: Annotated[bool, Option("--slurm", help="Submits the runs to Slurm.")] = False,
    output_dir: Annotated[str | None, Option(help="In place of the file's output_dir.")] = None,
    sets: Sets = None,
) -> None:
    """Runs a params file's notebooks through papermill, and then the analysis. Skips what is done."""
    from arlhad.sweep.plan import read_plan

    plan = read_plan(params, output_dir, _pairs(sets))
    from arlhad.mailbox import NEW
    from arlhad.sweep import batch, local

    local.stop_on_signals()
    found = batch.survey(plan, elsewhere=slurm)
    todo = [job for job in plan.jobs if isinstance(found[id(job)], str)]
    batch.prepare(todo)
    for job in plan.jobs:
        why = found[id(job)]
        if dry_run or (isinstance(why, str) and why not in (NEW, batch.LATER)):
            print(f"to run  {job}  ({why})" if isinstance(why, str) else f"done    {job}")
    needed, free = batch.disk_needed(plan, todo)
    summary = f"{len(plan.jobs) - len(todo)} of {len(plan.jobs)} runs are done in {plan.output_dir}."
    disk = f"The rest need about {needed / 1e6:,.0f} MB, and {free / 1e6:,.0f} MB are free."
    print(f"{summary} {disk}" if todo else summary, flush=True)
    if dry_run:
        return
    if needed > free:
        raise InputError("The disk is too full for this batch. Free some space, or choose another --output-dir.")
    batch.record_plan(plan, found)
    if slurm:
        from arlhad.sweep.slurm import submit

        return submit(plan, todo)
    failures = local.run_here(plan, todo, jobs or plan.jobs_at_once)
    raise typer.Exit(batch.conclude(plan, failures))


@app.command()
def fetch(params: Params, sets: Sets = None) -> None:
    """Downloads and checks a params file's models and corpora, for nodes with no network."""
    from arlhad.sweep import batch
    from arlhad.sweep.plan import read_plan

    plan = read_plan(params, overrides=_pairs(sets))
    batch.prepare(plan.jobs, offline_later=True)
    print("Everything is on disk. Give the nodes the same HF_HOME, ARLHAD_CACHE and ARLHAD_DATA.")


@app.command()
def predict(
    model: Model,
    file: Annotated[Path, Argument(help="CSV, TSV, JSON Lines, Parquet, Excel, or .txt with a text a line.")],
    output: Annotated[Path | None, Option(help="A .csv or .parquet file. Default: CSV on standard output.")] = None,
    text_column: str | None = None,
    encoding: str = "utf-8",
    quoted: Annotated[bool, Option(help="Whether quotes in the file enclose cells.")] = True,
    sheet: Annotated[str | None, Option(help="Of a workbook that has several.")] = None,
    device: str = "auto",
    label: Annotated[str | None, Option(help="The one of the model's labels that counts as hateful.")] = None,
    threshold: Annotated[str | None, Option(help="A number, or precision=0.9, recall=0.7 or fpr=0.01.")] = None,
    data: Annotated[str | None, Option(help="A labelled corpus to meet that target on. Default: the run's.")] = None,
    precision: Annotated[str, Option(help="Or bf16 or int8: faster, but some flags change.")] = "fp32",
) -> None:
    """Scores each row of a file, with the model's own cleaning and threshold."""
    from arlhad.config import Parameters
    from arlhad.scoring.predict import predict_file

    options = Parameters.check(
        {"text_column": text_column, "encoding": encoding, "quoted": quoted, "sheet": sheet, "device": device}
    )
    sys.stdout.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
    predict_file(model, file, output, options, label=label, threshold=threshold, data=data, precision=precision)


@app.command()
def audit(
    model: Model, data: Annotated[str | None, Argument(help="A labelled corpus.")] = None, sets: Sets = None
) -> None:
    """Runs 10_audit: whom a model flags wrongly, and because of which words. It ends on one HTML file."""
    from arlhad.sweep import batch, local
    from arlhad.sweep.plan import one_job

    job = one_job("10_audit", {"model": model} | ({"data": data} if data else {}) | _pairs(sets), "outputs/runs/audit")
    local.stop_on_signals()
    print("Scoring the test suites. On two cores, a model of BERT-base's size takes a few minutes.", flush=True)
    outcome = batch.attempt(job, None, batch.Outcome())
    print(*outcome.said, sep="\n")
    if outcome.error:
        raise InputError(outcome.error)


@app.command()
def evaluate(run: RunFolder, dataset: Dataset, sets: Sets = None) -> None:
    """Scores a saved model on another labelled corpus, and stores that for the analysis."""
    from arlhad.analysis.tables import run_table
    from arlhad.scoring.classifier import Classifier

    stored = Classifier(run).evaluate(dataset, **_pairs(sets))
    print(run_table(stored).to_string(), f"Stored in {stored.folder}", sep="\n")


@app.command()
def import_scores(
    file: Annotated[Path, Argument(help="A table with the columns id and score.")],
    dataset: Dataset,
    split: Annotated[bool, Option("--split", help="Splits a file as training does, to compare with its runs.")] = False,
    sets: Sets = None,
) -> None:
    """Stores another system's scores on a corpus as a run. A file with no splits is all test."""
    from arlhad.config import READING, Settings
    from arlhad.data.corpora import load_corpus
    from arlhad.scoring import importing

    settings = Settings.check({"dataset": dataset, "method": file.stem} | _pairs(sets))
    corpus = load_corpus(dataset, for_training=split, **settings.model_dump(include=set(READING)))
    print(f"Stored in {importing.import_scores(file, corpus, settings).folder}")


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
    """Copies the notebooks and params files into a folder, with a .gitignore. It overwrites nothing."""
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
    ignored = (folder / ".gitignore").read_text().splitlines() if (folder / ".gitignore").exists() else []
    if lacking := [
        line for line in ("/outputs/", "/data/", "/out.ipynb", ".ipynb_checkpoints/") if line not in ignored
    ]:
        (folder / ".gitignore").write_text("\n".join([*ignored, "# These hold texts and weights.", *lacking, ""]))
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
