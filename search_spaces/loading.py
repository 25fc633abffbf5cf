"""Reads a study file, applies `--set`, and explains what is wrong with it."""

import copy
import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML, YAMLError

from search_spaces.schema import Study
from search_spaces.space import Space
from trainables.errors import InputError, nearest
from trainables.training.recipe import SETTINGS

SHIPPED = Path(__file__).parent
_PATH_KEYS = {"data.train", "data.validation", "data.test", "space.model", "storage.backup"}
_MOST_TRAININGS = 100_000


@dataclass(frozen=True)
class StudyFile:
    path: Path
    study: Study
    space: Space

    @property
    def base(self) -> Path:
        """What the file's paths are relative to."""
        return self.path.resolve().parent


@contextmanager
def blame(place: object) -> Iterator[None]:
    """Names the file in the errors raised within."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def load_study(name: str, overrides: Sequence[str] = ()) -> StudyFile:
    path = _find(name)
    with blame(path):
        written = parse_yaml(path.read_bytes())
        if not isinstance(written, dict):
            raise InputError("a study file is a YAML mapping, with at least data.train and space.model.")
    written.setdefault("name", re.sub(r"[^\w-]+", "_", path.stem).strip("-") or "study")
    for override in overrides:
        with blame(f"--set {override}"):
            _override(written, override)
    with blame(f"{path} with --set" if overrides else path):
        try:
            study = Study.model_validate(written)
        except ValidationError as error:
            # A misspelt key is also a missing one, and the misspelling says more.
            raise InputError(_explain(min(error.errors(), key=lambda e: e["type"] != "extra_forbidden"))) from None
        space = Space(study.space)
        _check_size(study, space)
    return StudyFile(path, study, space)


def parse_yaml(text: bytes | str) -> Any:
    """As YAML 1.2, in which `3e-5` is a number, `off` is text, and a repeated key is an error."""
    try:
        return YAML(typ="safe", pure=True).load(text)
    except (YAMLError, ValueError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = " ".join(str(getattr(error, "problem", None) or error).split())
        raise InputError(f"not valid YAML{f' at line {mark.line + 1}' if mark else ''}: {problem}.") from None


def _find(name: str) -> Path:
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    if Path(name).is_file():
        return Path(name)
    if name in shipped:
        return shipped[name]
    beside = glob.glob(os.path.join(glob.escape(os.path.dirname(name)), "*.y*ml"))
    raise InputError(f"'{name}' is neither a study file nor a shipped study. {nearest(name, [*shipped, *beside])}")


def _override(written: dict[str, Any], override: str) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not key:
        raise InputError("write KEY=VALUE, as in --set space.gamma=[0,2].")
    value = parse_yaml(text)
    *sections, last = key.split(".")
    for section in sections:
        # A copy, because a YAML alias may share the mapping with another key.
        written[section] = copy.copy(written[section]) if isinstance(written.get(section), dict) else {}
        written = written[section]
    if value is None:
        written.pop(last, None)
    else:
        written[last] = _from_here(value) if key in _PATH_KEYS else value


def _from_here(value: object) -> object:
    """A path typed on the command line is relative to the working folder, if it is found there."""
    if isinstance(value, list):
        return [_from_here(each) for each in value]
    return os.path.abspath(value) if isinstance(value, str) and (os.path.exists(value) or glob.glob(value)) else value


def _explain(error: ErrorDetails) -> str:
    place, value = ".".join(map(str, error["loc"])), error["input"]
    if error["type"] == "extra_forbidden":
        *sections, key = error["loc"]
        within = ".".join(map(str, sections))
        homes = {name: f"space.{name}" for name in SETTINGS} | {full.rpartition(".")[2]: full for full in keys(Study)}
        if key in homes:
            return f"{place}: there is no such key. Did you mean '{homes[str(key)]}'?"
        siblings = (full.rpartition(".")[2] for full in keys(Study) if full.rpartition(".")[0] == within)
        return f"{place}: there is no such key. {nearest(key, siblings)}"
    if error["type"] == "missing":
        return f"{place} is missing. A study needs at least data.train and space.model."
    if error["type"] == "literal_error":
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return f"{place}: {value!r} is not a choice. {nearest(value, choices)}"
    reason = error["msg"].removeprefix("Value error, ")
    reason = re.sub(r"a valid dictionary.*", "a mapping of keys to values", reason)
    return f"{place}: {reason}." if isinstance(value, dict) else f"{place}: {value!r} is not possible: {reason}."


def keys(section: type[BaseModel], prefix: str = "") -> dict[str, Any]:
    """Every key below a section, dotted, with its pydantic field."""
    found = {}
    for name, field in section.model_fields.items():
        found[prefix + name] = field
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel):
            found |= keys(field.annotation, f"{prefix}{name}.")
    return found


def _check_size(study: Study, space: Space) -> None:
    seeds, budget = (
        max((len(axis.listed) for name, axis in space.all_axes() if name == "seed"), default=1),
        study.search.budget,
    )
    if budget and budget < seeds:
        raise InputError(f"search.trials: {budget} is too few, since each of {seeds} seeds is a training. Raise it.")
    if study.search.method == "grid":
        for _, axis in space.all_axes():
            axis.every()
        if not budget and space.trainings(_MOST_TRAININGS + 1) > _MOST_TRAININGS:
            raise InputError(
                f"space: a grid of over {_MOST_TRAININGS:,} trainings is too large. Set search.method: tpe."
            )
