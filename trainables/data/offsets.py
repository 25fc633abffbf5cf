"""Finds an answer in its passage, whatever became of its offset or its spacing."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from trainables.data.claims import Claim
from trainables.data.questions import Gold
from trainables.data.words import count_words, is_unspaced, normalise

Span = tuple[int, int]
_SPACES = re.compile(r"\s+")
_WORD_CHARACTER = re.compile(r"\w")
_ONE_RUN = re.compile(r"[A-Za-z]{2}|[0-9]{2}")
_TYPOGRAPHY = str.maketrans("‘’“”‐–—−", "''\"\"----")
_FEW_CHARACTERS = 3  # so few turn up inside other words by chance


def locate(claim: Claim, context: str) -> tuple[Gold, bool]:
    """The answer in the passage's own spelling, and whether that took a repair.

    It is the occurrence nearest to the claimed start, which UTF-16 counting or changed line ends may have shifted.
    """
    text = claim.text.strip()
    indent = len(claim.text) - len(claim.text.lstrip())
    near = max(claim.start or 0, 0) + indent
    if claim.start is not None and context.startswith(text, near):
        return Gold(text, near), claim.start < 0
    span = _marked(claim, context) or _as_written(text, context, near) or _respelt(text, context, near)
    if not span:
        return Gold(text, None), False
    gold = Gold(context[span[0] : span[1]], span[0])
    return gold, claim.start is not None or gold.text != text


def _marked(claim: Claim, context: str) -> Span | None:
    """A span with both ends given stands if the scorer would take it for the text, as `Broncos` for `The Broncos`."""
    if claim.start is None or claim.end is None or claim.start < 0:
        return None
    marked, unspaced = context[claim.start : claim.end], is_unspaced(claim.text)
    if not marked.strip() or normalise(marked, unspaced) != normalise(claim.text, unspaced):
        return None
    return claim.start + len(marked) - len(marked.lstrip()), claim.start + len(marked.rstrip())


def _as_written(text: str, context: str, near: int) -> Span | None:
    """Whole words if there are any. Else parts of words, which scripts without spaces or with suffixes need."""

    def whole(span: Span) -> bool:
        before = span[0] and _WORD_CHARACTER.match(context, span[0] - 1)
        return not before and not _WORD_CHARACTER.match(context, span[1])

    def credible(span: Span) -> bool:
        """`no` is not in `know`, nor `7` in `1978`, unless an offset points there."""
        cuts_a_run = any(at and _ONE_RUN.match(context, at - 1) for at in span)
        return not cuts_a_run or len(text) > _FEW_CHARACTERS or (near > 0 and abs(span[0] - near) <= _FEW_CHARACTERS)

    words = text.split()
    return _nearest(filter(whole, _occurrences(words, context)), near) or _nearest(
        filter(credible, _occurrences(words, context)), near
    )


def _occurrences(words: list[str], context: str) -> Iterator[Span]:
    """Of these words with any spaces between them. A pattern would take far longer to compile than to run."""
    for start in _starts(words[0], context):
        end = start + len(words[0])
        for word in words[1:]:
            gap = _SPACES.match(context, end)
            if not gap or not context.startswith(word, gap.end()):
                break
            end = gap.end() + len(word)
        else:
            yield start, end


def _respelt(text: str, context: str, near: int) -> Span | None:
    """Whole words that differ only in spacing, case or typography, as `anti-glare` does from `Anti - glare`."""
    wanted = "".join(map(_skeleton, text.replace("\\n", " ")))  # Label Studio spells out the line ends in a span
    skeleton, origins = _passage_skeleton(context)

    def inside_a_word(at: int) -> bool:
        pair = context[max(at - 1, 0) : at + 1]
        return len(pair) == 2 * bool(at) and pair.isalnum() and count_words(pair) == 1

    spans = ((int(origins[at]), int(origins[at + len(wanted) - 1]) + 1) for at in _starts(wanted, skeleton))
    return _nearest((span for span in spans if not any(map(inside_a_word, span))), near) if wanted else None


@cache
def _skeleton(character: str) -> str:
    return "".join(unicodedata.normalize("NFKD", character.casefold()).translate(_TYPOGRAPHY).split())


@lru_cache(maxsize=256)
def _passage_skeleton(context: str) -> tuple[str, NDArray[np.int32]]:
    """With the place in the passage that each of its characters comes from."""
    parts = list(map(_skeleton, context))
    return "".join(parts), np.repeat(np.arange(len(parts), dtype=np.int32), list(map(len, parts)))


def _starts(part: str, whole: str) -> Iterator[int]:
    at = -1
    while (at := whole.find(part, at + 1)) >= 0:
        yield at


def _nearest(spans: Iterable[Span], near: int) -> Span | None:
    """`spans` come in order, so none is needed after the first that lies beyond."""
    before = None
    for span in spans:
        if span[0] >= near:
            return before if before and near - before[0] <= span[0] - near else span
        before = span
    return before
