"""Several corpora as one, with no training text that any of them, or a test suite, holds out."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd

from arlhad.data import splits
from arlhad.data.cleaning import name_emoji
from arlhad.errors import InputError

SUITES = ("hatecheck", "hatemoji-check", "holisticbias", "lookalikes")
SUITE_KEYS = Path(__file__).with_name("suites.npy")  # their `case_keys`, so that a pool needs no download


def case_keys(texts: pd.Series) -> pd.Series:
    """As `text_keys`, whatever the punctuation too: the suites' cases turn up with and without a full stop."""
    return splits.text_keys(texts.map(name_emoji).str.replace(r"[.,!?'’]", "", regex=True))


def without_suites(corpus: pd.DataFrame) -> pd.DataFrame:
    cases = case_keys(corpus["text"]).isin(np.load(SUITE_KEYS))
    return splits.drop(corpus, cases & (corpus["split"] != "test"), "a case of a test suite")


def pool(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Each row keeps its split. `source` names its corpus, and stands before its id."""
    names = [part.attrs["name"] for part in parts]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"Two corpora of this pool are called {twice[0]}. Give each once, under a name of its own.")
    tables = [part.assign(source=name, id=f"{name}:" + part["id"]) for name, part in zip(names, parts, strict=True)]
    corpus = pd.concat(tables, ignore_index=True).fillna("")
    corpus.attrs = {"name": "+".join(names), "source": "The pool", "rows_read": len(corpus)}
    corpus.attrs |= {"cleaning": parts[0].attrs["cleaning"], "sources": names}
    if len(lists := {part.attrs["words"] for part in parts if "words" in part.attrs}) == 1:
        corpus.attrs["words"] = lists.pop()
    keys = splits.text_keys(corpus["text"])
    corpus = without_suites(splits.separate(corpus, keys))
    # Held-out rows stay, so that each corpus's own figures do not depend on what it is pooled with.
    return splits.deduplicate(
        corpus, keys[corpus.index].where(corpus["split"] == "train", corpus.index.astype("uint64"))
    )
