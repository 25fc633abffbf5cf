"""Brings the ledger in line with a study that is new or has grown."""

from dataclasses import replace
from functools import cache

import safetensors.numpy

from study.folder.ledger import Ledger, Trial
from study.folder.store import LOGITS, Store, item
from study.inputs.preparation import Preparation
from trainables.answering.decoding import Decoder, Decoding
from trainables.errors import InputError
from trainables.settings import pick


def extend(ledger: Ledger, prepared: Preparation, store: Store) -> None:
    """Adds the untrained trials, and gives every trial a row for each new decoding without training anything."""
    untrained = {trial.identity: trial for trial in prepared.untrained()}
    known = {trial.identity for trial in ledger.trials}
    ledger.add([trial for identity, trial in untrained.items() if identity not in known])
    validation = cache(prepared.workload.validation)

    def rescored(trial: Trial, added: list[Decoding]) -> Trial:
        windows, evaluations = prepared.workload.windows(trial.settings, "validation"), []
        for each in trial.evaluations:
            if not (digest := store.get(name := item(trial.course.key(each.step), LOGITS))):
                raise InputError(
                    f"store/{name} is lost, so trial {trial.number} cannot get new rows. Keep the old ones."
                )
            decoder = Decoder.from_digest(windows, safetensors.numpy.load(digest))
            outcomes = [validation().judge(decoder, decoding) for decoding in added]
            scores = [*each.scores, *(outcome.metrics for outcome in outcomes)]
            thresholds = [*each.thresholds, *(outcome.threshold for outcome in outcomes)]
            evaluations.append(replace(each, scores=scores, thresholds=thresholds))
        return replace(trial, evaluations=tuple(evaluations))

    for trial in list(ledger.trials):
        if trial.untrained:
            wanted = untrained.get(trial.identity, trial).decodings
        else:
            wanted = prepared.decodings(prepared.file.space.locate(trial.settings)[0])
        if added := [each for each in wanted if each not in trial.decodings]:
            grown = rescored(trial, [pick(Decoding, each) for each in added])
            ledger.update(replace(grown, decodings=[*trial.decodings, *added]))
