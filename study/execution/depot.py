"""The store as a Ray actor beside the driver: its only writer, so that workers need no shared disk."""

import json
import uuid
from dataclasses import asdict
from pathlib import Path
from typing import Any

import ray
from ray.experimental import internal_kv
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from study.folder.store import Store, StoreError
from study.search.jobs import Advice


class _Keeper:
    """A job behind a cut link may live on after Ray has given it up. Each write names its attempt, to shut it out."""

    def __init__(self, folder: Path) -> None:
        self._store = Store(folder)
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

    def delete(self, names: list[str]) -> None:
        self._store.delete(names)


class RayDepot:
    def __init__(self, folder: Path) -> None:
        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        options = {"num_cpus": 0, "scheduling_strategy": here, "max_restarts": -1, "max_task_retries": -1}
        self._keeper: Any = ray.remote(_Keeper).options(**options).remote(folder)
        self._puts: list[Any] = []
        self._attempt = ""
        # Advice goes through Ray's own table, where asking for it never waits behind another worker's save.
        self._advice_key = f"qa-study/{uuid.uuid4().hex}"

    def begin(self, attempt: str) -> None:
        self._attempt, self._puts = attempt, []

    def get(self, name: str) -> bytes | None:
        content: bytes | None = ray.get(self._keeper.get.remote(name))
        return content

    def put(self, name: str, content: bytes) -> None:
        self._puts.append(self._keeper.put.remote(self._attempt, name, content))

    def flush(self, wait: bool = True) -> list[str]:
        puts, self._puts = ray.wait(self._puts, num_returns=len(self._puts), timeout=None if wait else 0)
        try:
            return ray.get(puts)
        except ray.exceptions.RayTaskError as error:
            raise StoreError(getattr(error.cause, "strerror", None) or error.cause) from None

    def revoke(self, attempt: str) -> list[str]:
        """Refuses the attempt's further writes, and gives the names of those so far."""
        written: list[str] = ray.get(self._keeper.revoke.remote(attempt))
        return written

    def advice(self) -> Advice:
        return Advice(**json.loads(internal_kv._internal_kv_get(self._advice_key) or "{}"))

    def tidy(self, unneeded: list[str], advice: Advice) -> None:
        internal_kv._internal_kv_put(self._advice_key, json.dumps(asdict(advice)))
        if unneeded:
            self._keeper.delete.remote(unneeded)

    def close(self) -> None:
        """Waits for the deletions so far."""
        ray.get(self._keeper.delete.remote([]))
        ray.kill(self._keeper)
