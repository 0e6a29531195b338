"""Any classifier, ours or not, on new texts or on a labelled corpus."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arlhad import hub
from arlhad.config import Settings
from arlhad.data.cleaning import clean
from arlhad.data.corpora import checksum, load_corpus
from arlhad.data.files import as_text
from arlhad.data.groups import Groups
from arlhad.data.words import WordList
from arlhad.errors import InputError, unknown
from arlhad.runs.code import Reach
from arlhad.runs.folder import RECORD, SEEN, Run, run_prefix, write_scores
from arlhad.runs.scores import for_threshold, rows_checksum, table_of, unseen_test_rows, with_scores
from arlhad.runs.store import find_or_make
from arlhad.training import thresholds

UNKNOWN_WINDOW = 20  # for a model of release 0.1, which does not say how long its training texts were


class Classifier:
    """`Classifier(model)(["a text"])` gives the scores, with the model's own cleaning and windows.

    `model` is a run, a run folder, a model folder, a name on the Hub, or a function from a list of texts to scores.
    `label` names the one of a head's labels that counts. `threshold` is a number, or a target such as "precision=0.9",
    which is met on `data` (a labelled corpus: its validation split, if it has one) or else on the run's own.
    `precision` is fp32, or bf16 or int8, which are faster and can change some flags.
    """

    def __init__(
        self,
        model: Run | str | Path | Callable[[list[str]], Any],
        device: str = "auto",
        *,
        label: str | None = None,
        threshold: float | str | None = None,
        data: Any = None,
        precision: str = "fp32",
    ) -> None:
        self.model, self.scorer, self.folder, self.run = model, model if callable(model) else None, None, None
        self.reading: dict[str, Any] = {"cleaning": "none", "threshold": 0.5}
        if not callable(model):
            self.folder = hub.model_folder(str(model.folder if isinstance(model, Run) else model))
            self.run = Run.read(self.folder.parent) if (self.folder.parent / RECORD).exists() else None
            self._load(self.folder, device, label, precision)
        self.threshold = Settings.check(
            {"threshold": self.reading["threshold"] if threshold is None else threshold}
        ).threshold
        if isinstance(self.threshold, str):
            self.threshold = thresholds.resolve(self.threshold, *self._labelled(data))

    def _load(self, folder: Path, device: str, label: str | None, precision: str) -> None:
        from arlhad.scoring.precision import lower
        from arlhad.training.models import LABELS, longest_text
        from arlhad.training.scorer import saved_scorer

        config = hub.read_config(folder)
        names = {name: int(number) for number, name in config.get("id2label", {0: "LABEL_0", 1: "LABEL_1"}).items()}
        ours, limit = set(names) == set(LABELS), longest_text(folder)
        self.reading |= {"max_length": limit, "window": UNKNOWN_WINDOW if ours else limit}
        self.reading |= {name: self.run.parameters[name] for name in ("cleaning", "threshold")} if self.run else {}
        self.reading |= config.get("arlhad", {})
        label = str(label) if label is not None else LABELS[1] if ours else min(names) if len(names) == 1 else None
        if label is None:
            raise InputError(
                f"Which of this model's labels counts as hateful? Set label to one of: {', '.join(names)}."
            )
        if label not in names:
            raise unknown("label", label, names)
        self.scorer = saved_scorer(folder, self.reading["max_length"], self.reading["window"], device, names[label])
        lower(self.scorer, precision)
        self.reading |= {"label": label, "precision": precision}

    def _labelled(self, data: Any) -> tuple[Any, Any]:
        if data is not None:
            corpus = (
                data
                if isinstance(data, pd.DataFrame) and "cleaning" in data.attrs
                else load_corpus(data, for_training=False, cleaning="none")
            )
            if corpus["split"].nunique() > 1:  # never on a test split that stands beside others
                corpus = corpus[corpus["split"] == ("validation" if "validation" in set(corpus["split"]) else "train")]
            return corpus["label"], self(corpus["text"])
        if not self.run or (rows := for_threshold(self.run.scores, self.run.parameters)).empty:
            raise InputError(
                f"The threshold {self.threshold} needs labelled texts, and this model has none. Give it data."
            )
        return rows["label"], rows["score"]

    def __call__(self, texts: str | Iterable[str]) -> np.ndarray:
        """Each text's probability of the positive class. A blank or missing text gets NaN."""
        if isinstance(texts, pd.DataFrame):
            raise InputError("Pass the column of texts, not the whole DataFrame.")
        given = as_text(pd.Series([texts] if isinstance(texts, str) else list(texts), dtype=object))
        cleaned = clean(given.tolist(), self.reading["cleaning"])
        filled = [i for i, text in enumerate(cleaned) if text.strip()]
        scores = np.full(len(cleaned), np.nan, np.float32)
        scores[filled] = self.score_cleaned([cleaned[i] for i in filled])
        return scores

    def score_cleaned(self, texts: list[str]) -> np.ndarray:
        scores = np.asarray(self.scorer(texts) if texts else [])  # type: ignore[misc]
        if (
            scores.shape != (len(texts),)
            or scores.dtype.kind not in "biuf"
            or not ((scores >= 0) & (scores <= 1)).all()
        ):
            raise InputError(
                f"A model must give one number from 0 to 1 for each of {len(texts):,} texts, and gave {scores!r:.80}."
            )
        return scores.astype(np.float32)

    def evaluate(self, source: Any, **options: Any) -> Run:
        """Scores another labelled corpus's test split, and stores that as a run beside this one.

        `options` are those of `load_corpus`. Texts that the model was trained on are left out.
        """
        if not (run := self.run):
            raise InputError("evaluate stores its scores beside a run, and this model has none. Use arlhad audit.")
        if self.reading["precision"] != "fp32":
            raise InputError("evaluate adds to a run's scores, which are in fp32. Leave precision as it is.")
        other = load_corpus(source, for_training=False, **options | {"cleaning": self.reading["cleaning"]})
        name = other.attrs["name"] + "-again" * (other.attrs["name"] == run.parameters["dataset"])
        groups = Groups.for_corpus(other, WordList(**run.record["word_list"]))
        table = table_of(name, unseen_test_rows(other, np.load(run.folder / SEEN)), groups)
        scorer = replace(self.scorer, window=run.record.get("window"))  # type: ignore[type-var]
        record = {key: value for key, value in copy.deepcopy(run.record).items() if key != "format"}
        record["evaluation"]["others"][name] = rows_checksum(other) + (
            "" if groups.reference is None else checksum(other, "group")
        )
        record["evaluation"]["evaluated"] = [
            checksum(table, *table.columns),
            hub.model_digest(run.folder / "model"),
            Reach().of(type(scorer), with_scores),
        ]

        def make(folder: Path, *_: Any) -> dict[str, Any]:
            scores = [run.scores[run.scores["corpus"] != name], with_scores(table, scorer)]  # type: ignore[arg-type]
            return write_scores(folder, pd.concat(scores, ignore_index=True)) | {"trained": record.get("made", "")}

        return find_or_make(run.folder.parent, run_prefix(run.parameters), record, make)[0]
