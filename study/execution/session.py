"""One run of the search: its clock, its limits, and a clean end when it is told to stop."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

from search_spaces.schema import Search, seconds_in
from study.execution.depot import RayDepot
from study.execution.resources import Allocation
from study.execution.sites import Site
from study.execution.tuning import Dispatch
from study.folder.layout import Folder
from study.folder.ledger import Ledger
from study.inputs.workload import Workload
from study.search.planner import Planner
from study.views.console import say

_CLOCK_SECONDS = 1.0
_SIGNALS = signal.SIGINT, signal.SIGTERM


class Session:
    def __init__(self, search: Search, site: Site, allocation: Allocation, folder: Folder, ledger: Ledger) -> None:
        self._search, self._site, self._allocation = search, site, allocation
        self._folder, self._ledger = folder, ledger
        self.signal: int | None = None

    @property
    def told_to_stop(self) -> bool:
        return bool(self.signal) or self._folder.stop_request.exists()

    def limit_reached(self) -> str | None:
        search, facts = self._search, self._ledger.facts
        if search.time_limit and facts.seconds >= seconds_in(search.time_limit):
            return "search.time_limit"
        return "search.gpu_hours" if search.gpu_hours and facts.gpu_seconds >= 3600 * search.gpu_hours else None

    @contextmanager
    def catching_signals(self) -> Iterator[None]:
        """The first signal asks for a clean end; a second one forces it."""
        before = {number: signal.signal(number, self._catch) for number in _SIGNALS}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def run(self, planner: Planner, workload: Workload) -> None:
        if self.told_to_stop or self.limit_reached() or not planner.has_work():
            return
        self._site.start()
        signal.signal(signal.SIGTERM, self._catch)  # Ray has put its own handler in
        self._depot = RayDepot(self._folder.store)
        self._dispatch, self._clocked = Dispatch(planner, self._depot), time.monotonic()
        self._take_stock()
        self._depot.tidy(*planner.tidy())
        self._dispatch.run(self._site.ship(workload), self._allocation, self._tick)
        self._depot.advice()  # answered once the deletions before it are done

    def _catch(self, number: int, _: object) -> None:
        if self.signal:
            raise KeyboardInterrupt
        self.signal = number

    def _take_stock(self) -> None:
        passed, facts = time.monotonic() - self._clocked, self._ledger.facts
        self._clocked += passed
        # With no machine at all, one job waits for the next to join.
        self._dispatch.slots = max(self._allocation.slots(self._site.machines()), 1)
        self._ledger.note(
            seconds=facts.seconds + passed,
            gpu_seconds=facts.gpu_seconds + passed * len(self._dispatch.begun) * self._allocation.gpus,
            slots=self._dispatch.slots,
            gpus_per_trial=self._allocation.gpus,
        )

    def _tick(self) -> None:
        if time.monotonic() - self._clocked >= _CLOCK_SECONDS:
            self._take_stock()
        planner = self._dispatch.planner
        if not planner.closing and (self.told_to_stop or self.limit_reached()):
            planner.closing, planner.for_good = True, not self.told_to_stop
            self._depot.tidy(*planner.tidy())
            say("Saving the running trials." + " Ctrl-C again ends at once." * bool(self.signal))
