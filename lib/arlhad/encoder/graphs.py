"""An encoder's forward and backward as CUDA graphs: one launch, in place of one for each of some 700 kernels.

A graph replays fixed shapes. So a batch is filled up with made-up texts to one of a few budgets of tokens, and
each budget is captured when it is first met. A method's loss stays ordinary code, outside the graph.
"""

import copy
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from arlhad.encoder.attention import has_flash
from arlhad.encoder.hardware import Hardware
from arlhad.encoder.packing import Layout, Tokens, budget
from arlhad.errors import InputError
from arlhad.mailbox import tell


def filled(tokens: Tokens) -> Tokens:
    """`tokens` and then filler texts, of at least one token each. Their number follows from the budget."""
    size = budget(len(tokens.ids) + len(tokens.ids) // 50 + 2, sizes=4)
    texts, spare = size // 160 + 1, size - len(tokens.ids)
    return Tokens.join(tokens, Tokens(np.zeros(spare, np.int32), (spare + np.arange(texts)) // texts))


class OfTensors(nn.Module):
    """An encoder's pass as a function of tensors alone, for batches of the shape of `layout`."""

    def __init__(self, encoder: Any, layout: Layout) -> None:
        super().__init__()
        self.encoder, self.layout = encoder, layout

    def forward(self, ids: Tensor, positions: Tensor, edges: Tensor, *states: Tensor) -> tuple[Tensor, Tensor]:
        layout = copy.copy(self.layout)
        layout.ids, layout.positions, layout.edges = ids, positions, edges
        return self.encoder.unpadded(layout, states[0] if states else None)


def graphs_for(encoder: Any, hardware: Hardware) -> "Graphs":
    config, dtype = encoder.model.config, torch.float32 if hardware.precision == "fp32" else torch.float16
    head = torch.empty(config.hidden_size // config.num_attention_heads, dtype=dtype, device=hardware.device)
    if not (encoder.fast and has_flash(head)):
        raise InputError("cuda_graphs needs an Ampere or later card, half precision, and an unpadded encoder.")
    return Graphs()


class Graphs:
    """The graphs of one encoder, which share their memory."""

    def __init__(self) -> None:
        self.captured: dict[tuple[int, ...], Any] = {}
        self.pool = torch.cuda.graph_pool_handle()
        self.in_use = False  # from a replay to the end of its step, when the trainer clears it

    def run(self, encoder: Any, tokens: Tokens, states: Tensor | None) -> tuple[Tensor, ...]:
        layout = Layout(filled(tokens), encoder.model.device, seed=0)
        layout.size, layout.longest = len(layout.batch.ids), max(budget(layout.longest, sizes=1), 128)
        given = [] if states is None else [F.pad(states, (0, 0, 0, layout.size - len(states)))]
        inputs, step = (layout.ids, layout.positions, layout.edges, *given), OfTensors(encoder, layout)
        if not self.in_use and torch.is_grad_enabled():  # a second replay would overwrite the first one's states
            shape, self.in_use = (layout.size, len(layout.batch), layout.longest), True
            if shape not in self.captured:
                self.captured[shape] = self._capture(step, inputs)
            step = self.captured[shape] or step
        return tuple(output[: len(tokens)] for output in step(*inputs))

    def _capture(self, step: OfTensors, inputs: tuple[Tensor, ...]) -> Any:
        """The graph, or None if it does not give the eager step's outputs and gradients under one seed."""
        weights = [weight for weight in step.parameters() if weight.requires_grad]

        def outcome(run: Any) -> list[Tensor]:
            torch.manual_seed(0)
            logits, _ = run(*inputs)
            gradients = torch.autograd.grad(logits.float().square().sum(), weights, allow_unused=True)
            return [logits.detach().float().clone(), torch.cat([g.flatten() for g in gradients if g is not None])]

        with torch.random.fork_rng([inputs[0].device] * inputs[0].is_cuda):
            eager, examples = outcome(step), tuple(tensor.clone() for tensor in inputs)
            graph = torch.cuda.make_graphed_callables(step, examples, allow_unused_input=True, pool=self.pool)
            if all((a - b).norm() <= 0.02 * a.norm() for a, b in zip(eager, outcome(graph), strict=True)):
                return graph
        tell(f"The CUDA graph of {len(inputs[0])} tokens differs from the eager step, so it is not used.")
        return None
