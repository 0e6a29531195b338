"""Whether a job is done, told without starting a kernel.

A finished job leaves a receipt: all that it was given, and the folders that it made. Without one the
notebook runs, and `train` still skips a training that is stored. So a receipt saves seconds, and its loss
never costs a run.
"""

import contextlib
import json
import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from arlhad import fingerprint, hub, runs
from arlhad.errors import InputError
from arlhad.storage import digest, file_digest, write_json
from arlhad.sweep.plan import Job

EXECUTED = "executed"
LIBRARY = (
    "training/*.py",
    "data/*.py",
    "experiment.py",
    "recipe.py",
    "fitting.py",
    "scoring.py",
    "retraining.py",
)
NO_EFFECT = {"device", "output_dir", "micro_batch", "checkpoint_every"}
NEW, LATER = "new", "after an earlier stage"
UNCHECKED = "a run of this name is stored, and is reused if nothing differs"
SOURCES = {"dataset", "texts", "evaluate_on"}


@dataclass
class Ticket:
    """A job whose inputs are known."""

    job: Job
    passed: dict[str, Any]
    inputs: dict[str, Any]

    @property
    def stem(self) -> str:
        given = self.job.parameters
        parts = [
            self.job.notebook.path.stem,
            Path(str(given.get("dataset", ""))).name,
            given.get("method", ""),
        ]
        return "_".join([*(runs.slug(part) for part in parts if part), f"seed{given.get('seed', 0)}"])

    @cached_property
    def name(self) -> str:
        return f"{self.stem}_{digest(self.inputs)[:10]}"

    def file(self, suffix: str) -> Path:
        return self.job.output_dir / EXECUTED / f"{self.name}{suffix}"

    def results(self) -> list[Path] | None:
        """The folders that the job made, or None if it has not finished. An error if they are not whole."""
        try:
            receipt = json.loads(self.file(".json").read_bytes())
        except (OSError, ValueError):
            return None
        for name, checksum in receipt["read"].items():
            if _file_digest(name) != checksum:
                raise InputError(f"{name} changed")
        folders = [self.job.output_dir / name for name in receipt["results"]]
        for folder in folders:
            if (folder / hub.RETRAINING).exists():
                hub.model_folder(str(folder))
            elif not runs.Run.read(folder).has_model and self.passed.get("save_model"):
                raise InputError(f"{folder} has lost its model.")
        return folders

    def named_files(self) -> set[tuple[str, int]]:
        """The files that the notebook's cells name, each with the time of its last change."""
        return {
            (name, os.stat(name).st_mtime_ns) for name in self.job.notebook.strings if os.path.isfile(name)
        }

    def finish(self, results: list[Path], files_before: set[tuple[str, int]]) -> None:
        """Writes the receipt. A named file that the run left untouched is taken as one of its inputs."""
        root = self.job.output_dir.resolve()
        names = [str(path.relative_to(root) if path.is_relative_to(root) else path) for path in results]
        read = {name: _file_digest(name) for name, _ in files_before & self.named_files()}
        write_json(self.file(".json"), {"inputs": self.inputs, "read": read, "results": names})


class Ledger:
    """Works out jobs' tickets and states, reading each model, corpus and notebook once."""

    def __init__(self) -> None:
        self._known: dict[Any, Any] = {}

    def ticket(self, job: Job) -> Ticket | None:
        """None while the stage that makes its model has not finished."""
        passed = dict(job.passed)
        if job.needs:
            earlier = self.ticket(job.needs)
            if not earlier or not self.is_done(earlier) or not (made := earlier.results()):
                return None
            passed["model"] = str(made[0])
        given = {name: value for name, value in (job.parameters | passed).items() if name not in NO_EFFECT}
        contents = {
            name: self._once(self._contents, name if job.settings else "", json.dumps(value, default=str))
            for name, value in given.items()
        }
        if given.get("dumps"):  # `texts` is then made by the job, and is no input
            contents["texts"] = None
        inputs = {name: found for name, found in contents.items() if found} | {
            "parameters": {name: value for name, value in given.items() if not contents[name]},
            "notebook_code": self._once(lambda _: self._code(job), job.notebook.path),
            "library_code": fingerprint.of_library(*LIBRARY),
        }
        return Ticket(job, passed, json.loads(json.dumps(inputs, default=str)))

    def is_done(self, ticket: Ticket) -> bool:
        try:
            return ticket.results() is not None
        except InputError:
            return False

    def why(self, ticket: Ticket | None) -> str | None:
        """Why the notebook has to run, or None if it is done."""
        if ticket is None:
            return LATER
        try:
            if ticket.results() is not None:
                return None
        except InputError as error:
            return str(error)
        earlier = self._once(self._receipts, ticket.job.output_dir)[ticket.stem]
        # Another point of the same grid is not an earlier version of this one.
        fixed = {name: ticket.inputs["parameters"].get(name) for name in ticket.job.varied}
        earlier = [old for old in earlier if all(old["parameters"].get(k) == v for k, v in fixed.items())]
        if changes := [change for old in earlier if (change := runs.differences(old, ticket.inputs))]:
            return min(changes, key=len)
        given, stored = ticket.job.parameters, self._once(self._stored, ticket.job.output_dir)
        named = {"dataset", "method", "seed"} <= set(given)
        return (
            UNCHECKED
            if named and runs.run_prefix(given | {"dataset": Path(given["dataset"]).name}) in stored
            else NEW
        )

    def _once(self, compute: Any, *key: Any) -> Any:
        if (full := (compute.__name__, *key)) not in self._known:
            self._known[full] = compute(*key)
        return self._known[full]

    def _contents(self, name: str, encoded: str) -> Any:
        """A checksum of what a parameter points to, which stands for it whatever its path. None for a plain value."""
        value = json.loads(encoded)
        if name == "model":
            return hub.model_digest(hub.model_folder(value))
        if name in SOURCES and value:
            from arlhad.data.corpora import source_digest

            return [
                source_digest(source) or hub.dataset_revision(source)
                for source in (value if isinstance(value, list) else [value])
            ]
        if name == "dumps" and value:  # too large to read
            return digest({file.name: file.stat().st_size for file in Path(value).expanduser().glob("*")})
        return _file_digest(value) if isinstance(value, str) and name != "method" else None

    def _code(self, job: Job) -> str:
        """The notebook's cells, and the user's modules that they import."""
        notebook, modules = job.notebook, set[Path]()
        for folder in (Path(), notebook.path.parent):
            for name in notebook.imports:
                if (folder / f"{name}.py").is_file():
                    modules |= set(folder.glob("*.py"))  # it may import its neighbours
                modules |= set((folder / name).glob("**/*.py"))
        return digest([notebook.code, sorted(map(file_digest, modules))])

    def _stored(self, output_dir: Path) -> set[str]:
        """The starts of the names of stored runs, such as those that plain papermill made."""
        return {path.parent.name.rsplit("_", 2)[0] for path in output_dir.glob(f"*/{runs.RECORD}")}

    def _receipts(self, output_dir: Path) -> dict[str, list[dict[str, Any]]]:
        found = defaultdict(list)
        for file in (output_dir / EXECUTED).glob("*_seed*.json"):
            with contextlib.suppress(ValueError, KeyError):
                found[file.stem.rpartition("_")[0]].append(json.loads(file.read_bytes())["inputs"])
        return found


def _file_digest(name: str) -> str | None:
    path = os.path.expanduser(name)
    return file_digest(Path(path)) if os.path.isfile(path) else None
