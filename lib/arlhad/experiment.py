"""One run, from a corpus and a method to a run folder. What is already stored is not trained again."""

import copy
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from arlhad import __version__, fingerprint, hub, runs, scoring
from arlhad.config import Settings
from arlhad.data.corpora import READING, require_both_classes
from arlhad.data.splits import text_keys
from arlhad.data.words import WordList, load_words
from arlhad.errors import InputError
from arlhad.runs import Run
from arlhad.storage import digest, lock

if TYPE_CHECKING:
    from arlhad.training.interface import Classical, Method

# The parameters that shape the weights. The others name things that are known by their checksum
# (the data, the model), or say where and on what a run is made.
SHAPING = {"seed", "epochs", "max_length", "precision", "learning_rate", "batch_size", "schedule", "select",
           "patience", "frozen_layers", "train_on_validation", "threshold", "cleaning", "folds", "fold"}  # fmt: skip
SHAPING_WITH_NO_ENCODER = {"seed", "train_on_validation", "threshold", "cleaning", "folds", "fold"}


def train(
    method: "Method | str", corpus: pd.DataFrame, settings: Settings | None = None, **changes: Any
) -> Run:
    """Trains `method` on `corpus` and returns the stored run. `changes` override `settings`."""
    from arlhad.training.methods import choose

    if misplaced := [name for name in changes if name in READING and name != "encoding"]:
        raise InputError(f"{misplaced[0]} shapes the corpus: pass it to load_corpus, not to train.")
    chosen = choose(method) if isinstance(method, str) else method
    plan = Plan.of(chosen, corpus, Settings.check((settings or Settings()).model_dump() | changes))
    output_dir, identity, evaluation = Path(plan.settings.output_dir), plan.identity, plan.evaluation
    with lock(output_dir, digest(identity)):
        stored = runs.trained_alike(output_dir, identity)
        stored = [run for run in stored if run.has_model or not plan.settings.save_model]
        donors = [
            run
            for run in stored
            if run.has_model or run.record["evaluation"]["others"] == evaluation["others"]
        ]
        if done := [run for run in stored if run.record["evaluation"] == evaluation]:
            run = done[0]
            print(f"Already trained: {run.folder}")
        elif donors:
            runs.tell(f"The same training is stored in {donors[0].folder.name}, so only the scoring is new.")
            run = plan.rescore(donors[0])
        else:
            _say_why(output_dir, plan.settings.model_dump(), identity)
            run = plan.train()
            print(f"Stored in {run.folder}")
    runs.report_result(run.folder)
    return run


