"""From texts to token ids: cut to a length, in windows, or with the listed words hidden."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from arlhad.encoder.packing import Tokens
from arlhad.errors import InputError

DISCOUNT = 0.25
SENTENCE = 9  # tokens: small windows overlap by at least so many
Span = tuple[int, int]
Edit = Literal["mask", "remove"]


def tokenize(
    tokenizer: Any,
    texts: Sequence[str],
    max_length: int,
    edit: Edit | None = None,
    spans: Sequence[Sequence[Span]] = (),
) -> tuple[Tokens, int]:
    """The texts' tokens, and how many texts were cut to `max_length`.

    With `edit`, the tokens that touch one of a text's `spans` of characters are masked or removed first.
    """
    found = windows(tokenizer, texts, max_length, None, edit, spans)
    return found.tokens, found.long


@dataclass
class Windows:
    """What a model reads of each text: all of a short one, and of a long one its start or its windows."""

    tokens: Tokens
    counts: np.ndarray  # [texts], the rows of `tokens` that each has
    long: int  # how many texts are over `max_length`

    def highest(self, scores: np.ndarray, discount: float = DISCOUNT) -> np.ndarray:
        """From a score for each row, one for each text: that of its worst window, with its odds over n^discount.

        Among n windows, one scores high by chance far more often than a short text does.
        """
        top = np.maximum.reduceat(scores, np.cumsum(self.counts) - self.counts) if len(scores) else scores
        return np.where(self.counts > 1, top / (top + (1 - top) * self.counts**discount), top).astype(scores.dtype)


def windows(
    tokenizer: Any,
    texts: Sequence[str],
    max_length: int,
    size: int | None,
    edit: Edit | None = None,
    spans: Sequence[Sequence[Span]] = (),
) -> Windows:
    """A text over `max_length` becomes windows of `size` tokens that overlap by half. With no `size` it is cut."""
    frame = tokenizer("a", return_special_tokens_mask=True)
    first, last = frame["special_tokens_mask"].index(0), frame["special_tokens_mask"][::-1].index(0)
    head, tail = frame["input_ids"][:first], frame["input_ids"][len(frame["input_ids"]) - last :]
    room, parts, counts, long = max_length - first - last, [Tokens.of([])], [], 0
    for chunk in chunks(texts):
        rows = []
        for ids in _ids(tokenizer, texts[chunk], edit, spans[chunk]):
            width = min(size, room) if size and len(ids) > room else room
            end = max(len(ids) - width, 0) if size else 0
            starts = [*range(0, end, max(min((width + 1) // 2, width - SENTENCE), 2)), end]
            rows += [head + ids[start : start + width] + tail for start in starts]
            counts.append(len(starts))
            long += len(ids) > room
        parts.append(Tokens.of(rows))
    return Windows(Tokens.join(*parts), np.array(counts, np.int64), long)


def window_size(lengths: np.ndarray) -> int:
    """A model finds hate best in a passage that is as long as the longer texts that it learnt from."""
    return max(min(2 * int(np.median(lengths)), int(np.quantile(lengths, 0.95))), 8)


def chunks(texts: Sequence[str], characters: int = 2**19) -> Iterator[slice]:
    """Stretches of `texts` of bounded size: a tokenizer needs some hundred bytes for each token."""
    ends = np.cumsum([len(text) + 50 for text in texts]) // characters
    edges = [0, *(np.flatnonzero(np.diff(ends)) + 1).tolist(), len(texts)] if len(texts) else [0]
    return map(slice, edges[:-1], edges[1:], strict=True)


def _ids(tokenizer: Any, texts: Sequence[str], edit: Edit | None, spans: Sequence[Sequence[Span]]) -> Iterator[list]:
    """Each text's own tokens. "[SEP]" typed in a text stays text."""
    if edit == "mask" and tokenizer.mask_token_id is None:
        raise InputError("Mask needs a model with a mask token, and this one has none. Use Remove.")
    filler, special = [tokenizer.mask_token_id] * (edit == "mask"), set(tokenizer.all_special_ids)
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    options |= {"return_attention_mask": False, "return_token_type_ids": False}

    def encode(texts: Sequence[str], **more: bool) -> Any:
        encoded = tokenizer(list(texts), **options, **more)
        for ids in encoded["input_ids"]:
            if not special.isdisjoint(ids):  # SentencePiece finds "</s>" among its pieces all the same
                ids[:] = [tokenizer.unk_token_id if token in special else token for token in ids]
        return encoded

    if not edit:
        yield from encode(texts)["input_ids"]
    elif tokenizer.is_fast:
        encoded = encode(texts, return_offsets_mapping=True)
        for ids, offsets, own in zip(encoded["input_ids"], encoded["offset_mapping"], spans, strict=True):
            yield list(_edited(ids, offsets, own, filler))
    else:  # it gives no offsets, so it gets the stretches between the spans
        for text, own in zip(texts, spans, strict=True):
            edges = [0, *(edge for span in own for edge in span), len(text)]
            pieces = encode([text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True)])["input_ids"]
            yield [token for piece in pieces for token in (*filler, *piece)][len(filler) :]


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
