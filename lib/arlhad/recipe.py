"""A run with every parameter resolved: what it depends on, and how its scores are stored."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from arlhad import fingerprint, hub, runs, scoring
from arlhad.config import Settings
from arlhad.data.corpora import corpus_parameters, require_both_classes
from arlhad.data.splits import text_keys
from arlhad.data.words import WordList, load_words
from arlhad.errors import InputError
from arlhad.runs import Run

if TYPE_CHECKING:
    from arlhad.training.interface import Method

# The parameters that shape the weights. The others name things that are known by their checksum
# (the data, the model), or say where and on what a run is made.
SHAPING = {"seed", "epochs", "max_length", "precision", "learning_rate", "batch_size", "schedule", "select",
           "patience", "frozen_layers", "train_on_validation", "threshold", "cleaning", "folds", "fold"}  # fmt: skip
SHAPING_WITH_NO_ENCODER = {"seed", "train_on_validation", "threshold", "cleaning", "folds", "fold"}


@dataclass
class Recipe:
    method: "Method"
    corpus: pd.DataFrame
    settings: Settings
    model: Path | None  # None for a method with no encoder
    words: WordList
    reference: str | None  # the group that the others are compared with, if a column stands in for the list
    others: dict[str, pd.DataFrame]

    @classmethod
    def of(cls, method: "Method", corpus: pd.DataFrame, settings: Settings) -> "Recipe":
        require_both_classes(corpus)
        if method.edit not in (None, "mask", "remove"):
            raise InputError(f"A method's edit is None, 'mask' or 'remove', not {method.edit!r}.")
        resolved = {"method": method.name, **corpus_parameters(corpus)}
        if model := None if hasattr(method, "estimator") else hub.model_folder(settings.model):
            width, depth, _ = hub.shape(model)
            resolved["learning_rate"] = settings.learning_rate or method.pace * (
                2e-5 if width >= 768 else 1e-4
            )
            if settings.frozen_layers is None:
                resolved["frozen_layers"] = int(method.frozen_share * depth)
        else:
            resolved |= {"model": "none", "save_model": False}
        settings = settings.model_copy(update=resolved)
        corpus = corpus.reset_index(drop=True)
        if settings.train_on_validation:
            corpus = corpus.assign(split=corpus["split"].replace("validation", "train"))
        others: dict[str, pd.DataFrame] = {}
        words = load_words(settings.words, corpus, settings.encoding)
        for source in settings.evaluate_on:
            other = scoring.other_corpus(source, corpus, words)
            if other.attrs["source"] != corpus.attrs.get("source"):  # its own test split is scored anyway
                if other.attrs["name"] in (settings.dataset, *others):
                    raise InputError(
                        f"Two corpora of this run are called {other.attrs['name']}. Rename {source}."
                    )
                others[other.attrs["name"]] = other
        return cls(method, corpus, settings, model, words, scoring.reference_group(corpus), others)

    @cached_property  # taken before training, which may change what a method's code reads
    def identity(self) -> dict[str, Any]:
        """Everything that the weights depend on. Two runs with one identity are the same training."""
        code, options = fingerprint.of_method(self.method)
        reads_list = self.method.edit or self.method.reads_word_list
        return {
            "settings": self.settings.model_dump(include=SHAPING if self.model else SHAPING_WITH_NO_ENCODER),
            "options": options,
            "method_code": code,
            "training_code": fingerprint.of_library(*fingerprint.TRAINER) if self.model else "",
            "model": hub.model_digest(self.model) if self.model else None,
            "data": scoring.rows_checksum(self.corpus),
            "word_list": self.evaluation["groups"] if reads_list else None,
        }

    @cached_property
    def evaluation(self) -> dict[str, Any]:
        """Everything else that `scores.parquet` depends on."""
        others = {name: scoring.rows_checksum(other) for name, other in self.others.items()}
        return {"groups": scoring.groups_checksum(self.corpus, self.words, self.reference), "others": others}

    def training_groups(self) -> np.ndarray:
        rows = self.corpus[self.corpus["split"] == "train"]
        return scoring.groups(rows, self.words, self.reference)["has_spurious"].to_numpy(copy=True)

    def held_out(self) -> pd.DataFrame:
        return pd.concat([self.corpus[self.corpus["split"] == split] for split in ("validation", "test")])

    def _seen(self) -> np.ndarray:
        return text_keys(self.corpus["text"][self.corpus["split"] != "test"]).to_numpy()

    def score_others(self, score: scoring.Scorer, stored: pd.DataFrame | None = None) -> list[pd.DataFrame]:
        tables = []
        for name, other in self.others.items():
            rows = scoring.unseen_test_rows(other, self._seen())
            scores = (
                score(rows["text"].tolist()) if stored is None else stored["score"][stored["corpus"] == name]
            )
            tables.append(scoring.score_rows(name, rows, scores, self.words))
        return tables

    def store(
        self, record: dict[str, Any], own: np.ndarray, others: list[pd.DataFrame], save: Callable | None
    ) -> Run:
        table = scoring.score_rows(self.settings.dataset, self.held_out(), own, self.words, self.reference)
        scores = pd.concat([table, *others], ignore_index=True)
        ours = {
            "parameters": self.settings.model_dump(),
            "identity": self.identity,
            "evaluation": self.evaluation,
            "data": scoring.data_record(self.corpus, self.reference),
            "word_list": asdict(self.words),
        }
        record = ours | {key: value for key, value in record.items() if key not in ours}

        def save_model(folder: Path) -> None:
            assert save
            save(folder, record, scores)
            np.save(folder / runs.SEEN, self._seen())

        return runs.write_run(
            Path(self.settings.output_dir), record, scores, save_model if self.settings.save_model else None
        )
