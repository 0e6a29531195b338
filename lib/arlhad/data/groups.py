"""The two sides that fairness is measured between: texts with and without a listed word, or groups of a column."""

from dataclasses import dataclass

import pandas as pd

from arlhad.data.words import WordList


@dataclass
class Groups:
    words: WordList
    reference: str | None = None  # the group that all others are compared with, if a column stands in for the list

    @classmethod
    def for_corpus(cls, corpus: pd.DataFrame, words: WordList) -> Groups:
        """With a `group_column`, the reference is its blank value, or else its largest group."""
        if "group" not in corpus or "functionality" in corpus:  # a test suite's targets are no sides
            return cls(words)
        sizes = corpus["group"].value_counts().sort_index()
        return cls(words, "" if "" in sizes else str(sizes.idxmax()))

    def of(self, rows: pd.DataFrame) -> pd.DataFrame:
        """For each text, whether it is on the "with" side, whether it holds an identity word, and its entries."""
        entries = [sorted({match.entry for match in found}) for found in self.words.matches(rows["text"].tolist())]
        side = [bool(found) for found in entries] if self.reference is None else rows["group"] != self.reference
        identity = set(self.words.identity)
        named = [not identity.isdisjoint(found) for found in entries]
        return pd.DataFrame({"has_spurious": side, "has_identity": named, "words": entries}, index=rows.index)
