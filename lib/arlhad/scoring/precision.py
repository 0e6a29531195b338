"""Faster and coarser scoring. Only the products in the encoder's layers change: the embeddings and head stay fp32."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from arlhad.encoder.hardware import fastest_precision
from arlhad.encoder.unpadded import layers_of
from arlhad.errors import InputError, unknown

PRECISIONS = ("fp32", "bf16", "int8")


def lower(model: Any, precision: str) -> None:
    """Makes `model` score in `precision` from now on."""
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    if precision == "fp32":
        return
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
        for module in linears:
            module.forward = partial(_eight_bits, *_packed(module.weight.detach()), module.bias)
    else:
        raise InputError("precision int8 needs an x86 CPU with AVX2. On a GPU, use bf16.")


def _packed(weight: Tensor) -> tuple[Tensor, Tensor]:
    """Each output's weights in whole steps of its own. Without VNNI, oneDNN sums pairs in 16 bits, so seven must do."""
    chip = torch.cpu.get_capabilities()
    steps = weight.abs().amax(1).clamp(min=1e-12) / (127 if chip.get("avx512_vnni") or chip.get("avx_vnni") else 63)
    return torch.ops.onednn.qlinear_prepack((weight / steps[:, None]).round().to(torch.int8), None), steps


def _eight_bits(weight: Tensor, steps: Tensor, bias: Tensor | None, x: Tensor) -> Tensor:
    """Each token has its own range, so that a text's score does not turn on the others in its batch."""
    rows = x.flatten(0, -2)
    step = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_(min=1e-12) / 127
    middle = torch.full(rows.shape[1:], 128.5)  # a row: beside a second scalar, torch would not use vector units
    whole = torch.addcmul(middle, rows, 1 / step).to(torch.uint8)
    zeros = torch.zeros(len(steps), dtype=torch.long)
    y = torch.ops.onednn.qlinear_pointwise(
        whole, 1.0, 128, weight, steps, zeros, None, 1.0, 0, torch.float32, "none", [], ""
    )
    return (y.mul_(step) if bias is None else torch.addcmul(bias, y, step, out=y)).unflatten(0, x.shape[:-1])
