"""Models reach a cluster's workers through Ray, so that those need no shared disk, hub access or token."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

import ray
from filelock import FileLock

from trainables.readers.pretrained import Pretrained

_CACHE = Path("~/.cache/qa-study/models")


class ShippedModels(Mapping[str, Pretrained]):
    """Made on the driver. A worker writes a model to its machine's cache when a trial first asks for it."""

    def __init__(self, models: Mapping[str, Pretrained]) -> None:
        self._revisions = {name: model.revision for name, model in models.items()}
        self._files = {name: {p.name: ray.put(p.read_bytes()) for p in model.files()} for name, model in models.items()}

    def __getitem__(self, name: str) -> Pretrained:
        folder = _CACHE.expanduser() / self._revisions[name]
        partial = folder.with_suffix(".partial")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            if not folder.exists():
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                for file, content in self._files[name].items():
                    (partial / file).write_bytes(ray.get(content))
                partial.rename(folder)
        return Pretrained(str(folder), self._revisions[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._revisions)

    def __len__(self) -> int:
        return len(self._revisions)