@dataclass
class Plan:
    """A run with every parameter resolved."""

    method: "Method"
    corpus: pd.DataFrame
    settings: Settings
    model: Path | None  # None for a method with no encoder
    words: WordList
    reference: str | None  # the group that the others are compared with, if a column stands in for the list
    others: dict[str, pd.DataFrame]

    @classmethod
    def of(cls, method: "Method", corpus: pd.DataFrame, settings: Settings) -> "Plan":
        require_both_classes(corpus)
        if method.edit not in (None, "mask", "remove"):
            raise InputError(f"A method's edit is None, 'mask' or 'remove', not {method.edit!r}.")
        resolved = {
            "method": method.name,
            "dataset": corpus.attrs.get("name", "data"),
            "cleaning": corpus.attrs.get("cleaning", "none"),
            "folds": corpus.attrs.get("folds"),
            "fold": corpus.attrs.get("fold", 0),
        }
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
        reference = scoring.reference_group(corpus) if "group" in corpus else None
        return cls(method, corpus, settings, model, words, reference, others)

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

    def train(self) -> Run:
        return self._fine_tune(self.model) if self.model else self._fit_estimator()

    def _fit_estimator(self) -> Run:
        began, rows = time.perf_counter(), self.corpus[self.corpus["split"] == "train"]
        if self.method.edit or self.method.reads_word_list:
            raise InputError("A method with no encoder cannot read the word list or edit its words.")
        estimator = cast("Classical", self.method).estimator()
        estimator.set_params(
            **{k: self.settings.seed for k in estimator.get_params() if k.endswith("random_state")}
        )
        estimator.fit(rows["text"].tolist(), rows["label"].to_numpy())

        def score(texts: list[str]) -> np.ndarray:
            return estimator.predict_proba(texts)[:, 1]

        own = score(self._held_out()["text"].tolist())
        record = {"history": [], "epoch": 0, "recorded": [], "seconds": round(time.perf_counter() - began, 1)}
        return self._store(_versions() | record, own, self._score_others(score), None)

    def _fine_tune(self, model: Path) -> Run:
        from arlhad.training import trainer
        from arlhad.training.hardware import Hardware
        from arlhad.training.models import load_tokenizer
        from arlhad.training.tokens import tokenize

        began, settings, method = time.perf_counter(), self.settings, self.method
        hardware = Hardware.choose(settings.device, settings.precision)
        tokenizer, truncated = load_tokenizer(model, settings.max_length), {}

        def examples(split: str, edit: Any = None) -> trainer.Examples:
            rows = self.corpus[self.corpus["split"] == split]
            texts = rows["text"].tolist()
            spans = [[match[:2] for match in found] for found in self.words.matches(texts)] if edit else []
            tokens, truncated[split] = tokenize(tokenizer, texts, settings.max_length, edit, spans)
            return trainer.Examples(tokens, rows["label"].to_numpy(), tokenizer=tokenizer)

        train, validation, test = examples("train", method.edit), examples("validation"), examples("test")
        if cut := sum(truncated.values()):
            print(f"{cut:,} of {len(self.corpus):,} texts are cut to {settings.max_length} tokens.")
        if method.reads_word_list:
            train.has_spurious = self._training_groups()
        fit = trainer.fit(method, model, train, validation, settings, hardware)
        own = np.concatenate([fit.validation_scores, trainer.score(fit.learner, test.tokens)])

        def score(texts: list[str]) -> np.ndarray:
            return trainer.score(fit.learner, tokenize(tokenizer, texts, settings.max_length)[0])

        def save(folder: Path, record: dict[str, Any], scores: pd.DataFrame) -> None:
            from arlhad.card import model_card

            fit.learner.stock_model().save_pretrained(folder / runs.MODEL)
            tokenizer.save_pretrained(folder / runs.MODEL)
            (folder / runs.MODEL / "README.md").write_text(model_card(record, scores), encoding="utf-8")

        listed = self._training_groups() if fit.recorded else None
        record = {
            **_versions(),
            **hardware.describe(),
            "history": fit.history,
            "epoch": fit.epoch,
            "truncated": truncated,
            "notes": fit.notes,
            "recorded": [
                row
                for name, epochs in fit.recorded.items()
                for row in _means(name, epochs, train.labels, listed)
            ],
            "seconds": round(time.perf_counter() - began, 1),
        }
        return self._store(record, own, self._score_others(score), save)

    def rescore(self, donor: Run) -> Run:
        """This run from one that was trained alike: its scores under our groups, its model on our corpora."""
        own = donor.scores["corpus"] == donor.parameters["dataset"]

        def score(texts: list[str]) -> np.ndarray:
            from arlhad.predict import Classifier

            return Classifier(donor, self.settings.device).score_cleaned(texts)

        def save(folder: Path, *_: Any) -> None:
            shutil.copytree(donor.folder / runs.MODEL, folder / runs.MODEL)

        record = {key: value for key, value in copy.deepcopy(donor.record).items() if key != "format"}
        if donor.record["evaluation"]["groups"] != self.evaluation["groups"]:
            record["recorded"] = []  # these are means over the groups of the other list
        others = self._score_others(score, None if donor.has_model else donor.scores)
        return self._store(record, donor.scores["score"][own].to_numpy(), others, save)

    def _training_groups(self) -> np.ndarray:
        rows = self.corpus[self.corpus["split"] == "train"]
        return scoring.groups(rows, self.words, self.reference)["has_spurious"].to_numpy(copy=True)

    def _held_out(self) -> pd.DataFrame:
        return pd.concat([self.corpus[self.corpus["split"] == split] for split in ("validation", "test")])

    def _seen(self) -> np.ndarray:
        return text_keys(self.corpus["text"][self.corpus["split"] != "test"]).to_numpy()

    def _score_others(self, score: scoring.Scorer, stored: pd.DataFrame | None = None) -> list[pd.DataFrame]:
        tables = []
        for name, other in self.others.items():
            rows = scoring.unseen_test_rows(other, self._seen())
            scores = (
                score(rows["text"].tolist()) if stored is None else stored["score"][stored["corpus"] == name]
            )
            tables.append(scoring.score_rows(name, rows, scores, self.words))
        return tables

    def _store(
        self, record: dict[str, Any], own: np.ndarray, others: list[pd.DataFrame], save: Callable | None
    ) -> Run:
        table = scoring.score_rows(self.settings.dataset, self._held_out(), own, self.words, self.reference)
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


def _versions() -> dict[str, Any]:
    return {"code_version": __version__, "libraries": runs.versions()}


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
        runs.tell(
            f"{runs.ANEW} beside {name}, which is kept: {change or 'it lacks the model or a corpus asked for'}."
        )
