"""`load_corpus`: any source, cleaned and split, as one kind of table."""

import hashlib
from pathlib import Path
from typing import Any

import pandas as pd

from arlhad import fingerprint
from arlhad.config import Settings
from arlhad.data import splits
from arlhad.data.cleaning import clean
from arlhad.data.downloads import data_dir
from arlhad.data.published import CORPORA
from arlhad.errors import InputError
from arlhad.storage import atomic, cache_dir, digest, file_digest

OWN_DATA = ("text_column", "label_column", "positive", "negative", "ignore", "id_column", "split_column")
READING = (*OWN_DATA, "split_by", "group_column", "encoding", "quoted", "cleaning", "folds", "fold")


def load_corpus(source: Any, *, for_training: bool = True, **options: Any) -> pd.DataFrame:
    """A table of `id`, `text`, `label` (0 or 1) and `split` (train, validation or test).

    `source` is a corpus's name, a file, a folder of splits, a DataFrame, or a Hugging Face dataset or its
    name. `options` are the data parameters of `docs/parameters.md`, such as `text_column`, `label_column`
    and `positive`. `attrs` holds the name, the cleaning, the dropped rows by reason, and notes.

    Without `for_training`, a source with no split of its own is all test.
    """
    settings = Settings.check(options)
    if isinstance(source, str) and source.lower() in CORPORA:
        if given := [name for name in (*OWN_DATA, "split_by", "group_column") if getattr(settings, name)]:
            raise InputError(f"{given[0]} is for your own data: the corpus {source!r} has its own.")
        corpus = _published(source.lower(), settings.cleaning)
        if settings.folds:
            corpus = _split(corpus.drop(columns="split"), settings)
    else:
        from arlhad.data.own import read_own

        corpus = _cleaned(read_own(source, settings), settings.cleaning or "none")
        print(corpus.attrs["notes"].pop(0))  # the columns and labels that were taken
        if corpus.empty:
            raise InputError(
                f"{corpus.attrs['source']} has no usable row. Dropped: {corpus.attrs['dropped']}."
            )
        if for_training:
            corpus = _split(corpus, settings)
            require_both_classes(corpus)
        elif "split" not in corpus:
            corpus = corpus.assign(split="test")
    if settings.folds:
        corpus.attrs |= {"folds": settings.folds, "fold": settings.fold}
    front = ["id", "text", "label", "split"]
    return corpus[front + [c for c in ("group", "functionality") if c in corpus]].reset_index(drop=True)


def corpus_of(settings: Settings, source: Any = None) -> pd.DataFrame:
    """The corpus that a run's parameters name, or `source` read with those parameters."""
    options = {name: getattr(settings, name) for name in READING}
    return load_corpus(settings.dataset if source is None else source, **options)


def describe(corpus: pd.DataFrame) -> pd.DataFrame:
    """Prints what was chosen and dropped in loading, and returns the texts of each split and class."""
    for sentence in corpus.attrs.get("notes", []):
        print(sentence)
    for reason, count in corpus.attrs.get("dropped", {}).items():
        print(f"Dropped {count:,}: {reason}.")
    return split_sizes(corpus)


def split_sizes(corpus: pd.DataFrame) -> pd.DataFrame:
    table = corpus.groupby("split")["label"].agg(texts="size", positive="sum")
    return table.loc[[split for split in splits.SPLITS if split in table.index]]


def corpus_parameters(corpus: pd.DataFrame) -> dict[str, Any]:
    """The parameters of a run that its corpus has settled."""
    given = {"name": "data", "cleaning": "none", "folds": None, "fold": 0} | corpus.attrs
    return {"dataset": given["name"]} | {name: given[name] for name in ("cleaning", "folds", "fold")}


def checksum(corpus: pd.DataFrame, *columns: str) -> str:
    total = hashlib.sha256()
    for column in columns:
        total.update("\x1f".join(map(str, corpus[column].tolist())).encode(errors="surrogatepass") + b"\x1e")
    return total.hexdigest()[:16]


