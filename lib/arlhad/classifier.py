"""A saved model, on new texts or on another labelled corpus."""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arlhad import runs, scoring
from arlhad.data.cleaning import clean
from arlhad.data.corpora import checksum, load_corpus
from arlhad.data.files import as_text
from arlhad.data.words import WordList
from arlhad.errors import InputError
from arlhad.runs import Run
from arlhad.storage import digest, lock


class Classifier:
    """A run's model, with its cleaning and threshold: `Classifier(folder)(["a text"])` gives the scores."""

    def __init__(self, run: Run | str | Path, device: str = "auto") -> None:
        self.run = run if isinstance(run, Run) else Run.read(run)
        if not self.run.has_model:
            raise InputError(
                f"{self.run.folder} holds scores but no model. Run it again with save_model true, and with a "
                "method that has an encoder."
            )
        from arlhad.training.encoder import Encoder
        from arlhad.training.hardware import Hardware
        from arlhad.training.models import load_tokenizer, saved_classifier

        folder, self.threshold = self.run.folder / runs.MODEL, self.run.parameters["threshold"]
        self.tokenizer = load_tokenizer(folder, self.run.parameters["max_length"])
        self.encoder = Encoder(saved_classifier(folder)).to(Hardware.choose(device).device)

    def __call__(self, texts: str | Iterable[str]) -> np.ndarray:
        """Each text's probability of the positive class. A blank or missing text gets NaN."""
        if isinstance(texts, pd.DataFrame):
            raise InputError("Pass the column of texts, not the whole DataFrame.")
        given = as_text(pd.Series([texts] if isinstance(texts, str) else list(texts), dtype=object))
        cleaned = clean(given.tolist(), self.run.parameters["cleaning"])
        filled = [i for i, text in enumerate(cleaned) if text.strip()]
        scores = np.full(len(cleaned), np.nan, np.float32)
        scores[filled] = self.score_cleaned([cleaned[i] for i in filled])
        return scores

    def score_cleaned(self, texts: list[str]) -> np.ndarray:
        from arlhad.training.tokens import tokenize
        from arlhad.training.trainer import score

        return score(self.encoder, tokenize(self.tokenizer, texts, self.run.parameters["max_length"])[0])

    def evaluate(self, source: Any, **options: Any) -> Run:
        """Scores another labelled corpus's test split, and stores that as a run beside this one.

        `options` are those of `load_corpus`. Texts that the model was trained on are left out.
        """
        record, output_dir = copy.deepcopy(self.run.record), self.run.folder.parent
        other = load_corpus(
            source, for_training=False, **options | {"cleaning": self.run.parameters["cleaning"]}
        )
        rows = scoring.unseen_test_rows(other, np.load(self.run.folder / runs.SEEN))
        name = other.attrs["name"] + "-again" * (other.attrs["name"] == self.run.parameters["dataset"])
        reference = scoring.reference_group(other) if options.get("group_column") else None
        sides = "" if reference is None else checksum(other, "group")
        record["evaluation"]["others"][name] = scoring.rows_checksum(other) + sides
        with lock(output_dir, digest(record["identity"])):
            for stored in runs.trained_alike(output_dir, record["identity"]):
                if stored.record["evaluation"] == record["evaluation"]:
                    return stored
            words = WordList(**record["word_list"])
            table = scoring.score_rows(
                name, rows, self.score_cleaned(rows["text"].tolist()), words, reference
            )
            kept = self.run.scores[self.run.scores["corpus"] != name]
            return runs.write_run(output_dir, record, pd.concat([kept, table], ignore_index=True))
