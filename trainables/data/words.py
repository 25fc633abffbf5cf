"""What a word is: a run between spaces or, in scripts written without spaces, one character."""

import re
import string
import sys
import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray

_UNSPACED_RANGES = (
    (0x0E00, 0x109F),  # Thai, Lao, Tibetan, Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x3007),  # ideographic repeat marks and zero
    (0x3040, 0x30FF),  # Hiragana, Katakana
    (0x31F0, 0x31FF),
    (0xFF66, 0xFF9F),
    (0x3400, 0x4DBF),  # Han
    (0x4E00, 0x9FFF),
    (0xF900, 0xFAFF),
    (0x20000, 0x323AF),
)
UNSPACED = "".join(f"{chr(low)}-{chr(high)}" for low, high in _UNSPACED_RANGES)
_UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
WORD = re.compile(rf"[{UNSPACED}]|[^\s{UNSPACED}]+")
_SPACE, _LETTER, _WORD_BY_ITSELF = range(3)
_PUNCTUATION = re.compile(f"[{re.escape(string.punctuation)}]")
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def count_words(text: str) -> int:
    return len(text.split() if text.isascii() else WORD.findall(text))


def is_unspaced(passage: str) -> bool:
    """Whether most of the passage's letters belong to a script written without spaces."""
    if passage.isascii() or not _UNSPACED_CHARACTER.search(passage):
        return False
    letters = "".join(filter(str.isalpha, passage))
    return 2 * len(_UNSPACED_CHARACTER.findall(letters)) > len(letters)


def normalise(text: str, unspaced: bool) -> list[str]:
    """The words that SQuAD compares: in lower case, without punctuation or English articles."""
    if unspaced:
        text = " ".join(WORD.findall(text))
        text = "".join(character for character in text if unicodedata.category(character)[0] != "P")
    return _ARTICLES.sub(" ", _PUNCTUATION.sub("", text.lower())).split()


def number_words(text: str) -> tuple[NDArray[np.bool_], NDArray[np.int32]]:
    """For each character, whether it is part of a word, and the number of the last word that has begun."""
    kinds = _kinds()[np.frombuffer(text.encode("utf-32-le", "surrogatepass"), dtype=np.uint32)]
    continues = np.zeros(len(kinds), dtype=bool)
    continues[1:] = (kinds[1:] == _LETTER) & (kinds[:-1] == _LETTER)
    visible = kinds != _SPACE
    return visible, np.cumsum(visible & ~continues, dtype=np.int32)


@cache
def _kinds() -> NDArray[np.uint8]:
    kinds = np.full(sys.maxunicode + 1, _LETTER, dtype=np.uint8)
    kinds[[point for point in range(0x3001) if chr(point).isspace()]] = _SPACE
    for low, high in _UNSPACED_RANGES:
        kinds[low : high + 1] = _WORD_BY_ITSELF
    return kinds
