"""The supervised loss."""

from dataclasses import dataclass

from torch import Tensor

from trainables.settings import setting


@dataclass(frozen=True)
class Focal:
    gamma: float = setting(0.0, "γ of the focal loss. 0 is cross-entropy; more turns to the hard questions.", ge=0)

    def loss(self, log_probs: Tensor, labels: Tensor) -> Tensor:
        """-(1 - p)^γ log p of the start plus that of the end. Takes [B, 2, L] and [B, 2]; averages over B."""
        log_p = log_probs.gather(2, labels[..., None])
        # The floor keeps the gradient finite at p = 1 for γ < 1.
        weight = (-log_p.expm1()).clamp_min(1e-12) ** self.gamma if self.gamma else 1
        return -(weight * log_p).sum() / len(labels)
