"""How long a trial will take on CPUs, where it may be days, and what would shorten it. Told before anything starts."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import nn

from study.inputs.workload import Workload
from trainables.features.windows import Windowing, Windows
from trainables.readers.catalogue import basis_name
from trainables.readers.reader import Reader
from trainables.settings import Settings, pick
from trainables.training.order import Order

_TIMED_SHARE = 4  # a quarter of what a reader takes at once is as fast for each token
_MANY_WINDOWS, _SHORTLIST = 8, 3


@dataclass(frozen=True)
class Pace:
    """Seconds of one core for a token."""

    reading: float
    training: float

    @classmethod
    @torch.inference_mode()
    def of(cls, reader: Reader, windows: Windows, workload: Workload) -> Self:
        count = 1 + np.searchsorted(windows.length.cumsum()[:-1], reader.cpu_tokens_at_once // _TIMED_SHARE)
        hardware, threads, seconds = workload.hardware(), torch.get_num_threads(), []
        batch = windows.batch(np.arange(count), hardware.device)
        torch.set_num_threads(1)  # whose own time does not depend on what else the machine is doing
        try:
            for _ in range(2):  # the first pass loads the weights
                began = time.thread_time()
                with hardware.autocast():
                    reader.eval().encode(batch)
                seconds.append(time.thread_time() - began)
        finally:
            torch.set_num_threads(threads)
        reading = min(seconds) / len(batch.ids)
        # Going back through a layer costs twice as much as going forward, and a frozen one is spared that.
        layers = [each for each in reader.modules() if not isinstance(each, nn.Embedding)]
        weights = [weight for each in layers for weight in each.parameters(recurse=False)]
        learning = np.average([each.requires_grad for each in weights], weights=[each.numel() for each in weights])
        return cls(reading, reading * (1 + 2 * float(learning)))

    def trial(self, settings: Settings, workload: Workload, evaluations: int) -> float:
        """Seconds of one core, from the first step to the last."""
        train, validation = (workload.windows(settings, part) for part in ("train", "validation"))
        trained = float(settings["epochs"]) * pick(Order, settings).count(train) * train.length.mean()
        return float(trained * self.training + (evaluations if trained else 1) * validation.length.sum() * self.reading)


def on_long_passages(settings: Settings, workload: Workload) -> Iterator[str]:
    whole, windowing = workload.windows(settings, "validation"), pick(Windowing, settings)
    questions = workload.questions["validation"]
    if len(whole) >= _MANY_WINDOWS * len(questions):
        few = Windows(workload.tokens[basis_name(settings)]["validation"], replace(windowing, shortlist=_SHORTLIST))
        yield (
            f"The passages are long: {settings['model']} reads {len(whole) / len(questions):.0f} windows for a "
            f"question. With space.shortlist: {_SHORTLIST} it would do {len(few) / len(whole):.0%} of that work, and "
            f"miss the answer to {(few.unreachable() - whole.unreachable()) / len(questions):.0%} of the questions."
        )
