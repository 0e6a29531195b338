"""Lists of spurious words: the published ones, the user's own, and one found in the training split."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
import regex

from arlhad.data import planted
from arlhad.data.cleaning import name_emoji
from arlhad.data.downloads import fetch
from arlhad.data.files import open_text
from arlhad.data.splits import INVISIBLE, visible
from arlhad.errors import InputError
from arlhad.hub import bert_vocabulary
from arlhad.io.storage import digest, locate, not_found

# These scripts put no space between words, so each character counts as one and an entry matches anywhere.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
LETTER = rf"[\w--[{UNSPACED}{INVISIBLE}]]"
UNIT = regex.compile(rf"[{UNSPACED}][\u3099\u309a]?|{LETTER}[{LETTER}{INVISIBLE}]*|[^\s{INVISIBLE}]", regex.V1)


class Match(NamedTuple):
    start: int
    end: int
    entry: str


@dataclass(frozen=True)
class WordList:
    """`entries` match whole words and phrases in any letter case, or with `pieces`, BERT's WordPieces."""

    name: str
    entries: Sequence[str]
    identity: Sequence[str] = ()  # the entries that name a group of people, where that is known
    pieces: bool = False
    forms: dict[str, str] = field(default_factory=dict)  # other spellings, each with the entry that it counts as

    @property
    def checksum(self) -> str:
        return digest([sorted(self.entries), sorted(self.identity), self.pieces, *sorted(self.forms.items())])

    def matches(self, texts: Sequence[str]) -> list[list[Match]]:
        """For each text, its matches in order. Where two entries overlap, the longer one wins."""
        if self.pieces:
            return _piece_matches(texts, set(self.entries))
        phrases = {tuple(_units(form)): self.forms.get(form, form) for form in (*self.entries, *self.forms)}
        sizes, firsts = sorted({len(p) for p in phrases}, reverse=True), {p[0] for p in phrases if p}

        def find(text: str) -> list[Match]:
            units, found, at = _units(text), list[Match](), 0
            spans = [] if firsts.isdisjoint(units) else [unit.span() for unit in UNIT.finditer(text)]
            while at < len(spans):
                fits = (n for n in sizes if at + n <= len(units) and tuple(units[at : at + n]) in phrases)
                if size := next(fits, 0) if units[at] in firsts else 0:
                    found.append(Match(spans[at][0], spans[at + size - 1][1], phrases[tuple(units[at : at + size])]))
                at += size or 1
            return found

        return [find(text) for text in texts]


def load_words(source: Any, corpus: pd.DataFrame, encoding: str = "utf-8", identity: Any = None) -> WordList:
    """The list `paper`, `planted` or `found`, a file, or words. None takes the one that suits the corpus.

    `identity` is a file or words too: those that name a group of people. They join `source`, or are the whole list.
    """
    source = source or ([] if identity else corpus.attrs.get("words", "found"))
    if source in ("paper", "planted", "found") and not identity:
        return _named(source, corpus)
    if source in ("paper", "planted", "found"):
        source = [entry for entry in _named(source, corpus).entries if not entry.startswith("##")]
    spell = name_emoji if corpus.attrs.get("cleaning") == "emoji" else str
    marked, rest = (
        [[spell(f).strip() for f in line.split(",") if f.strip()] for line in _lines(s, encoding)]
        for s in (identity or [], source)
    )
    lines = [line for line in marked + rest if line]
    forms = {form: line[0] for line in lines for form in line[1:]}
    entries = tuple(dict.fromkeys(line[0] for line in lines if line[0] not in forms))
    if not entries:
        raise InputError(f"The word list {source or identity} is empty. Write one word or phrase on each line.")
    name = next((locate(s).name for s in (source, identity) if isinstance(s, str)), "your list")
    return WordList(name, entries, tuple(line[0] for line in marked if line), forms=forms)


def _lines(source: Any, encoding: str) -> list[str]:
    if isinstance(source, list | tuple):
        return list(source)
    if not locate(source).is_file():
        raise InputError(f"{not_found('word list', source)} Give a file, a list of words, 'paper' or 'found'.")
    with open_text(locate(source), encoding) as file:
        return list(file)


def _named(source: str, corpus: pd.DataFrame) -> WordList:
    if source == "paper":
        identity, other = (tuple(fetch(f"spurious-words/sp-{x}.txt").read_text().split()) for x in ("id", "nid"))
        return WordList("paper", identity + other, identity, pieces=True)
    if source == "planted":
        return WordList("planted", (*planted.GROUPS, *planted.TOPICS), tuple(planted.GROUPS))
    train = corpus[corpus["split"] == "train"]
    train = train if len(train) else corpus  # nothing is trained on a corpus that is all test
    return WordList("found, not curated", tuple(suggest(train["text"].tolist(), train["label"].tolist())))


def suggest(texts: Sequence[str], labels: Sequence[int], size: int = 100, least: int = 5) -> list[str]:
    """The words most tied to the positive class, by count times PMI (Ramponi and Tonelli, 2022).

    score(w) = n(w, positive) · log₂(p(positive | w) / p(positive)), counting each text once. English stop
    words, punctuation and words of fewer than `least` positive texts are left out.
    """
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    counts: list[Counter[str]] = [Counter(), Counter()]
    for text, label in zip(texts, labels, strict=True):
        counts[label].update(set(_units(text)))
    prior = sum(labels) / max(len(labels), 1)
    scores = {
        word: n * math.log2(n / (n + counts[0][word]) / prior)
        for word, n in counts[1].items()
        if n >= least and word not in ENGLISH_STOP_WORDS and regex.match(rf"\p{{L}}\w|[{UNSPACED}]", word)
    }
    return sorted((word for word in scores if scores[word] > 0), key=lambda word: (-scores[word], word))[:size]


def _units(text: str) -> list[str]:
    return [_fold(unit) for unit in UNIT.findall(text)]


@functools.lru_cache(maxsize=2**17)
def _fold(unit: str) -> str:
    return visible(unit).casefold().replace("’", "'")


@functools.cache
def _wordpiece() -> Any:
    from tokenizers import BertWordPieceTokenizer

    return BertWordPieceTokenizer(str(bert_vocabulary()), lowercase=True)


def _piece_matches(texts: Sequence[str], entries: set[str]) -> list[list[Match]]:
    found = []
    for start in range(0, len(texts), 4096):
        for text in _wordpiece().encode_batch(list(texts[start : start + 4096]), add_special_tokens=False):
            pieces = zip(text.offsets, text.tokens, strict=True)
            found.append([Match(a, b, piece) for (a, b), piece in pieces if piece in entries])
    return found
