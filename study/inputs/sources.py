"""Finds the questions that a name stands for: a file, a glob, or a Hugging Face data set."""

import glob
import os
import re
from pathlib import Path

from trainables.data.files import read_records
from trainables.data.records import Corpus, Record, collect
from trainables.errors import InputError

_DATA_SET = re.compile(r"(?P<name>[^:]+)(?::(?P<split>[\w.]+(?:\[.*\])?))?")
_FILE_SUFFIXES = {".json", ".jsonl", ".gz", ".csv", ".tsv", ".txt", ".xlsx", ".parquet"}


def load_source(source: str, base: Path = Path(), split: str = "validation", *, labelled: bool = True) -> Corpus:
    """Paths are relative to `base`. A data set, `NAME` or `NAME:SPLIT`, gives `split` unless it names another."""
    written = os.path.expanduser(source)
    path = base / written
    files = [path] if path.is_file() else [base / found for found in sorted(glob.glob(written, root_dir=base))]
    if files := [file for file in files if file.is_file()]:
        return collect(source, [record for file in files for record in read_records(file)], labelled=labelled)
    named = _DATA_SET.fullmatch(written)
    if not named or path.suffix.lower() in _FILE_SUFFIXES:
        raise InputError(
            f"There is no file {os.path.abspath(path)}. Check the path; in a study file it is relative to that file."
        )
    name = str(base / named["name"]) if (base / named["name"]).is_dir() else named["name"]
    return collect(source, _data_set(name, named["split"] or split), labelled=labelled)


def _data_set(name: str, split: str) -> list[Record]:
    import datasets  # slow to import, and most studies read files

    datasets.disable_progress_bars()
    try:
        if Path(name, "dataset_dict.json").is_file():
            found = datasets.load_from_disk(name)[split]
        elif Path(name, "state.json").is_file():
            found = datasets.load_from_disk(name)
        else:
            found = datasets.load_dataset(name, split=split)
    except Exception as error:  # datasets and the hub share no error class
        raise InputError(
            f"'{name}' is neither a file nor a data set with a split '{split}' ({' '.join(str(error).split())[:300]}). "
            "Give a file, or a data set as NAME or NAME:SPLIT."
        ) from error
    records: list[Record] = found.to_list()
    return records
