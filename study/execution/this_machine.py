"""A Ray of the study's own, which listens on loopback and contacts nothing. Import this before Ray."""

import os
import secrets
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

# Read when Ray is imported. Without the first, Ray swaps 127.0.0.1 for the machine's address on the network.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # else Ray leaves one in the home folder

import psutil
import ray
import torch
from ray._private import ray_constants
from ray._private.node import Node
from ray._private.utils import get_num_cpus

from study.execution.resources import Allocation, Machine
from study.execution.sites import QUIET_RAY, Result, Site
from study.inputs.workload import Workload
from trainables.hardware import Hardware, Precision


class ThisMachine(Site):
    name = "this machine"

    def start(self) -> None:
        if ray_constants.ENABLE_RAY_CLUSTER:
            raise RuntimeError("Ray was imported before this module, and would listen on the network.")
        # The API server asks cloud metadata addresses where it runs, and no setting stops it. Nor is it needed.
        # "local" never joins another cluster, and naming the TPUs keeps Ray from asking the cloud for them.
        with mock.patch.object(Node, "start_api_server"):
            ray.init(address="local", include_dashboard=False, resources={"TPU": 0}, **QUIET_RAY)
        self.callback(ray.shutdown)
        self.enter_context(_ending_with_this_process(psutil.Process().children(recursive=True)))

    def machines(self) -> list[Machine]:
        return [Machine(int(get_num_cpus(override_docker_cpu_warning=True)), torch.cuda.device_count())]

    def precision(self, gpu: bool) -> Precision:
        return Hardware.detect(gpu=gpu).precision

    def ship(self, workload: Workload) -> Workload:
        return workload

    def compute(
        self,
        allocation: Allocation,
        given_up: Callable[[], bool],
        function: Callable[..., Result],
        workload: Workload,
        *more: Any,
    ) -> Result:
        return function(workload, *more)


@contextmanager
def _ending_with_this_process(processes: list[psutil.Process]) -> Iterator[None]:
    """After a SIGKILL, Ray's agents would go on for a minute, trying to report it. A shell waits to end them."""
    command = ["sh", "-c", 'read -r _; kill -9 "$@"', "sh", *(str(each.pid) for each in processes if _is_agent(each))]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as shell:
        try:
            yield
        finally:
            shell.kill()


def _is_agent(process: psutil.Process) -> bool:
    try:
        return any(part.endswith(("Agent", "agent.py", "agent/main.py")) for part in process.cmdline()[:3])
    except psutil.Error:
        return False
