"""Where things are cached, and how files are written so that no reader sees half of one."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from arlhad.errors import InputError


def cache_dir(name: str) -> Path:
    """A folder under `ARLHAD_CACHE`. Whatever lies there can be made again."""
    folder = Path(os.environ.get("ARLHAD_CACHE") or user_cache_path("arlhad")) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def digest(value: Any) -> str:
    """A short checksum of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def file_digest(path: Path) -> str:
    """The SHA-256 of a file. That of a large one is remembered until the file is touched."""
    stat = path.stat()
    if stat.st_size < 2**24:
        return sha256(path)
    memo = cache_dir("digests") / digest([path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    if not memo.exists():
        with atomic(memo) as draft:
            draft.write_text(sha256(path))
    return memo.read_text()


def shown(path: Any) -> str:
    """A path as it is printed and stored: from the working folder or from ~, so that it names no user."""
    for root, start in ((os.getcwd(), ""), (str(Path.home()), "~/")):
        if root != os.sep and str(path).startswith(root + os.sep):
            return start + str(path)[len(root) + 1 :]
    return str(path)


def locate(name: Any) -> Path:
    """A path that the user gave: from the project's folder, or else from beside the notebooks."""
    path = Path(name).expanduser()
    return "notebooks" / path if not os.path.exists(path) and os.path.exists("notebooks" / path) else path


def not_found(what: str, name: Any) -> InputError:
    where = "" if Path(name).expanduser().is_absolute() else f" It was looked for in {os.getcwd()} and its notebooks/."
    return InputError(f"The {what} {name} does not exist.{where}")


def lock(folder: Path, name: str) -> FileLock:
    """A lock between processes, which the system frees when its holder dies."""
    (folder / ".locks").mkdir(parents=True, exist_ok=True)
    return FileLock(folder / ".locks" / name)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a path to write a file or folder at, and renames it to `path` once it is whole and on disk."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        for part in draft.rglob("*") if draft.is_dir() else [draft]:
            if part.is_file():
                if part != draft:  # safetensors lets only the owner read, whatever the umask
                    part.chmod(draft.stat().st_mode & 0o666)
                with part.open("rb") as file:
                    os.fsync(file.fileno())
        draft.replace(path)
    except Exception as error:
        # safetensors and torch report a full disk in errors of their own, so the text has to tell.
        if "No space left" in str(error) or "quota exceeded" in str(error).lower():
            raise InputError(f"The disk is full: {path} was not written. Free some space.") from error
        raise
    finally:
        remove(draft)


def remove_drafts(folder: Path, pattern: str) -> None:
    """Deletes what killed writers of `pattern` left. The caller holds their lock."""
    for draft in folder.glob(f".{pattern}.*.partial"):
        remove(draft)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(value, indent=1, default=str) + "\n")
