"""Chooses the device and the precision by what the machine has."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Self

import torch

Precision = Literal["float32", "bfloat16"]


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: Precision

    @classmethod
    def detect(cls, precision: Precision | None = None, gpu: bool = True) -> Self:
        """CUDA when present; unless told otherwise, bfloat16 where it is native and so the faster."""
        if gpu and torch.cuda.is_available():
            device, native = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            device, native = "cpu", torch.cpu._is_avx512_bf16_supported()
        return cls(torch.device(device), precision or ("bfloat16" if native else "float32"))

    def autocast(self) -> AbstractContextManager[object]:
        """Weights stay in float32; only the matrix products drop to the lower precision."""
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bfloat16")
