"""An encoder's forward and backward as CUDA graphs: one launch, in place of one for each of some 700 kernels.

A graph replays fixed shapes. So a batch is filled up with made-up texts to one of a few budgets of tokens, and
each budget is captured when it is first met. A method's loss stays ordinary code, outside the graph.

torch's `make_graphed_callables` would keep a copy of all gradients for each shape, and cast each weight by itself.
"""

import copy
import gc
from collections.abc import Iterator
from contextlib import contextmanager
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


def can_replay(encoder: Any, hardware: Hardware) -> bool:
    """Only FlashAttention takes the texts' lengths as a tensor, and so has one shape for all batches of a budget."""
    config = encoder.model.config
    head = torch.empty(config.hidden_size // config.num_attention_heads, dtype=hardware.dtype, device=hardware.device)
    return encoder.fast and has_flash(head)


def makeup(encoder: nn.Module) -> list[tuple]:
    """What a method may change in its encoder, and a replay would not follow: modules, hooks, and what trains."""
    return [
        (id(m), *m._forward_pre_hooks, *m._forward_hooks, *m._backward_hooks)
        + tuple((id(weight), weight.requires_grad) for weight in m._parameters.values() if weight is not None)
        for m in encoder.modules()
    ]


class Graphs:
    """The graphs of one encoder, which share their memory. A copy of the encoder has none."""

    def __init__(self, encoder: nn.Module, hardware: Hardware) -> None:
        self.captured: dict[tuple[int, ...], Captured] = {}
        self.pool, self.stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(hardware.device)
        self.weights = {
            name: weight for name, weight in encoder.named_parameters(prefix="encoder") if weight.requires_grad
        }
        self.gradients = {name: torch.empty_like(weight) for name, weight in self.weights.items()}
        linear = {name for name, module in encoder.named_modules(prefix="encoder") if isinstance(module, nn.Linear)}
        self.halves = {
            name: torch.empty_like(weight, dtype=hardware.dtype)
            for name, weight in self.weights.items()
            if name.rpartition(".")[0] in linear
        }
        self.in_use = False  # from a replay to the end of its step, when the trainer clears it
        self.makeup = makeup(encoder)

    def __reduce__(self) -> tuple:
        return type(None), ()

    def serves(self, encoder: nn.Module) -> bool:
        """A second replay in one step would overwrite the first one's states."""
        return encoder.training and torch.is_grad_enabled() and not self.in_use and makeup(encoder) == self.makeup

    @contextmanager
    def recording(self, graph: Any) -> Iterator[None]:
        """The collector waits, since it would end a capture by freeing the graphs of an earlier run."""
        gc.disable()
        try:
            with torch.cuda.graph(graph, self.pool, self.stream):
                yield
        finally:
            gc.enable()

    def run(self, encoder: Any, tokens: Tokens, states: Tensor | None) -> tuple[Tensor, ...]:
        layout = Layout(filled(tokens), encoder.model.device, seed=0)
        layout.longest = max(budget(layout.longest, sizes=1), 128)
        given = [] if states is None else [F.pad(states, (0, 0, 0, layout.size - len(states)))]
        inputs = (layout.ids, layout.positions, layout.edges, *given)
        step: Any = OfTensors(encoder, layout)
        shape, self.in_use = (layout.size, len(layout.batch), layout.longest), True
        if shape in self.captured or self._capture(shape, step, inputs):
            step = self.captured[shape]
        else:
            encoder.graphs = None
            tell("A CUDA graph differs from the step that it stands for, so this training goes on without them.")
        return tuple(output[: len(tokens)] for output in step(*inputs))

    def _capture(self, shape: tuple[int, ...], step: OfTensors, inputs: tuple[Tensor, ...]) -> bool:
        """Whether the new graph gives the eager step's outputs and gradients, under the same dropout."""

        def outcome(run: Any) -> tuple[list[Tensor], list[Tensor]]:
            with torch.random.fork_rng([inputs[0].device]):
                outputs = [output.float() for output in run(*inputs)]
            found = torch.autograd.grad(outputs[0][:, 0].sum(), list(self.weights.values()), allow_unused=True)
            return [output.detach() for output in outputs], [gradient for gradient in found if gradient is not None]

        def norm(tensors: list[Tensor]) -> Tensor:
            return torch.stack(torch._foreach_norm(tensors)).norm()

        eager, self.captured[shape] = outcome(step), Captured(self, step, inputs)
        pairs = zip(eager, outcome(self.captured[shape]), strict=True)
        return all(norm(torch._foreach_sub(ours, replayed)) <= 0.02 * norm(ours) for ours, replayed in pairs)


class Captured:
    """One shape's forward and backward, with the tensors that they read and write."""

    def __init__(self, graphs: Graphs, step: OfTensors, inputs: tuple[Tensor, ...]) -> None:
        weights, halves = graphs.weights, graphs.halves
        self.weights, self.inputs = list(weights.values()), [tensor.clone() for tensor in inputs]
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        leaves = {name: weight.detach().requires_grad_() for name, weight in (weights | halves).items()}
        with graphs.recording(self.forward):
            torch._foreach_copy_(list(halves.values()), [weights[name].detach() for name in halves])
            outputs = torch.func.functional_call(step, leaves, tuple(self.inputs))
        self.outputs, self.incoming = [o.detach() for o in outputs], [torch.empty_like(o) for o in outputs]
        with graphs.recording(self.backward), torch.autocast("cuda", enabled=False):
            found = torch.autograd.grad(outputs, list(leaves.values()), self.incoming, allow_unused=True)
            used = {name: gradient for name, gradient in zip(leaves, found, strict=True) if gradient is not None}
            for names in filter(None, (used.keys() & halves, used.keys() - halves)):  # one kernel takes one type
                torch._foreach_copy_([graphs.gradients[name] for name in names], [used[name] for name in names])
        self.gradients = [graphs.gradients[name] if name in used else None for name in weights]

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        torch._foreach_copy_(self.inputs, inputs)
        return Replay.apply(self, *self.weights)


class Replay(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, captured: Captured, *_: Tensor) -> tuple[Tensor, ...]:
        context.waiting = [captured]
        captured.forward.replay()
        return tuple(output.detach() for output in captured.outputs)

    @staticmethod
    def backward(context: Any, *incoming: Tensor) -> tuple[Tensor | None, ...]:
        if not context.waiting:
            raise InputError("This method goes backward through the encoder twice. Set cuda_graphs to false.")
        captured = context.waiting.pop()
        torch._foreach_copy_(captured.incoming, incoming)
        captured.backward.replay()
        return None, *(None if gradient is None else gradient.detach() for gradient in captured.gradients)
