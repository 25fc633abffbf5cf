"""`storage.backup`: a mirror of the study's folder elsewhere, from which a new head resumes."""

import os
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pyarrow
from pyarrow import fs

from study.console import warn
from study.folder.layout import Folder
from study.folder.snapshot import require_successor, take_snapshot
from trainables.errors import InputError


class Backup:
    """Under the given folder or bucket, by the name of the study's folder."""

    def __init__(self, destination: str, base: Path, folder: Folder) -> None:
        self._folder, self._destination = folder, destination
        self._sent: dict[str, tuple[int, int]] = {}  # each file's size and time
        self.failure: str | None = None  # of the last save
        uri = destination if "://" in destination else str((base / os.path.expanduser(destination)).resolve())
        try:
            self._system, root = fs.FileSystem.from_uri(uri)
        except (OSError, pyarrow.ArrowException) as error:
            raise InputError(f"storage.backup: {destination} cannot be used: {error}") from None
        self._root = f"{root.rstrip('/')}/{folder.root.name}"
        if isinstance(self._system, fs.LocalFileSystem) and Path(self._root).is_relative_to(folder.root):
            raise InputError(f"storage.backup: {destination} is where the study itself lies. Choose another folder.")

    def restore(self) -> bool:
        """Fills an empty study folder from the backup, if there is one. Refuses the backup of another study."""
        folder = self._folder
        try:
            with tempfile.TemporaryDirectory(dir=folder.root, prefix=".") as scratch:
                files, copy = self._listing(), Folder(Path(scratch))
                if folder.lock.name not in files:
                    if any(name.partition("/")[0] not in folder.contents for name in files):
                        raise InputError(f"storage.backup: {self._root} holds other files. Choose another place.")
                    return False
                for name in [folder.lock.name, folder.ledger.name] if folder.lock.exists() else files:
                    (copy.root / name).parent.mkdir(parents=True, exist_ok=True)
                    self._copy(f"{self._root}/{name}", self._system, str(copy.root / name), fs.LocalFileSystem())
                if folder.lock.exists():
                    require_successor(folder, copy, f"storage.backup: {self._root}")
                    return False
                # The lock last, since it is what makes the folder a study.
                for path in sorted(copy.root.iterdir(), key=lambda path: path == copy.lock):
                    path.rename(folder.root / path.name)
                return True
        except (OSError, pyarrow.ArrowException) as error:
            raise InputError(f"storage.backup: {self._destination} cannot be read: {error}") from None

    def save(self) -> None:
        """Sends what is new, the ledger after what it names, and only then deletes. A failure waits for the next go."""
        folder, snapshot = self._folder, self._folder.root / ".backup"
        try:
            take_snapshot(folder, snapshot)
            there = self._listing()
            here = {str(path.relative_to(snapshot)): path for path in snapshot.rglob("*") if path.is_file()}
            for name in sorted(here, key=lambda name: (name == folder.lock.name, name == folder.ledger.name)):
                stamp = here[name].stat().st_size, here[name].stat().st_mtime_ns
                unchanged = name.startswith(f"{folder.store.name}/") or self._sent.get(name) == stamp
                if not (unchanged and there.get(name) == stamp[0]):
                    self._send(here[name], f"{self._root}/{name}")
                    self._sent[name] = stamp
            for name in there.keys() - here.keys():
                if name.partition("/")[0] in folder.contents:
                    self._system.delete_file(f"{self._root}/{name}")
            self.failure = None
        except (OSError, sqlite3.Error, pyarrow.ArrowException) as error:
            if not self.failure:
                warn(f"The backup failed, and will be tried again: {error}")
            self.failure = str(error)
        finally:
            shutil.rmtree(snapshot, ignore_errors=True)

    def _listing(self) -> dict[str, int]:
        found = self._system.get_file_info(fs.FileSelector(self._root, recursive=True, allow_not_found=True))
        files = (each for each in found if each.is_file and not each.base_name.startswith("."))
        return {each.path.removeprefix(self._root + "/"): each.size for each in files}

    def _send(self, path: Path, to: str) -> None:
        if not isinstance(self._system, fs.LocalFileSystem):  # an object appears whole or not at all
            self._copy(str(path), fs.LocalFileSystem(), to, self._system)
            return
        partial = Path(to).with_name(f".{path.name}.partial")
        partial.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, partial)
        partial.replace(to)

    @staticmethod
    def _copy(source: str, source_system: fs.FileSystem, to: str, to_system: fs.FileSystem) -> None:
        fs.copy_files(source, to, source_filesystem=source_system, destination_filesystem=to_system)
