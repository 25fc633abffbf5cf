"""Users' text stays text in a terminal and in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: object) -> str:
    """Without the control characters that would steer a terminal."""
    return _CONTROL.sub("\ufffd", str(text))


def cell(value: object) -> object:
    """A value that a spreadsheet will not run as a formula."""
    risky = isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if risky else value


def as_csv(lines: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(map(cell, line) for line in lines)
    return text.getvalue()
