"""SQuAD's exact match and F1 for one answer, extended to scripts written without spaces."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from trainables.data.questions import Question
from trainables.data.words import is_unspaced, normalise


@dataclass(frozen=True, slots=True)
class AnswerKey:
    """One question's gold answers, normalised once. An unanswerable question has the one empty answer."""

    golds: list[list[str]]
    unspaced: bool

    @classmethod
    def of(cls, question: Question) -> Self:
        unspaced = is_unspaced(question.context)
        golds = [normalise(text, unspaced) for text in dict.fromkeys(gold.text for gold in question.answers)]
        return cls([gold for gold in golds if gold] or [[]], unspaced)

    def mark(self, answer: str) -> tuple[float, float]:
        """Exact match and F1, from 0 to 1, against the gold answer that fits best."""
        said = normalise(answer, self.unspaced)
        if said in self.golds:
            return 1.0, 1.0
        counts = Counter(said)
        return 0.0, max(2 * (counts & Counter(gold)).total() / (len(said) + len(gold)) for gold in self.golds)
