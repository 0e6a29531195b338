"""Texts as token ids, end to end with no padding."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from arlhad.errors import InputError

Span = tuple[int, int]
Edit = Literal["mask", "remove"]


@dataclass(frozen=True)
class Tokens:
    """`ids` [tokens] holds text after text, `lengths` [texts] says where each ends."""

    ids: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[Sequence[int]]) -> "Tokens":
        ids = np.fromiter(itertools.chain.from_iterable(texts), dtype=np.int32)
        return cls(ids, np.array([len(text) for text in texts], dtype=np.int64))

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.ids[start : start + n] for start, n in zip(self.starts, self.lengths, strict=True))

    def __getitem__(self, texts: np.ndarray | slice) -> "Tokens":
        lengths = self.lengths[texts]
        return Tokens(self.ids[np.repeat(self.starts[texts], lengths) + positions(lengths)], lengths)


def positions(lengths: np.ndarray) -> np.ndarray:
    """Each token's place in its own text: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def tokenize(
    tokenizer: Any,
    texts: Sequence[str],
    max_length: int,
    edit: Edit | None = None,
    spans: Sequence[Sequence[Span]] = (),
) -> tuple[Tokens, int]:
    """The texts' tokens, and how many texts were cut to `max_length`.

    With `edit`, the tokens that touch one of a text's `spans` of characters are masked or removed first.
    "[SEP]" typed in a text stays text.
    """
    if edit == "mask" and tokenizer.mask_token_id is None:
        raise InputError("Mask needs a model with a mask token, and this one has none. Use Remove.")
    frame = tokenizer("a", return_special_tokens_mask=True)
    first, last = frame["special_tokens_mask"].index(0), frame["special_tokens_mask"][::-1].index(0)
    head, tail = frame["input_ids"][:first], frame["input_ids"][len(frame["input_ids"]) - last :]
    room, special = max_length - first - last, set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    parts, truncated = [Tokens.of([])], 0
    for start in range(0, len(texts), 2048):
        encoded = tokenizer(
            list(texts[start : start + 2048]),
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=edit is not None,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        rows = []
        for i, ids in enumerate(encoded["input_ids"]):
            if not special.isdisjoint(ids):  # SentencePiece finds "</s>" among its pieces all the same
                ids = [tokenizer.unk_token_id if token in special else token for token in ids]
            if edit:
                filler = [tokenizer.mask_token_id] if edit == "mask" else []
                ids = list(_edited(ids, encoded["offset_mapping"][i], spans[start + i], filler))
            truncated += len(ids) > room
            rows.append(head + ids[:room] + tail)
        parts.append(Tokens.of(rows))
    ids, lengths = np.concatenate([p.ids for p in parts]), np.concatenate([p.lengths for p in parts])
    return Tokens(ids, lengths), truncated


def _edited(ids: list[int], offsets: list[Span], spans: Iterable[Span], filler: list[int]) -> Iterator[int]:
    """`ids`, with `filler` once in place of the tokens of each span. The spans are in order."""
    ahead = iter(spans)
    span, filled = next(ahead, None), None
    for token, (start, end) in zip(ids, offsets, strict=True):
        while span and span[1] <= start:
            span = next(ahead, None)
        if span is None or end <= span[0]:
            yield token
        elif span is not filled:
            yield from filler
            filled = span
