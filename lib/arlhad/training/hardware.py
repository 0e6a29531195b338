"""The device and the precision, chosen from the machine."""

import ctypes
import platform
from dataclasses import dataclass

import torch

from arlhad.errors import InputError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Hardware":
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        chosen = torch.device(device)
        if chosen.type == "cuda" and (chosen.index or 0) >= torch.cuda.device_count():
            raise InputError(
                f"device is {device!r}, but torch sees {torch.cuda.device_count()} CUDA devices."
            )
        if chosen.type == "cpu" and precision == "fp16":
            raise InputError("precision 'fp16' needs a GPU. On a CPU, use 'auto'.")
        _keep_freed_memory()
        return cls(chosen, fastest_precision(chosen) if precision == "auto" else precision)

    def autocast(self) -> torch.autocast:
        dtype = torch.float16 if self.precision == "fp16" else torch.bfloat16
        return torch.autocast(self.device.type, dtype, enabled=self.precision != "fp32")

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


def _keep_freed_memory() -> None:
    """glibc gives each large tensor back to the system, and every step would fault its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 2**25)
        libc.mallopt(trim_threshold, 2**30)
