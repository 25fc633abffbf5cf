"""The store as a Ray actor beside the driver: its only writer, so that workers need no shared disk."""

from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from study.folder.store import Store
from study.search.jobs import Advice


class _Keeper:
    def __init__(self, folder: Path) -> None:
        self._store, self._advice = Store(folder), Advice()

    def put(self, name: str, content: bytes) -> str:
        self._store.put(name, content)
        return name

    def get(self, name: str) -> bytes | None:
        return self._store.get(name)

    def tidy(self, unneeded: list[str], advice: Advice) -> None:
        self._advice = advice
        self._store.delete(unneeded)

    def advice(self) -> Advice:
        return self._advice


class RayDepot:
    def __init__(self, folder: Path) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        options = {"num_cpus": 0, "scheduling_strategy": here, "max_restarts": -1, "max_task_retries": -1}
        self._keeper: Any = ray.remote(_Keeper).options(**options).remote(folder)
        self._puts: list[Any] = []

    def get(self, name: str) -> bytes | None:
        content: bytes | None = ray.get(self._keeper.get.remote(name))
        return content

    def put(self, name: str, content: bytes) -> None:
        self._puts.append(self._keeper.put.remote(name, content))

    def flush(self) -> list[str]:
        puts, self._puts = self._puts, []
        return ray.get(puts)

    def advice(self) -> Advice:
        advice: Advice = ray.get(self._keeper.advice.remote())
        return advice

    def tidy(self, unneeded: list[str], advice: Advice) -> None:
        self._keeper.tidy.remote(unneeded, advice)
