"""What the planner and the ledger cost for each trial, with made-up curves in place of training.

python -m benchmarks.scheduling
"""

import math
import random
import tempfile
import time
from pathlib import Path

from tests.support.simulation import Simulation

SPACE = {
    "gamma": [step / 10 for step in range(25)],
    "learning_rate": [1e-5 * 1.3**step for step in range(20)],
    "max_answer_length": [10, 20, 30],
    "sampling": ["uniform", "curriculum"],
    "rl": ["none", "top_down", "bottom_up"],
}


def curve(settings: dict, step: int) -> dict[str, float]:
    """Rises with training and peaks at a middling rate, with noise, and with as many breakdowns as real scores have."""
    f1 = 60 + 3 * step - 5 * abs(math.log10(settings["learning_rate"]) + 4)
    f1 += random.Random(repr((settings["gamma"], settings["learning_rate"], step))).gauss(0, 1)
    return {"f1": f1} | {f"f1/group/{value}": f1 + value for value in range(90)}


def simulate(folder: Path, method: str, trials: int, slots: int) -> Simulation:
    search = {"method": method, "trials": trials, "early_stopping": "asha", "evaluations": 8, "grace": 2}
    return Simulation(folder, SPACE, curve, **search).run(slots)


if __name__ == "__main__":
    for method in ("grid", "tpe"):
        with tempfile.TemporaryDirectory() as scratch:
            began = time.perf_counter()
            done = simulate(Path(scratch), method, trials=2000, slots=64)
            each = (time.perf_counter() - began) / len(done.trials)
            print(
                f"{method}: {len(done.trials)} trials, {each:.3f} s each, at most {done.most_stored} states and weights"
            )
