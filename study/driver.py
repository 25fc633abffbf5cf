"""`study run`, from the study file to the winner."""

import logging
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from search_spaces.loading import load_study
from study.execution.session import Session
from study.folder.layout import Folder
from study.folder.ledger import Ledger
from study.folder.lock import Lock
from study.folder.store import Store
from study.inputs.continuity import lock_for, without_password
from study.inputs.preparation import Preparation
from study.search.planner import Planner
from study.views.console import say, warn
from study.views.refresh import refreshing, settle
from study.views.terminal import show_next_steps, show_outcome
from study.views.tracking import Tracker
from study.winner import crown


def run_study(name: str, out: Path | None, overrides: Sequence[str]) -> int:
    """Runs, resumes or extends a study. Returns the exit status."""
    file = load_study(name, overrides)
    study = file.study
    folder = Folder(out or Path("studies", study.name))
    folder.require_free()
    resuming = folder.lock.exists()
    server = study.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI")
    say(f"{'Resuming' if resuming else 'Running'} {study.name} on this machine, in {folder.shown}", "bold")
    say(f"MLflow: {without_password(server) if server else folder.shown / folder.mlflow.name}")

    prepared = Preparation(file, Lock.read(folder) if resuming else None)
    splits = prepared.splits
    sizes = len(splits.train), len(splits.validation), len(splits.test)
    say("Questions: {:,} to train, {:,} to validate, {:,} to test".format(*sizes))
    for note in prepared.notes:
        warn(note)

    with folder.claimed():
        lock = lock_for(prepared, folder, Lock.read(folder) if folder.lock.exists() else None)
        lock.write(folder)
        _log_to(folder.log)
        ledger, tracker = Ledger(folder.ledger), Tracker(folder, lock, server)
        try:
            with refreshing(folder, ledger, tracker):
                session = _search(prepared, folder, ledger)
            if not session.signal:
                crown(prepared, folder, ledger)
        finally:
            standing = settle(folder, ledger, tracker)

    show_outcome(standing)
    if tracker.failure:
        warn(f"MLflow is behind ({tracker.failure}). Nothing is lost: the same command fills it in.")
    if session.signal:
        say("Paused. The same command resumes the study.")
        return 128 + session.signal
    if standing.ended < standing.facts.planned:
        say(f"The study has reached {session.limit_reached()}. Raise it to go on.")
    if standing.fruitless:
        warn(f"Nothing could be trained. More is in {folder.shown / folder.log.name}.")
        return 1
    if not splits.test:
        say("There is no test set, so the winner's score is optimistic: validation chose it.")
    show_next_steps(folder, _program())
    return 0


def _search(prepared: Preparation, folder: Folder, ledger: Ledger) -> Session:
    study, space = prepared.file.study, prepared.file.space
    known = {trial.identity for trial in ledger.trials}
    ledger.add(list({each.identity: each for each in prepared.untrained() if each.identity not in known}.values()))
    trainings = space.trainings(study.search.budget or sys.maxsize)
    planned = max(trainings + sum(trial.untrained for trial in ledger.trials), len(ledger.trials))
    ledger.note(name=study.name, objective=study.search.objective, varying=space.varying(), planned=planned)

    store = Store(folder.store)
    planner = Planner(study, space, prepared.trials, ledger, store.recover())
    session = Session(study, planner, ledger, say)
    if not session.limit_reached() and planner.has_work():
        session.run(prepared.workload, folder, independent=space.starts(trainings))
    if not session.limit_reached() and not planner.closing:
        ledger.note(planned=len(ledger.trials))  # fewer than planned, if the seeds do not divide the budget
    store.delete(planner.tidy()[0])
    return session


def _log_to(path: Path) -> None:
    """The libraries' logs and warnings go to a file, and leave the terminal to the study."""
    handler = logging.FileHandler(path)
    handler.setFormatter(logging.Formatter("%(asctime)s %(name)s %(levelname)s %(message)s"))
    handler.setLevel(logging.WARNING)
    for name in ("", "ray", "ray.tune"):
        logging.getLogger(name).handlers = [handler]
    logging.getLogger("ray.tune").propagate = False
    logging.getLogger("ray.tune.analysis").setLevel(logging.ERROR)  # it misses Tune's own result files, which are off
    logging.captureWarnings(True)


def _program() -> str:
    """How to call `study` from here, also if its environment is not activated."""
    script = Path(sys.executable).with_name("study")
    if not script.exists():
        return "python -m study"
    return "study" if shutil.which("study") == str(script) else min(str(script), os.path.relpath(script), key=len)
