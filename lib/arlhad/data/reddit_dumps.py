"""RAL-E: the comments of banned communities, streamed out of Pushshift's monthly dumps."""

import bz2
import json
import lzma
import multiprocessing
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pyzstd
from isal import igzip, isal_zlib

from arlhad.errors import InputError
from arlhad.markup import for_csv
from arlhad.storage import atomic, digest, lock, remove_drafts

COMMUNITIES = Path(__file__).with_name("communities.txt")
BLOCK, MAX_LINE, ROWS = 2**18, 2**24, 20_000
OPENERS: dict[str, Any] = {
    ".zst": lambda path: pyzstd.open(path, level_or_option={pyzstd.DParameter.windowLogMax: 31}),
    ".gz": igzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), lambda path: path.open("rb")),
}
DAMAGE: Any = (EOFError, OSError, lzma.LZMAError, pyzstd.ZstdError, isal_zlib.error)
NULL = msgspec.Raw(b"null")


class Comment(msgspec.Struct, gc=False):
    """Only the community is decoded for every line. The rest stays as bytes until the line is kept."""

    subreddit: str | None
    body: msgspec.Raw = NULL
    created_utc: msgspec.Raw = NULL
    author: msgspec.Raw = NULL


DECODER = msgspec.json.Decoder(Comment)


@dataclass
class Counts:
    lines: Counter[str]  # read, damaged, removed, too late, kept
    communities: Counter[str]


def read_communities(source: str | Path | None = None) -> dict[str, int | None]:
    """Each community of a list, with the paper's count of its comments if the list gives one."""
    path, found = Path(source or COMMUNITIES).expanduser(), {}
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"The list of communities {path} cannot be read: {error}.") from None
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.lstrip().startswith("#"):
            if not (match := re.fullmatch(r"\s*(?:/?[rR]/)?([\w.-]+)/?(?:\s+(\d+))?\s*", line)):
                raise InputError(f"{path}, line {number}: expected one community's name.")
            found[match[1]] = int(match[2]) if match[2] else None
    if not found:
        raise InputError(f"{path} names no community.")
    return found


def find_dumps(source: str | Path) -> list[Path]:
    source = Path(source).expanduser()
    if not source.exists():
        raise InputError(f"The dumps {source} do not exist.")
    files = sorted(source.iterdir()) if source.is_dir() else [source]
    files = [file for file in files if file.suffix.lower() in OPENERS and not file.name.startswith(".")]
    if not files:
        raise InputError(f"{source} holds no dump ({', '.join(OPENERS)}).")
    if twice := [stem for stem, count in Counter(file.stem for file in files).items() if count > 1]:
        raise InputError(f"{source} holds {twice[0]} in two compressions, so it would count twice. Keep one.")
    return files


def build(
    dumps: str | Path,
    output: str | Path,
    communities: str | Path | None = None,
    until: date = date(2017, 3, 31),
    authors: bool = False,
    jobs: int = 2,
) -> Counts:
    """Writes a Parquet file for each dump, and `counts.csv`. Dumps that are done are skipped.

    The counts cover all of `output`, so dumps can be built a few at a time and deleted.
    """
    output = Path(output).expanduser()
    names, files = list(read_communities(communities)), find_dumps(dumps)
    recipe = digest([sorted(names), until, authors])
    with lock(output, "build"):
        remove_drafts(output, "*")
        built = {part.stem: _summary(part) for part in output.glob("*.parquet")}
        if any(summary.get("recipe") != recipe for summary in built.values()):
            raise InputError(
                f"{output} holds files built with another list, date or authors. Choose a new folder."
            )
        todo = [file for file in files if built.get(file.stem, {}).get("bytes") != file.stat().st_size]
        tasks = [(file, output / f"{file.stem}.parquet", names, until, authors, recipe) for file in todo]
        if min(jobs, len(tasks)) > 1:
            with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
                errors = list(pool.map(_try_extract, tasks))
        else:
            errors = list(map(_try_extract, tasks))
        if any(errors):
            raise InputError(
                " ".join(filter(None, errors)) + " The other dumps are done, and will be skipped."
            )
        counts = count(output)
        with atomic(output / "counts.csv") as draft:
            rows = [f"{for_csv(name)},{n}\n" for name, n in counts.communities.most_common()]
            draft.write_text("community,comments\n" + "".join(rows), encoding="utf-8")
    return counts


