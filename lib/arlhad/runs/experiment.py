"""One run, from a corpus and a method to a run folder. What is already stored is not trained again."""

import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arlhad import hub
from arlhad.config import READING, Settings, check_options
from arlhad.data.corpora import checksum, corpus_parameters, require_both_classes
from arlhad.data.groups import Groups
from arlhad.data.splits import text_keys
from arlhad.data.words import WordList, load_words
from arlhad.encoder.hardware import Hardware
from arlhad.errors import InputError, unknown
from arlhad.io.storage import shown
from arlhad.mailbox import tell
from arlhad.runs import card
from arlhad.runs.code import Reach, patches, same_arithmetic
from arlhad.runs.folder import MODEL, SEEN, Run, run_prefix, write_scores
from arlhad.runs.scores import for_threshold, other_corpora, rows_checksum, rows_to_score, with_scores
from arlhad.runs.store import find_or_make
from arlhad.training import fitting
from arlhad.training.interface import Method
from arlhad.training.methods import choose
from arlhad.training.scorer import saved_scorer
from arlhad.training.thresholds import check_target, settle

# Every other setting is part of a run's identity, a new one included. These name things that count by their
# contents, or say where a run is made and how its scores are read.
NO_PART_IN_TRAINING = {*READING, "dataset", "model", "method", "words", "identity_words", "evaluate_on", "threshold",
                       "threshold_on", "device", "micro_batch", "cuda_graphs", "checkpoint_every", "output_dir",
                       "save_model"} - {"cleaning", "folds", "fold"}  # fmt: skip
WITH_NO_ENCODER = {"seed", "train_on_validation", "cleaning", "folds", "fold"}
OF_THE_TRAINING = (
    "history epoch truncated window notes recorded seconds device precision threads libraries files".split()
)


def train(method: Method | str, corpus: pd.DataFrame, settings: Settings | None = None, **changes: Any) -> Run:
    """Trains `method` on `corpus` and returns the stored run. `changes` override `settings`."""
    if misplaced := [name for name in changes if name in READING and name != "encoding"]:
        raise InputError(f"{misplaced[0]} shapes the corpus: pass it to load_corpus, not to train.")
    chosen = choose(method) if isinstance(method, str) else method
    given, model = _resolved(chosen, corpus, Settings.check((settings or Settings()).model_dump() | changes))
    corpus = corpus.reset_index(drop=True)
    if given.train_on_validation:
        corpus = corpus.assign(split=corpus["split"].replace("validation", "train"))
    groups = Groups.for_corpus(corpus, load_words(given.words, corpus, given.encoding, given.identity_words))
    seen = text_keys(corpus["text"][corpus["split"] != "test"]).to_numpy()
    table, record = rows_to_score(corpus, given, groups, other_corpora(corpus, given, groups.words), seen)
    check_target(given.threshold, for_threshold(table, record["parameters"])["label"])
    reach = Reach()
    record["identity"] = _identity(chosen, corpus, given, model, groups, reach)

    def make(folder: Path, work: Path, alike: list[Run]) -> dict[str, Any]:
        others, began = record["evaluation"]["others"].items(), time.perf_counter()
        earlier = next(
            (run for run in alike if run.has_model or others <= run.record["evaluation"]["others"].items()), None
        )
        if earlier:
            tell(f"The same training is stored in {earlier.folder.name}, so only the scoring is new.")
            scores, made = _scored_again(earlier, table, record, given)
            if given.save_model:
                shutil.copytree(earlier.folder / MODEL, folder / MODEL)
        else:
            fitted: Any = (
                fitting.fine_tune(chosen, corpus, given, model, groups, work)
                if model
                else fitting.fit_estimator(chosen, corpus, given)
            )
            scores, made = (
                with_scores(table, fitted.score),
                fitted.record | {"seconds": round(time.perf_counter() - began, 1)},
            )
            if given.save_model:
                fitted.score.encoder.stock_model().save_pretrained(folder / MODEL)
                fitted.score.tokenizer.save_pretrained(folder / MODEL)
        validation = for_threshold(scores, record["parameters"])
        made["parameters"] = record["parameters"] | {
            "threshold": settle(given.threshold, validation["label"], validation["score"])
        }
        if given.save_model:
            card.describe_model(folder / MODEL, record | made, scores)
            np.save(folder / SEEN, seen)
        return made | write_scores(folder, scores)

    run, found = find_or_make(
        Path(given.output_dir), run_prefix(record["parameters"]), record, make, reach, given.save_model
    )
    print(f"Already trained: {shown(run.folder)}" if found else f"Stored in {shown(run.folder)}")
    _say_if_constant(run)
    return run


