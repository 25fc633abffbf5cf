"""Records in SQuAD's or Hugging Face's layout become questions, with offsets repaired and ids made distinct."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from trainables.data.questions import Gold, Question
from trainables.errors import InputError

Record = Mapping[str, Any]
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")  # left where a program cut UTF-16 text; no tokenizer takes it
_OFFSET = re.compile(r"\s*-?\d{1,12}(\.0*)?\s*")
_FIELDS = {"id", "question", "context", "answers", "is_impossible", "plausible_answers"}


@dataclass
class Corpus:
    """The questions of one source, and how many of them had an offset repaired."""

    source: str
    questions: list[Question] = field(default_factory=list)
    repaired: int = 0

    def notes(self) -> list[str]:
        """What the user should know about this data."""
        notes = [f"{self.source}: repaired the answer offsets of {self.repaired} questions."] if self.repaired else []
        if lost := [each.id for each in self.questions if not each.usable]:
            notes.append(
                f"{self.source}: {len(lost)} questions have an answer that is not in their passage. "
                f"They are scored, but never trained on: {', '.join(lost)}."
            )
        return notes


def collect(source: str, records: Iterable[Record], *, labelled: bool = True) -> Corpus:
    """Check and convert every record. Without `labelled`, answers may be left out."""
    corpus = Corpus(source)
    for row, record in enumerate(records, start=1):
        try:
            question, repaired = _question(record, row, labelled)
        except InputError as error:
            raise InputError(f"{source}, question {row}: {error}") from None
        corpus.questions.append(question)
        corpus.repaired += repaired
    if not corpus.questions:
        raise InputError(f"{source} holds no questions.")
    _separate_ids(corpus.questions)
    return corpus


def _question(record: Record, row: int, labelled: bool) -> tuple[Question, bool]:
    if not isinstance(record, Mapping):
        raise InputError(f"expected an object with 'question' and 'context', not {record!r:.60}.")
    for name in ("question", "context"):
        if not isinstance(record.get(name), str):
            raise InputError(f"'{name}' must be text, not {record.get(name)!r:.60}. Its fields: {', '.join(record)}.")
        if not record[name].isascii() and (half := _HALF_CHARACTER.search(record[name])):
            raise InputError(f"'{name}' holds half a character, {half[0]!a}, at {half.start()}. Remove it.")
    if labelled and record.get("answers") is None and record.get("is_impossible") is not True:
        raise InputError("it has no 'answers'. Give its gold answers, or an empty list if there is none.")
    context = record["context"]
    given = [] if record.get("is_impossible") is True else _given_answers(record.get("answers") or [])
    golds = tuple(_locate(text, start, context) for text, start in given)
    repaired = any(
        start is not None and gold.start not in (None, start + len(text) - len(text.lstrip()))
        for (text, start), gold in zip(given, golds, strict=True)
    )
    columns = {name: value for name, value in record.items() if name not in _FIELDS}
    given_id = record.get("id")
    return Question(str(row if given_id is None else given_id), record["question"], context, golds, columns), repaired


def _given_answers(answers: Any) -> list[tuple[str, int | None]]:
    """Text and claimed start of each answer, from a list of objects or an object of lists."""
    try:
        if isinstance(answers, Mapping):
            texts = answers["text"]
            pairs = list(zip(texts, answers.get("answer_start") or [None] * len(texts), strict=True))
        else:
            pairs = [(answer["text"], answer.get("answer_start")) for answer in answers]
    except (KeyError, TypeError, ValueError, AttributeError):
        raise InputError(
            f'\'answers\' must be a list like [{{"text": "...", "answer_start": 0}}], not {answers!r:.200}.'
        ) from None
    for text, start in pairs:
        if not isinstance(text, str):
            raise InputError(f"an answer's 'text' must be text in quotes, not {text!r:.60}.")
        if start is not None and not _OFFSET.fullmatch(str(start)):
            raise InputError(f"'answer_start' must be a whole number, not {start!r:.60}. Mend it, or leave it out.")
    return [(text, None if start is None else int(float(start))) for text, start in pairs if text.strip()]


def _locate(text: str, claimed: int | None, context: str) -> Gold:
    """The occurrence nearest to the claimed start, which UTF-16 counting or changed line ends may have shifted."""
    start = max(claimed or 0, 0) + len(text) - len(text.lstrip())
    text = text.strip()
    if claimed is not None and context.startswith(text, start):
        return Gold(text, start)
    spaced_anyhow = r"\s+".join(map(re.escape, text.split()))
    for pattern in (rf"(?<!\w){spaced_anyhow}(?!\w)", spaced_anyhow):
        if found := list(re.finditer(pattern, context)):
            match = min(found, key=lambda match: abs(match.start() - start))
            return Gold(match.group(), match.start())
    return Gold(text, None)


def _separate_ids(questions: list[Question]) -> None:
    """Later holders of an id become `ID#2`, `ID#3`, so that every question keeps its own prediction."""
    taken = {each.id for each in questions}
    holders: dict[str, int] = {}
    for index, each in enumerate(questions):
        holders[each.id] = holders.get(each.id, 0) + 1
        if holders[each.id] > 1:
            while (name := f"{each.id}#{holders[each.id]}") in taken:
                holders[each.id] += 1
            taken.add(name)
            questions[index] = replace(each, id=name)
