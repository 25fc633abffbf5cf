"""The one error that is the user's to mend."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """A mistake in a file, setting or command. The message names the place, the value and the way out."""


def nearest(name: object, valid: Iterable[object]) -> str:
    """The way out of a misspelt name: the closest valid one, or else all of them."""
    names = [str(each) for each in valid]
    close = difflib.get_close_matches(str(name).lower(), names, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(names)}."
