"""The reference folder, with the data, the benchmark studies and the hand-tuned baseline; and fair ways to time."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import trainables  # noqa: F401  (silences the Hugging Face libraries for the baseline too)

Result = TypeVar("Result")
REFERENCE = Path(os.environ.get("QA_STUDY_REFERENCE", "../shared")).resolve()
SQUAD = REFERENCE / "data" / "squad"
SMALL_BERT, MINILM = "google/bert_uncased_L-2_H-128_A-2", "sentence-transformers/all-MiniLM-L6-v2"


def baseline_trial() -> dict[str, Any]:
    """The names that the baseline's trial.py defines."""
    return runpy.run_path(str(REFERENCE / "peer" / "trial.py"))


def seconds_of(*arguments: object) -> float:
    """Of a whole Python command."""
    began = time.perf_counter()
    ended = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)
    if ended.returncode:
        raise RuntimeError(ended.stdout + ended.stderr)
    return time.perf_counter() - began


def alone(function: Callable[..., Result], *arguments: object) -> Result:
    """Calls it in a new process, so that neither side inherits the other's caches or memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
