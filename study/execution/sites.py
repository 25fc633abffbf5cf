"""Where a study's trials run, and the site that is a running Ray cluster."""

import logging
import re
import socket
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import ray

from search_spaces.loading import parse_yaml
from study.console import say, warn
from study.execution.resources import Allocation, Machine
from study.execution.shipping import ShippedModels
from study.inputs.workload import Workload
from trainables.errors import InputError
from trainables.hardware import Precision

Result = TypeVar("Result")
QUIET_RAY: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.WARNING, "configure_logging": False}
_WITHOUT_BFLOAT16 = {"K80", "M60", "P4", "P40", "P100", "V100", "T4", "T4g"}
_MOST_MACHINES = 1000  # of a kind whose number has no limit
_JOIN_SECONDS, _INSTALL_SECONDS = 30, 1200  # the second counts from `ray up`
_LAUNCH_FILE = Path("~/ray_bootstrap_config.yaml")


class Site(ExitStack, ABC):
    """Leaving the site ends whatever `start` began."""

    name: str

    @abstractmethod
    def start(self) -> None:
        """Make Ray ready, unless it is."""

    @abstractmethod
    def machines(self) -> list[Machine]:
        """All that trials can get, counting those that an autoscaler would start for them."""

    @abstractmethod
    def precision(self, gpu: bool) -> Precision:
        """The fastest that all of the machines have."""

    @abstractmethod
    def ship(self, workload: Workload) -> Workload:
        """The workload in a form that any of the machines can use."""

    @abstractmethod
    def compute(self, work: Callable[[], Result], allocation: Allocation, given_up: Callable[[], bool]) -> Result:
        """Does the work where a trial would run."""


class Cluster(Site):
    """The driver runs on one of its nodes, and the study's folder lies there."""

    def __init__(self, address: str) -> None:
        super().__init__()
        self.name = "the Ray cluster" + ("" if address == "auto" else f" at {address}")
        self._address = address
        self._scalable: list[Machine] = []
        self._models: ShippedModels | None = None

    def start(self) -> None:
        if ray.is_initialized():
            return
        try:
            if self._address != "auto":  # Ray would try a dead address for many minutes
                socket.create_connection(_host_and_port(self._address), timeout=10).close()
            ray.init(address=self._address, **QUIET_RAY)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            reason = " ".join(str(error).split())[:300]
            raise InputError(f"Cannot join {self.name}: {reason} Run the study on one of its nodes.") from None
        self.callback(ray.shutdown)
        launched = _launch_config()
        self._scalable = _scalable(launched)
        self._await_workers(
            sum(kind.get("min_workers", 0) for kind in launched.get("available_node_types", {}).values())
        )

    def machines(self) -> list[Machine]:
        self.start()
        return max(self._scalable, _living(), key=lambda machines: sum(each.cpus for each in machines))

    def precision(self, gpu: bool) -> Precision:
        """The workers may not exist yet, so this goes by the name of their GPUs, and assumes little of CPUs."""
        cards = {each.card for each in self.machines() if each.gpus}
        return "bfloat16" if gpu and not cards & _WITHOUT_BFLOAT16 else "float32"

    def ship(self, workload: Workload) -> Workload:
        self._models = self._models or ShippedModels(workload.models)
        return replace(workload, models=self._models)

    def compute(self, work: Callable[[], Result], allocation: Allocation, given_up: Callable[[], bool]) -> Result:
        task: Any = ray.remote(num_cpus=allocation.cpus, num_gpus=allocation.gpus, max_retries=10)(lambda work: work())
        call = task.remote(work)  # as an argument, which may hold weights, it travels through the object store
        while not ray.wait([call], timeout=1)[0]:
            if given_up():
                raise InterruptedError
        result: Result = ray.get(call)
        return result

    def _await_workers(self, expected: int) -> None:
        """`ray up` returns before the workers have joined, and what machines of one's own have is known only then."""
        began, joined = time.time(), -1
        while not self._scalable and len(living := _living()) <= expected:
            if joined != (joined := len(living) - 1):
                say(f"{joined} of {expected} workers have joined. A new one takes minutes to install.")
            # Going on without the workers that have the GPUs would commit the whole study to CPUs.
            unseen = len({node["NodeManagerAddress"] for node in ray.nodes()}) <= expected  # it lists the dead too
            installing = unseen and time.time() < _LAUNCH_FILE.expanduser().stat().st_mtime + _INSTALL_SECONDS
            if time.time() > began + _JOIN_SECONDS and (any(each.gpus for each in living) or not installing):
                warn("Going on without the rest. If they join, they get trials too.")
                return
            time.sleep(1)


def _host_and_port(address: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"\[?([^/]+?)\]?:(\d+)", address)):
        raise InputError(f"--address {address}: give the head as HOST:PORT, such as head:6379, or `auto`.")
    return found[1], int(found[2])


def _machine(resources: Mapping[str, float]) -> Machine:
    card = next((name.partition(":")[2] for name in resources if name.startswith("accelerator_type:")), "")
    return Machine(int(resources.get("CPU", 0)), int(resources.get("GPU", 0)), card)


def _living() -> list[Machine]:
    return [_machine(node["Resources"]) for node in ray.nodes() if node["Alive"]]


def _launch_config() -> dict[str, Any]:
    """What `ray up` leaves on a head."""
    path = _LAUNCH_FILE.expanduser()
    return parse_yaml(path.read_bytes()) or {} if path.exists() else {}


def _scalable(launched: Mapping[str, Any]) -> list[Machine]:
    """The cluster at its largest, by the file of `ray up` or by what another autoscaler, such as KubeRay's, reports."""
    if kinds := launched.get("available_node_types"):
        head = [kinds[launched["head_node_type"]]]
        workers = [kind for kind in kinds.values() for _ in range(_bounded(kind.get("max_workers", 0)))]
        offered = [kind.get("resources", {}) for kind in head + workers[: launched.get("max_workers")]]
    elif reported := ray._private.state.state.get_cluster_config():
        groups = reported.node_group_configs
        offered = [each.resources for each in groups for _ in range(_bounded(each.max_count))]
    else:
        offered = []
    machines = [_machine(resources) for resources in offered]
    return machines if any(each.cpus for each in machines) else []


def _bounded(count: int) -> int:
    return count if 0 <= count < _MOST_MACHINES else _MOST_MACHINES
