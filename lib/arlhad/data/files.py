"""A user's table, read in chunks and as text: nothing becomes a number or a missing value on the way.

Each chunk is a DataFrame whose index is the line (or row) of the file, for error messages.
"""

import codecs
import csv
import gzip
import itertools
import json
import re
import statistics
import sys
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

from arlhad.config import Parameters
from arlhad.errors import InputError, unknown
from arlhad.io.storage import locate, not_found, shown

CHUNK, CHUNK_CHARACTERS = 8192, 2**23
MAX_CELL = 32_000_000
TEXT_NAMES = ("text", "tweet", "comment", "commenttext", "tweettext", "post", "sentence", "body", "content", "message")
SEPARATORS = ",\t;|"
EXCEL = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
TABLES = (".csv", ".tsv", ".tab", ".txt", ".jsonl", ".ndjson", ".json", ".parquet", *EXCEL)
Row = tuple[int, list[str]]


def plain(name: object) -> str:
    """A header as people mean it: `Comment Text` is `comment_text`."""
    return re.sub(r"[\s_\ufeff\u200b-]+", "", str(name).casefold())


def kind_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def as_text(column: pd.Series) -> pd.Series:
    """Any column as text, with "" for a missing value."""
    if isinstance(column.dtype, pd.StringDtype):
        return column.fillna("")
    return pd.Series([_cell(value) for value in column.tolist()], index=column.index, dtype="str")


@contextmanager
def open_text(path: Path, encoding: str, newline: str | None = None) -> Iterator[TextIO]:
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Common ones are utf-8, cp1252 and utf-16.") from None
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=codec, newline=newline) as file:
            yield file
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Set the parameter encoding to what it is, such as cp1252 or utf-16."
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is cut off or damaged: {error}.") from None


def read_chunks(path: Path, options: Parameters, lines_are_texts: bool = False) -> Iterator[pd.DataFrame]:
    """The file's rows, less blank ones and any title above the header.

    With `lines_are_texts`, a `.txt` file holds a text on each line, unless it is plainly a table.
    """
    path, kind = locate(path), kind_of(path)
    if not path.exists() or path.is_dir():
        raise not_found("file", path)
    if kind == ".parquet":
        chunks = _parquet(path)
    elif kind in EXCEL:
        chunks = _excel(path, options)
    elif kind in (".jsonl", ".ndjson", ".json"):
        chunks = _json(path, options.encoding)
    else:
        chunks = _delimited(path, options, kind == ".txt" and lines_are_texts and not options.text_column)
    if (first := next(chunks, None)) is None:
        raise InputError(f"{path} is empty: it has no rows of data.")
    yield first
    yield from chunks


def _delimited(path: Path, options: Parameters, may_be_lines: bool) -> Iterator[pd.DataFrame]:
    csv.field_size_limit(MAX_CELL)
    quoting: Any = csv.QUOTE_MINIMAL if options.quoted else csv.QUOTE_NONE
    with open_text(path, options.encoding, newline="") as file:
        head = list(itertools.islice(file, 60))
        separators = "\t" + SEPARATORS if kind_of(path) in (".tsv", ".tab", ".txt") else SEPARATORS
        # Each line alone, so that a quote in a title cannot swallow the header.
        samples = {s: [next(csv.reader([line[:10_000]], delimiter=s), []) for line in head] for s in separators}
        headers = {s: _header_row(rows, options.text_column) for s, rows in samples.items()}
        separator = max(headers, key=lambda s: headers[s][0])
        (names, _), start = headers[separator]
        if may_be_lines and names < 2 and not (head[1:] and all("\t" in line for line in head[:2])):
            numbered = enumerate(itertools.chain(head, file), 1)
            yield from _chunked(((number, [line.rstrip("\r\n")]) for number, line in numbered), ["text"])
            return
        spaced, lines = bool(head) and f"{separator} " in head[start], itertools.chain(head[start:], file)
        reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=spaced, strict=True)

        def rows() -> Iterator[Row]:
            line = start + 1
            try:
                for cells in reader:
                    yield line, cells
                    line = start + reader.line_num + 1
            except csv.Error as error:
                if "field limit" not in str(error):
                    raise _stray_quote(path, line) from None
                raise InputError(
                    f"{path}, line {line}: a cell is over {MAX_CELL:,} characters, or a quote is never closed."
                ) from None

        for chunk in _frames(path, rows(), "line"):
            _refuse_swallowed_rows(path, chunk, separator)
            yield chunk


