"""The device, the precision and the matrix product, chosen from the machine."""

import ctypes
import platform
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from arlhad.errors import InputError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> Hardware:
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        chosen = torch.device(device)
        if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
            raise InputError(f"device is {device!r}, but torch sees {torch.cuda.device_count()} CUDA devices.")
        if chosen.type == "cpu" and precision == "fp16":
            raise InputError("precision 'fp16' needs a GPU. On a CPU, use 'auto'.")
        _keep_freed_memory()
        return cls(chosen, fastest_precision(chosen) if precision == "auto" else precision)

    @property
    def dtype(self) -> torch.dtype:
        return {"bf16": torch.bfloat16, "fp16": torch.float16}.get(self.precision, torch.float32)

    def autocast(self) -> torch.autocast:
        half = self.dtype != torch.float32
        return torch.autocast(self.device.type, self.dtype if half else None, half)

    def scaler(self) -> torch.amp.GradScaler:
        return torch.amp.GradScaler(self.device.type, enabled=self.precision == "fp16")

    def describe(self) -> dict[str, str | int]:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else "cpu"
        return {"device": name, "precision": self.precision, "threads": torch.get_num_threads()}


def fastest_precision(device: torch.device) -> str:
    """Half precision only where the chip has it: emulated bf16 is several times slower than fp32."""
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        return "bf16" if major >= 8 else "fp16" if major == 7 else "fp32"
    return "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"


def linear(layer: nn.Linear, x: Tensor) -> Tensor:
    """`layer(x)`. In fp32 torch calls MKL, which has half of oneDNN's rate on an AMD core with AVX-512."""
    half = torch.is_autocast_enabled("cpu")
    if not (x.is_cpu and _prefers_onednn()) or (half and fastest_precision(x.device) != "bf16"):
        return F.linear(x, layer.weight, layer.bias)
    given = x.flatten(0, -2), layer.weight, layer.bias
    cast = (t.bfloat16() if half and t is not None else t for t in given)
    return _OneDnnLinear.apply(*cast).unflatten(0, x.shape[:-1])


@cache
def _prefers_onednn() -> bool:
    chip = torch.cpu.get_capabilities()
    return "AMD" in chip.get("cpu_name", "") and chip.get("avx512_f", False) and torch.backends.mkldnn.is_available()


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), needed = context.saved_tensors, context.needs_input_grad
        product = _product if x.dtype == torch.float32 else F.linear
        return (
            product(gradient, weight.T) if needed[0] else None,
            product(gradient.T, x.T) if needed[1] else None,
            gradient.sum(0) if needed[2] else None,
        )


def _keep_freed_memory() -> None:
    """glibc gives each large tensor back to the system, and every step would fault its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 2**25)
        libc.mallopt(trim_threshold, 2**30)
