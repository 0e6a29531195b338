"""Another system's scores as a run, so that the analysis compares it with ours."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from arlhad import __version__, runs, scoring
from arlhad.config import Parameters, Settings
from arlhad.data import columns
from arlhad.data.corpora import corpus_parameters
from arlhad.data.files import as_text, read_chunks
from arlhad.data.words import load_words
from arlhad.errors import InputError
from arlhad.runs import Run
from arlhad.storage import digest, lock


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
    settings = settings.model_copy(update=corpus_parameters(corpus))
    name, reference = settings.dataset, scoring.reference_group(corpus)
    words = load_words(settings.words, corpus, settings.encoding)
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
