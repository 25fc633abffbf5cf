"""The training, validation and test questions of a study."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from search_spaces.loading import blame
from search_spaces.schema import Data
from study.inputs.articles import grouped
from study.inputs.leaks import Leak, leaks_in
from study.inputs.sources import load_source
from trainables.data.columns import Naming
from trainables.data.corpus import Corpus, counted, suspected_markers
from trainables.data.questions import UNKNOWN, Question
from trainables.errors import InputError, nearest
from trainables.scoring.breakdowns import GROUPS

_ENOUGH_QUESTIONS = 30


@dataclass(frozen=True)
class Splits:
    train: list[Question]
    validation: list[Question]
    test: list[Question]
    corpora: dict[str, Corpus]  # the sources as they were read, by the part that names them

    @property
    def parts(self) -> dict[str, list[Question]]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @cached_property
    def leaks(self) -> list[Leak]:
        return list(leaks_in(self.parts))

    @property
    def notes(self) -> list[str]:
        of_sources = [note for corpus in self.corpora.values() for note in corpus.notes()]
        return [*dict.fromkeys(of_sources), *self.warnings()]

    def warnings(self) -> Iterator[str]:
        """What would make the scores mislead."""
        if len(self.validation) < _ENOUGH_QUESTIONS:
            yield (
                f"With {counted(len(self.validation), 'question')} to validate on, the winner is chosen mostly by "
                "luck. That will do to try the commands; to tell settings apart takes hundreds."
            )
        for part in ("validation", "test"):
            if unusable := [each.id for each in self.parts[part] if not each.usable]:
                yield (
                    f"The {part} scores will be too low: they count {counted(len(unusable), 'question')} that cannot "
                    f"be used, such as id {unusable[0]}."
                )
        yield from (str(leak) for leak in self.leaks if leak)


def load_splits(data: Data, base: Path) -> Splits:
    with blame("data.columns"):
        others = "title", data.split.by, *data.breakdown_by
        naming = Naming(data.columns.model_dump(exclude_none=True), data.no_answer or (), others)
    corpora = {}
    for part in ("train", "validation", "test"):
        if source := getattr(data, part):
            with blame(f"data.{part}"):
                corpora[part] = load_source(source, base, part, naming)
    _refuse_unexplained_marker(data, list(corpora.values()))
    parts = {"test": [], **{part: corpus.questions for part, corpus in corpora.items()}}
    if shares := data.shares():
        # A row with no answer to go by, such as a task that nobody has annotated yet, would measure nothing.
        labelled = [each for each in parts["train"] if each.answers != (UNKNOWN,)]
        parts |= hold_out(labelled, shares, data.split.by, data.seed)
    parts["train"] = [each for each in parts["train"] if each.usable]
    if not any(each.answers for each in parts["train"]):
        raise InputError("data.train: no training question has an answer in its passage, so there is nothing to learn.")
    for part, questions in parts.items():
        if (limit := getattr(data.limit, part)) and limit < len(questions):
            parts[part] = [
                questions[at] for at in sorted(random.Random(data.seed).sample(range(len(questions)), limit))
            ]
    for column in data.breakdown_by:
        if column not in GROUPS:
            _require(column, parts["validation"], "data.breakdown_by")
    return Splits(**parts, corpora=corpora)


def _refuse_unexplained_marker(data: Data, corpora: list[Corpus]) -> None:
    if data.no_answer == []:
        return
    real = {answer.casefold() for answer in data.real_answers}
    for together in [[corpus] for corpus in corpora] + [corpora] * (len(corpora) > 1):
        for answer, evidence in suspected_markers(together):
            if answer.casefold() not in real:
                raise InputError(
                    f"data.no_answer: {evidence} If it means that there is no answer, set data.no_answer: "
                    f"{[*(data.no_answer or ()), answer]}. If it is a real answer, set data.real_answers: "
                    f"{[*data.real_answers, answer]}{'' if data.no_answer else ' or data.no_answer: []'}."
                )


def hold_out(questions: Sequence[Question], shares: dict[str, float], by: str, seed: int) -> dict[str, list[Question]]:
    """Takes whole articles, or else whole passages, until each part is as near its share of the questions as can be."""
    if by not in ("title", "context", "passage"):
        _require(by, questions, "data.split.by")
    members: dict[int, list[int]] = {}
    for at, number in enumerate(grouped(questions, by)[1]):
        members.setdefault(number, []).append(at)
    groups = list(members.values())
    if len(groups) <= len(shares):
        raise InputError(
            f"data.split: {len(groups)} passages or values of '{by}' cannot be split {len(shares) + 1} ways. "
            "Add data, or give data.validation."
        )
    random.Random(seed).shuffle(groups)
    parts = {}
    for done, (part, share) in enumerate(shares.items()):
        wanted, spare = share * len(questions), len(groups) - (len(shares) - done)
        taken: list[list[int]] = []
        left, size = [], 0
        for group in groups:
            if len(taken) < spare and size + len(group) / 2 <= wanted:
                taken.append(group)
                size += len(group)
            else:
                left.append(group)
        parts[part] = taken or [left.pop(left.index(min(left, key=len)))]
        groups = left
    parts["train"] = groups
    return {part: [questions[at] for at in sorted(at for g in held for at in g)] for part, held in parts.items()}


def _require(column: str, questions: Sequence[Question], place: str) -> None:
    columns = dict.fromkeys(name for each in questions for name in each.columns)
    if column not in columns:
        way_out = nearest(column, columns) if columns else "It has none beyond question, context and answers."
        raise InputError(f"{place}: the data has no column '{column}'. {way_out}")
