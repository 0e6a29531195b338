"""Texts as token ids, laid end to end with no padding, and where each lies in a batch."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor


@dataclass(frozen=True)
class Tokens:
    """`ids` [tokens] holds text after text, `lengths` [texts] says where each ends."""

    ids: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[Sequence[int]]) -> Tokens:
        ids = np.fromiter(itertools.chain.from_iterable(texts), dtype=np.int32)
        return cls(ids, np.array([len(text) for text in texts], dtype=np.int64))

    @classmethod
    def join(cls, *parts: Tokens) -> Tokens:
        return cls(np.concatenate([p.ids for p in parts]), np.concatenate([p.lengths for p in parts]))

    @cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.ids[start : start + n] for start, n in zip(self.starts, self.lengths, strict=True))

    def __getitem__(self, texts: np.ndarray | slice) -> Tokens:
        lengths = self.lengths[texts]
        return Tokens(self.ids[np.repeat(self.starts[texts], lengths) + positions(lengths)], lengths)

    def batches(self, size: int) -> list[np.ndarray]:
        """The texts' numbers, longest first, in batches of about `size` tokens."""
        order = np.argsort(-self.lengths, kind="stable")
        cuts = np.flatnonzero(np.diff(np.cumsum(self.lengths[order]) // size)) + 1
        return np.split(order, cuts) if len(self) else []

    def padded(self, values: np.ndarray, filler: int) -> np.ndarray:
        """`values` [tokens] as [texts, longest], for a model that takes the stock path."""
        inside = np.arange(self.lengths.max()) < self.lengths[:, None]
        table = np.full(inside.shape, filler)
        table[inside] = values
        return table


def positions(lengths: np.ndarray) -> np.ndarray:
    """Each token's place in its own text: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def budget(count: int, sizes: int = 16) -> int:
    """`count`, rounded up to one of `sizes` between each two powers of two. Each new shape costs new kernels."""
    step = max(2 ** (count.bit_length() - 1) // sizes, 8)
    return -(-count // step) * step


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copies from pinned memory, so that the host does not wait for a GPU."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


@dataclass
class Layout:
    """Where the texts of a batch lie. It covers `part` of the batch, which is in order of falling length.

    `seed` fixes the dropout of the whole batch, and None turns it off. On a CPU each part draws its own
    stretch of the same random numbers, so splitting a batch changes nothing. There, too, spare rows that
    no text attends to bring the `size` up to a budget.
    """

    batch: Tokens
    device: torch.device
    seed: int | None = None
    part: slice = field(default_factory=lambda: slice(0, None))

    def __post_init__(self) -> None:
        lengths, on_cpu = self.batch.lengths, self.device.type == "cpu"
        widths = np.full(len(lengths), lengths.max())  # what each text is padded to, in attention alone
        for i, length in enumerate(lengths.tolist() if on_cpu else ()):  # a GPU's launches cost more
            if length < 0.8 * widths[i] and (widths[i] ** 2 - length**2) * (len(lengths) - i) > 3000:
                widths[i:] = length
        self.tokens, self.widths, before = self.batch[self.part], widths[self.part], widths[: self.part.start]
        self.size = budget(len(self.tokens.ids)) if on_cpu else len(self.tokens.ids)
        self.longest, self.dropouts = int(self.widths[0]), 0
        self.tokens_before = int(lengths[: self.part.start].sum())
        self.cells_before = {False: int((before**2).sum()), True: int(before.sum())}

    def rows(self, values: np.ndarray) -> Tensor:
        """`values` [tokens] on the device, with 0 for each spare row."""
        return to_device(np.pad(values, (0, self.size - len(values))), self.device)

    @cached_property
    def ids(self) -> Tensor:
        return self.rows(self.tokens.ids)

    @cached_property
    def positions(self) -> Tensor:
        return self.rows(positions(self.tokens.lengths))

    @cached_property
    def edges(self) -> Tensor:
        """The row at which each text starts, and then the number of tokens."""
        return to_device(np.cumsum([0, *self.tokens.lengths], dtype=np.int32), self.device)

    @cached_property
    def pad(self) -> Tensor:
        """For each padded row, the packed row that it copies. Padding repeats a text's last token."""
        inside = np.minimum(positions(self.widths), np.repeat(self.tokens.lengths - 1, self.widths))
        return to_device(np.repeat(self.tokens.starts, self.widths) + inside, self.device)

    @cached_property
    def unpad(self) -> Tensor:
        """For each packed row, its padded row."""
        lengths = self.tokens.lengths
        return self.rows(np.repeat(np.cumsum(self.widths) - self.widths, lengths) + positions(lengths))

    @cached_property
    def masks(self) -> list[Tensor]:
        """For each bucket, [texts, 1, 1, width]: 0 at a token, and at padding a value that softmax ignores."""
        inside = (np.arange(self.widths[b.start]) < self.tokens.lengths[b, None] for b in self.buckets())
        return [to_device(np.float32(-1e4) * ~i[:, None, None], self.device) for i in inside]

    def buckets(self) -> Iterator[slice]:
        """The runs of texts that are padded to one width."""
        edges = [0, *(np.flatnonzero(np.diff(self.widths)) + 1).tolist(), len(self.widths)]
        return map(slice, edges[:-1], edges[1:], strict=True)

    def noise(self, p: float, size: int, skip: int) -> Tensor:
        """`size` dropout factors, 0 or 1 / (1 - p), after the `skip` that belong to earlier parts.

        Sixteen random bits for each, which is several times as fast as torch's own draw on a CPU.
        """
        self.dropouts += 1
        stream = np.random.PCG64([self.seed or 0, self.dropouts]).advance(skip // 4)
        bits = stream.random_raw(size // 4 + 2).view(np.uint16)[skip % 4 :][:size]
        cut = round(p * 2**16)
        return torch.from_numpy(np.multiply(bits >= cut, np.float32(2**16 / (2**16 - cut))))
