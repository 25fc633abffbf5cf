"""What each trial gets of the machines, and how many trials run at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from search_spaces.schema import Resources
from trainables.errors import InputError

_CPUS_FOR_A_GPU = 4  # more would stand idle


@dataclass(frozen=True)
class Allocation:
    cpus: int
    gpus: float
    slots: int

    @classmethod
    def fit(cls, asked: Resources, nodes: Sequence[Mapping[str, float]], independent: int) -> Self:
        """`independent` is how many trials could run side by side. On CPUs, few trials get many cores each."""
        machines = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
        cores, cards = max(machines, key=lambda machine: machine[::-1])
        gpus = min(cards, 1) if asked.gpus_per_trial is None else asked.gpus_per_trial
        if gpus and not cards:
            raise InputError(f"resources.gpus_per_trial: {gpus:g} cannot be met, as there is no GPU. Remove it.")
        fair = min(cores // (cards * int(1 / gpus)), _CPUS_FOR_A_GPU) if gpus else cores // max(independent, 1)
        cpus = asked.cpus_per_trial or max(fair, 1)
        slots = sum(min(cores // cpus, cards * int(1 / gpus)) if gpus else cores // cpus for cores, cards in machines)
        if not slots:
            raise InputError(f"resources.cpus_per_trial: {cpus} cannot be met. Set {cores} or fewer.")
        return cls(cpus, gpus, slots)

    def __str__(self) -> str:
        gpus = f" and {self.gpus:g} GPU" if self.gpus else ""
        return f"{self.slots} at a time, with {self.cpus} CPU{'s' * (self.cpus > 1)}{gpus} each"
