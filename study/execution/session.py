"""One run of the search on Ray: its clock, its limits, and a clean end on a signal."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from study.execution.local_ray import local_ray  # isort: skip  (sets what Ray reads on import)

import ray

from search_spaces.schema import Study, seconds_in
from study.execution.depot import RayDepot
from study.execution.resources import Allocation
from study.execution.tuning import run_jobs
from study.folder.layout import Folder
from study.folder.ledger import Ledger
from study.inputs.workload import Workload
from study.search.planner import Planner

_CLOCK_SECONDS = 1.0


class Session:
    def __init__(self, study: Study, planner: Planner, ledger: Ledger, announce: Callable[[str], None]) -> None:
        self._study, self._planner, self._ledger, self._announce = study, planner, ledger, announce
        self.signal: int | None = None

    def limit_reached(self) -> str | None:
        search, facts = self._study.search, self._ledger.facts
        if search.time_limit and facts.seconds >= seconds_in(search.time_limit):
            return "search.time_limit"
        return "search.gpu_hours" if search.gpu_hours and facts.gpu_seconds >= 3600 * search.gpu_hours else None

    def run(self, workload: Workload, folder: Folder, independent: int) -> None:
        with local_ray(), self._catching_signals():
            nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
            self._allocation = Allocation.fit(self._study.resources, nodes, independent)
            self._announce(f"Trials run {self._allocation}, in {workload.precision}.")
            self._depot, self._clocked = RayDepot(folder.store), time.monotonic()
            self._depot.tidy(*self._planner.tidy())
            run_jobs(self._planner, workload, self._depot, self._allocation, self._tick)
            self._depot.advice()  # answered once the deletions before it are done

    def _tick(self) -> None:
        if (passed := time.monotonic() - self._clocked) >= _CLOCK_SECONDS:
            facts, gpus = self._ledger.facts, self._planner.busy * self._allocation.gpus
            self._ledger.note(seconds=facts.seconds + passed, gpu_seconds=facts.gpu_seconds + passed * gpus)
            self._clocked += passed
        if not self._planner.closing and (self.signal or self.limit_reached()):
            self._planner.closing = True
            self._depot.tidy(*self._planner.tidy())
            self._announce("Saving the running trials." + " Ctrl-C again ends at once." * bool(self.signal))

    @contextmanager
    def _catching_signals(self) -> Iterator[None]:
        def catch(number: int, _: object) -> None:
            if self.signal:
                raise KeyboardInterrupt
            self.signal = number

        before = {number: signal.signal(number, catch) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
