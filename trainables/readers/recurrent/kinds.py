"""The word-level readers by name. They differ in how the passage looks at the question."""

from pkgutil import resolve_name

from trainables.readers.recurrent.matching import Matching
from trainables.settings import Condition

_KINDS = {
    "baseline": "trainables.readers.recurrent.matching:ContextToQuestion",
    "bidaf": "trainables.readers.recurrent.matching:Bidirectional",
    "coattention": "trainables.readers.recurrent.matching:Coattention",
}
MATCHINGS: dict[str, type[Matching]] = {name: resolve_name(place) for name, place in _KINDS.items()}
WORD_LEVEL = Condition("model", tuple(MATCHINGS))
