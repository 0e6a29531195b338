"""`load_corpus`: any source, cleaned and split, as one kind of table."""

import hashlib
from pathlib import Path
from typing import Any

import pandas as pd

from arlhad.config import OWN_DATA, READING, Settings, sources
from arlhad.data import splits
from arlhad.data.cleaning import clean
from arlhad.data.downloads import data_dir
from arlhad.data.own import read_own
from arlhad.data.pool import pool, without_suites
from arlhad.data.published import CORPORA
from arlhad.errors import InputError
from arlhad.io.storage import atomic, cache_dir, digest, file_digest, locate, sha256


def load_corpus(source: Any, *, for_training: bool = True, **options: Any) -> pd.DataFrame:
    """A table of `id`, `text`, `label` (0 or 1) and `split` (train, validation or test).

    `source` is a corpus's name, a file, a folder of splits, a DataFrame, or a Hugging Face dataset or its
    name. A list of these is pooled. `options` are the data parameters of `docs/parameters.md`, such as `text_column`
    and `positive`. `attrs` holds the name, the cleaning, and the dropped rows by reason, which are printed too.

    Without `for_training`, a source with no split of its own is all test.
    """
    settings = Settings.check(options)
    if isinstance(source := sources(source), list):
        corpus = _pooled(source, options | {"cleaning": settings.cleaning or "emoji"}, for_training)
    elif _is_published(source):
        if given := [name for name in OWN_DATA if getattr(settings, name)]:
            raise InputError(f"{given[0]} is for your own data: the corpus {source!r} has its own.")
        corpus = _published(source.lower(), settings.cleaning)
        if settings.folds:
            keys = splits.text_keys(corpus["text"], exact=True)
            corpus = _cut(splits.deduplicate(corpus, keys).assign(split="train"), keys, settings)
    else:
        corpus = _own(source, settings, for_training)
    if dropped := "; ".join(f"{count:,} for {reason}" for reason, count in corpus.attrs["dropped"].items()):
        name, read = corpus.attrs["name"], corpus.attrs["rows_read"]
        print(f"{name}: {len(corpus):,} of {read:,} rows are kept. Dropped: {dropped}.")
    if settings.folds:
        corpus.attrs |= {"folds": settings.folds, "fold": settings.fold}
    front = ["id", "text", "label", "split"]
    return corpus[front + list(corpus.columns.drop([*front, "stratum", "together"], errors="ignore"))].reset_index(
        drop=True
    )


def corpus_of(settings: Settings, source: Any = None) -> pd.DataFrame:
    """The corpus that a run's parameters name, or `source` read with those parameters."""
    options = {name: getattr(settings, name) for name in READING}
    return load_corpus(settings.dataset if source is None else source, **options)


def describe(corpus: pd.DataFrame) -> pd.DataFrame:
    """The texts of each split, and the positive ones among them."""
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
    path = locate(source)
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


def _is_published(source: Any) -> bool:
    return isinstance(source, str) and source.lower() in CORPORA


def _pooled(given: list[Any], options: dict[str, Any], for_training: bool) -> pd.DataFrame:
    """The options for a user's own data are for each such corpus of the pool, and for no other."""
    shared = options if all(map(_is_published, given)) else {k: v for k, v in options.items() if k not in OWN_DATA}
    parts = [load_corpus(s, for_training=for_training, **(shared if _is_published(s) else options)) for s in given]
    for part in parts if for_training else ():
        require_both_classes(part)
    return pool(parts)


def _published(name: str, cleaning: str | None) -> pd.DataFrame:
    """A published corpus. Its split follows from its own cleaning, whichever is then applied."""
    entry = CORPORA[name]
    key = digest([source_digest(name), cleaning, [sha256(file) for file in sorted(Path(__file__).parent.glob("*.*"))]])
    cached = cache_dir("corpora") / f"{name}-{key}.parquet"
    if not cached.exists():
        raw = entry.read().reset_index(drop=True)
        corpus = _cleaned(splits.drop(raw, raw["label"].isna(), "neither hateful nor not"), entry.cleaning)
        if "split" in corpus:
            keys = splits.text_keys(corpus["text"], exact=True)
            corpus = splits.separate(corpus, keys)
            if "train" in set(corpus["split"]) and "validation" not in set(corpus["split"]):
                strata = corpus.assign(label=corpus.get("stratum", corpus["label"]))
                corpus["split"] = splits.hold_out(strata, keys, "validation", 10)["split"]
        else:
            corpus = splits.ramponi_split(splits.deduplicate(corpus, corpus["text"]))
        if entry.holds_suite_cases:
            corpus = without_suites(corpus)
        if cleaning not in (None, entry.cleaning):
            corpus = _cleaned(corpus.assign(text=raw["text"].str.replace("[linebreak]", "\n")), str(cleaning))
        corpus.attrs |= {"name": name, "source": name, "words": entry.words, "rows_read": len(raw)}
        with atomic(cached) as draft:
            corpus.astype({"label": "int64"}).to_parquet(draft, index=False)
    return pd.read_parquet(cached)


def _cleaned(corpus: pd.DataFrame, cleaning: str) -> pd.DataFrame:
    corpus = corpus.assign(text=pd.array(clean(corpus["text"].tolist(), cleaning), dtype="str"))
    corpus.attrs["cleaning"] = cleaning
    return splits.drop(corpus, corpus["text"].str.strip() == "", "empty text")


def _own(source: Any, settings: Settings, for_training: bool) -> pd.DataFrame:
    corpus = _cleaned(read_own(source, settings), settings.cleaning or "emoji")
    if settings.folds and "split" in corpus:
        print("The given splits are pooled, since folds is set.")
    if settings.folds or "split" not in corpus:
        corpus["split"] = "train" if for_training or settings.folds else "test"
    groups = keys = splits.text_keys(corpus["text"])
    corpus = splits.separate(corpus, keys)
    corpus = splits.vote(corpus, keys[corpus.index])
    if corpus.empty:
        raise InputError(f"{corpus.attrs['source']} has no usable row. Dropped: {corpus.attrs['dropped']}.")
    if "together" in corpus:
        groups = corpus["together"]
        if shared := int((corpus["split"].groupby(corpus["together"]).nunique() > 1).sum()):
            print(f"{shared} values of {settings.split_by} occur in more than one given split.")
    if for_training or settings.folds:
        require_both_classes(corpus := _cut(corpus, groups, settings))
    return corpus


def _cut(corpus: pd.DataFrame, groups: pd.Series, settings: Settings) -> pd.DataFrame:
    """Cuts the splits that are not given from the training rows."""
    present = set(corpus["split"])
    if "train" in present and "test" not in present:
        corpus = splits.hold_out(corpus, groups, "test", settings.folds or 10, settings.fold)
    if "train" in set(corpus["split"]) and "validation" not in present:
        corpus = splits.hold_out(corpus, groups, "validation", 10 if "test" in present else 9)
    return corpus
