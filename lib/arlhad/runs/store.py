"""The one way to a stored result, for training, retraining, evaluating and importing: find it, or make it."""

import contextlib
import json
import os
from collections.abc import Callable
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from arlhad import __version__
from arlhad.errors import InputError
from arlhad.io.storage import atomic, digest, lock, remove, remove_drafts, shown
from arlhad.mailbox import ASKING, NEW, NotStored, report_result, tell
from arlhad.runs.code import Reach
from arlhad.runs.folder import FORMAT, RECORD, NewerFormat, Run
from arlhad.runs.watch import Watch, changed_file

# From the new folder, a folder for checkpoints and the stored runs of the same identity, to entries of the record.
Make = Callable[[Path, Path, list[Run]], dict[str, Any]]


def find_or_make(
    home: Path,
    prefix: str,
    record: dict[str, Any],
    make: Make,
    reach: Reach | None = None,
    with_model: bool = False,
    name: str = RECORD,
) -> tuple[Run, bool]:
    """The result with the `identity` and the `evaluation` of `record`, and whether it was stored already.

    `reach` has walked the user's code. A new folder is built under a hidden name, and no old one is overwritten.
    """
    reach, key = reach or Reach(), digest(record["identity"])[:10]

    def look() -> tuple[list[Run], list[Run], dict[Path, str]]:
        alike, damaged = _read(home, f"*_{key}*", name)
        alike = [run for run in alike if not _staleness(run, reach) and (run.has_model or not with_model)]
        return [run for run in alike if run.record.get("evaluation") == record.get("evaluation")], alike, damaged

    found, alike, damaged = look()
    if not found and os.environ.get(ASKING):
        raise NotStored(next(iter(damaged.values()), "") or _why(home, prefix, record, reach, name) or NEW)
    with contextlib.nullcontext() if found else lock(home, key):
        found, alike, damaged = (found, alike, {}) if found else look()
        for folder, problem in damaged.items():
            (home / ".damaged").mkdir(exist_ok=True)
            tell(f"{problem} It was moved to {folder.rename(_free(home / '.damaged' / folder.name))}.")
        if not found:
            if not alike and (why := _why(home, prefix, record, reach, name)):
                print(f"Training, since {why}.")
            ending = f"_{digest(record['evaluation'])[:4]}" if "evaluation" in record else ""
            folder, work = _free(home / f"{prefix}_{key}{ending}"), home / f".work_{key}"
            remove_drafts(home, f"*_{key}*")
            remove_drafts(work, "*")
            _build(folder, work, record, make, alike, reach, name)
            if reach.doubts:
                tell(f"This run is never reused or averaged, since its code cannot be followed: {reach.doubts[0]}.")
    run = found[0] if found else Run.read(folder, name)
    report_result(run.folder)
    return run, bool(found)


def _build(folder: Path, work: Path, record: dict, make: Make, alike: list[Run], reach: Reach, name: str) -> None:
    try:
        with atomic(folder) as draft:
            draft.mkdir()  # before any work, so that a folder which cannot be written fails first
            watch = Watch(reach, work)
            with watch.watching():
                made = make(draft, work, alike)
            releases = {
                name: metadata.version(name) for name in ("torch", "transformers", "tokenizers", "numpy", "pandas")
            }
            whole = {"format": FORMAT, "files": watch.files, "code_version": __version__, "libraries": releases}
            whole |= record | made | {"made": datetime.now(UTC).isoformat()}
            whole |= {"doubt": reach.doubts[0]} if reach.doubts else {}
            whole["parameters"] = json.loads(json.dumps(whole["parameters"], default=str), object_hook=_no_home)
            (draft / name).write_text(json.dumps(whole, indent=1, default=_plain) + "\n")
    finally:
        if folder.exists() or not any(work.rglob("*.pt")):
            remove(work)


def _no_home(parameters: dict[str, Any]) -> dict[str, Any]:
    def hidden(value: Any) -> Any:
        return (
            list(map(hidden, value)) if isinstance(value, list) else shown(value) if isinstance(value, str) else value
        )

    return {name: hidden(value) for name, value in parameters.items()}


def _plain(value: Any) -> Any:
    """A tensor among a method's notes must not cost it the run."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _read(home: Path, pattern: str, name: str, strict: bool = True) -> tuple[list[Run], dict[Path, str]]:
    """The runs whose folders match, the newest first, and what is wrong with each damaged one."""
    runs, damaged = [], {}
    for folder in (folder for folder in sorted(home.glob(pattern)) if not folder.name.startswith(".")):
        try:
            runs.append(Run.read(folder, name))
        except InputError as error:
            if strict and isinstance(error, NewerFormat):
                raise
            damaged[folder] = str(error)
    return sorted(runs, key=lambda run: run.record.get("made", ""), reverse=True), damaged


def _staleness(run: Run, reach: Reach) -> str | None:
    if doubt := next(iter(reach.doubts), run.record.get("doubt")):
        return f"its code cannot be followed: {doubt}"
    file = changed_file(run.record.get("files", {}), reach)
    return file and f"{file} changed"


def _why(home: Path, prefix: str, record: dict[str, Any], reach: Reach, name: str) -> str | None:
    """What differs from the nearest run of this corpus, method and seed, if there is one."""
    reasons = []
    for run in _read(home, f"{prefix}_*", name, strict=False)[0]:
        changes, old, new = [], run.record["identity"], record["identity"]
        for key in old | new:
            if isinstance(before := old.get(key), dict) and isinstance(after := new.get(key), dict):
                changes += [f"{k} was {before.get(k)!r}" for k in before | after if before.get(k) != after.get(k)]
            elif before != new.get(key):
                changes.append(f"the {key.replace('_', ' ')} changed")
        other = (
            "an earlier release made it"
            if run.record["format"] < FORMAT
            else "it lacks the model or the scores asked for"
        )
        reasons.append(
            (
                len(changes),
                f"{'; '.join(changes) or _staleness(run, reach) or other} (beside {run.folder.name}, which is kept)",
            )
        )
    return min(reasons, key=lambda reason: reason[0])[1] if reasons else None


def _free(folder: Path) -> Path:
    return _free(folder.with_name(f"{folder.name}+")) if folder.exists() else folder
