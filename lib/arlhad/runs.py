"""The run folder: its name, writing it and reading it. `docs/run-folder.md` gives the format."""

import json
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

from arlhad import __version__
from arlhad.errors import InputError
from arlhad.mailbox import tell
from arlhad.storage import atomic, digest, remove_drafts, sha256

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
RECORD, SCORES, MODEL, SEEN = "run.json", "scores.parquet", "model", "seen.npy"

APPENDED = "appended"  # in `evaluate_on` and in the scores: the hateful test texts with a word added


class NewerFormat(InputError):
    """The run may be fine, but this release cannot tell, and must leave it alone."""


@dataclass
class Run:
    folder: Path
    record: dict[str, Any]

    @classmethod
    def read(cls, folder: str | Path) -> "Run":
        """The finished, whole run in `folder`, or an error that says why it is none."""
        folder = Path(folder)
        if not (folder / RECORD).is_file():
            raise InputError(f"{folder} is no finished run: it has no {RECORD}.")
        try:
            record = json.loads((folder / RECORD).read_bytes())
            if record["format"] > FORMAT:
                raise NewerFormat(
                    f"{folder} is in run format {record['format']}, and this release reads format {FORMAT}. "
                    "Upgrade arlhad to read it."
                )
            expected, _, _ = record["scores_sha256"], record["parameters"], record["identity"]
        except NewerFormat:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder / RECORD} is damaged ({type(error).__name__}: {error}).") from None
        if not (folder / SCORES).is_file() or sha256(folder / SCORES) != expected:
            raise InputError(f"{folder / SCORES} is missing, cut off or changed. Copy it again, or rerun it.")
        return cls(folder, record)

    @property
    def parameters(self) -> dict[str, Any]:
        return self.record["parameters"]

    @property
    def has_model(self) -> bool:
        return (self.folder / MODEL / "config.json").is_file()

    @cached_property
    def scores(self) -> "pd.DataFrame":
        import pyarrow.parquet as pq

        return pq.ParquetFile(self.folder / SCORES).read(use_threads=False).to_pandas()

    def part(self, corpus: str, split: str) -> "pd.DataFrame":
        """The scores of one split of one corpus. Empty if the run has none."""
        return self._parts.get((corpus, split), self.scores.iloc[:0])

    @cached_property
    def _parts(self) -> dict[Any, "pd.DataFrame"]:
        return dict(iter(self.scores.groupby(["corpus", "split"])))

    def __repr__(self) -> str:
        return f"Run({str(self.folder)!r})"


def slug(name: str) -> str:
    return re.sub(r"[^\w+-]+", "-", name).strip("-")[:40]


def run_prefix(parameters: dict[str, Any]) -> str:
    """The readable start of a folder's name. Nothing is ever read back from it."""
    fold = f"_fold{parameters['fold']}" if parameters.get("folds") else ""
    return f"{slug(parameters['dataset'])}_{slug(parameters['method'])}_seed{parameters['seed']}{fold}"


def free_folder(output_dir: Path, name: str) -> Path:
    """A folder that does not exist yet: a finished result is never overwritten."""
    remove_drafts(output_dir, f"{name}*")
    while (output_dir / name).exists():
        name += "+"
    return output_dir / name


def write_run(
    output_dir: Path,
    record: dict[str, Any],
    scores: "pd.DataFrame",
    save_more: Callable[[Path], None] | None = None,
) -> Run:
    """Builds the folder under a hidden name, `run.json` last, and renames it into place.

    The caller holds the lock of the run's training identity.
    """
    keys = f"{digest(record['identity'])[:10]}_{digest(record['evaluation'])[:4]}"
    folder = free_folder(output_dir, f"{run_prefix(record['parameters'])}_{keys}")
    with atomic(folder) as draft:
        draft.mkdir()
        if save_more:
            save_more(draft)
        scores.attrs = {}
        scores.to_parquet(draft / SCORES, index=False, compression="zstd")
        record = {"format": FORMAT} | record | {"scores_sha256": sha256(draft / SCORES)}
        (draft / RECORD).write_text(json.dumps(record, indent=1) + "\n")
    return Run.read(folder)


def trained_alike(output_dir: Path, identity: dict[str, Any]) -> list[Run]:
    """The stored runs of this identity. A damaged one is set aside, so that it can be made again."""
    found = []
    for folder in sorted(output_dir.glob(f"[!.]*_{digest(identity)[:10]}_*")):
        try:
            found.append(Run.read(folder))
        except NewerFormat:
            raise
        except InputError as error:
            aside = free_folder(output_dir / ".damaged", folder.name)
            aside.parent.mkdir(exist_ok=True)
            folder.rename(aside)
            tell(f"{error} It was moved to {aside}.")
    return found


def find_runs(folder: str | Path) -> tuple[list[Run], list[str]]:
    """Every run at any depth under `folder`, and a sentence on each that cannot be read."""
    if not Path(folder).is_dir():
        raise InputError(f"The folder of runs {folder} does not exist.")
    runs, problems = [], []
    for candidate in _run_folders(Path(folder)):
        try:
            runs.append(Run.read(candidate))
        except InputError as error:
            problems.append(str(error))
    return runs, problems


def differences(old: dict[str, Any], new: dict[str, Any]) -> str:
    """In words, what sets two identities apart."""
    changes = []
    for key in dict.fromkeys([*old, *new]):
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            changes += [f"{k} was {before.get(k)!r}" for k in before | after if before.get(k) != after.get(k)]
        elif before != after:
            changes.append(f"the {key.replace('_', ' ')} changed")
    return "; ".join(changes)


def versions() -> dict[str, Any]:
    """The releases that made a run, under their keys in its record."""
    names = ("torch", "transformers", "tokenizers", "numpy", "pandas")
    return {"code_version": __version__, "libraries": {name: metadata.version(name) for name in names}}


def _run_folders(root: Path) -> Iterator[Path]:
    for folder, inner, files in os.walk(root):
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name != MODEL)
        if RECORD in files or SCORES in files:
            yield Path(folder)
