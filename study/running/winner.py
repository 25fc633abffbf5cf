"""The end of a run: best/, the winner's attention, and its test scores and the untrained reader's."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import safetensors.torch

from study.console import progress_bar, say, warn
from study.evidence.gathering.attention import attention
from study.evidence.intervals import Floats
from study.evidence.tallies import Clusters, tally_name
from study.exports.card import write_card
from study.exports.rows import answerer_of, kept_weights
from study.exports.staging import holds, mark, replacing
from study.folder.archive import Archive
from study.folder.layout import Folder
from study.folder.ledger import Ledger, Metrics
from study.folder.lock import Lock
from study.folder.store import Store
from study.inputs.workload import Workload
from study.search.ranking import Row
from study.search.standing import Standing
from trainables.answering.answerer import Answerer
from trainables.answering.validation import scores_of
from trainables.data.questions import Question
from trainables.scoring.scorer import Scorer

Compute = Callable[..., Any]  # calls a function of the workload where a trial would run, as a head may have no GPU


def crown(
    folder: Folder, ledger: Ledger, archive: Archive, workload: Workload, test: Sequence[Question], compute: Compute
) -> None:
    """Does only what is not done yet."""
    standing, validation = Standing.of(ledger, live=False), workload.questions["validation"]
    for row in filter(None, (standing.winner, standing.best_untrained)):
        unexported = row is standing.winner and not holds(folder.best, row)
        unwatched = row is standing.winner and f"attention/{row.model_key}" not in archive
        tested = row.model_key in ledger.facts.test_scores and tally_name("test", row.model_key) in archive
        untested = test and not tested
        if not (unexported or unwatched or untested):
            continue
        if not (weights := kept_weights(row, Store(folder.store))):
            # A row can rise after its weights were dropped, as when seeds or decodings are added.
            warn(f"The weights of trial {row.trial.number} are gone, so it is trained again to its best evaluation.")
            warn("On a GPU or with another number of threads, its score may then differ a little from the row's.")
            weights = compute(_retrain, workload, row)
        if row is standing.winner:
            # On the CPU, since the driver holds no share of a GPU.
            answerer = replace(answerer_of(row, workload.model(row.settings), weights, workload.precision), gpu=False)
        if unexported:
            with replacing(folder.best) as place:
                answerer.save(place)
                mark(place, row)
        if unwatched:
            archive.add({f"attention/{row.model_key}": _attention(answerer, validation)})
        if untested:
            say(f"Scoring trial {row.trial.number} on the test set.", "dim")
            scores, marks = compute(_score, workload, row, weights, test)
            ledger.note(test_scores=ledger.facts.test_scores | {row.model_key: scores})
            archive.add(Clusters.of(test).tally("test", row.model_key, marks))
        if row is standing.winner:
            by_part = {"validation": row.scores, "test": ledger.facts.test_scores.get(row.model_key, {})}
            write_card(folder.best, answerer, [row], Lock.read(folder), by_part, validation)


def _attention(answerer: Answerer, questions: Sequence[Question]) -> object:
    """An unusual encoder may not give its weights, and a figure is not worth the end of a study."""
    try:
        return attention(answerer, questions)
    except Exception:
        logging.getLogger(__name__).warning("The report goes without the winner's attention", exc_info=True)
        return []


def _retrain(workload: Workload, row: Row) -> bytes:
    assert row.best
    training = workload.training(row.trial.settings)
    training.advance(row.best.step)
    return safetensors.torch.save(training.reader.learnt())


def _score(workload: Workload, row: Row, weights: bytes, questions: Sequence[Question]) -> tuple[Metrics, Floats]:
    """The scores, and each question's marks."""
    answerer = answerer_of(row, workload.model(row.settings), weights, workload.precision)
    with progress_bar("Scoring") as progress:
        decoder = replace(answerer, gpu=workload.gpu).read(questions, progress)
    answers, scorer = answerer.spans(decoder).texts(questions), Scorer(questions, workload.breakdown_by)
    return scores_of(answers, decoder, scorer), scorer.marks(answers)
