"""Unlabelled texts for retraining, streamed, so that a corpus may be larger than memory."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from arlhad import hub
from arlhad.config import RetrainSettings
from arlhad.data import columns
from arlhad.data.cleaning import MAX_CHARACTERS
from arlhad.data.corpora import source_digest
from arlhad.data.files import CHUNK, TABLES, as_text, kind_of, read_chunks
from arlhad.data.own import hub_dataset, is_saved_dataset
from arlhad.data.published import UNLABELLED
from arlhad.errors import InputError
from arlhad.io.storage import locate


def stream_texts(settings: RetrainSettings) -> Iterator[list[str]]:
    """The texts that are not blank, a few thousand at a time."""
    column = settings.text_column
    for table in _tables(settings):
        column = columns.text_column(table, column, settings.texts)
        yield [text[:MAX_CHARACTERS] for text in as_text(table[column]).tolist() if text.strip()]


def community_sizes(settings: RetrainSettings) -> Counter[str]:
    """The texts from each community, by its name in lower case. Empty if the source names none."""
    sizes = Counter[str]()
    for table in _tables(settings):
        if "community" not in table:
            break
        sizes.update(as_text(table["community"]).str.lower().value_counts().to_dict())
    return sizes


def texts_digest(settings: RetrainSettings) -> list[str | bool | None]:
    source = settings.texts
    contents = source if source in UNLABELLED else source_digest(source) or hub.dataset_revision(source)[0]
    return [contents, settings.text_column, settings.encoding, settings.quoted, settings.sheet]


def check_texts(settings: RetrainSettings, offline_later: bool = False) -> None:
    """Reads the first texts, or finds the dumps that they will come from."""
    if settings.dumps:
        from arlhad.data.reddit_dumps import find_dumps, read_communities

        find_dumps(settings.dumps)
        read_communities(settings.communities)
    elif offline_later and settings.texts not in UNLABELLED and not locate(settings.texts).exists():
        hub_dataset(settings.texts, UNLABELLED)
    else:
        next(stream_texts(settings), None)


def _tables(settings: RetrainSettings) -> Iterator[pd.DataFrame]:
    source, path = settings.texts, locate(settings.texts)
    if source in UNLABELLED:
        yield UNLABELLED[source]()
    elif path.is_file():
        yield from read_chunks(path, settings, lines_are_texts=True)
    elif path.is_dir() and not is_saved_dataset(path):
        files = [file for file in sorted(path.iterdir()) if kind_of(file) in TABLES and file.name[0] != "."]
        if (path / "counts.csv").exists():
            from arlhad.data.reddit_dumps import read_built

            yield from read_built(path)
            return
        if not files:
            raise InputError(f"{path} holds no file of texts ({', '.join(TABLES)}).")
        for file in files:
            yield from read_chunks(file, settings, lines_are_texts=True)
    else:
        import datasets

        dataset = datasets.load_from_disk(path) if path.is_dir() else hub_dataset(source, UNLABELLED, streaming=True)
        if isinstance(dataset, dict):
            if "train" not in dataset:
                raise InputError(f"{source} has no train split, only {', '.join(dataset)}.")
            dataset = dataset["train"]
        yield from map(pd.DataFrame, dataset.iter(CHUNK))