def _header_row(rows: list[list[str]], text: str | None) -> tuple[tuple[int, int], int]:
    """How sure a header is, and where: the first row that names two columns, or else the first full one.

    One usual name is no evidence further down, where it may be a value such as "comment".
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    known = {*TEXT_NAMES, "id", "label", "labels", "class", "split", "score", plain(text or "text")}
    names = [len(known.intersection(map(plain, row))) for row in rows]
    width, times = (Counter(n for n in filled if n > 1).most_common(1) or [(1, 0)])[0]
    for i, row in enumerate(rows):
        cells = set(map(plain, row))
        if (names[i] > 1 and not cells <= set(TEXT_NAMES)) or (text and plain(text) in cells and filled[i] > 1):
            return (2, filled[i]), i
        if names[i] and filled[i] >= width > 1:
            break
    first = next(
        (i for i, n in enumerate(filled) if n > 1 and (names[i] or n + (not rows[i][0].strip()) >= width)), None
    )
    # A lone "Comments" above a table is its title, and above lone texts their header.
    lone = next((i for i, n in enumerate(filled[:first]) if n == names[i] == 1), None)
    if lone is not None and (first is None or not names[first] or statistics.median(filter(None, filled[lone:])) <= 1):
        return (1, 1), lone
    first = next((i for i, n in enumerate(filled) if n), 0) if first is None else first
    return (1, filled[first]) if any(names[first : first + 1]) else (0, times), first


def _frames(path: Path, rows: Iterator[Row], unit: str) -> Iterator[pd.DataFrame]:
    first, cells = next(rows, (0, []))
    header = [name.strip() for name in cells]
    if first > 1:
        print(f"{shown(path)}: the header is {unit} {first}, and what stands above it is skipped.", file=sys.stderr)
    while header and not header[-1]:
        header.pop()
    header = [name or f"column {i + 1}" for i, name in enumerate(header)]
    if twice := [name for name, count in Counter(header).items() if count > 1]:
        raise InputError(f"{path} has two columns called {twice[0]!r}. Rename one.")
    width = len(header)

    def filled() -> Iterator[Row]:
        for line, cells in rows:
            cells = cells or [""]
            if width > 1 and not any(map(str.strip, cells)):
                continue
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise InputError(
                    f"{path}, {unit} {line}: the header has {width} cells, and this has {len(cells)}. "
                    "A text that holds the separator or a line break needs quotes around it."
                )
            yield line, cells[:width]

    return _chunked(filled() if header else iter(()), header)


def _chunked(rows: Iterator[Row], header: list[str]) -> Iterator[pd.DataFrame]:
    while True:
        batch, size = list[Row](), 0
        while len(batch) < CHUNK and size < CHUNK_CHARACTERS and (row := next(rows, None)):
            batch.append(row)
            size += sum(map(len, row[1]))
        if not batch:
            return
        lines, cells = zip(*batch, strict=True)
        yield pd.DataFrame(list(cells), index=list(lines), columns=header, dtype="str")


def _refuse_swallowed_rows(path: Path, chunk: pd.DataFrame, separator: str) -> None:
    """Two stray quotes make one valid cell of the rows between them.

    Such a cell starts with the end of a row and ends with the start of one, and shows their labels.
    """
    for at, name in enumerate(chunk.columns):
        others = [other for other in chunk.columns[at + 1 :]] + list(chunk.columns[:at])
        after, values = len(chunk.columns) - at - 1, None
        for line, cell in chunk[name][chunk[name].str.contains("[\r\n]")].items():
            pieces = re.split(r"[\r\n]+", cell)
            found = pieces[0].rsplit(separator, after)[1:] + pieces[-1].split(separator, at)[:-1]
            if others and len(found) == len(others):
                values = values or [set(chunk[other].tolist()) - {""} for other in others]
                if any(value in column for value, column in zip(found, values, strict=True)):
                    raise _stray_quote(path, line)


def _stray_quote(path: Path, line: object) -> InputError:
    return InputError(
        f'{path}, line {line}: a stray quote. Put quotes around a text that holds one, and double its own (""). '
        "If this file never quotes its cells, set the parameter quoted to false."
    )


def _json(path: Path, encoding: str) -> Iterator[pd.DataFrame]:
    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        with open_text(path, encoding) as file:
            whole = file.read(4096).lstrip().startswith("[")
            file.seek(0)
            documents: Iterable[tuple[int, str]] = [(1, file.read())] if whole else enumerate(file, 1)
            for line, document in documents:
                try:
                    parsed = json.loads(document) if document.strip() else {}
                except json.JSONDecodeError as error:
                    at = error.lineno if whole else line
                    raise InputError(f"{path}, line {at}: not valid JSON ({error.msg}).") from None
                for number, row in enumerate(parsed, 1) if whole else [(line, parsed)]:
                    if not isinstance(row, dict):
                        raise InputError(f"{path}, line {number}: expected an object with a text in it.")
                    if row:
                        yield number, row

    header = list(dict.fromkeys(key for _, row in objects() for key in row))  # a late row may bring a new key
    return _chunked(((line, [_cell(row.get(key)) for key in header]) for line, row in objects()), header)


def _parquet(path: Path) -> Iterator[pd.DataFrame]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        start = 1
        for batch in pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False).iter_batches(CHUNK):
            yield from_arrow(batch).set_axis(range(start, start + len(batch)))
            start += len(batch)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file: {error}") from None


def from_arrow(table: Any) -> pd.DataFrame:
    """Arrow's own types are kept, so whole numbers with a gap among them do not become floats."""
    import pyarrow as pa

    def dtype(kind: Any) -> Any:
        return None if pa.types.is_string(kind) or pa.types.is_large_string(kind) else pd.ArrowDtype(kind)

    return table.to_pandas(types_mapper=dtype, ignore_metadata=True)


