"""How near a window is to its question in wording, so that most of a long passage can go unread."""

import numpy as np
from numpy.typing import NDArray

from trainables.features.tokens import Ints

_SATURATION = 1.2  # BM25's k₁


def relevance(question: Ints, passage: Ints, begins: Ints, ends: Ints) -> NDArray[np.float64]:
    """BM25 of each stretch of a passage's tokens. Rarity is judged within the passage, so no index is needed."""
    scores = np.zeros(len(begins))
    for token in np.unique(question):
        places = np.flatnonzero(passage == token)
        counts = np.searchsorted(places, ends) - np.searchsorted(places, begins)
        rarity = np.log((len(begins) + 1) / (np.count_nonzero(counts) + 0.5))
        scores += rarity * counts / (counts + _SATURATION)
    return scores
