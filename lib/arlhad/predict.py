"""Using a saved model: new texts, a whole file, another labelled corpus. And another system's scores."""

import copy
import sys
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from arlhad import __version__, runs, scoring
from arlhad.config import Parameters, Settings
from arlhad.data import columns
from arlhad.data.cleaning import clean
from arlhad.data.corpora import checksum, load_corpus
from arlhad.data.files import as_text, read_chunks
from arlhad.data.words import WordList, load_words
from arlhad.errors import InputError
from arlhad.markup import for_csv
from arlhad.runs import Run
from arlhad.storage import atomic, digest, lock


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


def predict_file(run: Path, file: Path, output: Path | None, options: Parameters) -> None:
    """Writes every row of `file` with its `score` and `flagged`, a chunk at a time. None is standard output."""
    Run.read(run)
    if output and output.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"The output is a .csv or a .parquet file, not {output.name}.")
    if output and output.exists() and file.exists() and output.samefile(file):
        raise InputError(f"The output {output} is the input. Choose another name.")
    chunks = _scored(run, file, options)
    if output is None:
        return _write_csv(chunks, sys.stdout)
    with atomic(output) as draft:
        if output.suffix.lower() == ".parquet":
            return _write_parquet(chunks, draft)
        with draft.open("w", encoding="utf-8", newline="") as stream:
            _write_csv(chunks, stream)


def import_scores(
    file: str | Path, corpus: pd.DataFrame, settings: Settings | None = None, **changes: Any
) -> Run:
    """Stores another system's scores on `corpus` as a run named `method`, for the analysis.

    The file has `id` and `score` (0 to 1) for every test text, and for every validation text or none.
    """
    settings = Settings.check((settings or Settings(method=Path(file).stem)).model_dump() | changes)
    table, where = pd.concat(read_chunks(Path(file), Parameters(text_column="score"))), str(file)
    ids, given = (
        as_text(table[columns.find_column(table, name, where)]).str.strip() for name in ("id", "score")
    )
    values = pd.to_numeric(given.str.replace(",", "."), errors="coerce")
    if (bad := ~values.between(0, 1)).any():
        raise InputError(f"{file}, line {bad.idxmax()}: the score {given[bad].iloc[0]!r} is not from 0 to 1.")
    if (twice := ids.duplicated()).any():
        raise InputError(f"{file}, line {twice.idxmax()}: the id {ids[twice].iloc[0]!r} occurs twice.")
    covered = corpus["id"].isin(ids)
    wanted = ["validation", "test"] if covered[corpus["split"] == "validation"].any() else ["test"]
    rows = pd.concat([corpus[corpus["split"] == split] for split in wanted])
    if not covered[rows.index].all():
        absent = rows["id"][~covered[rows.index]]
        raise InputError(
            f"{file} has no score for {len(absent)} held-out texts, such as id {absent.iloc[0]!r}."
        )
    if rows["id"].duplicated().any():
        raise InputError("The corpus repeats an id, so scores cannot be matched to its texts.")
    scores = values.set_axis(ids)[rows["id"]].to_numpy()
    words, name = load_words(settings.words, corpus), corpus.attrs.get("name", "data")
    reference = scoring.reference_group(corpus) if "group" in corpus else None
    shaping = settings.model_dump(include={"seed", "threshold", "folds", "fold"})
    record: dict[str, Any] = {
        "parameters": shaping | {"dataset": name, "method": settings.method, "model": "imported"},
        "identity": {
            "settings": shaping,
            "options": {"name": settings.method},
            "data": scoring.rows_checksum(corpus),
        },
        "evaluation": {"groups": scoring.groups_checksum(corpus, words, reference), "others": {}},
        "data": scoring.data_record(corpus, reference),
        "word_list": asdict(words),
        "code_version": __version__,
    }
    output_dir = Path(settings.output_dir)
    with lock(output_dir, digest(record["identity"])):
        for run in runs.trained_alike(output_dir, record["identity"]):
            if run.record["evaluation"] == record["evaluation"]:
                if not np.array_equal(run.scores["score"], scores.astype(np.float32)):
                    raise InputError(
                        f"{run.folder} holds other scores of this method. Set another method or seed."
                    )
                return run
        return runs.write_run(output_dir, record, scoring.score_rows(name, rows, scores, words, reference))


def _scored(run: Path, file: Path, options: Parameters) -> Iterator[pd.DataFrame]:
    classifier = None
    for chunk in read_chunks(file, options, lines_are_texts=True):
        if classifier is None:  # after the first chunk, so a bad file is refused before the model loads
            text = columns.text_column(chunk, options.text_column, str(file))
            print(f"Scoring the column {text!r}.", file=sys.stderr)
            classifier = Classifier(run, options.device)
        for ours in ("score", "flagged"):
            theirs = ours
            while theirs in chunk:
                theirs = f"input_{theirs}"
            chunk = chunk.rename(columns={ours: theirs})
        scores = classifier(chunk[text if text in chunk else f"input_{text}"].tolist())
        flagged = pd.Series(scores >= classifier.threshold, index=chunk.index, dtype="Int8").mask(
            np.isnan(scores)
        )
        yield chunk.assign(score=scores, flagged=flagged)


def _write_csv(chunks: Iterator[pd.DataFrame], stream: TextIO) -> None:
    for number, chunk in enumerate(chunks):
        given = chunk.iloc[:, :-2].apply(lambda column: as_text(column).map(for_csv)).rename(columns=for_csv)
        # With \r\n as the line end, csv quotes a lone \r in a text too.
        pd.concat([given, chunk.iloc[:, -2:]], axis=1).to_csv(
            stream, index=False, header=not number, lineterminator="\r\n"
        )


def _write_parquet(chunks: Iterator[pd.DataFrame], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    tables = (pa.Table.from_pandas(chunk, preserve_index=False).replace_schema_metadata() for chunk in chunks)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