def _excel(path: Path, options: Parameters) -> Iterator[pd.DataFrame]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_path(str(path))
        names = [name for name in book.sheet_names if plain(options.sheet or name) == plain(name)]
        raw = {n: book.get_sheet_by_name(n, load_merged_cells=False).to_python(skip_empty_area=False) for n in names}
    except CalamineError as error:
        raise InputError(f"{path} is not a readable workbook: {error}.") from None
    if not names:
        raise unknown("sheet", str(options.sheet), book.sheet_names)
    sheets = {name: [list(map(_cell, row)) for row in rows] for name, rows in raw.items() if rows}
    headers = {name: _header_row(rows[:60], options.text_column) for name, rows in sheets.items()}
    widths = [len(rows[0]) for name, rows in sheets.items() if headers[name][0][0]]
    tables = [name for name, rows in sheets.items() if not widths or len(rows[0]) in widths]  # the rest are notes
    if len(tables) > 1:
        raise InputError(f"{path} has rows on several sheets ({', '.join(tables)}). Set sheet to one of them.")
    for name, rows in sheets.items():
        if name in tables:
            yield from _frames(path, itertools.islice(enumerate(rows, 1), headers[name][1], None), "row")
        else:
            print(
                f"{shown(path)}: the sheet {name!r} has no known header, so its {len(rows):,} rows are skipped.",
                file=sys.stderr,
            )


def _cell(value: Any) -> str:
    if isinstance(value, str):  # JSON can hold half an emoji, which UTF-8 cannot
        return value if value.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", value)
    if isinstance(value, list | dict):
        return _cell(json.dumps(value, ensure_ascii=False, default=str))
    if isinstance(value, float) and value.is_integer():
        # Past 15 digits a float has lost some, and the exponent lets `own.py` see that.
        return str(int(value)) if abs(value) < 1e15 else f"{value:.15e}"
    return "" if pd.isna(value) is True else str(value)
