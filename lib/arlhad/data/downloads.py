"""The public corpora's files: where each comes from, its checksum, and getting it once."""

import hashlib
import os
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from arlhad.errors import InputError
from arlhad.io.storage import atomic, cache_dir, lock, sha256


def zip_contents(path: Path) -> str:
    """The checksum of Stormfront's labels and texts. GitHub's zip of one commit changes, so not of that."""
    total = hashlib.sha256()
    try:
        with zipfile.ZipFile(path) as archive:
            for member in sorted(archive.namelist()):
                name = member.partition("/")[2]
                if name == "annotations_metadata.csv" or name.startswith("all_files/") and ".txt" in name:
                    total.update(name.encode() + b"\0" + archive.read(member) + b"\0")
    except zipfile.BadZipFile:
        return "of no readable zip"
    return total.hexdigest()


def git_blob(path: Path) -> str:
    """The checksum that git gives a file."""
    return hashlib.sha1(b"blob %d\0" % path.stat().st_size + path.read_bytes()).hexdigest()


@dataclass(frozen=True)
class Source:
    url: str
    checksum: str
    measure: Callable[[Path], str] = sha256


def _registry() -> dict[str, Source]:
    rows = (line.split() for line in Path(__file__).with_name("sources.txt").read_text().splitlines())
    return {
        name: Source(
            url, checksum, zip_contents if name.endswith(".zip") else git_blob if len(checksum) == 40 else sha256
        )
        for name, checksum, url in (row for row in rows if row and row[0] != "#")
    }


SOURCES = _registry()


def data_dir() -> Path:
    """The folder of raw corpora."""
    named = os.environ.get("ARLHAD_DATA")
    return Path(named).expanduser() if named else cache_dir("raw")


def fetch(name: str) -> Path:
    """The checked file `name` of `sources.txt`, downloaded if it is not there."""
    source, path = SOURCES[name], data_dir() / name
    if not path.exists():
        with lock(cache_dir("downloads"), path.name):
            if not path.exists():
                _download(source, path)
    elif (found := source.measure(path)) != source.checksum:
        raise InputError(
            f"{path} is not the published file: its checksum is {found}, not {source.checksum}. "
            f"Delete it, or replace it with {source.url}"
        )
    return path


def _download(source: Source, path: Path) -> None:
    import pooch

    try:
        with atomic(path) as draft:
            pooch.HTTPDownloader(timeout=60)(source.url, str(draft), None)
            if (found := source.measure(draft)) != source.checksum:
                raise OSError(f"its checksum is {found}, not {source.checksum}")
    except OSError as error:
        raise InputError(
            f"Could not download {source.url} ({type(error).__name__}: {str(error)[:200]}). "
            f"Save that file as {path}, or set ARLHAD_DATA to the folder that holds {path.parent.name}/."
        ) from None
