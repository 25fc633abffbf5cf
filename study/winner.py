"""Exports the first row to best/, and gives it and the untrained reader their test scores."""

import shutil

import safetensors.torch

from study.folder.layout import Folder
from study.folder.ledger import Ledger
from study.folder.store import WEIGHTS, Store, item
from study.inputs.preparation import Preparation
from study.search.ranking import Row
from study.views.console import progress_bar, warn
from study.views.standing import Standing
from trainables.answering.answerer import Answerer
from trainables.answering.decoding import Decoding
from trainables.data.windows import Windowing
from trainables.readers.transformer import TransformerReader
from trainables.settings import pick

_ORIGIN = "origin.txt"  # in best/: which model it holds


def crown(prepared: Preparation, folder: Folder, ledger: Ledger) -> None:
    """Does only what is not done yet."""
    standing = Standing.of(ledger, live=False)
    origin = folder.best / _ORIGIN
    for row in filter(None, (standing.winner, standing.best_untrained)):
        export = row is standing.winner and not (origin.exists() and origin.read_text() == row.model_key)
        test = prepared.splits.test and row.model_key not in ledger.facts.test_scores
        if not (export or test):
            continue
        answerer = _answerer(row, prepared, Store(folder.store))
        if export:
            _export(answerer, row, folder)
        if test:
            with progress_bar("Scoring the test set") as progress:
                scores = answerer.evaluate(prepared.splits.test, prepared.workload.breakdown_by, progress)
            ledger.note(test_scores=ledger.facts.test_scores | {row.model_key: scores})


def _answerer(row: Row, prepared: Preparation, store: Store) -> Answerer:
    assert row.best
    settings, step, workload = row.settings, row.best.step, prepared.workload
    if not (weights := store.get(item(row.trial.course.key(step), WEIGHTS))):
        training = workload.training(settings, prepared.hardware)
        if step:  # a row can rise after its weights were dropped, as when more seeds are added
            warn(f"The weights of trial {row.trial.number} were not kept, so it is trained again to step {step}.")
            training.advance(step)
        weights = safetensors.torch.save(training.reader.learnt())
    reader = TransformerReader(workload.model(settings))
    reader.adopt(safetensors.torch.load(weights))
    threshold = row.best.thresholds[row.index]
    return Answerer(reader, pick(Windowing, settings), pick(Decoding, settings), threshold, workload.precision)


def _export(answerer: Answerer, row: Row, folder: Folder) -> None:
    """best/ is whole or absent at every moment."""
    new, old = folder.root / ".best.new", folder.root / ".best.old"
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    answerer.save(new)
    (new / _ORIGIN).write_text(row.model_key)
    if folder.best.exists():
        folder.best.rename(old)
    new.rename(folder.best)
    shutil.rmtree(old, ignore_errors=True)
