"""What the scheduling loop costs for each trial: the real planner, ledger and Ray Tune, with a stand-in trainable.

The machine pretends to have 64 CPUs, and needs 16 GB for as many workers.

    python -m benchmarks.scheduling [grid|tpe]
"""

import math
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from study.execution.this_machine import ThisMachine  # isort: skip  (before Ray)

from ray import tune

from study.execution.depot import RayDepot
from study.execution.resources import Allocation
from study.execution.tuning import Dispatch
from study.folder.store import LOGITS
from tests.support.simulation import Simulation
from tests.support.stand_in import StandIn

TRIALS, SLOTS = 2000, 64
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


class StandInTrainable(tune.Trainable):
    def setup(self, config: dict, depot: RayDepot) -> None:
        self._depot = depot
        self.reset_config(config)

    def reset_config(self, new_config: dict) -> bool:
        self._stand_in = StandIn(new_config["job"], curve)
        self._depot.begin(self.trial_id)
        return True

    def step(self) -> dict:
        if not self.iteration:
            return {"machine": "here"}
        report = self._stand_in.work()
        for name in report.stored:
            self._depot.put(name, b"stand-in")
        self._depot.flush()
        return {"report": report, "host": "here"}


def main(method: str) -> None:
    os.environ |= {"RAY_OVERRIDE_RESOURCES": f'{{"CPU": {SLOTS}}}', "RAY_worker_register_timeout_seconds": "600"}
    with tempfile.TemporaryDirectory() as scratch, ThisMachine() as site:
        search = {"method": method, "trials": TRIALS, "early_stopping": "asha", "evaluations": 8, "grace": 2}
        study, store = Simulation(Path(scratch), SPACE, **search), Path(scratch, "store")
        site.start()
        dispatch = Dispatch(study.planner, depot := RayDepot(store))
        dispatch.slots, most_stored, most_at_work, looked = SLOTS, 0, 0, 0.0

        def look() -> None:
            nonlocal most_stored, most_at_work, looked
            most_at_work = max(most_at_work, len(dispatch.begun))
            if store.exists() and time.monotonic() > looked + 2:
                most_stored = max(most_stored, sum(not name.endswith(LOGITS) for name in os.listdir(store)))
                looked = time.monotonic()

        began = time.perf_counter(), time.process_time()
        dispatch.run(tune.with_parameters(StandInTrainable, depot=depot), Allocation(1, 0), look)
        wall, cpu = (
            (now - then) / TRIALS for now, then in zip((time.perf_counter(), time.process_time()), began, strict=True)
        )
    ended = sum(trial.status in ("completed", "stopped") for trial in study.trials)
    print(f"{method}: {ended} trials, up to {most_at_work} at work at once")
    print(f"for each: {cpu:.3f} s of the driver's CPU; {wall:.3f} s by the clock, the workers' time included")
    print(f"at most {most_stored} states and weights stored")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "tpe")
