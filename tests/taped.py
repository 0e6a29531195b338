"""A stand-in for CUDA graphs on a CPU. Like them it replays operators on fixed tensors, and runs no model code."""

from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from arlhad.encoder import attention, graphs


class Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        assert not any(name in str(operator) for name in ("local_scalar", "nonzero", "lift_fresh")), "needs the host"
        result = operator(*arguments, **options or {})
        self.calls.append((operator, arguments, options or {}, result))
        return result

    def replay(self):
        with torch.no_grad(), torch.autocast("cpu", enabled=False), torch._C._AutoDispatchBelowADInplaceOrView():
            for operator, arguments, options, result in self.calls:
                if not operator.is_view:
                    for old, new in zip(tree_leaves(result), tree_leaves(operator(*arguments, **options)), strict=True):
                        if old is not None:
                            old.copy_(new)


def masked(query, key, value, layout, p, reach):
    """What FlashAttention computes, and like it from the tensor `edges` alone."""
    at = torch.arange(len(key))
    asking, text = at if len(query) == len(key) else layout.edges[:-1], torch.bucketize(at, layout.edges, right=True)
    seen = (text[asking, None] == text) & ((asking[:, None] - at).abs() <= (reach or len(key)))
    return F.scaled_dot_product_attention(*(x.transpose(0, 1) for x in (query, key, value)), seen).transpose(0, 1)


def install(monkeypatch):
    cuda = {"CUDAGraph": Tape, "graph": lambda tape, *_: tape, "graph_pool_handle": object, "Stream": str}
    for name, stand_in in cuda.items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    monkeypatch.setattr(torch.random, "fork_rng", nullcontext)
    monkeypatch.setattr(attention, "flash", masked)
    for module in attention, graphs:
        monkeypatch.setattr(module, "has_flash", lambda _: True)
