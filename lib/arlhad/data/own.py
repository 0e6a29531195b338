"""The user's own labelled data: a file, a folder of splits, a DataFrame or a Hugging Face dataset."""

import gzip
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from arlhad import hub
from arlhad.config import Settings
from arlhad.data import columns, splits
from arlhad.data.files import TABLES, as_text, from_arrow, kind_of, open_text, plain, read_chunks
from arlhad.data.published import CORPORA, corpus_name, own_name
from arlhad.errors import InputError, unknown
from arlhad.io.storage import locate, not_found, shown

MAX_BYTES = 4 * 2**30
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev", "development"), "validation"
)
PLACE, PART = "\0place", "\0part"  # columns of ours, under names that no header has


def read_own(source: Any, settings: Settings) -> pd.DataFrame:
    """`id`, `text` and `label`, with `split`, `group` `together` (`split_by`) and `keep_columns` where they apply."""
    name, where, parts = _parts(source, settings)
    first = parts[0][2]
    for _, origin, table in parts[1:]:  # the files of a folder may spell one header differently
        same = {plain(column): column for column in first}
        table.columns = pd.Index([same.get(plain(column), column) for column in table])
        if lacking := [column for column in first if column not in table]:
            raise InputError(f"{origin} has no column {lacking[0]!r}, which {parts[0][1]} has.")
    table = pd.concat(
        [
            t[first.columns].apply(as_text).assign(**{PLACE: f"{o} " + t.index.astype(str), PART: s})
            for s, o, t in parts
        ],
        ignore_index=True,
    )
    places, part = table.pop(PLACE), table.pop(PART)

    text = columns.text_column(table, settings.text_column, where)
    ids = columns.optional_column(table, settings.id_column, "id", where)
    split = columns.optional_column(table, settings.split_column, "split", where)
    extra = {
        ours: columns.find_column(table, theirs, where)
        for ours, theirs in (("group", settings.group_column), ("together", settings.split_by))
        if theirs
    }
    kept = {name: columns.find_column(table, name, where) for name in settings.keep_columns}
    taken = [text, ids, split, *extra.values(), *kept.values()]
    label = columns.label_column(table, settings.label_column, taken, where)
    labels, which = columns.binary_labels(table[label], places, settings, where)
    corpus = pd.DataFrame({"id": _ids(table, ids, places), "text": table[text], "label": labels})
    if "group" in extra:
        corpus["group"] = _one_spelling(table[extra["group"]])
    if "together" in extra:  # a row with no author shares a group with no other
        together = _exact(_one_spelling(table[extra["together"]]), places)
        corpus["together"] = together.mask(together == "", places)
    if split and (settings.split_column or not part.iloc[0]):
        corpus["split"] = _splits(table[split], places)
    elif part.iloc[0] and settings.split_column != "none":
        corpus["split"] = part
    corpus = corpus.assign(**{name: table[column] for name, column in kept.items() if name not in corpus})
    corpus.attrs = {"name": name, "source": where, "rows_read": len(table)}
    repeated = int(corpus["id"].duplicated().sum())
    print(f"Text: {text!r}. Label: {label!r}. {which}" + f" {repeated} rows repeat an id." * bool(repeated))
    corpus = splits.drop(corpus, table[label].str.strip() == "", "no label")
    return splits.drop(corpus, corpus["label"].isna(), "ignored label").astype({"label": "int64"})


def is_saved_dataset(folder: Path) -> bool:
    """Whether Hugging Face's `save_to_disk` wrote it."""
    return (folder / "dataset_dict.json").exists() or (folder / "state.json").exists()


def hub_dataset(name: str, known: Any, streaming: bool = False) -> Any:
    """The Hugging Face dataset `owner/name[@revision][:configuration]`."""
    if kind_of(Path(name)) in TABLES or not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?(@[\w./-]+)?(:[\w.-]+)?", name):
        raise not_found("file or folder", name)
    if "/" not in name:
        raise InputError(f"{unknown('dataset', name, known)} Or give a file, a folder or a Hub dataset's owner/name.")
    import datasets

    (repo, _, revision), configuration = name.partition(":")[0].partition("@"), name.partition(":")[2]
    offline, datasets.config.HF_HUB_OFFLINE = datasets.config.HF_HUB_OFFLINE, not hub.dataset_revision(name)[1]
    # Offline there is nothing to stream from, and `arlhad fetch` has put the dataset on disk.
    options = {"revision": revision or None, "streaming": streaming and not datasets.config.HF_HUB_OFFLINE}
    try:
        try:  # in a CSV, the texts "null" and "NA" would be missing values
            return datasets.load_dataset(repo, configuration or None, keep_default_na=False, na_values=[""], **options)
        except ValueError, TypeError:  # it is no CSV
            return datasets.load_dataset(repo, configuration or None, **options)
    except Exception as error:
        raise hub.refusal(f"{name} is no file or folder", error) from None
    finally:
        datasets.config.HF_HUB_OFFLINE = offline


