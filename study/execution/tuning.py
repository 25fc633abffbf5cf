"""The planner behind Ray Tune's searcher and scheduler, and a worker behind its trainable.

Tune places, runs and stops jobs, and keeps nothing that a restart needs.
"""

import os
import tempfile
from collections.abc import Callable
from typing import Any

import torch
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler
from ray.tune.search import Searcher

from study.execution.depot import RayDepot
from study.execution.resources import Allocation
from study.execution.worker import Worker
from study.inputs.workload import Workload
from study.search.planner import Planner

_TUNE_SETTINGS = {
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints even at verbosity 0
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",  # the driver has its own, which lets workers store their state
    "TUNE_GLOBAL_CHECKPOINT_S": str(10**9),
}


class _Trainable(tune.Trainable):
    def setup(self, config: dict[str, Any], workload: Workload, depot: RayDepot, threads: int) -> None:  # type: ignore[override]
        torch.set_num_threads(threads)
        self._worker = Worker(workload, depot)
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._worker.take(new_config["job"])
        return True

    def step(self) -> dict[str, Any]:
        return {"report": self._worker.work()}


class _Searcher(Searcher):
    def __init__(self, planner: Planner, slots: int) -> None:
        super().__init__()
        self._planner, self._slots = planner, slots

    def suggest(self, trial_id: str) -> Any:
        if self._planner.busy >= self._slots:
            return None
        if job := self._planner.next_job():
            return {"job": job}
        return None if self._planner.busy else Searcher.FINISHED  # a running job may yet come back

    def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
        """The scheduler has told the planner."""

    def save(self, checkpoint_path: str) -> None:
        """The ledger holds it all."""


class _Scheduler(FIFOScheduler):
    def __init__(self, planner: Planner, depot: RayDepot) -> None:
        super().__init__()
        self._planner, self._depot = planner, depot

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]) -> str:
        goes_on = self._planner.report(trial.config["job"].trial.number, result["report"])
        if result["report"].stored or not goes_on:
            self._depot.tidy(*self._planner.tidy())
        return self.CONTINUE if goes_on else self.STOP

    def on_trial_error(self, tune_controller: Any, trial: TuneTrial) -> None:
        self._planner.lose(trial.config["job"].trial.number, "its worker died, perhaps for lack of memory")


class _Tick(tune.Callback):
    def __init__(self, tick: Callable[[], None]) -> None:
        self._tick = tick

    def on_step_end(self, iteration: int, trials: list[TuneTrial], **info: Any) -> None:
        self._tick()


def run_jobs(
    planner: Planner, workload: Workload, depot: RayDepot, allocation: Allocation, tick: Callable[[], None]
) -> None:
    """Until the planner has none left. `tick` is called several times a second."""
    os.environ.update(_TUNE_SETTINGS, TUNE_MAX_PENDING_TRIALS_PG=str(allocation.slots))
    trainable = tune.with_parameters(_Trainable, workload=workload, depot=depot, threads=allocation.cpus)
    with tempfile.TemporaryDirectory() as scratch:
        tune.run(  # rather than `Tuner`, which pickles the searcher for a restore that the ledger makes needless
            trainable,
            resources_per_trial={"cpu": allocation.cpus, "gpu": allocation.gpus},
            search_alg=_Searcher(planner, allocation.slots),
            scheduler=_Scheduler(planner, depot),
            num_samples=-1,
            reuse_actors=True,
            raise_on_failed_trial=False,
            checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            storage_path=scratch,
            trial_dirname_creator=lambda trial: trial.trial_id,
            callbacks=[_Tick(tick)],
            verbose=0,
        )
