"""SQuAD's exact match and F1 for one answer, extended to scripts written without spaces."""

import re
import string
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Self

from trainables.data.questions import Question
from trainables.data.words import WORD, is_unspaced

_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def normalise(text: str, unspaced: bool) -> list[str]:
    """The words that are compared: in lower case, without punctuation or English articles."""
    if unspaced:
        text = " ".join(WORD.findall(text))
        text = "".join(character for character in text if unicodedata.category(character)[0] != "P")
    return _ARTICLES.sub(" ", _PUNCTUATION.sub("", text.lower())).split()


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
