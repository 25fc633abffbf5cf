"""Held-out questions that an earlier part of the data gives away."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

from study.inputs.articles import wording
from trainables.data.corpus import counted
from trainables.data.questions import Question

_MOST_NAMED = 3


@dataclass(frozen=True)
class Leak:
    earlier: str
    later: str
    passages: int
    on_those_passages: list[str]  # ids in the later part
    repeated: list[str]  # asked in the same words, and of the same passage or with the same answer

    def __bool__(self) -> bool:
        return bool(self.on_those_passages or self.repeated)

    def __str__(self) -> str:
        examples = ", ".join((self.repeated or self.on_those_passages)[:_MOST_NAMED])
        return (
            f"The {self.later} scores may be too high: {self.earlier} holds {counted(self.passages, 'passage')} and "
            f"{counted(len(self.repeated), 'question')} of {self.later} too (see ids {examples})."
        )


def leaks_in(parts: Mapping[str, Sequence[Question]]) -> Iterator[Leak]:
    """One for each pair of parts that have questions, whether or not anything leaks."""
    said = cache(wording)

    def marks(each: Question) -> set[tuple[int, int]]:
        texts = each.context, *(gold.text for gold in each.answers)
        return {(said(each.question), said(text)) for text in texts}

    filled = {part: [each for each in questions if each.context] for part, questions in parts.items() if questions}
    for (earlier, seen), (later, held) in combinations(filled.items(), 2):
        passages, asked = {said(each.context) for each in seen}, {said(each.question) for each in held}
        known = {mark for each in seen if said(each.question) in asked for mark in marks(each)}
        shared = [each for each in held if said(each.context) in passages]
        yield Leak(
            earlier,
            later,
            len({said(each.context) for each in shared}),
            [each.id for each in shared],
            [each.id for each in held if not known.isdisjoint(marks(each))],
        )
