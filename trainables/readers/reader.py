"""What the loop, the losses and the decoder need of a network."""

from abc import ABC, abstractmethod
from pathlib import Path

from torch import Tensor, nn

from trainables.features.windows import Batch
from trainables.readers.basis import Basis


class Reader(nn.Module, ABC):
    """An encoder and an output layer, kept apart because top-down RL trains the second alone."""

    basis: Basis
    width: int  # H
    cpu_tokens_at_once: int  # when answering
    uses_gpu = True  # if there is one

    @abstractmethod
    def encode(self, batch: Batch) -> Tensor:
        """[T, H]: the state of every token."""

    @abstractmethod
    def point(self, states: Tensor, batch: Batch) -> Tensor:
        """[T, 2] in float32: the start and end logits of every token."""

    @abstractmethod
    def attend(self, batch: Batch) -> Tensor:
        """[T], for one window: the attention that each token gets from the passage or from the question."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write all that loading the reader needs."""

    def learnt(self) -> dict[str, Tensor]:
        """The weights that training may change."""
        return {name: weight.detach() for name, weight in self.named_parameters() if weight.requires_grad}

    def adopt(self, learnt: dict[str, Tensor]) -> None:
        """Take over what `learnt` gave for a reader of the same kind."""
        own = dict(self.named_parameters())
        for name, weight in learnt.items():
            own[name].detach().copy_(weight)