def count(output: Path) -> Counts:
    counts = Counts(Counter(), Counter())
    for summary in map(_summary, sorted(output.glob("*.parquet"))):
        counts.lines.update(summary.get("lines"))
        counts.communities.update(summary.get("communities"))
    return counts


def _summary(part: Path) -> dict[str, Any]:
    try:
        return json.loads((pq.read_metadata(part).metadata or {}).get(b"rale", b"{}"))
    except (pa.ArrowException, OSError):
        raise InputError(f"{part} is damaged. Delete it, and it is built again.") from None


def _try_extract(task: tuple) -> str | None:
    try:
        _extract(*task)
    except InputError as error:
        return str(error)
    return None


def _extract(dump: Path, part: Path, names: list[str], until: date, authors: bool, recipe: str) -> None:
    wanted, last = {name.lower(): name for name in names}, datetime.combine(until, time.max, UTC).timestamp()
    fields = {"text": pa.string(), "community": pa.string(), "time": pa.timestamp("s", "UTC")}
    schema = pa.schema(fields | ({"author": pa.string()} if authors else {}))
    lines, kept = (
        Counter(dict.fromkeys(["read", "damaged", "removed", "too late", "kept"], 0)),
        Counter[str](),
    )
    rows: list[tuple] = []
    with atomic(part) as draft, pq.ParquetWriter(draft, schema, compression="zstd") as writer:

        def flush() -> None:
            if rows:
                writer.write_table(pa.table(list(zip(*rows, strict=True))[: len(schema)], schema=schema))
                kept.update(row[1] for row in rows)
                rows.clear()

        for block in _blocks(dump, lines):
            for comment in [
                c for c in _decode(block, lines) if c.subreddit and c.subreddit.lower() in wanted
            ]:
                try:
                    text, when = _text(comment.body), int(float(_value(comment.created_utc)))
                    author = _value(comment.author) and _text(comment.author) if authors else None
                except (ValueError, TypeError, OverflowError):
                    lines["damaged"] += 1
                    continue
                removed = text.strip() in ("[deleted]", "[removed]", "")
                lines[fate := "too late" if when > last else "removed" if removed else "kept"] += 1
                if fate == "kept":
                    rows.append((text, wanted[str(comment.subreddit).lower()], when, author))
            if len(rows) >= ROWS:
                flush()
        flush()
        if lines["damaged"] == lines["read"]:
            raise InputError(f"{dump} holds no Reddit comment: expected JSON lines with subreddit and body.")
        summary = {"recipe": recipe, "bytes": dump.stat().st_size, "lines": lines, "communities": kept}
        writer.add_key_value_metadata({"rale": json.dumps(summary)})


def _blocks(dump: Path, lines: Counter[str]) -> Iterator[bytes]:
    """The dump, unpacked, in pieces that end where a line does."""
    try:
        with OPENERS[dump.suffix.lower()](dump) as file:
            while block := file.read(BLOCK):
                rest = file.readline(MAX_LINE)
                if len(rest) == MAX_LINE:  # no comment is so long: count it, and skip to its end
                    lines.update(["read", "damaged"])
                    while (rest := file.readline(MAX_LINE)) and not rest.endswith(b"\n"):
                        pass
                    block, rest = block[: block.rfind(b"\n") + 1], b""
                yield block + rest
    except DAMAGE as error:
        raise InputError(f"{dump} is cut off or damaged ({error}). Download it again.") from None


def _decode(block: bytes, lines: Counter[str]) -> list[Comment]:
    try:
        comments = DECODER.decode_lines(block)
    except (ValueError, RecursionError):
        each = [_decode_line(line) for line in block.split(b"\n") if line.strip()]
        comments = [comment for comment in each if comment is not None]
        lines.update(dict.fromkeys(["read", "damaged"], len(each) - len(comments)))
    lines["read"] += len(comments)
    return comments


def _decode_line(line: bytes) -> Comment | None:
    try:
        return DECODER.decode(line)
    except (ValueError, RecursionError):
        try:  # msgspec refuses half an emoji, which old comments hold and json accepts
            return DECODER.decode(json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace"))
        except (ValueError, RecursionError):
            return None


def _value(raw: msgspec.Raw) -> Any:
    return msgspec.json.decode(raw)


def _text(raw: msgspec.Raw) -> str:
    return msgspec.json.decode(raw, type=str)
