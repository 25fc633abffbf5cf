"""Questions on one text succeed and fail together, so splits and intervals never part them."""

from collections.abc import Sequence
from functools import cache

from trainables.data.questions import Question

_ENOUGH_ARTICLES = 10


def wording(text: str) -> int:
    """The same for texts that differ only in case and spacing."""
    return hash("".join(text.casefold().split()))


def grouped(questions: Sequence[Question], by: str = "title") -> tuple[str, list[int]]:
    """What the groups are, and the number of each question's. A passage goes with the first value it is seen with."""
    passages = list(map(cache(wording), (each.context for each in questions)))
    home: dict[int, int | str] = {}
    for passage, each in zip(passages, questions, strict=True):
        home.setdefault(passage, passage if (value := each.columns.get(by)) in (None, "") else str(value))
    named = any(isinstance(each, str) for each in home.values())
    by_value = named and (by != "title" or len(set(home.values())) >= _ENOUGH_ARTICLES)
    keys = [home[passage] if by_value else passage for passage in passages]
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys))}
    return "articles" if by_value else "passages", [numbers[key] for key in keys]