def source_digest(source: str) -> str | None:
    """Changes whenever a named corpus's or a path's contents do, at little cost. None for anything else."""
    if source.lower() in CORPORA:
        files = [data_dir() / name for name in CORPORA[source.lower()].optional]
        return digest([source.lower(), [file_digest(file) for file in files if file.exists()]])
    path = Path(source).expanduser()
    if path.is_dir():
        return digest({f.name: file_digest(f) for f in path.iterdir() if f.is_file() and f.name[0] != "."})
    return file_digest(path) if path.is_file() else None


def require_both_classes(corpus: pd.DataFrame) -> None:
    name = corpus.attrs.get("source", "The corpus")
    if not corpus["label"].isin([0, 1]).all() or not corpus["split"].isin(splits.SPLITS).all():
        raise InputError(f"{name}: each label must be 0 or 1, and each split one of {splits.SPLITS}.")
    if (corpus["split"] == "test").all():
        raise InputError(f"{name} is for testing only: it has no training rows. Name it in evaluate_on.")
    counts = corpus.groupby(["split", "label"]).size()
    for split in splits.SPLITS:
        for label, kind in enumerate(["negative", "positive"]):
            if (split, label) not in counts:
                raise InputError(
                    f"{name} has too few rows: its {split} split would hold no {kind} text "
                    f"({(corpus['label'] == label).sum()} of its {len(corpus)} usable rows are {kind}). "
                    "Each class needs at least 10 texts, and with split_by, at least 10 groups."
                )


def _published(name: str, cleaning: str | None) -> pd.DataFrame:
    """A published corpus. Its split follows from its own cleaning, whichever is then applied."""
    entry = CORPORA[name]
    key = digest([source_digest(name), cleaning, fingerprint.of_library("data/*.py")])
    cached = cache_dir("corpora") / f"{name}-{key}.parquet"
    if not cached.exists():
        raw = entry.read().reset_index(drop=True)
        corpus = _cleaned(splits.drop(raw, raw["label"].isna(), "neither hateful nor not"), entry.cleaning)
        if "split" in corpus:
            corpus = splits.separate(corpus)
            if "train" in set(corpus["split"]) and "validation" not in set(corpus["split"]):
                strata = corpus.assign(label=corpus.get("stratum", corpus["label"]))
                corpus["split"] = splits.hold_out(strata, splits.text_keys(corpus["text"]), "validation", 10)[
                    "split"
                ]
        else:
            corpus = splits.ramponi_split(splits.deduplicate(corpus, corpus["text"]))
        if cleaning not in (None, entry.cleaning):
            corpus = _cleaned(corpus.assign(text=raw["text"]), str(cleaning))
        corpus.attrs |= {"name": name, "source": name, "words": entry.words, "rows_read": len(raw)}
        with atomic(cached) as draft:
            corpus.astype({"label": "int64"}).to_parquet(draft, index=False)
    return pd.read_parquet(cached)


def _cleaned(corpus: pd.DataFrame, cleaning: str) -> pd.DataFrame:
    corpus = corpus.assign(text=pd.array(clean(corpus["text"].tolist(), cleaning), dtype="str"))
    corpus.attrs["cleaning"] = cleaning
    return splits.drop(corpus, corpus["text"].str.strip() == "", "empty text")


def _split(corpus: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Keeps the splits that are given, and cuts those that are not from the training rows."""
    if settings.folds and "split" in corpus:
        splits.note(corpus, "The given splits are pooled, since folds is set.")
    keys = splits.text_keys(corpus["text"])
    if "split" in corpus and not settings.folds:
        corpus = splits.separate(corpus)
    else:
        corpus = splits.deduplicate(corpus, keys).assign(split="train")
    groups = keys
    if "together" in corpus:
        groups = splits.linked(corpus["together"], keys[corpus.index])
        if shared := int((corpus["split"].groupby(corpus["together"]).nunique() > 1).sum()):
            splits.note(corpus, f"{shared} values of {settings.split_by} occur in more than one given split.")
    present = set(corpus["split"])
    if "train" in present and "test" not in present:
        corpus = splits.hold_out(corpus, groups, "test", settings.folds or 10, settings.fold)
    if "train" in set(corpus["split"]) and "validation" not in present:
        corpus = splits.hold_out(corpus, groups, "validation", 10 if "test" in present else 9)
    return corpus