def _parts(source: Any, settings: Settings) -> tuple[str, str, list[tuple[str, str, pd.DataFrame]]]:
    """A name for runs, a name for errors, and for each table its split ("" if none), its origin and its rows."""
    if isinstance(source, pd.DataFrame):
        if source.empty or source.columns.has_duplicates:
            raise InputError("The DataFrame is empty, or has two columns of one name.")
        table = source.rename(columns=str).set_axis(range(1, len(source) + 1))
        return (own_name(source.attrs.get("name", "data")), "The DataFrame", [("", "The DataFrame, row", table)])
    if not isinstance(source, str | Path):
        if not type(source).__module__.startswith("datasets."):
            raise InputError(f"A corpus cannot be read from a {type(source).__name__}. Pass a path or a DataFrame.")
        return "dataset", "The dataset", _dataset_parts(source, "The dataset")
    path, where, name = locate(source), str(source), corpus_name(source)
    if not path.exists():
        return name, where, _dataset_parts(hub_dataset(Path(source).as_posix(), CORPORA), where)
    if is_saved_dataset(path):
        import datasets

        return name, where, _dataset_parts(datasets.load_from_disk(path), where)
    files = _split_files(path) if path.is_dir() else [("", path)]
    if sum(_unpacked_size(file) for _, file in files) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 30} GiB, and a labelled corpus is held in memory. Sample it.")
    return name, where, [(split, f"{shown(file)}, line", _read(file, settings)) for split, file in files]


def _unpacked_size(file: Path) -> int:
    if file.suffix.lower() != ".gz" or file.stat().st_size * 1100 < MAX_BYTES:  # gzip packs 1,032 to 1 at most
        return file.stat().st_size
    with open_text(file, "utf-8"), gzip.open(file) as packed:
        return packed.seek(MAX_BYTES + 1)


def _read(file: Path, settings: Settings) -> pd.DataFrame:
    table = pd.concat(read_chunks(file, settings))
    if kind_of(file) != ".parquet":
        return table
    import pyarrow.parquet as pq

    features = json.loads((pq.read_schema(file).metadata or {}).get(b"huggingface", "{}")).get("info", {})
    return _with_class_names(table, features.get("features") or {})


def _with_class_names(table: pd.DataFrame, features: dict[str, Any]) -> pd.DataFrame:
    """A ClassLabel's numbers are only an order, and -1 is no label."""
    named = {column: kind["names"] for column, kind in features.items() if column in table and "names" in kind}
    return table.assign(**{column: table[column].map(dict(enumerate(names))) for column, names in named.items()})


def _split_files(folder: Path) -> list[tuple[str, Path]]:
    found = []
    for file in sorted(folder.iterdir()):
        named = {SPLIT_NAMES[word] for word in re.findall("[a-z]+", file.name.lower()) if word in SPLIT_NAMES}
        if kind_of(file) in TABLES and named and not file.name.startswith((".", "~")):
            if len(named) > 1:
                raise InputError(f"The name of {file} holds two splits. Rename it.")
            found.append((named.pop(), file))
    if not found:
        raise InputError(f"{folder} holds no file named for a split, such as train.csv, dev.csv and test.csv.")
    return sorted(found, key=lambda pair: splits.SPLITS.index(pair[0]))


def _dataset_parts(dataset: Any, where: str) -> list[tuple[str, str, pd.DataFrame]]:
    parts = []
    given = dataset if isinstance(dataset, dict) else {"": dataset}
    for split, rows in given.items():
        if len(given) > 1 and plain(split) not in SPLIT_NAMES:
            print(f"{where}: the split {split!r} is skipped, since it is not train, validation or test.")
            continue
        table = pd.concat(map(from_arrow, rows.with_format("arrow").iter(8192)))  # it may be a stream
        table = _with_class_names(
            table.set_axis(range(1, len(table) + 1)), rows.features.to_dict() if rows.features else {}
        )
        parts.append((SPLIT_NAMES[plain(split)] if len(given) > 1 else "", f"{where}, {split} row", table))
    if not parts:
        raise InputError(f"{where} has no split called train, validation or test. Pass one split of it.")
    return parts


def _ids(table: pd.DataFrame, column: str | None, places: pd.Series) -> pd.Series:
    numbers = pd.Series(range(1, len(table) + 1)).astype("str")
    if column is None:
        return numbers
    ids = _exact(table[column].str.strip(), places)
    return ids.mask(ids == "", "row-" + numbers)


def _exact(ids: pd.Series, places: pd.Series) -> pd.Series:
    if (rounded := ids.str.fullmatch(r"\d[.,]\d+[eE]\+\d\d")).any():
        raise InputError(
            f"{places[rounded].iloc[0]}: the id {ids[rounded].iloc[0]} was stored as a number and has lost its "
            "last digits. Save the ids as text, or set id_column to none."
        )
    return ids


def _one_spelling(values: pd.Series) -> pd.Series:
    values = values.str.strip()
    return values.groupby(values.str.casefold()).transform("first")


def _splits(values: pd.Series, places: pd.Series) -> pd.Series:
    named = values.map({value: SPLIT_NAMES.get(plain(value)) for value in values.unique()})
    if (bad := named.isna()).any():
        raise InputError(
            f"{places[bad].iloc[0]}: the split {values[bad].iloc[0][:40]!r} is not train, validation (or dev) or test. "
            "To ignore that column, set split_column to none."
        )
    return named
