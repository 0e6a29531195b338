"""BERT's own modules, run on texts laid end to end: the same arithmetic with none spent on padding.

Everything but attention treats a token alone, so it needs no layout. For attention, texts of like length
form a bucket, and are padded to its width for those few products only. FlashAttention needs not even that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from arlhad.training.tokens import positions


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """Copies from pinned memory, so that the host does not wait for a GPU."""
    tensor = torch.from_numpy(array)
    return tensor if device.type == "cpu" else tensor.pin_memory().to(device, non_blocking=True)


def bucket_widths(lengths: np.ndarray, device: torch.device) -> np.ndarray:
    """The width that each text is padded to in attention. `lengths` is in falling order."""
    widths = np.full(len(lengths), lengths[0])
    if device.type == "cpu":  # on a GPU, another launch costs more than the padding that it saves
        for i, length in enumerate(lengths.tolist()):
            if length < 0.8 * widths[i] and (widths[i] ** 2 - length**2) * (len(lengths) - i) > 3000:
                widths[i:] = length
    return widths


@dataclass
class Layout:
    """Where the texts of a batch lie. It covers `part` of the batch, which is in order of falling length.

    `seed` fixes the dropout of the whole batch, and None turns it off. On a CPU each part draws its own
    stretch of the same random numbers, so splitting a batch changes nothing.
    """

    all_lengths: np.ndarray
    device: torch.device
    seed: int | None = None
    part: slice = field(default_factory=lambda: slice(0, None))

    def __post_init__(self) -> None:
        all_widths = bucket_widths(self.all_lengths, self.device)
        self.lengths, self.widths = self.all_lengths[self.part], all_widths[self.part]
        before, texts_before = all_widths[: self.part.start], self.part.start
        self.tokens_before = int(self.all_lengths[:texts_before].sum())
        self.cells_before = {False: int((before**2).sum()), True: int(before.sum())}
        self.positions = positions(self.lengths)
        self.dropouts = 0

    def tensor(self, array: np.ndarray) -> Tensor:
        return to_device(array, self.device)

    @cached_property
    def first(self) -> Tensor:
        """The row of each text's first token."""
        return self.tensor(np.cumsum(self.lengths) - self.lengths)

    @cached_property
    def edges(self) -> Tensor:
        """The row at which each text starts, and then the number of rows."""
        return self.tensor(np.cumsum([0, *self.lengths], dtype=np.int32))

    @cached_property
    def pad(self) -> Tensor:
        """For each padded row, the packed row that it copies. Padding repeats a text's last token."""
        inside = np.minimum(positions(self.widths), np.repeat(self.lengths - 1, self.widths))
        return self.tensor(np.repeat(np.cumsum(self.lengths) - self.lengths, self.widths) + inside)

    @cached_property
    def unpad(self) -> Tensor:
        """For each packed row, its padded row."""
        return self.tensor(np.repeat(np.cumsum(self.widths) - self.widths, self.lengths) + self.positions)

    @cached_property
    def masks(self) -> list[Tensor]:
        """For each bucket, [texts, 1, 1, width]: 0 at a token and minus infinity at padding."""
        inside = (np.arange(self.widths[b.start]) < self.lengths[b, None] for b in self.buckets())
        return [self.tensor(np.where(i, 0, -np.inf).astype(np.float32))[:, None, None] for i in inside]

    def buckets(self) -> Iterator[slice]:
        edges = [0, *(np.flatnonzero(np.diff(self.widths)) + 1).tolist(), len(self.widths)]
        return map(slice, edges[:-1], edges[1:])

    def noise(self, p: float, size: int, skip: int) -> Tensor:
        """`size` dropout factors, 0 or 1 / (1 - p), after the `skip` that belong to earlier parts.

        Sixteen random bits for each, which is several times as fast as torch's own draw on a CPU.
        """
        self.dropouts += 1
        stream = np.random.PCG64([self.seed or 0, self.dropouts]).advance(skip // 4)
        bits = stream.random_raw(size // 4 + 2).view(np.uint16)[skip % 4 :][:size]
        cut = round(p * 2**16)
        return torch.from_numpy(np.multiply(bits >= cut, np.float32(2**16 / (2**16 - cut))))

    def dropout(self, x: Tensor, p: float, rows_before: int, plus: Tensor | None = None) -> Tensor:
        """Dropout on `x` [rows, width], added to `plus`."""
        if self.seed is not None and p > 0 and self.device.type == "cpu":
            noise = self.noise(p, x.numel(), rows_before * x.shape[1]).view_as(x)
            return x * noise if plus is None else torch.addcmul(plus, x, noise)
        x = F.dropout(x, p, training=self.seed is not None)
        return x if plus is None else plus + x


def embed(embeddings: Any, words: Tensor, layout: Layout) -> Tensor:
    """BERT's input states, from the words' vectors [tokens, hidden]."""
    x = words + embeddings.token_type_embeddings.weight[0]
    x = embeddings.LayerNorm(x + embeddings.position_embeddings(layout.tensor(layout.positions)))
    return layout.dropout(x, embeddings.dropout.p, layout.tokens_before)


def layer(block: Any, x: Tensor, layout: Layout, rows: Tensor | None = None) -> Tensor:
    """One BERT layer on `x` [tokens, hidden]. With `rows`, only those rows of its output are computed."""
    first_only = rows is not None and rows is layout.first
    context = attention(block.attention.self, x, layout, first_only)
    if rows is not None:
        x, context = x.index_select(0, rows), context if first_only else context.index_select(0, rows)
    before = layout.part.start if first_only else layout.tokens_before
    mixed, out = block.attention.output, block.output
    x = mixed.LayerNorm(layout.dropout(mixed.dense(context), mixed.dropout.p, before, plus=x))
    return out.LayerNorm(layout.dropout(out.dense(block.intermediate(x)), out.dropout.p, before, plus=x))


def attention(module: Any, x: Tensor, layout: Layout, first_only: bool) -> Tensor:
    """Each token's attention over its own text: [tokens, hidden], or [texts, hidden] for first tokens."""
    heads, size = module.num_attention_heads, module.attention_head_size
    query = module.query(x.index_select(0, layout.first) if first_only else x)
    key, value = module.key(x), module.value(x)
    p = module.dropout.p if layout.seed is not None else 0.0
    if has_flash(query, size):
        return flash(*(rows.view(-1, heads, size) for rows in (query, key, value)), layout, p).flatten(1)  # type: ignore[call-arg]
    shapes = [(len(mask), mask.shape[-1]) for mask in layout.masks]
    query_shapes = [(n, 1) for n, _ in shapes] if first_only else shapes

    def by_bucket(rows: Tensor, shapes: list[tuple[int, int]]) -> list[Tensor]:
        parts = zip(rows.split([n * width for n, width in shapes]), shapes, strict=True)
        return [part.view(*shape, heads, size).transpose(1, 2) for part, shape in parts]

    def padded(rows: Tensor) -> Tensor:
        return rows.index_select(0, layout.pad)

    queries = by_bucket(query if first_only else padded(query), query_shapes)
    keys, values = by_bucket(padded(key), shapes), by_bucket(padded(value), shapes)
    groups = zip(queries, keys, values, layout.masks, strict=True)
    if p > 0 and layout.device.type == "cpu":  # torch has no fused attention with dropout for CPUs
        cells = [heads * n * q * k for (n, q), (_, k) in zip(query_shapes, shapes, strict=True)]
        noises = layout.noise(p, sum(cells), heads * layout.cells_before[first_only]).split(cells)
        outputs = []
        for (q, k, v, mask), noise in zip(groups, noises, strict=True):
            weights = torch.add(mask, q @ k.transpose(2, 3), alpha=size**-0.5).softmax(-1)
            outputs.append((weights * noise.view_as(weights)) @ v)
    else:
        outputs = [F.scaled_dot_product_attention(q, k, v, mask.to(q.dtype), p) for q, k, v, mask in groups]
    context = torch.cat([output.transpose(1, 2).reshape(-1, heads * size) for output in outputs])
    return context if first_only else context.index_select(0, layout.unpad)


def has_flash(query: Tensor, head_size: int) -> bool:
    """FlashAttention wants half precision, an Ampere or later card, and heads of a multiple of 8."""
    if not query.is_cuda or query.dtype == torch.float32 or head_size % 8 or head_size > 128:
        return False
    built = torch.backends.cuda.is_flash_attention_available() and torch.backends.cuda.flash_sdp_enabled()
    return built and not torch.version.hip and torch.cuda.get_device_capability(query.device)[0] >= 8


def flash(query: Tensor, key: Tensor, value: Tensor, layout: Layout, p: float) -> Tensor:
    """Attention with no padding, on [rows, heads, size]. `query` has a row for each token, or for each text.

    This is the operator behind torch's nested tensors and `varlen_attn`. The latter has no dropout.
    """
    longest, texts = int(layout.lengths[0]), len(layout.lengths)
    asking = (layout.edges, longest)
    if len(query) < len(key):
        asking = (torch.arange(texts + 1, dtype=torch.int32, device=layout.device), 1)
    return torch.ops.aten._flash_attention_forward(
        query, key, value, asking[0], layout.edges, asking[1], longest, p, False, False
    )[0]
