"""Faster and coarser scoring. Only the products in the encoder's layers change: the embeddings and head stay fp32."""

from contextlib import ExitStack

import numpy as np
import torch
from torch import Tensor, nn

from arlhad.encoder.hardware import fastest_precision
from arlhad.encoder.unpadded import layers_of
from arlhad.errors import InputError, unknown
from arlhad.training.scorer import Scorer

PRECISIONS = ("fp32", "bf16", "int8")


def lower(scorer: Scorer, precision: str) -> None:
    """Makes `scorer` score in `precision` from now on."""
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    if precision == "fp32":
        return
    model = scorer.encoder.model
    if (layers := layers_of(model)) is None:
        raise InputError(f"precision is {precision}, but a {model.config.model_type} shares its layers. Use fp32.")
    linears = [module for module in layers.modules() if type(module) is nn.Linear]
    if precision == "bf16":
        if fastest_precision(model.device) != "bf16":
            raise InputError("This chip has no bf16, and would emulate it slowly. Use fp32, or on a CPU int8.")
        for module in linears:
            module.bfloat16()
        for layer in layers:
            layer.forward = torch.autocast(model.device.type, torch.bfloat16)(layer.forward)
    elif model.device.type == "cpu" and torch.cpu.get_capabilities().get("avx2"):
        for module, sample in _inputs(scorer, linears).items():
            module.forward = EightBits(module, sample)
    else:
        raise InputError("precision int8 needs an x86 CPU with AVX2. On a GPU, use bf16.")


def _inputs(scorer: Scorer, linears: list[nn.Linear]) -> dict[nn.Linear, Tensor]:
    """The rows that each layer gets from a fixed sample of common tokens. It served as well as real texts."""
    common, seen = min(len(scorer.tokenizer), 5000), dict[nn.Linear, list[Tensor]]()
    texts = map(scorer.tokenizer.decode, np.random.default_rng(0).integers(common // 5, common, (16, 22)))
    with ExitStack() as hooks:
        for module in linears:
            keep = module.register_forward_pre_hook(lambda m, x: seen.setdefault(m, []).append(x[0].flatten(0, -2)))
            hooks.enter_context(keep)
        Scorer(scorer.encoder, scorer.tokenizer, scorer.max_length, None)(list(texts))
    return {module: torch.cat(rows) for module, rows in seen.items()}


class EightBits:
    """A linear layer in whole numbers. Each token has its own step, so a score does not turn on its batch.

    In RoBERTa a few inputs are fifty times the rest, and would leave those a handful of steps. So each input is
    centred and shrunk by what `sample` [rows, inputs] shows of it, and the weights and bias make up for that.
    """

    @torch.no_grad()
    def __init__(self, layer: nn.Linear, sample: Tensor) -> None:
        centre, spread = sample.median(0).values, sample.std(0).clamp(min=1e-6)
        self.shrink = (spread / spread.median()).clamp(min=1).rsqrt()
        self.shift, self.bias = -centre * self.shrink, nn.Linear.forward(layer, centre)
        low, high = torch.addcmul(self.shift, sample, self.shrink).aminmax(dim=1)
        self.zero = int((255 * low / (low - high)).nan_to_num(128).median().clamp(16, 239))  # low after a GELU
        self.half_up = torch.full_like(centre, self.zero + 0.5)  # beside a second scalar, torch uses no vector units
        weight, chip = layer.weight / self.shrink, torch.cpu.get_capabilities()
        largest = weight.abs().amax(1)
        if not (chip.get("avx512_vnni") or chip.get("avx_vnni")):  # oneDNN then adds neighbours' products in 16 bits
            largest = largest.maximum((weight[:, :-1:2] + weight[:, 1::2]).abs().amax(1))
        self.steps, self.zeros = largest.clamp(min=1e-12) / 127, torch.zeros(len(weight), dtype=torch.long)
        self.weight = torch.ops.onednn.qlinear_prepack((weight / self.steps[:, None]).round().to(torch.int8), None)

    def __call__(self, x: Tensor) -> Tensor:
        rows = torch.addcmul(self.shift, x.flatten(0, -2), self.shrink)
        step = torch.maximum(rows.amax(1, True) / (255 - self.zero), rows.amin(1, True) / -self.zero).clamp_(min=1e-12)
        whole = torch.addcmul(self.half_up, rows, 1 / step, out=rows).to(torch.uint8)
        y = torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, self.zero, self.weight, self.steps, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self.bias, y, step, out=y).unflatten(0, x.shape[:-1])
