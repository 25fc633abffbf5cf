"""Reads SQuAD JSON, JSON Lines in Hugging Face's layout and prediction files, gzipped or not."""

import gzip
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainables.data.records import Record
from trainables.errors import InputError


def read_records(path: Path) -> list[Record]:
    """One flat record for each question in the file."""
    content = _read(path)
    if ".jsonl" in map(str.lower, path.suffixes):
        lines = enumerate(content.splitlines(), start=1)
        return [_parse(line, f"{path}, line {number}") for number, line in lines if line.strip()]
    try:
        return list(_flatten(_parse(content, str(path))))
    except (KeyError, TypeError, AttributeError) as error:
        missing = f" ({error} is missing)" if isinstance(error, KeyError) else ""
        raise InputError(
            f"{path} is not in SQuAD's layout{missing}. Expected "
            '{"data": [{"paragraphs": [{"context": ..., "qas": [...]}]}]}, or a .jsonl file of one question a line.'
        ) from None


def read_predictions(path: Path) -> dict[str, str]:
    predictions = _parse(_read(path), str(path))
    if not isinstance(predictions, dict) or not all(isinstance(text, str) for text in predictions.values()):
        raise InputError(f'{path} must map each question id to its answer text, as in {{"q1": "Paris", "q2": ""}}.')
    return predictions


def _flatten(document: Any) -> Iterator[Record]:
    for article in document["data"]:
        shared = {name: value for name, value in article.items() if name != "paragraphs"}
        for paragraph in article["paragraphs"]:
            passage = {name: value for name, value in paragraph.items() if name != "qas"}
            for question in paragraph["qas"]:
                yield {**shared, **passage, **question}


def _read(path: Path) -> bytes:
    try:
        return gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from None


def _parse(content: bytes, place: str) -> Any:
    try:
        return json.loads(content)
    except UnicodeDecodeError as error:
        raise InputError(f"{place} is not UTF-8 (at byte {error.start}). Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place} is not valid JSON: {error}.") from None
