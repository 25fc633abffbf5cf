"""One forward pass over all windows."""

from collections.abc import Callable

import numpy as np
import torch

from trainables.answering.decoding import Decoder
from trainables.features.tokens import Ints, bounds_of
from trainables.features.windows import Windows
from trainables.hardware import Hardware, Splitter
from trainables.readers.reader import Reader

_GPU_TOKENS_AT_ONCE = 32768
Progress = Callable[[float], object]


class DivergedError(ArithmeticError):
    """The loss or the logits are no longer finite."""


@torch.inference_mode()
def read(reader: Reader, windows: Windows, hardware: Hardware, progress: Progress | None = None) -> Decoder:
    reader.eval()
    edges = bounds_of(windows.length)
    at_once = reader.cpu_tokens_at_once if hardware.device.type == "cpu" else _GPU_TOKENS_AT_ONCE
    cuts = np.flatnonzero(np.diff(edges[:-1] // at_once)) + 1
    logits = torch.empty(int(edges[-1]), 2, device=hardware.device)
    splitter = Splitter()

    def score(pieces: list[Ints]) -> None:
        for piece in pieces:
            batch = windows.batch(piece, hardware.device)
            with hardware.autocast():
                states = reader.encode(batch)
            logits[edges[piece[0]] : edges[piece[-1] + 1]] = reader.point(states, batch)

    for chosen in np.split(np.arange(len(windows)), cuts):
        splitter.run(chosen, score)
        if progress:
            progress((chosen[-1] + 1) / len(windows))
    if not logits.isfinite().all():
        raise DivergedError("the model's scores are not finite")
    return Decoder(windows, logits.cpu().numpy())
