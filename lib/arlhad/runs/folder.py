"""The run folder: its name, writing it and reading it. `docs/run-folder.md` gives the format."""

import json
import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from arlhad.errors import InputError
from arlhad.io.storage import sha256

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2
RECORD, SCORES, MODEL, SEEN, RETRAINING = "run.json", "scores.parquet", "model", "seen.npy", "retraining.json"
EXECUTED = "executed"  # beside the runs: a batch's notebooks, and the state of each of its jobs
APPENDED = "appended"  # in `evaluate_on` and in the scores: the hateful test texts with a word added


class NewerFormat(InputError):
    """The run may be fine, but this release cannot tell, and must leave it alone."""


@dataclass
class Run:
    folder: Path
    record: dict[str, Any]

    @classmethod
    def read(cls, folder: str | Path, name: str = RECORD) -> Run:
        """The finished, whole run in `folder`, or an error that says why it is none."""
        folder = Path(folder).expanduser()
        if not (folder / name).is_file():
            raise InputError(f"{folder} is no finished run: it has no {name}.")
        try:
            record = json.loads((folder / name).read_bytes())
            if record["format"] > FORMAT:
                raise NewerFormat(
                    f"{folder} is in run format {record['format']}, and this release reads up to format {FORMAT}. "
                    "Upgrade arlhad to read it."
                )
            expected, _, _ = name == RECORD and record["scores_sha256"], record["parameters"], record["identity"]
            if record["format"] == 1 and name == RECORD:
                _upgrade(record)
        except NewerFormat:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / name} is damaged ({type(error).__name__}: {error}).") from None
        if expected and (not (folder / SCORES).is_file() or sha256(folder / SCORES) != expected):
            raise InputError(f"{folder / SCORES} is missing, cut off or changed. Copy it again, or rerun it.")
        return cls(folder, record)

    @property
    def parameters(self) -> dict[str, Any]:
        return self.record["parameters"]

    @property
    def has_model(self) -> bool:
        return (self.folder / MODEL / "config.json").is_file()

    @cached_property
    def scores(self) -> pd.DataFrame:
        import pyarrow.parquet as pq

        return pq.ParquetFile(self.folder / SCORES).read(use_threads=False).to_pandas()

    def part(self, corpus: str, split: str) -> pd.DataFrame:
        """The scores of one split of one corpus. Empty if the run has none."""
        return self._parts.get((corpus, split), self.scores.iloc[:0])

    @cached_property
    def _parts(self) -> dict[Any, pd.DataFrame]:
        return dict(iter(self.scores.groupby(["corpus", "split"])))

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"


def _upgrade(record: dict[str, Any]) -> None:
    """Format 1 in the terms of format 2. The file stays as it is."""
    settings = record["identity"]["settings"]
    record["evaluation"]["threshold"] = settings.pop("threshold")
    if "precision" in settings:
        settings |= {"precision": record["precision"], "long_texts": "cut", "window": None}


def slug(name: str) -> str:
    return re.sub(r"[^\w+-]+", "-", name).strip("-")[:40]


def run_prefix(parameters: dict[str, Any]) -> str:
    """The readable start of a folder's name."""
    fold = f"_fold{parameters['fold']}" if parameters.get("folds") else ""
    return f"{slug(parameters['dataset'])}_{slug(parameters['method'])}_seed{parameters['seed']}{fold}"


def write_scores(folder: Path, scores: pd.DataFrame) -> dict[str, str]:
    """Returns the record's entry that tells a whole file from a damaged one."""
    scores = scores.drop(columns="text", errors="ignore")
    scores.attrs = {}
    scores.to_parquet(folder / SCORES, index=False, compression="zstd")
    return {"scores_sha256": sha256(folder / SCORES)}


def find_runs(folder: str | Path) -> tuple[list[Run], list[str]]:
    """Every run at any depth under `folder`, and a sentence on each that cannot be read."""
    if not Path(folder).is_dir():
        raise InputError(f"The folder of runs {folder} does not exist.")
    runs, problems = [], []
    for here, inner, files in os.walk(folder):
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name != MODEL)
        try:
            runs += [Run.read(here)] if RECORD in files or SCORES in files else []
        except InputError as error:
            problems.append(str(error))
    return runs, problems