def training_code(with_encoder: bool = True) -> str:
    """The checksum of all of the library that a training reaches."""
    return Reach(library=True).of(
        *([fitting.fine_tune, patches()] if with_encoder else [fitting.fit_estimator]), with_scores
    )


def _resolved(method: Method, corpus: pd.DataFrame, settings: Settings) -> tuple[Settings, Path | None]:
    """The settings with nothing left to the method, the model or the machine, and the model's folder if it has one."""
    require_both_classes(corpus)
    check_options(method)
    if method.edit not in (None, "mask", "remove"):
        raise InputError(f"A method's edit is None, 'mask' or 'remove', not {method.edit!r}.")
    if absent := set(method.reads_columns) - set(corpus):
        raise InputError(f"{unknown('column', min(absent), corpus.columns)} To keep one of yours, set keep_columns.")
    resolved = {"method": method.name, **corpus_parameters(corpus)}
    if hasattr(method, "estimator"):
        return settings.model_copy(update=resolved | {"model": "none", "save_model": False}), None
    width, depth, _ = hub.shape(model := hub.model_folder(settings.model))
    resolved["learning_rate"] = settings.learning_rate or method.pace * (2e-5 if width >= 768 else 1e-4)
    if settings.frozen_layers is None:
        resolved["frozen_layers"] = int(method.frozen_share * depth)
    if settings.precision == "auto":
        resolved["precision"] = Hardware.choose(settings.device).precision
    return settings.model_copy(update=resolved), model


def _identity(
    method: Method, corpus: pd.DataFrame, settings: Settings, model: Path | None, groups: Groups, reach: Reach
) -> dict:
    """Everything that the weights depend on, but for the files that the method will read."""
    method_code, reads_list = reach.of_method(method), method.edit or method.reads_word_list
    columns = [*method.reads_columns, *["group"] * bool(reads_list and groups.reference is not None)]
    return {
        "settings": settings.model_dump(exclude=NO_PART_IN_TRAINING, include=None if model else WITH_NO_ENCODER),
        "options": reach.options,
        "method_code": same_arithmetic(method_code),
        "training_code": same_arithmetic(training_code(bool(model))),
        "model": model and hub.model_digest(model),
        "tokenizer": model and hub.tokenizer_digest(model),
        "data": rows_checksum(corpus),
        "columns": checksum(corpus, *columns) if columns else None,
        "word_list": Reach(library=True).of(groups.words.checksum, Groups.of, WordList.matches) if reads_list else None,
    }


def _scored_again(earlier: Run, table: pd.DataFrame, record: dict, settings: Settings) -> tuple[pd.DataFrame, dict]:
    """From a run that was trained alike: its scores under our groups, and its model's on the corpora that it lacks."""
    old, new, table = earlier.record["evaluation"], record["evaluation"], table.copy()
    shared = {name: name for name, rows in new["others"].items() if old["others"].get(name) == rows}
    for ours, theirs in ({str(settings.dataset): earlier.parameters["dataset"]} | shared).items():
        stored = earlier.scores["score"][earlier.scores["corpus"] == theirs].to_numpy()
        if len(stored) == (table["corpus"] == ours).sum():
            table.loc[table["corpus"] == ours, "score"] = stored
    made = {key: earlier.record[key] for key in OF_THE_TRAINING if key in earlier.record}
    if old["groups"] != new["groups"]:
        made["recorded"] = []  # these are means over the groups of the other list
    how = earlier.folder / MODEL, settings.max_length, made.get("window"), settings.device
    return with_scores(table, lambda texts: saved_scorer(*how)(texts)), made


def _say_if_constant(run: Run) -> None:
    """A model that gives one answer to everything has an FPEG of 0, which could pass for a success."""
    flagged = run.part(run.parameters["dataset"], "validation")["score"] >= run.parameters["threshold"]
    if flagged.nunique() == 1:
        unweighted = run.parameters["method"] == "ce" or run.record["identity"]["options"].get("class_weights") is False
        tell(
            f"This model flags {'all' if flagged.any() else 'none'} of the {len(flagged):,} validation texts, so its "
            f"FPEG means nothing. Try more epochs, a smaller batch_size or "
            f"{'class weights' if unweighted else 'another threshold'}."
        )
