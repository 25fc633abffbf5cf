"""Training states, weights and predictions, each a file named by what produced it."""

from pathlib import Path

from study.folder.layout import write_whole

STATE, WEIGHTS, PREDICTIONS = "state", "weights", "predictions"
_SUFFIX = ".safetensors"


def item(key: str, kind: str) -> str:
    return f"{key}.{kind}"


class Store:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(exist_ok=True)

    def put(self, name: str, content: bytes) -> None:
        write_whole(self._path(name), content)

    def get(self, name: str) -> bytes | None:
        return self._path(name).read_bytes() if self._path(name).exists() else None

    def delete(self, names: list[str]) -> None:
        for name in names:
            self._path(name).unlink(missing_ok=True)

    def recover(self) -> set[str]:
        """The names of all that is stored, once any writes that a crash cut short are cleared away."""
        for partial in self._folder.glob(".*.partial"):
            partial.unlink()
        return {path.stem for path in self._folder.glob(f"*{_SUFFIX}")}

    def _path(self, name: str) -> Path:
        return self._folder / (name + _SUFFIX)
