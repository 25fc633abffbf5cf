"""A consistent copy of a study's folder, also while a run writes to it. `pull` and the backup send one."""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from study.folder.layout import Folder
from study.folder.ledger import Ledger
from study.folder.lock import Lock
from trainables.errors import InputError


def take_snapshot(folder: Folder, to: Path) -> None:
    """Stored files never change, so hard links copy them at no cost and outlive their deletion. `to` is replaced."""
    shutil.rmtree(to, ignore_errors=True)
    to.mkdir()
    # The store both before and after the ledger: then all that this ledger needs is there, whatever came or went.
    _link(folder.store, to)
    for database in filter(Path.exists, (folder.ledger, folder.mlflow)):
        with (
            closing(sqlite3.connect(database, timeout=60)) as live,
            closing(sqlite3.connect(to / database.name)) as copy,
        ):
            live.backup(copy)
    for name in folder.contents:
        _link(folder.root / name, to)


def _link(path: Path, into: Path) -> None:
    with suppress(FileNotFoundError, FileExistsError):
        if not path.is_dir():
            os.link(path, into / path.name)
            return
        (into / path.name).mkdir(exist_ok=True)
        for each in path.glob("[!.]*"):
            _link(each, into / path.name)


def require_successor(new: Folder, old: Folder, place: str) -> None:
    """Refuses to let one copy replace another unless it is the same study, and holds all of the other's work."""
    if Lock.read(new).id != Lock.read(old).id:
        raise InputError(f"{place} holds another study, which is never overwritten. Move it, or choose another place.")
    if _work_in(old) - _work_in(new):
        raise InputError(f"{place} holds work that would be lost: it is further on. Move one of the two copies away.")


def _work_in(folder: Folder) -> set[tuple[int, str]]:
    trials = [*Ledger(folder.ledger).trials, *Ledger(folder.ledger, ablation=True).trials]
    return {(trial.number, trial.course.key(each.step)) for trial in trials for each in trial.evaluations}
