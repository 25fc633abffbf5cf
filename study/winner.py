"""The end of a run: best/, and the test scores of the winner and of the untrained reader."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import safetensors.torch

from study.exporting import answerer_of, holds, kept_weights, write_export
from study.folder.layout import Folder
from study.folder.ledger import Ledger, Metrics
from study.folder.store import Store
from study.inputs.workload import Workload
from study.search.ranking import Row
from study.views.console import say, warn
from study.views.standing import Standing
from trainables.data.questions import Question

Compute = Callable[..., Any]  # calls a function of the workload where a trial would run, as a head may have no GPU


def crown(folder: Folder, ledger: Ledger, workload: Workload, test: Sequence[Question], compute: Compute) -> None:
    """Does only what is not done yet."""
    standing = Standing.of(ledger, live=False)
    for row in filter(None, (standing.winner, standing.best_untrained)):
        unexported = row is standing.winner and not holds(folder.best, row)
        untested = test and row.model_key not in ledger.facts.test_scores
        if not (unexported or untested):
            continue
        if not (weights := kept_weights(row, Store(folder.store))):
            # A row can rise after its weights were dropped, as when seeds or decodings are added.
            warn(f"The weights of trial {row.trial.number} are gone, so it is trained again to its best evaluation.")
            warn("On a GPU or with another number of threads, its score may then differ a little from the row's.")
            weights = compute(_retrain, workload, row)
        if unexported:
            write_export(answerer_of(row, workload.model(row.settings), weights, workload.precision), row, folder.best)
        if untested:
            say(f"Scoring trial {row.trial.number} on the test set.", "dim")
            scores = compute(_score, workload, row, weights, test)
            ledger.note(test_scores=ledger.facts.test_scores | {row.model_key: scores})


def _retrain(workload: Workload, row: Row) -> bytes:
    assert row.best
    training = workload.training(row.trial.settings)
    training.advance(row.best.step)
    return safetensors.torch.save(training.reader.learnt())


def _score(workload: Workload, row: Row, weights: bytes, questions: Sequence[Question]) -> Metrics:
    answerer = answerer_of(row, workload.model(row.settings), weights, workload.precision)
    return replace(answerer, gpu=workload.gpu).evaluate(questions, workload.breakdown_by)
