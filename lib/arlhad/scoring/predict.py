"""`arlhad predict`: a whole file through a saved model."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from arlhad import hub
from arlhad.config import Parameters
from arlhad.data import columns
from arlhad.data.files import as_text, read_chunks
from arlhad.errors import InputError
from arlhad.io.markup import for_csv
from arlhad.io.storage import atomic
from arlhad.scoring.classifier import Classifier


def predict_file(model: str | Path, file: Path, output: Path | None, options: Parameters, **choices: Any) -> None:
    """Writes every row of `file` with its `score` and `flagged`, a chunk at a time. None is standard output.

    `choices` are those of `Classifier`.
    """
    hub.model_folder(str(model))
    if output and output.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"The output is a .csv or a .parquet file, not {output.name}.")
    if output and output.exists() and file.exists() and output.samefile(file):
        raise InputError(f"The output {output} is the input. Choose another name.")
    chunks = _scored(model, file, options, choices)
    if output is None:
        return _write_csv(chunks, sys.stdout)
    with atomic(output) as draft:
        if output.suffix.lower() == ".parquet":
            return _write_parquet(chunks, draft)
        with draft.open("w", encoding="utf-8", newline="") as stream:
            _write_csv(chunks, stream)


def _scored(model: str | Path, file: Path, options: Parameters, choices: dict[str, Any]) -> Iterator[pd.DataFrame]:
    classifier, rows, blank = None, 0, 0
    for chunk in read_chunks(file, options, lines_are_texts=True):
        if classifier is None:  # after the first chunk, so a bad file is refused before the model loads
            text = columns.text_column(chunk, options.text_column, str(file))
            with contextlib.redirect_stdout(sys.stderr):  # standard output may be the table
                classifier = Classifier(model, options.device, **choices)
                print(f"Scoring the column {text!r}, at a threshold of {classifier.threshold:.4g}.")
        for ours in ("score", "flagged"):
            theirs = ours
            while theirs in chunk:
                theirs = f"input_{theirs}"
            chunk = chunk.rename(columns={ours: theirs})
        scores = classifier(chunk[text if text in chunk else f"input_{text}"].tolist())
        flagged = pd.Series(scores >= classifier.threshold, index=chunk.index, dtype="Int8").mask(np.isnan(scores))
        rows, blank = rows + len(chunk), blank + int(np.isnan(scores).sum())
        yield chunk.assign(score=scores, flagged=flagged)
    scorer: Any = classifier and classifier.scorer
    long = f" {scorer.long:,} over {scorer.max_length} tokens were {'read in windows' if scorer.window else 'cut'}."
    print(
        f"Rows: {rows:,}." + f" {blank:,} are blank, and have no score." * bool(blank) + long * bool(scorer.long),
        file=sys.stderr,
    )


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
