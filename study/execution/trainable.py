"""A worker as Ray Tune's trainable."""

import socket
from typing import Any

import ray
import torch
from ray import tune

from study.execution.depot import RayDepot
from study.execution.worker import Worker
from study.inputs.workload import Workload
from trainables.hardware import keep_freed_memory


class Trainable(tune.Trainable):
    """Its config holds a job. Its first result names its machine, and each later one holds a report."""

    def setup(self, config: dict[str, Any], workload: Workload, depot: RayDepot, threads: int) -> None:  # type: ignore[override]
        torch.set_num_threads(threads)
        if not workload.gpu:
            keep_freed_memory()
        self._worker, self._depot = Worker(workload, depot), depot
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._worker.take(new_config["job"])
        self._depot.begin(self.trial_id)
        return True

    def step(self) -> dict[str, Any]:
        if not self.iteration:  # says where it is before anything can kill it
            return {"machine": ray.get_runtime_context().get_node_id()}
        return {"report": self._worker.work(), "host": socket.gethostname()}
