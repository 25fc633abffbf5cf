"""The store as a Ray actor beside the driver: its only writer, so that workers need no shared disk."""

from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from study.folder.store import Store, StoreError
from study.search.jobs import Advice


class _Keeper:
    """A job behind a cut link may live on after Ray has given it up. Each write names its attempt, to shut it out."""

    def __init__(self, folder: Path) -> None:
        self._store, self._advice = Store(folder), Advice()
        self._written: dict[str, list[str]] = {}
        self._revoked: set[str] = set()

    def put(self, attempt: str, name: str, content: bytes) -> str:
        if attempt in self._revoked:
            raise PermissionError(f"attempt {attempt} was given up")
        self._store.put(name, content)
        self._written.setdefault(attempt, []).append(name)
        return name

    def revoke(self, attempt: str) -> list[str]:
        self._revoked.add(attempt)
        return [name for name in self._written.pop(attempt, []) if self._store.holds(name)]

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
        self.attempt = ""

    def get(self, name: str) -> bytes | None:
        content: bytes | None = ray.get(self._keeper.get.remote(name))
        return content

    def put(self, name: str, content: bytes) -> None:
        self._puts.append(self._keeper.put.remote(self.attempt, name, content))

    def flush(self) -> list[str]:
        puts, self._puts = self._puts, []
        try:
            return ray.get(puts)
        except ray.exceptions.RayTaskError as error:
            raise StoreError(getattr(error.cause, "strerror", None) or error.cause) from None

    def revoke(self, attempt: str) -> list[str]:
        """Refuses the attempt's further writes, and gives the names of those so far."""
        written: list[str] = ray.get(self._keeper.revoke.remote(attempt))
        return written

    def advice(self) -> Advice:
        advice: Advice = ray.get(self._keeper.advice.remote())
        return advice

    def tidy(self, unneeded: list[str], advice: Advice) -> None:
        self._keeper.tidy.remote(unneeded, advice)
