"""One run, from a corpus and a method to a run folder. What is already stored is not trained again."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from arlhad import fitting, runs
from arlhad.config import Settings
from arlhad.data.corpora import READING
from arlhad.errors import InputError
from arlhad.mailbox import ANEW, report_result, tell
from arlhad.recipe import Recipe
from arlhad.runs import Run
from arlhad.storage import digest, lock

if TYPE_CHECKING:
    from arlhad.training.interface import Method


def train(
    method: "Method | str", corpus: pd.DataFrame, settings: Settings | None = None, **changes: Any
) -> Run:
    """Trains `method` on `corpus` and returns the stored run. `changes` override `settings`."""
    from arlhad.training.methods import choose

    if misplaced := [name for name in changes if name in READING and name != "encoding"]:
        raise InputError(f"{misplaced[0]} shapes the corpus: pass it to load_corpus, not to train.")
    chosen = choose(method) if isinstance(method, str) else method
    recipe = Recipe.of(chosen, corpus, Settings.check((settings or Settings()).model_dump() | changes))
    output_dir, identity, evaluation = Path(recipe.settings.output_dir), recipe.identity, recipe.evaluation
    with lock(output_dir, digest(identity)):
        stored = runs.trained_alike(output_dir, identity)
        stored = [run for run in stored if run.has_model or not recipe.settings.save_model]
        donors = [
            run
            for run in stored
            if run.has_model or run.record["evaluation"]["others"] == evaluation["others"]
        ]
        if done := [run for run in stored if run.record["evaluation"] == evaluation]:
            run = done[0]
            print(f"Already trained: {run.folder}")
        elif donors:
            tell(f"The same training is stored in {donors[0].folder.name}, so only the scoring is new.")
            run = fitting.rescore(recipe, donors[0])
        else:
            _say_why(output_dir, recipe.settings.model_dump(), identity)
            run = fitting.fine_tune(recipe, recipe.model) if recipe.model else fitting.fit_estimator(recipe)
            print(f"Stored in {run.folder}")
    _say_if_constant(run)
    report_result(run.folder)
    return run


def _say_if_constant(run: Run) -> None:
    """A model that gives one answer to everything has an FPEG of 0, which could pass for a success."""
    flagged = run.part(run.parameters["dataset"], "validation")["score"] >= run.parameters["threshold"]
    if flagged.nunique() == 1:
        tell(
            f"This model flags {'all' if flagged.any() else 'none'} of the {len(flagged):,} validation texts, so its "
            "FPEG means nothing. Try more epochs, a smaller batch_size, or a method with class weights, such as rw."
        )


def _say_why(output_dir: Path, parameters: dict[str, Any], identity: dict[str, Any]) -> None:
    """If the folder holds this dataset, method and seed already, says what differs from the nearest run."""
    changes = []
    for folder in output_dir.glob(f"{runs.run_prefix(parameters)}_*"):
        try:
            changes.append((runs.differences(Run.read(folder).record["identity"], identity), folder.name))
        except InputError:
            continue  # the analysis names these
    if changes:
        change, name = min(changes, key=lambda pair: (pair[0].count(";"), pair[1]))
        tell(f"{ANEW} beside {name}, which is kept: {change or 'it lacks the model or a corpus asked for'}.")
