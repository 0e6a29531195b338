"""The rows of `scores.parquet`: for each held-out text its label, its groups and its score, and never the text."""

from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from arlhad.config import Settings
from arlhad.data.corpora import checksum, describe, load_corpus
from arlhad.data.groups import Groups
from arlhad.data.splits import text_keys
from arlhad.data.words import WordList
from arlhad.errors import InputError
from arlhad.runs.folder import APPENDED


def rows_to_score(
    corpus: pd.DataFrame, settings: Settings, groups: Groups, others: Iterable[pd.DataFrame] = (), seen: Any = ()
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The held-out rows of `corpus` and the test rows of `others`, and what a record says of them.

    `seen` holds the keys of the texts that the model has met, which are left out of the others.
    """
    name, held_out = str(settings.dataset), pd.concat([corpus[corpus["split"] == s] for s in ("validation", "test")])
    tables, checksums = [table_of(name, held_out, groups)], dict[str, str]()
    for other in others:
        if other.attrs["name"] in (name, *checksums):
            raise InputError(
                f"Two corpora of this run are called {other.attrs['name']}. Rename {other.attrs['source']}."
            )
        checksums[other.attrs["name"]] = rows_checksum(other)
        rows = unseen_test_rows(other, seen)
        if other.attrs.get("sets_threshold"):
            rows = pd.concat([other[other["split"] == "validation"], rows])
            checksums[other.attrs["name"]] += " with validation"
        tables.append(table_of(other.attrs["name"], rows, Groups(groups.words)))
    table = pd.concat(tables, ignore_index=True)
    sides = groups.words.checksum + ("" if groups.reference is None else checksum(corpus, "group"))
    data = {"checksum": checksum(corpus, "id", "text", "label")}  # without the split, so that folds share it
    data |= {"splits": describe(corpus).to_dict("index"), "dropped": corpus.attrs.get("dropped", {})}
    data |= {"sources": corpus.attrs["sources"]} if "sources" in corpus.attrs else {}
    return table, {
        "parameters": settings.model_dump(),
        "evaluation": {
            "groups": sides,
            "others": checksums,
            "threshold": settings.threshold,
            "rows": checksum(table, *table.columns.drop("corpus")),
        },
        "data": data | {"reference_group": groups.reference},
        "word_list": asdict(groups.words),
    }


def table_of(name: str, rows: pd.DataFrame, groups: Groups) -> pd.DataFrame:
    table = rows[["id", "split", "label"]].astype({"id": "str"}).assign(score=np.float32("nan"))
    table.insert(0, "corpus", name)
    table = pd.concat([table, groups.of(rows), rows.filter(["group", "functionality", "source", "text"])], axis=1)
    table.attrs = {}
    return table


def with_scores(table: pd.DataFrame, score: Callable[[list[str]], Any]) -> pd.DataFrame:
    """Scores the rows that have no score yet."""
    scores, lacking = table["score"].to_numpy(np.float32, copy=True), table["score"].isna().to_numpy()
    if lacking.any():
        scores[lacking] = score(table["text"][lacking].tolist())
    return table.assign(score=scores)


def other_corpora(corpus: pd.DataFrame, settings: Settings, words: WordList) -> list[pd.DataFrame]:
    """Those of `evaluate_on` and `threshold_on`, for a model of `corpus`, whose own splits are scored anyway."""
    cleaning = corpus.attrs.get("cleaning", "none")
    others = [
        appended(corpus, words) if source == APPENDED else load_corpus(source, cleaning=cleaning, for_training=False)
        for source in settings.evaluate_on
        if corpus.attrs.get("source") not in (source, source.lower()) and source != settings.threshold_on
    ]
    if settings.threshold_on:
        others.append(load_corpus(settings.threshold_on, cleaning=cleaning))
        others[-1].attrs["sets_threshold"] = True
    return others


def for_threshold(table: pd.DataFrame, parameters: dict[str, Any]) -> pd.DataFrame:
    """The rows that a target is met on. Another corpus has validation rows here only if `threshold_on` names it."""
    own = table["corpus"] == parameters["dataset"]
    return table[(table["split"] == "validation") & (own != bool(parameters.get("threshold_on")))]


def appended(corpus: pd.DataFrame, words: WordList, tries: int = 8) -> pd.DataFrame:
    """Each hateful test text `tries` times, with another identity word after it: an attempt at evasion.

    The words take turns, and `group` names the one used. A list that marks no identity words gives all of its own.
    """
    choice = [word for word in words.identity or words.entries if not word.startswith("##")]
    hateful = corpus.loc[(corpus["split"] == "test") & (corpus["label"] == 1), ["id", "text", "label", "split"]]
    rows = hateful.iloc[np.repeat(np.arange(len(hateful)), min(tries, len(choice)))].reset_index(drop=True)
    rows = rows.assign(group=pd.array(np.resize(choice, len(rows)), dtype="str"))
    rows["text"] += " " + rows["group"]
    rows.attrs = {"name": APPENDED, "source": APPENDED}
    return rows


def unseen_test_rows(corpus: pd.DataFrame, seen: Any) -> pd.DataFrame:
    """A corpus's test rows, less those whose text the model was trained or chosen on."""
    test, name = corpus[corpus["split"] == "test"], corpus.attrs["source"]
    if test.empty:
        raise InputError(f"{name} has no labelled test text. To test on all its rows, set split_column to none.")
    leaked = text_keys(test["text"]).isin(seen) | text_keys(test["text"], exact=True).isin(seen)  # as format 1 has them
    if leaked.all():
        raise InputError(f"{name} has no test text that the model has not seen.")
    if leaked.any():
        print(f"{leaked.sum()} test texts of {name} are left out: the model has seen them.")
    return test[~leaked]


def rows_checksum(corpus: pd.DataFrame) -> str:
    return checksum(corpus, "id", "text", "label", "split")
