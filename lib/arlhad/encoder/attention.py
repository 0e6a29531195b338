"""Attention over texts that lie end to end: the one step of an encoder that needs to know where each ends.

Texts of like length form a bucket, and are padded to its width for these few products only. FlashAttention
needs not even that.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from arlhad.encoder.packing import Layout


def attend(query: Tensor, key: Tensor, value: Tensor, layout: Layout, p: float, reach: int | None) -> Tensor:
    """Each query's attention over its own text, with dropout `p`, to at most `reach` tokens on each side.

    All are [rows, heads, size]. `query` has a row for each token, or only for each text's first.
    """
    (_, heads, size), first_only = query.shape, len(query) < len(key)
    if has_flash(query):
        return flash(query, key, value, layout, p, reach)
    on_cpu, masks = layout.device.type == "cpu", layout.masks
    shapes = [(len(mask), mask.shape[-1]) for mask in masks]
    asking = [(n, 1) for n, _ in shapes] if first_only else shapes
    if reach is not None and reach < layout.longest:
        at = torch.arange(layout.longest, device=layout.device)
        far = -1e4 * ((at - at[:, None]).abs() > reach)
        masks = [mask + far[: mask.shape[-1], : mask.shape[-1]] for mask in masks]

    def by_bucket(rows: Tensor, shapes: list[tuple[int, int]]) -> list[Tensor]:
        rows = rows.index_select(0, layout.pad) if len(rows) == len(key) else rows
        # In bf16, oneDNN would build and keep a kernel for each of these many shapes.
        parts = (rows.float() if on_cpu else rows).split([n * width for n, width in shapes])
        return [part.view(*shape, heads, size).transpose(1, 2) for part, shape in zip(parts, shapes, strict=True)]

    buckets = zip(by_bucket(query, asking), by_bucket(key, shapes), by_bucket(value, shapes), masks, strict=True)
    with torch.autocast("cpu", enabled=False):
        if p > 0 and on_cpu:  # torch has no fused attention with dropout for CPUs
            cells = [heads * n * q * k for (n, q), (_, k) in zip(asking, shapes, strict=True)]
            noises = layout.noise(p, sum(cells), heads * layout.cells_before[first_only]).split(cells)
            outputs = []
            for (q, k, v, mask), noise in zip(buckets, noises, strict=True):
                weights = torch.add(mask, q @ k.transpose(2, 3), alpha=size**-0.5).softmax(-1)
                outputs.append((weights * noise.view_as(weights)) @ v)
        else:
            outputs = [F.scaled_dot_product_attention(q, k, v, m.to(q.dtype), p) for q, k, v, m in buckets]
    context = torch.cat([output.transpose(1, 2).flatten(0, 1) for output in outputs]).to(value.dtype)
    return context if first_only else context.index_select(0, layout.unpad)


def has_flash(query: Tensor) -> bool:
    """FlashAttention wants half precision, an Ampere or later card, and heads of a multiple of 8."""
    if not query.is_cuda or query.dtype == torch.float32 or query.shape[-1] % 8 or query.shape[-1] > 128:
        return False
    built = torch.backends.cuda.is_flash_attention_available() and torch.backends.cuda.flash_sdp_enabled()
    return built and not torch.version.hip and torch.cuda.get_device_capability(query.device)[0] >= 8


def flash(query: Tensor, key: Tensor, value: Tensor, layout: Layout, p: float, reach: int | None) -> Tensor:
    """This is the operator behind torch's nested tensors and `varlen_attn`. The latter has no dropout."""
    edges, longest = layout.edges, layout.longest
    if len(query) < len(key):
        edges, longest = torch.arange(len(edges), dtype=torch.int32, device=layout.device), 1
    window = {} if reach is None else {"window_size_left": reach, "window_size_right": reach}
    return torch.ops.aten._flash_attention_forward(
        query, key, value, edges, layout.edges, longest, layout.longest, p, False, False, **window
    )[0]
