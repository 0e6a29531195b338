"""RAL-E: the comments of banned communities, streamed out of Pushshift's monthly dumps."""

import bz2
import json
import lzma
import multiprocessing
import re
from collections import Counter
from collections.abc import Iterator
from compression import zstd
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any
from xml.sax.saxutils import unescape

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from isal import igzip, isal_zlib

from arlhad.errors import InputError
from arlhad.io.markup import for_csv
from arlhad.io.storage import atomic, digest, locate, lock, not_found, remove_drafts

COMMUNITIES = Path(__file__).with_name("communities.txt")
BLOCK, MAX_LINE, ROWS = 2**18, 2**24, 20_000
OPENERS: dict[str, Any] = {
    ".zst": lambda path: zstd.open(path, options={zstd.DecompressionParameter.window_log_max: 31}),
    ".gz": igzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    **dict.fromkeys(("", ".json", ".jsonl", ".ndjson"), lambda path: path.open("rb")),
}
DAMAGE: Any = (EOFError, OSError, lzma.LZMAError, zstd.ZstdError, isal_zlib.error)
UNREADABLE = (msgspec.MsgspecError, ValueError, TypeError, OverflowError, RecursionError)
NULL = msgspec.Raw(b"null")


class Comment(msgspec.Struct, gc=False):
    """Only the community is decoded for every line. The rest stays as bytes until the line is kept."""

    subreddit: str | None
    body: msgspec.Raw = NULL
    created_utc: msgspec.Raw = NULL
    author: msgspec.Raw = NULL
    selftext: msgspec.Raw = NULL  # only a submission has one


DECODER = msgspec.json.Decoder(Comment)


@dataclass
class Counts:
    lines: Counter[str]  # read, damaged, removed, too late, kept
    communities: Counter[str]


def read_communities(source: str | Path | None = None) -> dict[str, int | None]:
    """Each community of a list, with the paper's count of its comments if the list gives one."""
    path, found = locate(source or COMMUNITIES), {}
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
    source = locate(source)
    if not source.exists():
        raise not_found("folder of dumps", source)
    every = [file for file in (sorted(source.iterdir()) if source.is_dir() else [source]) if file.name[0] != "."]
    files = [file for file in every if file.suffix.lower() in OPENERS and file.is_file()]
    if not files:
        raise InputError(f"{source} holds no dump ({', '.join(filter(None, OPENERS))}).")
    if skipped := [file.name for file in every if file not in files]:
        print(f"Skipped in {source}, as no dumps: {', '.join(skipped)}.")
    if twice := [month for month, count in Counter(map(_month, files)).items() if count > 1]:
        raise InputError(f"{source} holds {twice[0]} in two files, so it would count twice. Keep one.")
    return files


def _month(file: Path) -> str:
    """A dump's name, whatever its packing."""
    dated = re.match(r"RC_\d{4}-\d\d(-\d\d)?(?=$|[. ])", file.name)
    return dated[0] if dated else re.sub(r"(\.(zst|gz|bz2|xz|jsonl?|ndjson|parquet))+$", "", file.name, flags=re.I)


def read_built(folder: Path) -> Iterator[Any]:
    """RAL-E's rows, a few thousand at a time. Release 0.1 built its files without unescaping them."""
    for part in sorted(folder.glob("[!.]*.parquet")):
        done = _summary(part).get("unescaped")
        for rows in (batch.to_pandas() for batch in pq.ParquetFile(part).iter_batches(ROWS)):
            yield rows if done else rows.assign(text=rows["text"].map(unescape))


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
    options = digest([sorted(names), until, authors])
    with lock(output, "build"):
        remove_drafts(output, "*")
        parts = {_month(part): part for part in output.glob("*.parquet")}
        built = {month: _summary(part) for month, part in parts.items()}
        if any(summary.get("recipe") != options for summary in built.values()):
            raise InputError(f"{output} holds files built with another list, date or authors. Choose a new folder.")
        todo = [file for file in files if built.get(_month(file), {}).get("bytes") != file.stat().st_size]
        tasks = [
            (file, parts.get(_month(file), output / f"{_month(file)}.parquet"), names, until, authors, options)
            for file in todo
        ]
        if min(jobs, len(tasks)) > 1:
            with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
                errors = list(pool.map(_try_extract, tasks))
        else:
            errors = list(map(_try_extract, tasks))
        if any(errors):
            raise InputError(" ".join(filter(None, errors)) + " The other dumps are done, and will be skipped.")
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
    except pa.ArrowException, OSError:
        raise InputError(f"{part} is damaged. Delete it, and it is built again.") from None


def _try_extract(task: tuple) -> str | None:
    try:
        _extract(*task)
    except InputError as error:
        return str(error)
    return None


def _extract(dump: Path, part: Path, names: list[str], until: date, authors: bool, options: str) -> None:
    wanted, last = {name.lower(): name for name in names}, datetime.combine(until, time.max, UTC).timestamp()
    fields = {"text": pa.string(), "community": pa.string(), "time": pa.timestamp("s", "UTC")}
    schema = pa.schema(fields | ({"author": pa.string()} if authors else {}))
    lines, kept = (Counter(dict.fromkeys(["read", "damaged", "removed", "too late", "kept"], 0)), Counter[str]())
    rows: list[tuple] = []
    with atomic(part) as draft, pq.ParquetWriter(draft, schema, compression="zstd") as writer:

        def flush() -> None:
            if rows:
                writer.write_table(pa.table(list(zip(*rows, strict=True))[: len(schema)], schema=schema))
                kept.update(row[1] for row in rows)
                rows.clear()

        for block in _blocks(dump, lines):
            comments = _decode(block, lines)
            if comments and comments[0].selftext != NULL:
                raise InputError(
                    f"{dump} holds submissions, and RAL-E is made of comments. Their dumps start with RC_."
                )
            for comment in [c for c in comments if c.subreddit and c.subreddit.lower() in wanted]:
                try:
                    text, when = unescape(_text(comment.body)), int(float(_value(comment.created_utc)))
                    author = _value(comment.author) and _text(comment.author) if authors else None
                except UNREADABLE:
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
        summary = {
            "recipe": options,
            "bytes": dump.stat().st_size,
            "lines": lines,
            "communities": kept,
            "unescaped": True,
        }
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
    except UNREADABLE:
        each = [_decode_line(line) for line in block.split(b"\n") if line.strip()]
        comments = [comment for comment in each if comment is not None]
        lines.update(dict.fromkeys(["read", "damaged"], len(each) - len(comments)))
    lines["read"] += len(comments)
    return comments


def _decode_line(line: bytes) -> Comment | None:
    try:
        return DECODER.decode(line)
    except UNREADABLE:
        try:  # msgspec refuses half an emoji, which old comments hold and json accepts
            return DECODER.decode(json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace"))
        except UNREADABLE:
            return None


def _value(raw: msgspec.Raw) -> Any:
    return msgspec.json.decode(raw)


def _text(raw: msgspec.Raw) -> str:
    return msgspec.json.decode(raw, type=str)
