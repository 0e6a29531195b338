"""The rows of `scores.parquet`: for each held-out text its label and its groups, and never the text."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from arlhad.data.corpora import checksum, load_corpus, split_sizes
from arlhad.data.splits import text_keys
from arlhad.data.words import WordList
from arlhad.errors import InputError
from arlhad.runs import APPENDED

Scorer = Callable[[list[str]], np.ndarray]


def groups(corpus: pd.DataFrame, words: WordList, reference: str | None = None) -> pd.DataFrame:
    """For each text, its matched entries, and whether it is on the "with" side of FPEG.

    With a `reference` group, that side is every other group. Otherwise it is the texts with a listed word.
    """
    entries = [sorted({match.entry for match in found}) for found in words.matches(corpus["text"].tolist())]
    identity = set(words.identity)
    return pd.DataFrame(
        {
            "has_spurious": [bool(found) for found in entries]
            if reference is None
            else corpus["group"] != reference,
            "has_identity": [not identity.isdisjoint(found) for found in entries],
            "words": entries,
        },
        index=corpus.index,
    )


def reference_group(corpus: pd.DataFrame) -> str | None:
    """The group that the others are compared with: the blank one, or else the largest. None with no groups."""
    if "group" not in corpus:
        return None
    sizes = corpus["group"].value_counts().sort_index()
    return "" if "" in sizes else str(sizes.idxmax())


def score_rows(
    name: str,
    rows: pd.DataFrame,
    scores: Sequence[float] | np.ndarray,
    words: WordList,
    reference: str | None = None,
) -> pd.DataFrame:
    table = rows[["id", "split", "label"]].astype({"id": "str"}).assign(score=np.asarray(scores, np.float32))
    table.insert(0, "corpus", name)
    extra = rows[[column for column in ("group", "functionality") if column in rows]]
    table = pd.concat([table, groups(rows, words, reference), extra], axis=1)
    table.attrs = {}
    return table


def other_corpus(source: str, corpus: pd.DataFrame, words: WordList) -> pd.DataFrame:
    """An entry of `evaluate_on`, for a model trained on `corpus`."""
    if source == APPENDED:
        return appended(corpus, words)
    return load_corpus(source, cleaning=corpus.attrs.get("cleaning", "none"), for_training=False)


def appended(corpus: pd.DataFrame, words: WordList, tries: int = 8) -> pd.DataFrame:
    """Each hateful test text `tries` times, with another identity word after it: an attempt at evasion.

    The words take turns, and `group` names the one used. A list that marks no identity words gives all of its own.
    """
    choice = [word for word in words.identity or words.entries if not word.startswith("##")]
    hateful = corpus.loc[
        (corpus["split"] == "test") & (corpus["label"] == 1), ["id", "text", "label", "split"]
    ]
    rows = hateful.iloc[np.repeat(np.arange(len(hateful)), min(tries, len(choice)))].reset_index(drop=True)
    rows = rows.assign(group=pd.array(np.resize(choice, len(rows)), dtype="str"))
    rows["text"] += " " + rows["group"]
    rows.attrs = {"name": APPENDED, "source": APPENDED}
    return rows


def unseen_test_rows(corpus: pd.DataFrame, seen: np.ndarray) -> pd.DataFrame:
    """Another corpus's test rows, less those whose text the model was trained or chosen on."""
    test, name = corpus[corpus["split"] == "test"], corpus.attrs["source"]
    leaked = text_keys(test["text"]).isin(seen)
    if leaked.all():
        raise InputError(f"{name} has no test text that the model has not seen.")
    if leaked.any():
        print(f"{leaked.sum()} test texts of {name} are left out: the model has seen them.")
    return test[~leaked]


def groups_checksum(corpus: pd.DataFrame, words: WordList, reference: str | None) -> str:
    return words.checksum + ("" if reference is None else checksum(corpus, "group"))


def data_record(corpus: pd.DataFrame, reference: str | None) -> dict:
    """What `run.json` says of the corpus. The checksum leaves the split out, so that k folds share it."""
    return {
        "checksum": checksum(corpus, "id", "text", "label"),
        "splits": split_sizes(corpus).to_dict("index"),
        "dropped": corpus.attrs.get("dropped", {}),
        "reference_group": reference,
    }


def rows_checksum(corpus: pd.DataFrame) -> str:
    return checksum(corpus, "id", "text", "label", "split")
