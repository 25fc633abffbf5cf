"""The commands under `--cluster` that have more to do than run on the head."""

import glob
import json
import os
import tempfile
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from study.cluster.head import HOME
from study.cluster.ssh import Head
from study.console import say, warn
from study.folder.layout import Folder, require_new
from study.folder.snapshot import require_successor
from trainables.errors import InputError
from trainables.settings import digest

_PULLED, _PARTIAL = ".pulled", ".partial"  # in the study's folder


def run(head: Head, study: str | None, out: Path | None, overrides: Sequence[str]) -> int:
    """Sends the study file and the local files that it names, which keep their places relative to each other."""
    # Slow to import, and the other commands do without.
    from search_spaces.loading import load_study
    from trainables.readers.catalogue import Model
    from trainables.readers.recurrent.kinds import WORD_LEVEL
    from trainables.training.recipe import names_in

    file = load_study(study or head.shell("cat", f"{HOME}/head").strip(), overrides)
    if (backup := file.study.storage.backup) and "://" not in backup and not backup.startswith(("/", "~")):
        raise InputError(f"storage.backup: '{backup}' is relative. Give a bucket, or a folder's full path on the head.")
    out = out or Path("studies", file.study.name)
    root = f"{head.shell('pwd').strip()}/{HOME}/sent/{digest(str(out))}"
    paths = [file.path.resolve()]

    def sent(name: str) -> str:
        """Notes the files that a name stands for here, and gives their name on the head."""
        written = os.path.expanduser(name)
        for pattern in (glob.escape(written), written, glob.escape(written.rpartition(":")[0])):
            if found := [Path(os.path.abspath(file.base / each)) for each in glob.glob(pattern, root_dir=file.base)]:
                paths.extend(found)
                paths.extend(inner for each in found for inner in each.rglob("*") if ".git" not in inner.parts)
                return root + written if os.path.isabs(written) else name
        return name

    def with_files_sent(domain: Any, name: str) -> Any:
        """A setting's domain. Any of its choices may carry other settings."""
        if isinstance(domain, list):
            return [with_files_sent(each, name) for each in domain]
        if isinstance(domain, dict):
            return {key: with_files_sent(each, name if key == "value" else key) for key, each in domain.items()}
        return sent(domain) if name in names_in(Model) and not WORD_LEVEL.holds({name: domain}) else domain

    written = {f"data.{part}": getattr(file.study.data, part) for part in ("train", "validation", "test")}
    on_head = {key: sent(source) for key, source in written.items() if source}
    space = {name: with_files_sent(domain, name) for name, domain in file.study.space.items()}
    on_head |= {f"space.{name}": domain for name, domain in space.items() if domain != file.study.space[name]}
    say(f"Sending {file.path.name} and its files to the head.", "dim")
    head.send(paths, root)
    if not backup:  # which is at least as far on
        _hand_over(head, Folder(out))
    settings = [*overrides, *(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in on_head.items())]
    status = head.study("run", root + str(paths[0]), "--out", out, *(f"--set={each}" for each in settings))
    return _bring_home(head, out, status)


def ablate(head: Head, path: Path, settings: str, seeds: int) -> int:
    return _bring_home(head, path, head.study("ablate", path, f"--settings={settings}", f"--seeds={seeds}"))


def _hand_over(head: Head, folder: Folder) -> None:
    """A head that lacks the study, as a new one does, goes on from the copy that came from a head before."""
    if not (folder.lock.exists() and (folder.root / _PULLED).exists()) or head.has(folder.shown / folder.lock.name):
        return
    say(f"The head lacks {folder.shown}, and gets the copy from this machine.", "dim")
    partial = folder.shown / _PARTIAL
    with folder.claimed():
        head.put([path for name in folder.contents if (path := folder.root / name).exists()], partial)
    # Other files there are left alone, and the run then refuses the folder.
    head.shell("sh", "-c", '[ -z "$(ls "$1")" ] && mv "$0"/* "$1"; rm -rf "$0"', partial, folder.shown)


def _bring_home(head: Head, path: Path, status: int) -> int:
    """Unasked, since `ray down` may delete the head's disk. A run that a fault has paused ends with status 1."""
    if status in (0, 1) and head.has(path / Folder(path).lock.name):
        say(f"\nCopying {path} to this machine. It stays on the head too.", "dim")
        try:
            pull(head, path)
        except InputError as error:
            warn(f"The study is only on the head: {error} Then: study pull {path} --cluster FILE")
    return status


def pull(head: Head, path: Path) -> int:
    """Into the folder of the same name here, unless that would lose anything."""
    folder, name = Folder(path), f".pull-{uuid.uuid4().hex}"
    folder.require_free()
    if status := head.study("snapshot", path, name):
        return status
    try:
        with folder.claimed():
            (_update if folder.lock.exists() else _fill)(folder, head, path / name)
            (folder.root / _PULLED).touch()
    finally:
        head.shell("rm", "-rf", "--", path / name)
    say(f"{path} is up to date.")
    return 0


def _fill(folder: Folder, head: Head, snapshot: Path) -> None:
    """Out of sight until it is whole, so that a copy that was cut short is simply taken up again."""
    head.fetch(f"{snapshot}/", partial := folder.root / _PARTIAL, "--delete")
    for path in sorted(partial.iterdir(), key=lambda path: path.name != folder.lock.name):
        path.rename(folder.root / path.name)
    partial.rmdir()


def _update(folder: Folder, head: Head, snapshot: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for each in (folder.lock, folder.ledger):
            head.fetch(snapshot / each.name, Path(scratch))
        require_successor(Folder(Path(scratch)), folder, str(folder.shown))
    # Only the study's own folders lose what the head has deleted: a user's files beside them stay.
    only_ours = [f"--filter=R /{each.name}/**" for each in (folder.store, folder.best)] + ["--filter=P *"]
    head.fetch(f"{snapshot}/", folder.root, "--delay-updates", "--delete-after", *only_ours)


def export(head: Head, path: Path, to: Path, options: Sequence[str]) -> int:
    """Exports on the head, where the weights are, and brings the result here."""
    require_new(to)
    there = path / f".export-{uuid.uuid4().hex}"
    try:
        status = head.study("export", path, "--to", there, "--called", to, *options)
        if head.has(there):  # also if only registering has failed
            to.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=to.parent, prefix=".") as scratch:
                head.fetch(there, Path(scratch))
                Path(scratch, there.name).rename(to)
    finally:
        head.shell("rm", "-rf", "--", there)
    return status
