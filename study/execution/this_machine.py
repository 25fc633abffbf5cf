"""A Ray of the study's own, which listens on loopback and contacts nothing. Import this before Ray."""

import os
import re
import secrets
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from unittest import mock

# Read when Ray is imported. Without the first, Ray swaps 127.0.0.1 for the machine's address on the network.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ.setdefault("RAY_AUTH_TOKEN", secrets.token_hex(32))  # else Ray leaves one in the home folder

import ray
import torch
from ray._private import ray_constants, services
from ray._private.node import Node
from ray._private.utils import get_num_cpus

from study.execution.resources import Allocation, Machine
from study.execution.sites import QUIET_RAY, Result, Site
from study.inputs.workload import Workload
from trainables.errors import InputError
from trainables.hardware import Hardware, Precision


class ThisMachine(Site):
    name = "this machine"

    def start(self) -> None:
        if ray_constants.ENABLE_RAY_CLUSTER:
            raise RuntimeError("Ray was imported before this module, and would listen on the network.")
        # Else each worker leaves the group that ends with the driver.
        os.environ.update(RAY_process_group_cleanup_enabled="0")
        grouped = partial(subprocess.Popen, process_group=self.enter_context(_mortal_process_group()))
        # The API server asks cloud metadata addresses where it runs, and no setting stops it. Nor is it needed.
        # "local" never joins another cluster, and naming the TPUs keeps Ray from asking the cloud for them.
        # One machine needs no autoscaler's monitor either, and the workers' logs are not shown.
        unneeded = dict.fromkeys(("start_api_server", "start_monitor", "start_log_monitor"), mock.DEFAULT)
        with mock.patch.multiple(Node, **unneeded), mock.patch.object(services, "ConsolePopen", grouped):
            try:
                ray.init(address="local", include_dashboard=False, resources={"TPU": 0}, **QUIET_RAY)
            except Exception as error:  # Ray's time-outs have no class of their own
                if not re.search("timed out|timeout", str(error), re.IGNORECASE):
                    raise
                raise InputError("Ray did not start in time, as happens on a very busy machine. Try again.") from None
        self.callback(ray.shutdown)

    def machines(self) -> list[Machine]:
        return [Machine(int(get_num_cpus(override_docker_cpu_warning=True)), torch.cuda.device_count())]

    def precision(self, gpu: bool) -> Precision:
        return Hardware.detect(gpu=gpu).precision

    def ship(self, workload: Workload) -> Workload:
        return workload

    def compute(self, work: Callable[[], Result], allocation: Allocation, given_up: Callable[[], bool]) -> Result:
        return work()


@contextmanager
def _mortal_process_group() -> Iterator[int]:
    """A group that ends with this process, however that ends. Left alone, Ray's agents outlive a kill by a minute.

    Its leader waits on a pipe that only this process holds open.
    """
    with subprocess.Popen(["sh", "-c", "read -r _; kill -9 0"], stdin=subprocess.PIPE, process_group=0) as leader:
        yield leader.pid
