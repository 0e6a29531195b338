"""The rows of `scores.parquet`: for each held-out text its label and its groups, and never the text."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from arlhad.data.corpora import checksum
from arlhad.data.splits import text_keys
from arlhad.data.words import WordList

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


def reference_group(corpus: pd.DataFrame) -> str:
    """The group that the others are compared with: the blank one, or else the largest."""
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


def unseen_test_rows(corpus: pd.DataFrame, seen: np.ndarray) -> tuple[pd.DataFrame, int]:
    """Another corpus's test rows, less those whose text the model was trained or chosen on, and their count."""
    test = corpus[corpus["split"] == "test"]
    leaked = text_keys(test["text"]).isin(seen)
    return test[~leaked], int(leaked.sum())


def rows_checksum(corpus: pd.DataFrame) -> str:
    return checksum(corpus, "id", "text", "label", "split")
