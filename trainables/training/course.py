"""The path of a training: where it is evaluated, and the name of its state after every step."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Course:
    """A state is named by all that produced it, so trainings that agree so far have the same states."""

    steps: int
    fork: int  # the last step that no RL setting has touched
    trunk: str  # a digest of all that decides the steps up to the fork, but the seed
    branch: str  # the same with the RL settings, for the steps after it
    seed: int
    paced: int  # steps during which a curriculum holds back hard questions

    def contender(self, step: int) -> str:
        """Names the state whatever its seed."""
        return f"{self.trunk if step <= self.fork else self.branch}-{step}"

    def key(self, step: int) -> str:
        return f"{self.contender(step)}-{self.seed}"

    def steps_in_common(self, other: "Course") -> int:
        if (self.trunk, self.seed) != (other.trunk, other.seed):
            return 0
        return self.steps if self.branch == other.branch else min(self.fork, other.fork)

    def evaluations(self, count: int) -> dict[int, int]:
        """The steps after which to evaluate, each with its number from 1. A short training skips some numbers."""
        return {math.ceil(self.steps * number / count): number for number in range(1, count + 1)}


def step_of(name: str) -> int:
    """Of a key, or of a name that begins with one."""
    return int(name.split("-")[1])
