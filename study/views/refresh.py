"""Keeps the views current from threads of their own, so that no trial waits for one."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from study.folder.layout import Folder
from study.folder.ledger import Ledger
from study.views.results import write_results
from study.views.standing import Standing
from study.views.terminal import following
from study.views.tracking import Tracker


@contextmanager
def refreshing(folder: Folder, ledger: Ledger, tracker: Tracker) -> Iterator[None]:
    with following() as show:

        def locally() -> None:
            standing = Standing.of(ledger, live=True)
            write_results(folder.results, standing, tracker.run_ids)
            show(standing)

        with _every(1, locally), _every(10, lambda: tracker.sync(Standing.of(ledger, live=True))):
            yield


def settle(folder: Folder, ledger: Ledger, tracker: Tracker) -> Standing:
    """The last word of a run, after which nothing is shown as running."""
    standing = Standing.of(ledger, live=False)
    tracker.sync(standing)
    write_results(folder.results, standing, tracker.run_ids)
    tracker.attach_files()
    return standing


@contextmanager
def _every(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            try:
                action()
            except OSError:  # such as results.csv held open by a spreadsheet; the next turn tries again
                logging.getLogger(__name__).warning("A view is behind", exc_info=True)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
