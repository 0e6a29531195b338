"""The three ways to a run's scores: fit an estimator, fine-tune an encoder, or take them from a stored run."""

import copy
import shutil
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from arlhad import runs
from arlhad.errors import InputError
from arlhad.recipe import Recipe
from arlhad.runs import Run

if TYPE_CHECKING:
    from arlhad.training.interface import Classical


def fit_estimator(recipe: Recipe) -> Run:
    began, rows = time.perf_counter(), recipe.corpus[recipe.corpus["split"] == "train"]
    if recipe.method.edit or recipe.method.reads_word_list:
        raise InputError("A method with no encoder cannot read the word list or edit its words.")
    estimator = cast("Classical", recipe.method).estimator()
    estimator.set_params(
        **{k: recipe.settings.seed for k in estimator.get_params() if k.endswith("random_state")}
    )
    estimator.fit(rows["text"].tolist(), rows["label"].to_numpy())

    def score(texts: list[str]) -> np.ndarray:
        return estimator.predict_proba(texts)[:, 1]

    own = score(recipe.held_out()["text"].tolist())
    record = {"history": [], "epoch": 0, "recorded": [], "seconds": round(time.perf_counter() - began, 1)}
    return recipe.store(runs.versions() | record, own, recipe.score_others(score), None)


def fine_tune(recipe: Recipe, model: Path) -> Run:
    from arlhad.training import trainer
    from arlhad.training.hardware import Hardware
    from arlhad.training.models import load_tokenizer
    from arlhad.training.tokens import tokenize

    began, settings, method = time.perf_counter(), recipe.settings, recipe.method
    hardware = Hardware.choose(settings.device, settings.precision)
    tokenizer, truncated = load_tokenizer(model, settings.max_length), {}

    def examples(split: str, edit: Any = None) -> trainer.Examples:
        rows = recipe.corpus[recipe.corpus["split"] == split]
        texts = rows["text"].tolist()
        spans = [[match[:2] for match in found] for found in recipe.words.matches(texts)] if edit else []
        tokens, truncated[split] = tokenize(tokenizer, texts, settings.max_length, edit, spans)
        return trainer.Examples(tokens, rows["label"].to_numpy(), tokenizer=tokenizer)

    train, validation, test = examples("train", method.edit), examples("validation"), examples("test")
    if cut := sum(truncated.values()):
        print(f"{cut:,} of {len(recipe.corpus):,} texts are cut to {settings.max_length} tokens.")
    if method.reads_word_list:
        train.has_spurious = recipe.training_groups()
    fit = trainer.fit(method, model, train, validation, settings, hardware)
    own = np.concatenate([fit.validation_scores, trainer.score(fit.learner, test.tokens)])

    def score(texts: list[str]) -> np.ndarray:
        return trainer.score(fit.learner, tokenize(tokenizer, texts, settings.max_length)[0])

    def save(folder: Path, record: dict[str, Any], scores: pd.DataFrame) -> None:
        from arlhad.card import model_card

        fit.learner.stock_model().save_pretrained(folder / runs.MODEL)
        tokenizer.save_pretrained(folder / runs.MODEL)
        (folder / runs.MODEL / "README.md").write_text(model_card(record, scores), encoding="utf-8")

    listed = recipe.training_groups() if fit.recorded else None
    record = {
        **runs.versions(),
        **hardware.describe(),
        "history": fit.history,
        "epoch": fit.epoch,
        "truncated": truncated,
        "notes": fit.notes,
        "recorded": [
            row for name, epochs in fit.recorded.items() for row in _means(name, epochs, train.labels, listed)
        ],
        "seconds": round(time.perf_counter() - began, 1),
    }
    return recipe.store(record, own, recipe.score_others(score), save)


def rescore(recipe: Recipe, donor: Run) -> Run:
    """This run from one that was trained alike: its scores under our groups, its model on our corpora."""
    own = donor.scores["corpus"] == donor.parameters["dataset"]

    def score(texts: list[str]) -> np.ndarray:
        from arlhad.classifier import Classifier

        return Classifier(donor, recipe.settings.device).score_cleaned(texts)

    def save(folder: Path, *_: Any) -> None:
        shutil.copytree(donor.folder / runs.MODEL, folder / runs.MODEL)

    record = {key: value for key, value in copy.deepcopy(donor.record).items() if key != "format"}
    if donor.record["evaluation"]["groups"] != recipe.evaluation["groups"]:
        record["recorded"] = []  # these are means over the groups of the other list
    others = recipe.score_others(score, None if donor.has_model else donor.scores)
    return recipe.store(record, donor.scores["score"][own].to_numpy(), others, save)


def _means(
    name: str, epochs: list[tuple[np.ndarray, np.ndarray]], labels: np.ndarray, listed: Any
) -> list[dict]:
    """A recorded value's mean over each quarter of an epoch, by class and by side of FPEG."""
    parts = []
    for epoch, (rows, values) in enumerate(epochs):
        ends = epoch + (np.arange(len(rows)) * 4 // len(rows) + 1) / 4
        parts.append(
            pd.DataFrame(
                {"epoch": ends, "label": labels[rows], "has_spurious": listed[rows], "value": values}
            )
        )
    means = (
        pd.concat(parts).groupby(["epoch", "label", "has_spurious"])["value"].agg(mean="mean", texts="size")
    )
    return means.astype({"mean": float}).round(4).reset_index().assign(name=name).to_dict("records")
