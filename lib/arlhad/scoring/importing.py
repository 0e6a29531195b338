"""Another system's scores as a run, so that the analysis compares it with ours: from a file, or from the model."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arlhad import hub
from arlhad.config import Parameters, Settings
from arlhad.data import columns
from arlhad.data.cleaning import clean
from arlhad.data.corpora import corpus_parameters
from arlhad.data.files import as_text, read_chunks
from arlhad.data.groups import Groups
from arlhad.data.words import load_words
from arlhad.errors import InputError
from arlhad.io.storage import digest
from arlhad.runs.code import Reach
from arlhad.runs.folder import SEEN, Run, run_prefix, write_scores
from arlhad.runs.scores import rows_checksum, rows_to_score, unseen_test_rows, with_scores
from arlhad.runs.store import find_or_make
from arlhad.scoring.classifier import Classifier
from arlhad.training import thresholds


def import_scores(file: str | Path, corpus: pd.DataFrame, settings: Settings | None = None, **changes: Any) -> Run:
    """Stores another system's scores on `corpus` as a run named `method`, for the analysis.

    The file has `id` and `score` (0 to 1) for every test text, and for every validation text or none.
    """
    settings = Settings.check((settings or Settings(method=Path(file).stem)).model_dump() | changes)
    table = pd.concat(read_chunks(Path(file), Parameters(text_column="score", encoding=settings.encoding)))
    ids, given = (as_text(table[columns.find_column(table, name, str(file))]).str.strip() for name in ("id", "score"))
    values = pd.to_numeric(given.str.replace(",", "."), errors="coerce")
    known = {*corpus["id"], *corpus.attrs.get("dropped_ids", "").split("\n")}
    for bad, cells, problem in [
        (~values.between(0, 1), given, "the score {!r} is not from 0 to 1."),
        (ids.duplicated(), ids, "the id {!r} occurs twice."),
        (~ids.isin(known), ids, "the corpus has no id {!r}. With no column of ids, its rows count from 1."),
    ]:
        if bad.any():
            raise InputError(f"{file}, line {bad.idxmax()}: {problem.format(cells[bad].iloc[0])}")
    covered = corpus["id"].isin(ids)
    wanted = corpus["split"].isin(
        ["validation", "test"] if covered[corpus["split"] == "validation"].any() else ["test"]
    )
    if len(absent := corpus["id"][wanted & ~covered]):
        raise InputError(f"{file} has no score for {len(absent)} held-out texts, such as id {absent.iloc[0]!r}.")
    if corpus["id"][wanted].duplicated().any():
        raise InputError("The corpus repeats an id, so scores cannot be matched to its texts.")
    if unused := len(ids) - wanted.sum():
        print(f"{unused:,} of {len(ids):,} scores are left out: they are of training rows, or of dropped ones.")
    scores = values.set_axis(ids)[corpus["id"][wanted]].sort_index()

    def scored(rows: pd.DataFrame) -> pd.DataFrame:
        return rows[rows["id"].isin(ids)].assign(score=lambda kept: kept["id"].map(scores).astype(np.float32))

    return _store(corpus, settings, digest(scores.to_dict()), scored)


def store_scores(
    classifier: Classifier, corpus: pd.DataFrame, others: Iterable[pd.DataFrame] = (), **changes: Any
) -> Run:
    """Stores a classifier's scores on `corpus`, and on the test rows of `others`, as a run named `method`.

    A function may answer differently tomorrow, so its scores are never reused.
    """
    settings, reach, whole = (
        Settings.check(changes | {"threshold": classifier.threshold}),
        Reach(),
        rows_checksum(corpus),
    )
    seen, texts = np.load(classifier.run.folder / SEEN) if classifier.run else (), {}
    if corpus.attrs["cleaning"] == "none" and "words" not in corpus.attrs:
        # A user's file is stored as training reads it, so that the two compare. The model gets it as it is.
        texts = dict(zip(named := clean(corpus["text"], "emoji"), corpus["text"], strict=True))
        corpus = corpus.assign(text=named)
    if len(seen):
        corpus = corpus[(corpus["split"] != "test") | corpus.index.isin(unseen_test_rows(corpus, seen).index)]
    if folder := classifier.folder:
        source = [hub.model_digest(folder), hub.tokenizer_digest(folder), classifier.reading, whole]
        code = digest([source, Reach().of(Classifier.__call__, Classifier.score_cleaned, type(classifier.scorer))])
    else:
        code, reach.doubts = "function", ["its model is a function"]

    def scored(rows: pd.DataFrame) -> pd.DataFrame:
        own = rows["corpus"] == corpus.attrs["name"]
        return with_scores(
            rows.assign(text=rows["text"].mask(own, rows["text"].map(lambda t: texts.get(t, t)))), classifier
        )

    return _store(corpus, settings, code, scored, others, seen, reach)


def _store(
    corpus: pd.DataFrame,
    settings: Settings,
    source: str,
    scored: Callable,
    others: Any = (),
    seen: Any = (),
    reach: Reach | None = None,
) -> Run:
    settings = settings.model_copy(update=corpus_parameters(corpus))
    groups = Groups.for_corpus(corpus, load_words(settings.words, corpus, settings.encoding, settings.identity_words))
    table, record = rows_to_score(corpus, settings, groups, others, seen)
    replicate = settings.model_dump(include={"seed", "folds", "fold"})
    record["parameters"] = replicate | {"dataset": settings.dataset, "method": settings.method, "model": "imported"}
    record["identity"] = {
        "settings": replicate,
        "options": {"name": settings.method},
        "data": rows_checksum(corpus),
        "source": source,
    }

    def make(folder: Path, _: Path, alike: list[Run]) -> dict[str, Any]:
        same = [
            run for run in alike if run.record["evaluation"] | {"threshold": settings.threshold} == record["evaluation"]
        ]
        scores = (
            same[0].scores.assign(corpus=table["corpus"])
            if same and len(same[0].scores) == len(table)
            else scored(table)
        )
        validation = scores[scores["split"] == "validation"]
        if isinstance(settings.threshold, str) and validation.empty:
            raise InputError(
                f"The threshold {settings.threshold} is set on a validation split, and {settings.dataset} has none."
            )
        threshold = thresholds.settle(settings.threshold, validation["label"], validation["score"])
        return write_scores(folder, scores) | {"parameters": record["parameters"] | {"threshold": threshold}}

    return find_or_make(Path(settings.output_dir), run_prefix(record["parameters"]), record, make, reach)[0]
